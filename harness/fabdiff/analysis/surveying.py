"""A survey's answer, and how much of its plan that answer rests on."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fabdiff.analysis import first_answers, mixing
from fabdiff.analysis.gates import EMULATED_MARGIN
from fabdiff.analysis.gathering import gather
from fabdiff.analysis.result import CellResult, Result, survey_standing
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.standing import Standing
from fabdiff.analysis.survey_result import (
    Answer,
    Coverage,
    ReleaseRow,
    SurveyResult,
)
from fabdiff.base.errors import ExitCode
from fabdiff.model.metrics import OVERALL, WORKS
from fabdiff.model.survey import SurveyMethod
from fabdiff.stats.verdicts import Verdict

# Each standing counts in this field of a Coverage. Those that are not listed are ruled out.
_FATES = {
    Standing.WORSE: "changed",
    Standing.FAILED: "failed",
    Standing.SUSPECT: "suspect",
    Standing.OPEN: "open",
    Standing.UNSUPPORTED: "unsupported",
    Standing.NOT_MEASURED: "not_reached",
    Standing.PARTLY_MEASURED: "not_reached",
}
_ANSWERS = {ExitCode.OK: Answer.YES, ExitCode.INCONCLUSIVE: Answer.OPEN}


def coverage_of(cells: Iterable[CellResult]) -> list[Coverage]:
    """Count the cells in which a loss can be ruled out, and not those that only have to work."""
    rows: dict[tuple[str, str], Coverage] = {}
    for cell in (cell for cell in cells if [*cell.gates()] != [WORKS]):
        provider, fate = str(cell.cell["provider"]), _FATES.get(cell.standing, "ruled_out")
        row = rows.setdefault((cell.new, provider), Coverage(new=cell.new, provider=provider))
        row.planned += 1
        row.small_loss_ruled_out += fate == "ruled_out" and cell.small_loss_ruled_out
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
        return Verdict.FAILED if cell.has_failed() else cell.metrics[gate].verdict

    for key, cell in run.cells.items():
        for gate in run.header.gates_of(cell):
            medians = [median(key, label, gate) for label in order]
            if gate not in (WORKS, *OVERALL.values()) and any(one is not None for one in medians):
                steps = (step(*pair, key, gate) for pair in itertools.pairwise(order))
                yield ReleaseRow(
                    id=key, label=cell.label(), metric=gate, medians=medians, steps=[None, *steps]
                )


def conclude(run: RunSamples, method: SurveyMethod, result: Result) -> SurveyResult:
    cells, base = result.cells, run.header.sides[0].label
    # Each version is mixed with the base, and not with the release before it.
    found = gather([*cells, *itertools.filterfalse(mixing.is_mixed, result.steps)])
    losses = [loss for loss in found if loss.base == base and loss.verdict is not Verdict.BETTER]
    in_a_finding = {(loss.new, key) for loss in losses for key in (*loss.proven, *loss.alike)}
    rules = run.header.method.rules
    added = list(run.cells)[rules.planned_cells or len(run.cells) :]
    planned = [cell for cell in cells if cell.id not in added]
    coverage = coverage_of(planned)
    loose = (cell for cell in cells if cell.suspect and (cell.new, cell.id) not in in_a_finding)
    standing = survey_standing(cells, added)
    answer = _ANSWERS.get(standing.exit_code(), Answer.NO)
    order, config = list(rules.order), run.header.config
    is_emulated = run.header.emulated and run.header.is_timed
    if result.survey:  # An archive keeps these rows, since they need the trials.
        releases, mixed = result.survey.releases, result.survey.mixed
    else:
        mixed = mixing.pairs(run, cells)
        releases = list(_releases(run, order, [*cells, *result.steps])) if order[2:] else []
    survey = SurveyResult(
        answer=Answer.OPEN if standing is Standing.UNSUPPORTED else answer,
        use=method.use,
        large_loss=max(rules.bound or 0, config.margin, EMULATED_MARGIN if is_emulated else 0),
        ruled_out_share=sum(row.ruled_out for row in coverage)
        / max(1, sum(row.planned for row in coverage)),
        findings=found,
        suspects=list(dict.fromkeys(cell.id for cell in sorted(loose, key=CellResult.rank))),
        not_reached=list(dict.fromkeys(c.id for c in planned if c.standing.is_unmeasured)),
        coverage=coverage,
        by_release=order,
        releases=releases,
        added=added,
        mixed=mixed,
        getinfo=first_answers.compared(method.questions, base),
    )
    if survey.refusals():
        survey.answer = Answer.NO
    return survey
