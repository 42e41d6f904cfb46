"""Choosing the failed cells to run once more, with libfabric's warnings on."""

import dataclasses
from collections.abc import Iterator, Sequence

from fabdiff.analysis.failures import FailureVerdict
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.gathering import losses
from fabdiff.analysis.judging import judge_cell
from fabdiff.analysis.samples import RunSamples
from fabdiff.drivers.driver import Job, Times
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.scenario import Attempt
from fabdiff.model.trial import LATE_SHARE, LONG_SECONDS, OF_THE_SET_UP, Kind
from fabdiff.runner.jobs import missing_jobs

_Failed = tuple[Cell, Side, Side, Kind]  # with the base, the new side, and the trial's kind


def _failed(run: RunSamples, judge: Judge, cells: Sequence[Cell]) -> Iterator[_Failed]:
    for old, new in run.header.comparisons():
        for cell in cells:
            failure = judge.failures.gravest(run.of(cell.id, old.label), run.of(cell.id, new.label))
            if not failure or failure.is_of_base or failure.verdict is FailureVerdict.SHARED:
                continue
            if failure.kind not in (*OF_THE_SET_UP, "killed"):
                yield cell, old, new, failure.trial.kind


def _wanted(run: RunSamples, cells: Sequence[Cell]) -> list[_Failed]:
    """List the cells that the new version fails. Of probes, take only each finding's lead."""
    judge = Judge(run)
    failed = list(_failed(run, judge, cells))
    if not run.header.method.rules.has_probes:
        return failed
    judged = (judge_cell(run, judge, cell, new, old) for cell, old, new, _ in failed)
    leads = {(loss.lead, loss.base, loss.new) for loss in losses(judged) if loss.failure}
    return [one for one in failed if (one[0].id, one[1].label, one[2].label) in leads]


def _smallest_program(run: RunSamples, cell: Cell, old: Side, new: Side) -> Attempt | None:
    if not cell.attempt or not (program := judge_cell(run, Judge(run), cell, new, old).program):
        return None
    return Attempt(cell.attempt.seed, program.keep)


def _like(job: Job, kind: Kind, attempt: Attempt | None) -> Job:
    """Give a job a start of its own, and a window that reaches a failure of this kind of trial."""
    times = job.separate_times
    if kind == "long":
        times = Times(max(times.window, LONG_SECONDS / (1 - LATE_SHARE)), times.warmup)
    return dataclasses.replace(job, separate_times=times, turns=None, attempt=attempt)


def rounds_to_log(run: RunSamples, cells: Sequence[Cell]) -> Iterator[list[Job]]:
    """Yield the jobs that each cell still lacks. The caller runs them before the next."""
    for cell, old, new, kind in _wanted(run, cells):
        if jobs := missing_jobs(run, cell, [old, new], "logged", range(1)):
            attempt = _smallest_program(run, cell, old, new)
            yield [_like(job, kind, attempt) for job in jobs]
