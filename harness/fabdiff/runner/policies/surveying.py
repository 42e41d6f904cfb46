"""The policy of a survey.

Two kinds of work share the time. Screening gives every cell one pair, and then rules out a large
loss in as many cells as it can, the cheapest first. Following up proves what looks changed, and
then measures the cells around it.
"""

import dataclasses
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from fabdiff.analysis.finding import OF_THE_PROVIDER, Aspect, Change
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.result import LEAST_SHARE_FOR_A_YES
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.model.trial import Kind
from fabdiff.planning.survey.narrowing import neighbours
from fabdiff.planning.timing import ROUNDS_FOR_AN_INTERVAL
from fabdiff.runner.jobs import BATCH_TRIALS, Batch, Stage, missing_jobs, rounds_done
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.profiling import Profiling, profiles_changes
from fabdiff.runner.policies.survey_outlook import Outlook, outlook_of
from fabdiff.stats.verdicts import Verdict

# Following up gets at most these shares of the time: while some cell has no pair yet, and later.
_SHARES_FOR_FOLLOWING_UP = 0.25, 0.4
_SHARE_FOR_PROFILES = 0.04
# No proof is begun that would take more of the budget than this. The first gives the answer.
_LARGEST_SHARE_FOR_A_PROOF, _LARGEST_SHARE_FOR_THE_FIRST = 0.15, 0.7
# A gain is worth this much less time than a loss.
_COST_OF_A_GAIN = 10
# A change is likely one that is known already if another workload of the provider has it.
_COST_OF_A_REPEAT = 4
# A cell that would need more rounds than this in all is too noisy, unless time is left over.
_MOST_ROUNDS = 64
_NARROWED_IN_A_FAMILY = 2
_ROUNDS_TO_EXPLAIN = 2


@dataclass
class _State:
    """What is known of a cell after its last batch."""

    cell: Cell
    outlook: Outlook
    rounds: int
    round_seconds: float


def _family(cell: Cell, change: Change) -> tuple[object, ...]:
    aspect = Aspect.SPEED if change.aspect is Aspect.CPU and cell.workload.speed else change.aspect
    return change.base, change.new, cell.values["provider"], aspect, change.verdict


class Surveying(Policy, name="survey"):
    def __init__(self, work: Assignment) -> None:
        super().__init__(work)
        run, budget = work.run, work.deadlines.budget
        self._judge = Judge(run)
        self._longest_proof = _LARGEST_SHARE_FOR_A_PROOF * budget
        self._longest_first_proof = _LARGEST_SHARE_FOR_THE_FIRST * budget
        self._floor = [side for side in run.header.sides if side.is_floor]
        self._states: dict[str, _State] = {}
        self._proofs: Counter[tuple[object, ...]] = Counter()  # by family
        self._proven_in: set[tuple[object, ...]] = set()  # a family, and a workload
        self._around: dict[str, None] = {}  # the cells around a change, in order
        self._to_explain: list[str] = []
        self._first_pair_seconds: dict[object, list[float]] = {}  # by provider
        self._following_up_seconds = 0.0
        self._chosen: list[_State] = []
        self._is_screened = False
        self._upcoming: list[Batch] = []
        for cell in work.cells:
            self._look_at(cell)

    def has_time_for(self, batch: Batch) -> bool:
        """Once a loss in speed or CPU is proven, keep some time for a profile to explain it."""
        ends = self.work.deadlines
        is_due = (
            self._to_explain and math.isfinite(ends.budget) and profiles_changes(self.run.header)
        )
        kept = _SHARE_FOR_PROFILES * ends.budget if is_due else 0
        return self.work.elapsed() + kept < (
            ends.suspects if batch.settles_a_suspect else ends.usual
        )

    def successor(self) -> Policy:
        cells = [state.cell for state in self._states.values()]
        return Profiling(dataclasses.replace(self.work, cells=cells))

    @property
    def _answer_is_no(self) -> bool:
        """Say whether a loss of any aspect is proven."""
        return any(Verdict.WORSE in family for family in self._proofs)

    def _look_at(self, cell: Cell) -> None:
        run = self.run
        samples = [run.of(cell.id, side.label) for side in run.header.sides]
        if not all(one.done["timing"] for one in samples):
            self._states[cell.id] = _State(cell, Outlook(run.header.sides), 0, 0)
            return
        if cell.id not in self._states or not self._states[cell.id].rounds:
            of_provider = self._first_pair_seconds.setdefault(cell.values["provider"], [])
            of_provider.append(sum(side.trial_seconds("timing") for side in samples))
        outlook = outlook_of(run, self._judge, cell)
        able = [run.of(cell.id, side.label) for side in outlook.sides]
        rounds = min((len(one.done["timing"]) for one in able), default=0)
        seconds = sum(side.trial_seconds("timing") for side in able)
        self._states[cell.id] = _State(cell, outlook, max(1, rounds), seconds)
        for change in outlook.proven:
            family = _family(cell, change)
            if (key := (*family, cell.workload.name)) not in self._proven_in:
                self._proven_in.add(key)
                self._proofs[family] += 1
                if (
                    self._proofs[family] <= _NARROWED_IN_A_FAMILY
                    and change.verdict is Verdict.WORSE
                ):
                    self._narrow(cell, change)

    def _sleeping_wait(self, cell: Cell, label: str) -> str | None:
        method = self.run.header.method.survey
        place = cell.values["provider"], cell.values["endpoint"]
        offers = method.offers.get(label, ()) if method else ()
        found = (o.sleeping_waits for o in offers if (o.provider, o.endpoint) == place)
        return next(itertools.chain.from_iterable(found), None)

    def _narrow(self, cell: Cell, change: Change) -> None:
        old, aspect = change.base, change.aspect
        if aspect in OF_THE_PROVIDER:
            return
        self._to_explain += [cell.id] if aspect in (Aspect.SPEED, Aspect.CPU) else []
        for near in neighbours(cell, self._sleeping_wait(cell, old), self.run.header.config):
            if near.id not in self.run.cells and (added := self.work.add_cell(near)):
                self._look_at(added)
            self._around[near.id] = None

    def _batch(self, state: _State, stage: Stage, rounds: float, kind: Kind = "timing") -> Batch:
        cell, sides = state.cell, state.outlook.sides
        start = rounds_done(self.run, cell, sides, kind)
        end = start + max(1, min(math.ceil(rounds), 2 * BATCH_TRIALS // len(sides)))
        end = min(end, self.run.header.config.trials or end)
        has_floor = kind == "timing" and 0 < start < ROUNDS_FOR_AN_INTERVAL
        floor = [s for s in self._floor if has_floor and not self.run.of(cell.id, s.label).failure]
        return Batch(missing_jobs(self.run, cell, [*sides, *floor], kind, range(start, end)), stage)

    def _of_other_kinds(self, *, suspected: bool) -> Iterator[Batch]:
        """Give the next long or counting pairs, and repeat failures that only those met."""
        for state in self._states.values():
            for kind, change in state.outlook.other_kinds.items():
                if bool(change) == suspected and not (
                    change and self._is_proven(state.cell, change)
                ):
                    stage = Stage.SUSPECT if suspected else Stage.LONG_PAIR
                    if (batch := self._batch(state, stage, 1, kind)).jobs:
                        yield batch

    def _live(self) -> Iterator[_State]:
        most = self.run.header.config.trials or math.inf
        return (s for s in self._states.values() if s.outlook.sides and s.rounds < most)

    def _is_proven(self, cell: Cell, change: Change) -> bool:
        """Say whether a proof of this change would add nothing to what is proven already."""
        family = _family(cell, change)
        is_wide = change.aspect in OF_THE_PROVIDER or change.verdict is Verdict.BETTER
        return (*family, cell.workload.name) in self._proven_in or (
            is_wide and family in self._proofs
        )

    def _proofs_of(self, state: _State) -> Iterator[tuple[float, float]]:
        """Give the cost of each proof that is worth trying, and the pairs that it should take."""
        for change, pairs in state.outlook.leads.items():
            is_due = self._is_screened or change.verdict is Verdict.WORSE
            if is_due and not self._is_proven(state.cell, change):
                cost = pairs * state.round_seconds
                repeats = self._proofs.get(_family(state.cell, change), 0)
                cost *= (2 if change.aspect is Aspect.FAILURE else _COST_OF_A_REPEAT) ** repeats
                # Of cells that cost about as much, the plainest tells a reader most.
                cost *= 1 + len(state.cell.changed) / 10
                cost *= _COST_OF_A_GAIN if change.verdict is Verdict.BETTER else 1
                if cost <= self._longest_proof:
                    yield cost, pairs
                elif state.rounds == 1 and change in state.outlook.suspects:
                    yield cost, 1

    def _first_proof(self, live: list[_State]) -> Iterator[Batch]:
        """Until a loss is proven, a suspect that a second pair bore out goes before all else."""
        if self._answer_is_no:
            return
        costs = [
            (pairs * state.round_seconds, pairs, index)
            for index, state in enumerate(live)
            for change in state.outlook.suspects
            if state.rounds > 1 and (pairs := state.outlook.leads.get(change))
        ]
        for cost, pairs, index in heapq.nsmallest(1, costs):
            if cost <= self._longest_first_proof:
                yield self._batch(live[index], Stage.SUSPECT, min(pairs, live[index].rounds))

    def _counting(self) -> Iterator[Batch]:
        for key in self._to_explain if self.run.header.config.counting else ():
            state = self._states[key]
            rounds = range(_ROUNDS_TO_EXPLAIN)
            if jobs := missing_jobs(self.run, state.cell, state.outlook.sides, "counting", rounds):
                yield Batch(jobs, Stage.INTERVAL)

    def _ceilings(self, live: list[_State]) -> Iterator[Batch]:
        """Measure known losses against their ceilings, since they are no suspects."""
        for state in live:
            for kind in sorted(state.outlook.open_ceilings):
                done = rounds_done(self.run, state.cell, state.outlook.sides, kind)
                batch = self._batch(state, Stage.VERDICT, 1 if kind == "long" else done, kind)
                if done < _MOST_ROUNDS and batch.jobs:
                    yield batch

    def _following_up(self, live: list[_State]) -> Iterator[Batch]:
        yield from self._of_other_kinds(suspected=True)
        proofs = [(*proof, n) for n, state in enumerate(live) for proof in self._proofs_of(state)]
        if proofs:
            _, pairs, index = min(proofs)
            # Most leads from a pair or two are noise, which as many pairs again will show.
            yield self._batch(live[index], Stage.SUSPECT, min(pairs, live[index].rounds))
        yield from self._ceilings(live)
        yield from self._counting()
        for state in live:
            if state.cell.id in self._around and state.rounds < ROUNDS_FOR_AN_INTERVAL:
                rounds = ROUNDS_FOR_AN_INTERVAL - state.rounds if state.rounds else 1
                is_failing = any(change.aspect is Aspect.FAILURE for change in state.outlook.leads)
                if not is_failing or state.rounds < 2:
                    yield self._batch(state, Stage.INTERVAL, 1 if is_failing else rounds)

    def _unscreened(self, live: list[_State]) -> list[_State]:
        """Order the cells with no pair so that each provider gets an equal share of the time."""
        # The driver has loaded the ranks of those that were chosen last, so they stay next.
        if left := [state for state in self._chosen if self._states[state.cell.id] is state]:
            return left
        taken = self._first_pair_seconds
        each = {provider: sum(seconds) / len(seconds) for provider, seconds in taken.items()}
        counts, due = Counter({provider: len(seconds) for provider, seconds in taken.items()}), []
        for number, state in enumerate(live):
            if not state.rounds:
                provider = state.cell.values["provider"]
                counts[provider] += 1
                due.append((counts[provider] * each.get(provider, 0), number))
        self._chosen = [live[number] for _, number in heapq.nsmallest(BATCH_TRIALS, due)]
        return self._chosen

    def _screening(self, live: list[_State]) -> Iterator[Batch]:
        if unscreened := self._unscreened(live):
            yield from (self._batch(state, Stage.FIRST_PAIR, 1) for state in unscreened)
            return
        yield from self._of_other_kinds(suspected=False)
        costs = [
            (state.outlook.to_rule_out * state.round_seconds, index)
            for index, state in enumerate(live)
            if 0 < state.outlook.to_rule_out <= _MOST_ROUNDS - state.rounds
        ]
        for _, index in heapq.nsmallest(BATCH_TRIALS, costs):
            yield self._batch(live[index], Stage.VERDICT, live[index].outlook.to_rule_out)

    def _is_unsettled(self, state: _State) -> bool:
        outlook = state.outlook
        near = (c for c, pairs in outlook.leads.items() if pairs <= _MOST_ROUNDS - state.rounds)
        losses = (
            *outlook.suspects,
            *(change for change in near if change.verdict is Verdict.WORSE),
        )
        return not all(self._is_proven(state.cell, change) for change in losses)

    def _waits_for_open_cells(self, live: list[_State]) -> bool:
        """Say whether only the number of open cells stands in the way of a yes."""
        are_too_many = self.open_cells > (1 - LEAST_SHARE_FOR_A_YES) * len(live)
        return are_too_many and not self._answer_is_no

    def _leftovers(self, live: list[_State]) -> Iterator[Batch]:
        """Give time that nothing else wants to what was too dear: suspects, then noisy cells."""
        wants_open_cells = self._waits_for_open_cells(live)
        for state in sorted(
            live, key=lambda s: (not s.outlook.suspects, s.rounds * s.round_seconds)
        ):
            if state.rounds and (
                self._is_unsettled(state)
                or (wants_open_cells and state.outlook.to_rule_out > 0)
                or not self.run.header.config.stop_early
            ):
                yield self._batch(state, Stage.SUSPECT, 2)

    def jobs_after(self, batch: Batch) -> list[Job]:
        likely = (one for one in self._upcoming if one.jobs[0].cell is not batch.jobs[0].cell)
        return [job for one in likely for job in one.jobs if job.kind == batch.jobs[0].kind]

    def _choose(self) -> tuple[Batch, bool] | None:
        """Give the next batch, and whether it follows something up."""
        live = list(self._live())
        self.open_cells = sum(not s.rounds or s.outlook.to_rule_out > 0 for s in live)
        self._upcoming = list(itertools.islice(self._screening(live), BATCH_TRIALS))
        screening = next(filter(self.has_time_for, self._upcoming), None)
        self._is_screened = all(state.rounds for state in live)
        share = _SHARES_FOR_FOLLOWING_UP[self._is_screened]
        if batch := next(filter(self.has_time_for, self._first_proof(live)), None):
            return batch, True
        if screening and self._following_up_seconds > share * self.run.seconds:
            return screening, False
        if batch := next(filter(self.has_time_for, self._following_up(live)), None):
            return batch, True
        if screening:
            return screening, False
        batch = next(filter(self.has_time_for, self._leftovers(live)), None)
        return (batch, True) if batch else None

    def batches(self) -> Iterator[Batch]:
        while chosen := self._choose():
            batch, follows_up = chosen
            before = self.run.seconds
            yield batch
            self._following_up_seconds += (self.run.seconds - before) * follows_up
            self._look_at(batch.jobs[0].cell)
