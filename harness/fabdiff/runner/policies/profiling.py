"""The policy that explains a run's verdicts, by logs of failures and profiles of changes."""

import itertools
import os
from collections.abc import Iterator, Sequence

from fabdiff.analysis.finding import Aspect, aspect_of
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.gathering import losses
from fabdiff.analysis.judging import judge_cell
from fabdiff.analysis.result import CellResult
from fabdiff.analysis.samples import RunSamples
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.run import Header
from fabdiff.model.trial import Kind
from fabdiff.runner.jobs import Batch, missing_jobs
from fabdiff.runner.policies.logged_repeats import rounds_to_log
from fabdiff.runner.policies.policy import Policy
from fabdiff.stats.verdicts import Verdict

_MOST_CELLS = 3
_SAMPLED_ROUNDS = 3
# Suspects may take all the time that there is, so logs and massif get this share beyond it.
_OVERTIME_FOR_LOGS = 0.03
_ABOUT_MESSAGES, _ABOUT_MEMORY = (Aspect.SPEED, Aspect.CPU), (Aspect.MEMORY, Aspect.GROWTH)


def profiles_changes(header: Header) -> bool:
    """Say whether a run profiles unasked. An exact one has profiles, and the lab is too slow."""
    is_off = os.environ.get("FABDIFF_PROFILE", "").lower() == "off" or not header.config.counting
    return header.is_timed and not (is_off or header.emulated)


def _changed(run: RunSamples, cells: Sequence[Cell]) -> Iterator[CellResult]:
    header, judge = run.header, Judge(run)
    for old, new in header.comparisons():
        for cell in cells:
            pair = run.of(cell.id, old.label), run.of(cell.id, new.label)
            gates = (
                run.metrics[n] for n in header.gates_of(cell) if aspect_of(n) in _ABOUT_MESSAGES
            )
            if any(judge.verdict(gate, *pair) in (Verdict.WORSE, Verdict.BETTER) for gate in gates):
                yield judge_cell(run, judge, cell, new, old)


def _wanted(run: RunSamples, cells: Sequence[Cell]) -> list[tuple[Cell, list[Side]]]:
    """List the cells and their sides. Of probes, which are many, take each finding's lead."""
    header, has_probes = run.header, run.header.method.rules.has_probes
    if header.config.profile and not has_probes:
        return [(cell, header.sides) for cell in cells]
    if not (header.config.profile or profiles_changes(header)):
        return []
    changed = sorted(_changed(run, cells), key=CellResult.rank)
    leads = [(one.id, one.base, one.new) for one in changed]
    if has_probes:
        leads = [
            (loss.lead, loss.base, loss.new)
            for loss in losses(changed)
            if loss.aspect in _ABOUT_MESSAGES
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
    if len(able) < 2:
        return
    for kind, count in rounds.items():
        for number in range(count):
            if any(kind in run.of(cell.id, side.label).no_profile for side in able):
                break
            if jobs := missing_jobs(run, cell, able, kind, range(number, number + 1)):
                yield jobs


def _rounds_to_map(run: RunSamples, cells: Sequence[Cell]) -> Iterator[list[Job]]:
    """Yield a round under massif for each finding of memory in a built-in cell."""
    header, judge = run.header, Judge(run)
    if not (header.config.profile or profiles_changes(header)) or header.raw_side():
        return
    built_in = [cell for cell in cells if not cell.workload.is_program]
    found = [
        loss
        for old, new in header.comparisons()
        for loss in losses(judge_cell(run, judge, cell, new, old) for cell in built_in)
        if loss.aspect in _ABOUT_MEMORY
    ]
    for loss in found[:_MOST_CELLS]:
        sides = [header.side(loss.base), header.side(loss.new)]
        if jobs := missing_jobs(run, run.cells[loss.lead], sides, "mapped", range(1)):
            yield jobs


class Profiling(Policy):
    def batches(self) -> Iterator[Batch]:
        """Yield the rounds of each cell that is wanted: failures, and then the gravest changes."""
        ends = self.work.deadlines
        brief = rounds_to_log(self.run, self.work.cells), _rounds_to_map(self.run, self.work.cells)
        for jobs in itertools.chain(*brief):
            if self.work.elapsed() > ends.suspects + _OVERTIME_FOR_LOGS * ends.budget:
                break
            yield Batch(jobs)
        for cell, sides in _wanted(self.run, self.work.cells):
            for jobs in rounds_to_profile(self.run, cell, sides):
                is_late = self.work.elapsed() > ends.suspects
                if is_late and not self.run.header.config.profile:
                    return
                yield Batch(jobs)

    def wants_rest_of(self, batch: Batch) -> bool:
        return True

    def describe(self, batch: Batch) -> str:
        job = batch.jobs[0]
        return f"{'logging' if job.kind == 'logged' else 'profiling'} {job.cell.label()}"
