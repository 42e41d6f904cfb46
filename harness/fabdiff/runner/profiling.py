"""Choosing the cells to profile once a run has its verdicts, and the trials that do it."""

import os
from collections.abc import Iterator, Sequence

from fabdiff.analysis import findings
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.judging import judge_cell
from fabdiff.analysis.result import CellResult
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.survey_result import Aspect, aspect_of
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.model.run import Header, Side, comparisons
from fabdiff.model.trial import Kind
from fabdiff.runner.jobs import missing_jobs
from fabdiff.stats.verdicts import Verdict

_MOST_CELLS = 3
_SAMPLED_ROUNDS = 3
_ABOUT_MESSAGES = (Aspect.SPEED, Aspect.CPU)


def profiles_changes(header: Header) -> bool:
    """Say whether a run profiles unasked. An exact one has profiles, and the lab is too slow."""
    is_off = os.environ.get("FABDIFF_PROFILE", "").lower() == "off" or not header.config.counting
    return not (is_off or header.config.exact or header.emulated)


def _changed(run: RunSamples, cells: Sequence[Cell]) -> Iterator[CellResult]:
    header, judge = run.header, Judge(run)
    for old, new in comparisons(header.sides, header.method):
        for cell in cells:
            pair = run.of(cell.id, old.label), run.of(cell.id, new.label)
            gates = (
                run.metrics[n] for n in header.gates_of(cell) if aspect_of(n) in _ABOUT_MESSAGES
            )
            if any(judge.verdict(gate, *pair) in (Verdict.WORSE, Verdict.BETTER) for gate in gates):
                yield judge_cell(run, judge, cell, new, old)


def _wanted(run: RunSamples, cells: Sequence[Cell]) -> list[tuple[Cell, list[Side]]]:
    header = run.header
    if header.config.profile and not header.method.survey:
        return [(cell, header.sides) for cell in cells]
    if not (header.config.profile or profiles_changes(header)):
        return []
    changed = sorted(_changed(run, cells), key=CellResult.rank)
    leads = [(one.id, one.base, one.new) for one in changed]
    if header.method.survey:
        leads = [
            (one.lead, one.base, one.new)
            for one in findings.gather(changed)
            if one.aspect in _ABOUT_MESSAGES and one.verdict is Verdict.WORSE
        ]
    return [
        (run.cells[key], [header.side(old), header.side(new)])
        for key, old, new in leads[: None if header.config.profile else _MOST_CELLS]
    ]


def rounds_to_profile(run: RunSamples, cell: Cell, sides: Sequence[Side]) -> Iterator[list[Job]]:
    """Yield the jobs of each round that is still missing. The caller runs them before the next."""
    header = run.header
    able = [
        side
        for side in sides
        if run.of(cell.id, side.label).series and not header.versions[side.client].version.is_raw
    ]
    rounds: dict[Kind, int] = {
        "exact": 0 if cell.why_not_exact() else 1,
        "sampled": 0 if header.emulated else _SAMPLED_ROUNDS,
    }
    for kind, count in rounds.items() if able[1:] else ():
        for number in range(count):
            if any(kind in run.of(cell.id, side.label).no_profile for side in able):
                break
            if jobs := missing_jobs(run, cell, able, kind, range(number, number + 1)):
                yield jobs


def batches(run: RunSamples, cells: Sequence[Cell]) -> Iterator[list[Job]]:
    """Yield the rounds of each cell that is to be profiled, those of the gravest change first."""
    for cell, sides in _wanted(run, cells):
        yield from rounds_to_profile(run, cell, sides)
