"""Starting one cell again and again."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fabdiff.analysis.samples import Samples
from fabdiff.base.errors import UsageError
from fabdiff.model.cells import Cell
from fabdiff.model.program_cells import programs_of
from fabdiff.model.settings import Settings
from fabdiff.planning.planner import Planner, plan
from fabdiff.planning.recipe import Purpose
from fabdiff.runner.jobs import BATCH_TRIALS, Batch, missing_jobs
from fabdiff.runner.policies.policy import Policy

DEFAULT_STARTS = 200
SHARE_OF_WINDOW = 0.25  # a collapse shows at once, and more starts tell more than longer ones
_FAILURES_TO_GIVE_UP = 3
_PURPOSE = Purpose(
    command="hunt",
    mode="hunt",
    policy="hunt",
    takes_one_cell=True,
    takes_turns=False,
    has_long_pairs=False,
    share_of_window=SHARE_OF_WINDOW,
    repeats_failures=False,
    keeps_stacks=True,
)


def plan_hunt(names: Sequence[str], settings: Settings, build: str | None = None) -> Planner:
    if len(names) > 2:
        raise UsageError("hunt takes one version or two.")
    if programs_of(settings) and not settings.counting:
        raise UsageError("a hunt of a program needs its counts. Leave out --counting off.")
    trials = settings.trials or DEFAULT_STARTS
    return plan(
        names, settings.replace(floor=False, exact=False, trials=trials), _PURPOSE, build=build
    )


def _is_hopeless(samples: Samples) -> bool:
    """Say whether a version never starts. One that fails only now and then is a finding."""
    if samples.series or not samples.failure:
        return False
    return samples.failure.status == "unsupported" or samples.trials >= _FAILURES_TO_GIVE_UP


class Hunting(Policy, name="hunt"):
    def _batch(self, cell: Cell, rounds: range) -> Batch:
        run, settings = self.run, self.run.header.config
        sides = [s for s in run.header.sides if not _is_hopeless(run.of(cell.id, s.label))]
        # The evidence must come from the very start that collapsed, so every start is counted.
        jobs = missing_jobs(run, cell, sides, "counting" if settings.counting else "timing", rounds)
        # A hang is a result, so the next start waits no longer.
        return Batch([replace(j, keeps_stacks=settings.profile, timeout_factor=1) for j in jobs])

    def batches(self) -> Iterator[Batch]:
        header = self.run.header
        starts = header.config.trials or DEFAULT_STARTS
        step = 1 if header.config.profile else BATCH_TRIALS // len(header.sides)
        for cell, first in itertools.product(self.work.cells, range(0, starts, step)):
            rounds = range(first, min(first + step, starts))
            while (batch := self._batch(cell, rounds)).jobs and self.has_time_for(batch):
                yield batch

    def seconds_left(self) -> float:
        run = self.run
        wanted = (run.header.config.trials or DEFAULT_STARTS) * len(run.header.sides)
        in_budget = self.work.deadlines.usual - self.work.elapsed()
        return min(in_budget, (wanted / run.trials - 1) * run.seconds)
