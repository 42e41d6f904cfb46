"""A survey's answer, and how much of its plan that answer rests on."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from fabdiff.analysis import findings
from fabdiff.analysis.gates import EMULATED_MARGIN
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.survey_result import (
    Answer,
    Coverage,
    Finding,
    ReleaseRow,
    SurveyResult,
)
from fabdiff.model.metrics import OVERALL
from fabdiff.model.survey import LARGE_LOSS, SurveyMethod
from fabdiff.stats.verdicts import Verdict

# With a large loss ruled out in fewer of the cells that can run, finding nothing is no answer.
_LEAST_SHARE_FOR_A_YES = 0.2


def _fate(cell: CellResult, changed: set[tuple[str, str]], unreached: Collection[str]) -> str:
    if (cell.new, cell.id) in changed:
        return "changed"
    if cell.verdict is Verdict.UNSUPPORTED:
        return "unsupported"
    if cell.ruled_out:
        return "ruled_out"
    return "not_reached" if cell.id in unreached else "open"


def _coverage(
    cells: Sequence[CellResult], changed: set[tuple[str, str]], unreached: Collection[str]
) -> list[Coverage]:
    rows: dict[tuple[str, str], Coverage] = {}
    for cell in cells:
        provider, fate = str(cell.cell["provider"]), _fate(cell, changed, unreached)
        row = rows.setdefault((cell.new, provider), Coverage(new=cell.new, provider=provider))
        row.planned += 1
        setattr(row, fate, getattr(row, fate) + 1)
    return list(rows.values())


def _releases(
    run: RunSamples, order: list[str], cells: Sequence[CellResult]
) -> Iterator[ReleaseRow]:
    judged = {(cell.base, cell.new, cell.id): cell for cell in cells}

    def median(key: str, label: str, gate: str) -> float | None:
        values = run.of(key, label).values(gate)
        return float(np.median(values)) if len(values) else None

    def step(old: str, new: str, key: str, gate: str) -> Verdict:
        cell = judged[old, new, key]
        return Verdict.FAILED if cell.failure else cell.metrics[gate].verdict

    for key, cell in run.cells.items():
        for gate in run.header.gates_of(cell):
            medians = [median(key, label, gate) for label in order]
            if gate not in OVERALL.values() and any(one is not None for one in medians):
                steps = (step(*pair, key, gate) for pair in itertools.pairwise(order))
                yield ReleaseRow(
                    id=key, label=cell.label(), metric=gate, medians=medians, steps=[None, *steps]
                )


def _answer(losses: list[Finding], coverage: list[Coverage], *, has_doubts: bool) -> Answer:
    if losses:
        return Answer.NO
    able = sum(row.planned - row.unsupported for row in coverage)
    is_thin = sum(row.ruled_out for row in coverage) < max(1, _LEAST_SHARE_FOR_A_YES * able)
    is_open = has_doubts or is_thin or any(row.not_reached for row in coverage)
    return Answer.OPEN if is_open else Answer.YES


def conclude(run: RunSamples, method: SurveyMethod, result: Result) -> SurveyResult:
    cells, base = result.cells, run.header.sides[0].label
    found = findings.gather([*cells, *result.steps])
    losses = [one for one in found if one.base == base and one.verdict is not Verdict.BETTER]
    changed = {(one.new, key) for one in losses for key in (*one.proven, *one.alike)}
    # A cell whose CPU only follows its speed is told of under the speed.
    changed |= {(cell.new, cell.id) for cell in cells if cell.verdict is Verdict.WORSE}
    planned = dict.fromkeys(list(run.cells)[: method.planned])
    order = method.by_release
    lacking = [cell for cell in cells if cell.lacks_a_gate()]
    unpaired = {c.id for c in lacking if not (c.has_pairs() or c.suspect or c.unsteady)}
    unreached = [
        key
        for key in planned
        if key in unpaired or not all(run.of(key, one).trials for one in order)
    ]
    coverage = _coverage([cell for cell in cells if cell.id in planned], changed, set(unreached))
    loose = (c for c in cells if c.suspect and (c.new, c.id) not in changed)
    suspects = list(dict.fromkeys(cell.id for cell in sorted(loose, key=CellResult.rank)))
    config, least = run.header.config, max(LARGE_LOSS, EMULATED_MARGIN * run.header.emulated)
    return SurveyResult(
        answer=_answer(losses, coverage, has_doubts=bool(suspects or lacking)),
        use=method.use,
        large_loss=max(0 if config.exact else least, config.margin),
        ruled_out_share=sum(r.ruled_out for r in coverage) / sum(r.planned for r in coverage),
        findings=found,
        suspects=suspects,
        not_reached=unreached,
        coverage=coverage,
        by_release=order,
        releases=list(_releases(run, order, [*cells, *result.steps])) if order[2:] else [],
    )
