"""The policy of an exact run: one pair a cell, and more only where that left a doubt."""

import itertools
from collections.abc import Iterator

from fabdiff.analysis.assessment import assess
from fabdiff.analysis.gates import Judge
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.metrics import SET_UP_GATES
from fabdiff.planning.timing import MOST_EXACT_ROUNDS
from fabdiff.runner.jobs import Batch, Stage, missing_jobs, retries_after
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.profiling import Profiling
from fabdiff.stats.verdicts import Verdict

# Whether a version fails is a matter of chance even in lockstep, so it has to be proven.
_MOST_ROUNDS_FOR_A_FAILURE = 16


class CountingExactly(Policy, name="exact"):
    def __init__(self, work: Assignment) -> None:
        super().__init__(work)
        self._judge, self._settings = Judge(work.run), work.run.header.config
        self._next_jobs: list[Job] = []

    def _is_counted(self, cell: Cell) -> bool:
        return any(self.run.metrics[name].exact for name in self.run.header.gates_of(cell))

    def _is_open(self, cell: Cell, old: Side, new: Side, rounds: int) -> bool:
        pair = self.run.of(cell.id, old.label), self.run.of(cell.id, new.label)
        assessed = assess(self._judge, cell, *pair)
        failure = assessed.failure
        if failure and failure.rounds_wanted and failure.trial.kind == "exact":
            return rounds < (self._settings.trials or _MOST_ROUNDS_FOR_A_FAILURE)
        is_cut_short = any(samples.awaiting_retry for samples in pair)
        if not (assessed.can_be_measured or is_cut_short):
            return False
        verdicts = {g.name: self._judge.verdict(g, *pair) for g in assessed.gates if g.exact}
        worse = {name for name, verdict in verdicts.items() if verdict is Verdict.WORSE}
        is_undecided = Verdict.INCONCLUSIVE in verdicts.values() and not worse
        # Set-up has no two windows, so only more trials show how far its counts vary.
        is_undecided |= bool(worse) and worse <= set(SET_UP_GATES)
        is_wanted = is_undecided or is_cut_short or not self._settings.stop_early
        return is_wanted and rounds < (self._settings.trials or MOST_EXACT_ROUNDS)

    def _batch(self, cell: Cell, number: int) -> Batch:
        pairs = self.run.header.comparisons()
        still_open = (pair for pair in pairs if not number or self._is_open(cell, *pair, number))
        sides = list(itertools.chain.from_iterable(still_open))
        jobs = missing_jobs(self.run, cell, sides, "exact", range(number, number + 1))
        return Batch(jobs, Stage.VERDICT if number else Stage.FIRST_PAIR)

    def jobs_after(self, batch: Batch) -> list[Job]:
        return self._next_jobs

    def batches(self) -> Iterator[Batch]:
        cells = list(filter(self._is_counted, self.work.cells))
        for number in range(self._settings.trials or _MOST_ROUNDS_FOR_A_FAILURE):
            due = [batch for cell in cells if (batch := self._batch(cell, number)).jobs]
            for index, batch in enumerate(itertools.takewhile(self.has_time_for, due)):
                self.open_cells = len(due) - index
                self._next_jobs = due[index + 1].jobs if due[index + 1 :] else []
                yield batch
                yield from itertools.takewhile(self.has_time_for, retries_after(self.run, batch))
        self.open_cells = 0

    def successor(self) -> Policy:
        return Profiling(self.work)
