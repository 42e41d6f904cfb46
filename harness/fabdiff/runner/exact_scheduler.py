"""Choosing the trials of an exact run: one pair a cell, and more only where that left a doubt."""

import itertools
from collections.abc import Callable, Iterator

from fabdiff.analysis.assessment import assess
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.samples import RunSamples
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.model.run import Side, comparisons
from fabdiff.runner.jobs import Batch, Stage, missing_jobs, retries_after
from fabdiff.runner.plan import MOST_EXACT_ROUNDS
from fabdiff.stats.verdicts import Verdict

# Whether a version fails is a matter of chance even in lockstep, so it has to be proven.
_MOST_ROUNDS_FOR_A_FAILURE = 16


class ExactScheduler:
    def __init__(self, run: RunSamples, cells: list[Cell]) -> None:
        self._run, self.cells, self._judge = run, cells, Judge(run)
        self._settings = run.header.config
        self.open_cells = len(cells)
        self._next_jobs: list[Job] = []

    def _is_open(self, cell: Cell, old: Side, new: Side, rounds: int) -> bool:
        pair = self._run.of(cell.id, old.label), self._run.of(cell.id, new.label)
        assessed = assess(self._judge, cell, *pair)
        if assessed.failure and assessed.failure.rounds_wanted:
            return rounds < (self._settings.trials or _MOST_ROUNDS_FOR_A_FAILURE)
        is_cut_short = any(samples.lost for samples in pair)
        if not (assessed.can_be_measured or is_cut_short):
            return False
        verdicts = [self._judge.verdict(gate, *pair) for gate in assessed.gates]
        is_undecided = Verdict.INCONCLUSIVE in verdicts and Verdict.WORSE not in verdicts
        is_wanted = is_undecided or is_cut_short or not self._settings.stop_early
        return is_wanted and rounds < (self._settings.trials or MOST_EXACT_ROUNDS)

    def _batch(self, cell: Cell, number: int) -> Batch:
        header = self._run.header
        pairs = comparisons(header.sides, header.method)
        still_open = (pair for pair in pairs if not number or self._is_open(cell, *pair, number))
        sides = list(itertools.chain.from_iterable(still_open))
        jobs = missing_jobs(self._run, cell, sides, "exact", range(number, number + 1))
        return Batch(jobs, Stage.VERDICT if number else Stage.FIRST_PAIR)

    def is_still_wanted(self, batch: Batch) -> bool:
        return True

    def jobs_after(self, batch: Batch) -> list[Job]:
        return self._next_jobs

    def batches(self, has_time_for: Callable[[Batch], bool]) -> Iterator[Batch]:
        """Yield batches. The caller adds each one's trials to the samples before the next."""
        for number in range(self._settings.trials or _MOST_ROUNDS_FOR_A_FAILURE):
            due = [batch for cell in self.cells if (batch := self._batch(cell, number)).jobs]
            for index, batch in enumerate(itertools.takewhile(has_time_for, due)):
                self.open_cells = len(due) - index
                self._next_jobs = due[index + 1].jobs if due[index + 1 :] else []
                yield batch
                yield from itertools.takewhile(has_time_for, retries_after(self._run, batch))
        self.open_cells = 0
