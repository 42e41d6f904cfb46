"""Spawning the ranks of many trials at once, since some builds sleep for 0.2 s as they load."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from fabdiff.drivers.driver import Job
from fabdiff.drivers.native.arguments import slowness_of
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.drivers.native.trial import LoadedTrial, end_processes
from fabdiff.model.experiment import Side
from fabdiff.model.trial import TIMED_KINDS, rank_names
from fabdiff.nodes.agent import wait_until
from fabdiff.nodes.testbed import Testbed

_MOST_LOADED_RANKS = 32
# Each perf locks memory for its samples, of which a user may have little.
_MOST_SAMPLED_RANKS = 4


class Loader:
    def __init__(self, testbed: Testbed, deployment: Callable[[str, Side], Deployment]) -> None:
        self._testbed = testbed
        self._deployment = deployment  # by a rank's name
        self._waiting: dict[Job, LoadedTrial] = {}
        self._keepers: list[LoadedTrial] = []

    def _spawn(self, job: Job) -> LoadedTrial:
        deployments = {r: self._deployment(r, job.side) for r in rank_names(job.cell.ranks)}
        return LoadedTrial(self._testbed, job, deployments)

    def _end(self, trials: Iterable[LoadedTrial]) -> None:
        end_processes(self._testbed, [process for trial in trials for process in trial.processes])

    def keep_only(self, jobs: Sequence[Job]) -> None:
        """End the waiting trials of all other jobs."""
        self._end([self._waiting.pop(job) for job in set(self._waiting).difference(jobs)])

    def release(self) -> None:
        self._end([*self._waiting.values(), *self._keepers])
        self._waiting, self._keepers = {}, []

    def keep_tracepoints(self, job: Job) -> None:
        """Keep a trial waiting from one counting batch to the next.

        The kernel takes 0.3 s to release the tracepoints when their last user ends. They must be
        gone before a timing trial, since they slow every syscall.
        """
        if job.kind != "counting":
            self._end(self._keepers)
            self._keepers = []
        elif not self._keepers and job.cell.ranks == 2 and not self._testbed.launcher.emulated:
            self._keepers = [self._spawn(job)]

    def _load(self, jobs: Sequence[Job]) -> None:
        testbed = self._testbed
        loading = {job: self._spawn(job) for job in jobs if job not in self._waiting}
        self._waiting |= loading
        trials = [*loading.values(), *self._keepers]
        processes = sum(len(trial.processes) for trial in trials)
        patience = (testbed.spec.timeout + processes / 2) * slowness_of(testbed, jobs[0])
        wait_until(testbed.nodes, lambda: all(one.is_loaded() for one in trials), patience)

    def take(self, jobs: Sequence[Job], later: Sequence[Job] = ()) -> list[LoadedTrial]:
        """Give these jobs' trials. If any must be loaded, the `later` jobs that fit are too."""
        if jobs[0].is_in_lockstep and jobs[0].is_under_valgrind:
            # Load cannot disturb a count, so the next trials load while these run.
            ahead = [job for job in (*jobs, *later[: len(jobs)]) if job not in self._waiting]
            self._waiting |= {job: self._spawn(job) for job in ahead}
        elif not self._waiting.keys() >= set(jobs):
            is_light = jobs[0].kind in (*TIMED_KINDS, "reach")
            most = _MOST_LOADED_RANKS if is_light else _MOST_SAMPLED_RANKS
            room = most - sum(job.cell.ranks for job in jobs)
            totals = itertools.accumulate(job.cell.ranks for job in later)
            self._load([*jobs, *later[: sum(total <= room for total in totals)]])
        return [self._waiting.pop(job) for job in jobs]
