"""The policies of a patch check, in their order: counting, memory, and what goes by the clock."""

import itertools
from collections.abc import Iterator

from fabdiff.analysis import memory_checks
from fabdiff.analysis.assessment import Assessment, assess
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.samples import Samples
from fabdiff.analysis.standing import Standing
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.model.patch import PatchMethod
from fabdiff.model.sweeps import endpoint_kind
from fabdiff.model.trial import MEMORY_CHECKS, Kind
from fabdiff.planning.timing import ROUNDS_FOR_AN_INTERVAL
from fabdiff.runner.jobs import Batch, Stage, missing_jobs, retries_after, rounds_done
from fabdiff.runner.policies.counting import CountingExactly
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.profiling import Profiling

_MOST_ROUNDS_FOR_A_FAILURE, _MOST_TIMED_ROUNDS = 40, 240
_PROVEN = (Standing.WORSE, Standing.FAILED)


class CheckingPatch(CountingExactly, name="patch"):
    def successor(self) -> Policy:
        return _CheckingMemory(self.work)


class _AfterCounting(Policy):
    def __init__(self, work: Assignment) -> None:
        super().__init__(work)
        self._judge, self._sides = Judge(work.run), work.run.header.sides

    def _pair(self, cell: Cell) -> tuple[Samples, Samples]:
        base, new = (self.run.of(cell.id, side.label) for side in self._sides)
        return base, new

    def _assess(self, cell: Cell) -> Assessment:
        return assess(self._judge, cell, *self._pair(cell))

    def _next_rounds(self, cell: Cell, kind: Kind, count: int = 1) -> list[Job]:
        done = rounds_done(self.run, cell, self._sides, kind)
        return missing_jobs(self.run, cell, self._sides, kind, range(done, done + count))


class _CheckingMemory(_AfterCounting):
    def _is_due(self, patch: PatchMethod, cell: Cell, kind: Kind) -> bool:
        if not self._assess(cell).can_be_measured:
            return False
        faults = memory_checks.added_faults(patch, *self._pair(cell))
        is_unproven = any(one.rounds_wanted and one.trial.kind == kind for one in faults)
        return is_unproven or not rounds_done(self.run, cell, self._sides, kind)

    def batches(self) -> Iterator[Batch]:
        patch = self.run.header.method.patch or PatchMethod()
        # memcheck goes first, since it gives a leak's stack.
        for kind in reversed(MEMORY_CHECKS):
            cells = [self.run.cells[key] for key, own in patch.memory_checks.items() if kind in own]
            for index, cell in enumerate(cells):
                self.open_cells = len(cells) - index
                while self._is_due(patch, cell, kind):
                    if not self.has_time_for(batch := Batch(self._next_rounds(cell, kind))):
                        return
                    yield batch
        self.open_cells = 0

    def describe(self, batch: Batch) -> str:
        return f"checking the memory of {super().describe(batch)}"

    def successor(self) -> Policy:
        return _Timing(self.work)


class _Timing(_AfterCounting):
    """This runs the cells that only have to work, and then those that are timed."""

    def _rounds_due(self, cell: Cell) -> int:
        assessed, done = self._assess(cell), rounds_done(self.run, cell, self._sides, "timing")
        failure, is_cut_short = assessed.failure, any(s.awaiting_retry for s in self._pair(cell))
        if failure and failure.trial.kind == "timing" and (failure.rounds_wanted or is_cut_short):
            return int(done < _MOST_ROUNDS_FOR_A_FAILURE)
        standings = {standing for gate, standing in assessed.gates.items() if not gate.exact}
        is_open = Standing.WORSE not in standings and any(one.is_unknown for one in standings)
        if not (is_open and assessed.can_be_measured and done < _MOST_TIMED_ROUNDS):
            return 0
        return ROUNDS_FOR_AN_INTERVAL if self._is_timed(cell) and done else 1

    def _is_timed(self, cell: Cell) -> bool:
        return cell.workload.speed in self.run.header.gates_of(cell)

    def _cannot_talk(self, cell: Cell) -> bool:
        """Say whether a mixed cell's peers have failed another, after which each would hang."""
        alike = (
            c for c in self.work.cells if c.on_base and endpoint_kind(c) == endpoint_kind(cell)
        )
        failed = (other for other in alike if other is not cell and self.run.has_failed_in(other))
        return bool(cell.on_base) and any(self._assess(c).standing in _PROVEN for c in failed)

    def batches(self) -> Iterator[Batch]:
        cells = sorted(self.work.cells, key=self._is_timed)
        for index, cell in enumerate(cells):
            self.open_cells = len(cells) - index
            while not self._cannot_talk(cell) and (count := self._rounds_due(cell)):
                batch = Batch(self._next_rounds(cell, "timing", count), Stage.VERDICT)
                if not self.has_time_for(batch):
                    return
                yield batch
                yield from itertools.takewhile(self.has_time_for, retries_after(self.run, batch))
        self.open_cells = 0

    def successor(self) -> Policy:
        return Profiling(self.work)
