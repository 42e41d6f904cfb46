"""How a survey tries old against new: one sound pair of each mixed cell, or else one proof."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from fabdiff.analysis.assessment import assess
from fabdiff.analysis.failures import Failure, FailureVerdict
from fabdiff.analysis.finding import Aspect, Change
from fabdiff.analysis.gates import Judge, pair_seconds
from fabdiff.analysis.mixing import is_evident
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side, judged
from fabdiff.model.sweeps import endpoint_kind
from fabdiff.runner.jobs import Batch, Stage, rounds_done
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.survey_screening import MOST_ROUNDS
from fabdiff.runner.sweeps import after_other_traffic, sweep_jobs
from fabdiff.stats.verdicts import Verdict

# Sound mixed cells, and those that fail, go before all others for these shares of the budget.
_EARLY_SHARE_IF_SOUND, _EARLY_SHARE_IF_FAILING = 0.25, 0.5


@dataclass(frozen=True)
class _Try:
    """One mixed cell of one new version."""

    cell: Cell
    sides: tuple[Side, Side]
    failure: Failure | None  # if it counts against the new version
    lacks_a_pair: bool
    has_rounds_left: bool
    seconds_to_proof: float  # 0 if no further round would settle anything


class MixedPairs(Policy):
    def __init__(self, work: Assignment, announce: Callable[[Cell, Change], None]) -> None:
        super().__init__(work)
        self._judge, self._announce = Judge(work.run), announce
        self._by_kind: dict[object, list[Cell]] = {}
        for cell in work.cells:
            self._by_kind.setdefault(endpoint_kind(cell), []).append(cell)
        self._proven: set[object] = set()  # a kind of endpoint, and two sides

    def _try(self, cell: Cell, new: Side) -> _Try:
        run, sides = self.run, (self.run.header.sides[0], new)
        pair = run.of(cell.id, sides[0].label), run.of(cell.id, new.label)
        assessed = assess(self._judge, cell, *pair)
        was_cut_short = any(samples.awaiting_retry for samples in pair)
        failure = assessed.failure
        failure = None if was_cut_short or not failure or failure.is_of_base else failure
        return _Try(
            cell,
            sides,
            failure,
            was_cut_short or (assessed.can_be_measured and assessed.standing.is_unmeasured),
            rounds_done(run, cell, sides, "timing") < (run.header.config.trials or MOST_ROUNDS),
            failure.rounds_wanted * pair_seconds(*pair, "timing") if failure else 0,
        )

    def _sweep(self, wanted: Iterable[tuple[Cell, Sequence[Side]]], stage: Stage) -> Batch:
        sides_of: dict[Cell, list[Side]] = {}
        for cell, sides in wanted:
            sides_of.setdefault(cell, []).extend(sides)
        return Batch(sweep_jobs(self.run, sides_of), stage)

    def _controls(self, failed: Sequence[_Try]) -> Iterator[tuple[Cell, Sequence[Side]]]:
        """List the failed traffic unmixed, since the new version may fail it by itself."""
        for one in failed:
            self.work.add_cells([alone := one.cell.unmixed()])
            if alone.id in self.run.cells and not rounds_done(self.run, alone, one.sides, "timing"):
                yield self.run.cells[alone.id], one.sides

    def _note_proofs(self, failed: Sequence[_Try]) -> None:
        for one in failed:
            key, (base, new) = (endpoint_kind(one.cell), one.sides), one.sides
            is_proven = one.failure and one.failure.verdict < FailureVerdict.SUSPECT
            if is_proven and key not in self._proven:
                self._proven.add(key)
                self._announce(one.cell, Change(base.label, new.label, Aspect.MIXED, Verdict.WORSE))

    def _towards_proof(self, one: _Try) -> Batch:
        if one.failure and one.failure.only_after_other_traffic:
            return Batch(after_other_traffic(self.run, one.cell, one.sides), Stage.SUSPECT)
        return self._sweep([(one.cell, one.sides)], Stage.SUSPECT)

    def _candidates(self, cells: Sequence[Cell]) -> Iterator[Batch]:
        """Give the batches that one kind of endpoint could take next, the most pressing first."""
        tries = [self._try(cell, new) for cell in cells for new in judged(self.run.header.sides)]
        untried = (one for one in tries if one.lacks_a_pair and one.has_rounds_left)
        yield self._sweep(((one.cell, one.sides) for one in untried), Stage.FIRST_PAIR)
        failed = [one for one in tries if one.failure]
        yield self._sweep(self._controls(failed), Stage.SUSPECT)
        self._note_proofs(failed)
        for one in sorted(failed, key=lambda one: one.seconds_to_proof):
            is_known = (endpoint_kind(one.cell), one.sides) in self._proven
            is_known |= is_evident(self.run, cells, one.sides[1].label)
            if one.seconds_to_proof and one.has_rounds_left and not is_known:
                yield self._towards_proof(one)

    def _is_early(self, batch: Batch) -> bool:
        run, is_failing = self.run, batch.settles_a_suspect
        alike = (cell for cell in self.work.cells if run.has_failed_in(cell) == is_failing)
        places = itertools.product(alike, run.header.sides)
        spent = sum(run.of(cell.id, side.label).seconds["timing"] for cell, side in places)
        share = _EARLY_SHARE_IF_FAILING if is_failing else _EARLY_SHARE_IF_SOUND
        return spent < share * self.work.deadlines.budget

    def batches(self, *, only_early: bool = False) -> Iterator[Batch]:
        def is_due(batch: Batch) -> bool:
            may_run = not only_early or self._is_early(batch)
            return bool(batch.jobs) and may_run and self.has_time_for(batch)

        for cells in self._by_kind.values():
            while batch := next(filter(is_due, self._candidates(cells)), None):
                yield batch
