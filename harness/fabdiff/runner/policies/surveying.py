"""The policy of a survey.

Two kinds of work share the time. Screening sweeps the cells until a large loss is ruled out in
enough of them for a yes. Following up proves what looks changed, on starts of its own, and then
measures the cells around it. Time that is left narrows the bounds, and tries pairs of axes.
"""

import dataclasses
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator

from fabdiff.analysis.finding import OF_THE_PROVIDER, Aspect, Change
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.gathering import losses
from fabdiff.analysis.judging import judge_cell
from fabdiff.analysis.survey_headline import in_one_line
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.sweeps import endpoint_kind, keeps_endpoint
from fabdiff.model.trial import Kind
from fabdiff.planning.survey.narrowing import for_spare_time, neighbours
from fabdiff.planning.timing import ROUNDS_FOR_AN_INTERVAL
from fabdiff.runner.jobs import BATCH_TRIALS, Batch, Stage, missing_jobs, rounds_done
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.profiling import Profiling, profiles_changes
from fabdiff.runner.policies.survey_mixed import MixedPairs
from fabdiff.runner.policies.survey_outlook import Outlook, outlook_of
from fabdiff.runner.policies.survey_proofs import Proofs
from fabdiff.runner.policies.survey_screening import (
    MOST_ROUNDS,
    CellState,
    cells_to_spare,
    needed_for_a_yes,
)
from fabdiff.runner.sweeps import after_other_traffic, sweep_jobs
from fabdiff.stats.verdicts import Verdict

# Following up gets at most these shares of the time: while some cell has no pair yet, and later.
_SHARES_FOR_FOLLOWING_UP = 0.12, 0.4
# After the first proven loss, other proofs wait for the first pairs up to this share of the budget.
_SHARE_FOR_A_FIRST_LOOK = 1 / 3
_SHARE_FOR_PROFILES = 0.04
# Of the time that is kept for judging, a survey with no loss to draw may spend this on its yes.
_SHARE_FOR_CHARTS = 0.015
# No proof is begun that would take more of the budget than this. The first gives the answer.
_LARGEST_SHARE_FOR_A_PROOF, _LARGEST_SHARE_FOR_THE_FIRST = 0.15, 0.7
# Neither a faint change nor a small loss is worth more rounds than this.
_MOST_ROUNDS_FOR_A_HINT, _MOST_ROUNDS_FOR_A_SMALL_LOSS = 40, 12
# So many sweeps show a plain loss, and so come before the long pairs.
_ROUNDS_BEFORE_LONG_PAIRS = 3
_NARROWED_IN_A_FAMILY = 2
_ROUNDS_TO_EXPLAIN = 2


class Surveying(Policy, name="survey"):
    def __init__(self, work: Assignment) -> None:
        super().__init__(work)
        run, budget = work.run, work.deadlines.budget
        self._judge = Judge(run)
        self._longest_proof = _LARGEST_SHARE_FOR_A_PROOF * budget
        self._longest_first_proof = _LARGEST_SHARE_FOR_THE_FIRST * budget
        self._floor = [side for side in run.header.sides if side.is_floor]
        self._states: dict[str, CellState] = {}
        self._proofs = Proofs()
        self._around: dict[str, None] = {}  # the cells around a change, in order
        self._to_explain: list[str] = []
        self._following_up_seconds = 0.0
        self._has_spare_cells = False
        self._added = set(
            list(run.cells)[run.header.method.rules.planned_cells or len(run.cells) :]
        )
        mixed = [cell for cell in work.cells if cell.on_base]
        of_mixed = dataclasses.replace(work, cells=mixed, add_cells=self._add)
        self._mixed = MixedPairs(of_mixed, self._announce)
        for cell in work.cells:
            if not cell.on_base:
                self._look_at(cell)

    def has_time_for(self, batch: Batch) -> bool:
        """Keep time for the scenarios, and for a profile of a proven loss in speed or CPU."""
        ends = self.work.deadlines
        is_due = (
            self._to_explain and math.isfinite(ends.budget) and profiles_changes(self.run.header)
        )
        kept = _SHARE_FOR_PROFILES * ends.budget if is_due else 0
        if batch.settles_a_suspect and math.isfinite(ends.budget) and not self._proofs.show_a_loss:
            kept -= _SHARE_FOR_CHARTS * ends.budget
        end = ends.suspects if batch.settles_a_suspect else ends.usual
        end -= self.work.seconds_owed(batch.is_optional or self._proofs.show_a_loss)
        return self.work.elapsed() + kept < (min(end, ends.optional) if batch.is_optional else end)

    def successor(self) -> Policy:
        cells = [state.cell for state in self._states.values()]
        return Profiling(dataclasses.replace(self.work, cells=cells))

    def _look_at(self, cell: Cell) -> None:
        run = self.run
        samples = [run.of(cell.id, side.label) for side in run.header.sides]
        if not all(one.done["timing"] for one in samples):
            self._states[cell.id] = CellState(cell, Outlook(run.header.sides), 0, 0)
            return
        outlook = outlook_of(run, self._judge, cell)
        able = [run.of(cell.id, side.label) for side in outlook.sides]
        rounds = min((len(one.done["timing"]) for one in able), default=0)
        seconds = sum(side.trial_seconds("timing") for side in able)
        self._states[cell.id] = CellState(cell, outlook, max(1, rounds), seconds)
        # Speed goes before CPU, which is no finding of its own if it only follows the speed.
        for change in sorted(outlook.proven, key=lambda change: change.aspect.rank):
            number = self._proofs.add(cell, change)
            if number and change.verdict is Verdict.WORSE:
                if number == 1:
                    self._announce(cell, change)
                if number <= _NARROWED_IN_A_FAMILY:
                    self._narrow(cell, change)

    def _announce(self, cell: Cell, change: Change) -> None:
        header = self.run.header
        lead = judge_cell(self.run, self._judge, cell, *map(header.side, (change.new, change.base)))
        versions = f"on {change.new} against {change.base}, " if header.comparisons()[1:] else ""
        for finding in losses([lead]):
            if finding.aspect is change.aspect:
                self.work.announce(versions + in_one_line(finding, lead))

    def _add(self, cells: Iterable[Cell]) -> list[Cell]:
        for cell in (added := self.work.add_cells(cells)):
            self._added.add(cell.id)
            self._look_at(cell)
        return added

    def _sleeping_wait(self, cell: Cell) -> str | None:
        header, place = self.run.header, endpoint_kind(cell)
        method = header.method.survey
        offers = method.offers.get(header.sides[0].label, ()) if method else ()
        found = (o.sleeping_waits for o in offers if (o.provider, o.endpoint) == place)
        return next(itertools.chain.from_iterable(found), None)

    def _narrow(self, cell: Cell, change: Change) -> None:
        aspect = change.aspect
        if aspect in OF_THE_PROVIDER:
            return
        self._to_explain += [cell.id] if aspect in (Aspect.SPEED, Aspect.CPU) else []
        near = neighbours(cell, self._sleeping_wait(cell), self.run.header.config)
        self._add(near)
        kin = (
            state.cell
            for state in self._states.values()
            if (endpoint_kind(state.cell), state.cell.workload)
            == (endpoint_kind(cell), cell.workload)
        )
        self._around |= dict.fromkeys(one.id for one in (*near, *filter(keeps_endpoint, kin)))

    def _working_floor(self, cell: Cell, rounds: int) -> list[Side]:
        is_due = 0 < rounds < ROUNDS_FOR_AN_INTERVAL
        return [s for s in self._floor if is_due and not self.run.of(cell.id, s.label).failure]

    def _batch(self, state: CellState, stage: Stage, rounds: float, kind: Kind = "timing") -> Batch:
        cell, sides = state.cell, state.outlook.sides
        start = rounds_done(self.run, cell, sides, kind)
        end = start + max(1, min(math.ceil(rounds), 2 * BATCH_TRIALS // len(sides)))
        end = min(end, self.run.header.config.trials or end)
        floor = self._working_floor(cell, start) if kind == "timing" else []
        return Batch(missing_jobs(self.run, cell, [*sides, *floor], kind, range(start, end)), stage)

    def _of_other_kinds(self, *, suspected: bool) -> Iterator[Batch]:
        """Give the next long or counting pairs, and repeat failures that only those met."""
        due = [
            (kind, state)
            for state in self._states.values()
            for kind, change in state.outlook.other_kinds.items()
            if bool(change) == suspected and not (change and self._proofs.cover(state.cell, change))
        ]
        # Counting pairs go together, since the kernel takes 0.3 s to release their tracepoints.
        for kind, state in sorted(due, key=lambda entry: entry[0]):
            yield self._batch(state, Stage.SUSPECT if suspected else Stage.LONG_PAIR, 1, kind)

    def _live(self) -> Iterator[CellState]:
        most = self.run.header.config.trials or math.inf
        return (s for s in self._states.values() if s.outlook.sides and s.rounds < most)

    def _planned(self, live: list[CellState]) -> list[CellState]:
        return [state for state in live if state.cell.id not in self._added]

    def _seconds_for(self, state: CellState, change: Change) -> float:
        """Guess the time of one more pair towards a proof, which may take a whole sweep."""
        if change not in state.outlook.after_other_traffic:
            return state.round_seconds
        kind = endpoint_kind(state.cell)
        alike = (s for s in self._states.values() if endpoint_kind(s.cell) == kind)
        return sum(s.round_seconds for s in alike if keeps_endpoint(s.cell) or s is state)

    def _towards_proof(self, state: CellState, change: Change, pairs: float) -> Batch:
        if change in state.outlook.after_other_traffic:
            jobs = after_other_traffic(self.run, state.cell, state.outlook.sides)
            return Batch(jobs, Stage.SUSPECT)
        # Most leads from a pair or two are noise, which as many pairs again will show.
        return self._batch(state, Stage.SUSPECT, min(pairs, state.rounds))

    def _cost_of_proof(self, state: CellState, change: Change, pairs: float) -> float:
        return self._proofs.cost(state.cell, change, pairs * self._seconds_for(state, change))

    def _next_proof(self, live: list[CellState]) -> Iterator[Batch]:
        """Go on with the cheapest proof that is worth trying. Any suspect gets a second pair."""
        proofs = []
        for state in live:
            for change, pairs in state.outlook.leads.items():
                cost = self._cost_of_proof(state, change, pairs)
                if cost <= self._longest_proof and cost < math.inf:
                    proofs.append((cost, state, change, pairs))
                elif state.rounds == 1 and change in state.outlook.suspects and cost < math.inf:
                    proofs.append((cost, state, change, 1))
        for _, state, change, pairs in heapq.nsmallest(1, proofs, key=lambda proof: proof[0]):
            yield self._towards_proof(state, change, pairs)

    def _first_proof(self, live: list[CellState]) -> Iterator[Batch]:
        """Until a loss is proven, a suspect that a second pair bore out goes before all else."""
        if self._proofs.show_a_loss:
            return
        proofs = [
            (pairs * self._seconds_for(state, change), state, change, pairs)
            for state in live
            for change in state.outlook.suspects
            if state.rounds > 1 and (pairs := state.outlook.leads.get(change))
        ]
        for cost, state, change, pairs in heapq.nsmallest(1, proofs, key=lambda proof: proof[0]):
            if cost <= self._longest_first_proof:
                yield self._towards_proof(state, change, pairs)

    def _counting(self) -> Iterator[Batch]:
        for key in self._to_explain if self.run.header.config.counting else ():
            state = self._states[key]
            rounds = range(_ROUNDS_TO_EXPLAIN)
            if jobs := missing_jobs(self.run, state.cell, state.outlook.sides, "counting", rounds):
                yield Batch(jobs, Stage.INTERVAL)

    def _ceilings(self, live: list[CellState]) -> Iterator[Batch]:
        """Measure known losses against their ceilings, since they are no suspects."""
        for state in live:
            for kind in sorted(state.outlook.open_ceilings):
                done = rounds_done(self.run, state.cell, state.outlook.sides, kind)
                batch = self._batch(state, Stage.VERDICT, 1 if kind == "long" else done, kind)
                if done < MOST_ROUNDS and batch.jobs:
                    yield batch

    def _sweep(
        self, wanted: list[CellState], stage: Stage, *, optional: bool = False
    ) -> Iterator[Batch]:
        """Sweep the kind of endpoint that lags most. The quick cells that keep theirs go first.

        The cells that judge memory and start-up have their first pairs before all others.
        """

        def rank(state: CellState) -> tuple[int, bool, bool]:
            can_wait = bool(state.rounds) or state.cell.id in self.run.swept
            return state.rounds, not keeps_endpoint(state.cell), can_wait

        def group(state: CellState) -> object:
            return endpoint_kind(state.cell), bool(state.rounds), rank(state)[1:]

        if first := min(wanted, key=rank, default=None):
            own = (state for state in wanted if group(state) == group(first))
            jobs = sweep_jobs(self.run, {s.cell: self._sides_in_sweep(s) for s in own})
            yield Batch(jobs, stage, is_optional=optional)

    def _sides_in_sweep(self, state: CellState) -> list[Side]:
        return [*state.outlook.sides, *self._working_floor(state.cell, state.rounds)]

    def _following_up(self, live: list[CellState]) -> Iterator[Batch]:
        yield from self._of_other_kinds(suspected=True)
        yield from self._next_proof(live)
        yield from self._ceilings(live)
        yield from self._counting()

        def wants_an_interval(state: CellState) -> bool:
            is_failing = any(change.aspect is Aspect.FAILURE for change in state.outlook.leads)
            return state.rounds < (2 if is_failing else ROUNDS_FOR_AN_INTERVAL)

        around = [s for s in live if s.cell.id in self._around and wants_an_interval(s)]
        yield from self._sweep(around, Stage.INTERVAL)

    def _has_a_hint(self, state: CellState) -> bool:
        """Say whether a change is worth watching in the sweeps, where its pairs are cheap."""
        is_suspect = any(not self._proofs.cover(state.cell, c) for c in state.outlook.suspects)
        if is_suspect and self.run.may_follow(state.cell) and state.rounds < MOST_ROUNDS:
            return True
        return any(
            pairs <= _MOST_ROUNDS_FOR_A_HINT - state.rounds
            and self._cost_of_proof(state, change, pairs) <= self._longest_proof
            for change, pairs in state.outlook.hints.items()
        )

    def _to_screen(self, live: list[CellState]) -> list[CellState]:
        needed = {state.cell.id for state in needed_for_a_yes(self._planned(live))}
        return [
            state
            for state in live
            if (not state.rounds and state.cell.id not in self._added)
            or state.cell.id in needed
            or self._has_a_hint(state)
        ]

    def _screening(self, live: list[CellState]) -> Iterator[Batch]:
        wanted = self._to_screen(live)
        early = [state for state in wanted if state.rounds < _ROUNDS_BEFORE_LONG_PAIRS]
        yield from self._sweep(early, Stage.INTERVAL)
        yield from self._of_other_kinds(suspected=False)
        yield from self._sweep(wanted, Stage.VERDICT)

    def _refining(self, live: list[CellState]) -> Iterator[Batch]:
        """Spend time that the answer does not need: on bounds, open cells, and pairs of axes."""
        loose = [
            state
            for state in live
            if 0 < state.outlook.to_rule_out_small <= _MOST_ROUNDS_FOR_A_SMALL_LOSS - state.rounds
            and keeps_endpoint(state.cell)
        ]
        yield from self._sweep(loose, Stage.NOT_WORSE, optional=True)
        still_open = [state for state in live if not state.rounds or state.can_be_ruled_out]
        yield from self._sweep(still_open, Stage.VERDICT, optional=True)
        config = self.run.header.config
        has_time = self.work.elapsed() < self.work.deadlines.optional
        if has_time and not (self._has_spare_cells or self._proofs.show_a_loss or config.trials):
            self._has_spare_cells = True
            planned = [state.cell for state in self._planned(live)]
            self._add(for_spare_time(planned, self._sleeping_wait, config))
            yield from self._refining(list(self._live()))

    def _unsettled(self, state: CellState) -> Change | None:
        outlook = state.outlook
        near = (c for c, pairs in outlook.leads.items() if pairs <= MOST_ROUNDS - state.rounds)
        doubts = (*outlook.suspects, *near)
        return next((c for c in doubts if not self._proofs.cover(state.cell, c)), None)

    def _leftovers(self, live: list[CellState]) -> Iterator[Batch]:
        """Give time that nothing else wants to what was too dear: suspects, then noisy cells."""
        for state in sorted(
            live, key=lambda s: (not s.outlook.suspects, s.rounds * s.round_seconds)
        ):
            if change := self._unsettled(state):
                yield self._towards_proof(state, change, 2)
        planned = self._planned(live)
        still_open = [state for state in planned if state.outlook.to_rule_out]
        are_too_many = len(still_open) > cells_to_spare(planned)
        if not self.run.header.config.stop_early:
            yield from self._sweep(live, Stage.VERDICT)
        elif are_too_many and not self._proofs.show_a_loss:
            yield from self._sweep(needed_for_a_yes(planned), Stage.SUSPECT)
            yield from self._sweep(still_open, Stage.SUSPECT)

    def _next(self, batches: Iterable[Batch]) -> Batch | None:
        return next((batch for batch in batches if batch.jobs and self.has_time_for(batch)), None)

    def _may_follow_up(self, *, is_screened: bool) -> bool:
        """Once the answer is no, a first look at every cell tells more than a second proof."""
        is_early = self.work.elapsed() < _SHARE_FOR_A_FIRST_LOOK * self.work.deadlines.budget
        if self._proofs.show_a_loss and is_early and not is_screened:
            return False
        share = _SHARES_FOR_FOLLOWING_UP[is_screened]
        return self._following_up_seconds <= share * self.run.seconds

    def _choose(self) -> tuple[Batch | None, bool]:
        """Give the next batch, and whether it counts against the share for following up."""
        live = list(self._live())
        self.open_cells = sum(not s.rounds or s.outlook.to_rule_out > 0 for s in live)
        is_screened = all(state.rounds or state.cell.id in self._added for state in live)
        if batch := self._next(self._first_proof(live)):
            return batch, False  # One noisy cell must not cost all others their second pairs.
        if self._may_follow_up(is_screened=is_screened) and (
            batch := self._next(self._following_up(live))
        ):
            return batch, True
        if batch := self._next(self._screening(live)):
            return batch, False
        rest = self._following_up(live), self._leftovers(live), self._refining(live)
        return self._next(itertools.chain(*rest)), False

    def _own_batches(self) -> Iterator[Batch]:
        while True:
            batch, follows_up = self._choose()
            if not batch:
                return
            before = self.run.seconds
            yield batch
            self._following_up_seconds += (self.run.seconds - before) * follows_up

    def batches(self) -> Iterator[Batch]:
        early, late = self._mixed.batches(only_early=True), self._mixed.batches()
        for batch in itertools.chain(early, self._own_batches(), late):
            yield batch
            for cell in batch.cells:
                if cell.id in self._states:
                    self._look_at(cell)
