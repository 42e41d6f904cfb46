"""The policy of a timed comparison: measure until every cell is decided, suspects first."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from fabdiff.analysis.assessment import Assessment, assess
from fabdiff.analysis.finding import OF_THE_PROVIDER, aspect_of
from fabdiff.analysis.gates import Ceiling, Judge, pair_seconds
from fabdiff.analysis.samples import Samples
from fabdiff.analysis.standing import Standing
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side, judged
from fabdiff.model.metrics import Metric
from fabdiff.model.sweeps import endpoint_kind
from fabdiff.model.trial import KINDS, Kind
from fabdiff.planning.timing import ROUNDS_FOR_AN_INTERVAL
from fabdiff.runner.jobs import (
    BATCH_TRIALS,
    Batch,
    Stage,
    missing_jobs,
    retries_after,
    rounds_done,
    rounds_without_a_gate,
)
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.profiling import Profiling
from fabdiff.runner.sweeps import after_other_traffic, sweep_jobs
from fabdiff.stats.verdicts import Verdict, pairs_to_decide

_BATCH_TRIALS_IN_TURNS = 16
# A cell that looks changed gets this many rounds for each round of one that does not.
_CHANGE_PRIORITY = 4
# One noisy cell can use up any budget. So a cell that passes already gets a round for every four
# of the open ones: until its margin is ruled out, and up to this many towards `same`.
_OPEN_PRIORITY = 4
_ROUNDS_FOR_SAME = 2 * ROUNDS_FOR_AN_INTERVAL
# Where one long pair was only noisy, the next two show that.
_LONG_ROUNDS_TO_CLEAR = 3
# The base gets this many rounds in which to show that its starts collapse too.
_ROUNDS_WHILE_UNSURE = 64

_Entry = tuple[Stage, float, int, Batch]  # a batch's stage and order, and the index of its cell


@dataclass
class _Need:
    """What a cell still lacks of one kind of trial."""

    sides: list[Side] = field(default_factory=list)  # the versions that are undecided
    suspects: list[Side] = field(default_factory=list)
    seconds_to_proof: float = float("inf")  # a guess, for the suspect that is nearest to one
    is_open: bool = False  # the cell does not pass yet
    could_be_worse: bool = False  # a loss past the margin is not ruled out
    looks_changed: bool = False
    needs_other_traffic: bool = False  # its suspect shows only after other cells

    def add_suspect(self, side: Side, seconds: float) -> None:
        self.suspects.append(side)
        self.seconds_to_proof = min(self.seconds_to_proof, seconds)


@dataclass
class _Needs:
    by_kind: dict[Kind, _Need] = field(default_factory=dict)
    able: list[Side] = field(default_factory=list)  # the versions that can be compared
    has_change: bool = False  # a gate is worse or better

    def of(self, kind: Kind, side: Side) -> _Need:
        """Return the need for this kind of trial, after adding the version to it."""
        need = self.by_kind.setdefault(kind, _Need())
        need.sides.append(side)
        return need


class Comparing(Policy, name="compare"):
    def __init__(self, work: Assignment) -> None:
        super().__init__(work)
        run = work.run
        self._judge = Judge(run)
        self._settings = run.header.config
        self._kinds = KINDS if self._settings.counting else KINDS[:1]
        self._floor = [side for side in run.header.sides if side.is_floor]
        self._base = run.header.sides[0]
        emulated = run.header.emulated
        self._ungated_rounds = {k: rounds_without_a_gate(k, emulated=emulated) for k in KINDS}
        self._queue: list[_Entry] = []

    def _rounds(self, cell: Cell, kind: Kind) -> int:
        return rounds_done(self.run, cell, [self._base], kind)

    def _looks_changed(self, gate: Metric, base: Samples, new: Samples) -> bool:
        gains = self._judge.pairs(gate, base, new).gains
        return bool(len(gains) and abs(np.median(gains)) > self._judge.rule(gate).margin)

    def _has_its_answer(self, cell: Cell, assessed: Assessment) -> bool:
        """Say whether a loss is proven that leaves a cell's other gates of no interest.

        A known loss must not hide a new one. Nor must memory or start-up, which every cell shares.
        """
        known = self.run.header.method.ceilings.get(cell.id)
        return not known and any(
            standing is Standing.WORSE and aspect_of(gate.name) not in OF_THE_PROVIDER
            for gate, standing in assessed.gates.items()
        )

    def _undecided_gates(
        self, cell: Cell, assessed: Assessment, base: Samples, new: Samples
    ) -> Iterator[Metric]:
        """List the gates that more pairs could tell more of."""
        judge, has_answer = self._judge, self._has_its_answer(cell, assessed)
        if any(gate.name in side.broken for gate in assessed.gates for side in (base, new)):
            return
        for gate, standing in assessed.gates.items():
            rounds = len(new.done[gate.kind])
            if not self._settings.stop_early and gate.name in self.run.header.gates_of(cell):
                yield gate
            elif has_answer and (gate.twin_of or rounds >= ROUNDS_FOR_AN_INTERVAL):
                continue
            elif standing is Standing.SUSPECT:
                if rounds < _ROUNDS_WHILE_UNSURE or not judge.why_unsure(cell, gate, base, new):
                    yield gate
            elif standing is Standing.NOT_MEASURED:
                if judge.verdict(gate, base, new) is Verdict.INCONCLUSIVE:
                    yield gate
            elif (
                standing in (Standing.OPEN, Standing.BOUNDED, Standing.NOT_WORSE)
                and (gate in assessed.deciding or self._looks_changed(gate, base, new))
                and not judge.limit(cell, gate, base, new)
            ):
                yield gate

    def _seconds_to_proof(self, gate: Metric, base: Samples, new: Samples) -> float:
        pairs = self._judge.pairs(gate, base, new)
        further = pairs_to_decide(pairs, self._judge.rule(gate)) - len(pairs.base)
        return further * pair_seconds(base, new, gate.kind)

    def _add_needs(self, needs: _Needs, cell: Cell, side: Side) -> None:
        base, new = (self.run.of(cell.id, each.label) for each in (self._base, side))
        assessed = assess(self._judge, cell, base, new)
        # A cell stays failed until the trial that was cut short has been repeated.
        for trial in filter(None, (base.awaiting_retry, new.awaiting_retry)):
            needs.of(trial.kind, side).is_open = True
        if (failure := assessed.failure) and failure.rounds_wanted:
            seconds = failure.rounds_wanted * pair_seconds(base, new, failure.trial.kind)
            need = needs.of(failure.trial.kind, side)
            need.add_suspect(side, seconds)
            need.needs_other_traffic |= failure.only_after_other_traffic
        if not assessed.can_be_measured:
            return
        needs.able.append(side)
        standings = set(assessed.gates.values())
        needs.has_change |= bool(standings & {Standing.WORSE, Standing.BETTER})
        for gate, ceiling in self._judge.open_ceilings(cell.id, base, new).items():
            need = needs.of(gate.kind, side)
            need.is_open = True
            if ceiling is Ceiling.SUSPECT:
                need.add_suspect(side, 0)
        for gate in self._undecided_gates(cell, assessed, base, new):
            if gate.counting and not self._settings.counting:
                continue
            need, standing = needs.of(gate.kind, side), assessed.gates[gate]
            need.is_open |= standing.is_unknown
            need.could_be_worse |= standing is Standing.BOUNDED
            need.looks_changed |= self._looks_changed(gate, base, new)
            if standing is Standing.SUSPECT and not self._has_its_answer(cell, assessed):
                need.add_suspect(side, self._seconds_to_proof(gate, base, new))
                need.needs_other_traffic |= self._judge.needs_other_traffic(gate, base, new)

    def _needs(self, cell: Cell) -> _Needs:
        needs = _Needs()
        for side in judged(self.run.header.sides):
            self._add_needs(needs, cell, side)
        return needs

    def _working_floor(self, cell: Cell) -> list[Side]:
        return [side for side in self._floor if not self.run.of(cell.id, side.label).failure]

    def _next_rounds(
        self, cell: Cell, new_sides: list[Side], kind: Kind, most: int | None = None
    ) -> list[Job]:
        """List a batch's jobs for these versions against the base, with no round past `most`."""
        if not new_sides:
            return []
        sides = [self._base, *dict.fromkeys(new_sides)]
        start = rounds_done(self.run, cell, sides, kind)
        trials = _BATCH_TRIALS_IN_TURNS if self.run.takes_turns(cell) else BATCH_TRIALS
        trials = {"timing": trials, "long": 0}.get(kind, BATCH_TRIALS)
        end = start + max(1, trials // len(sides))
        end = min(end, self._settings.trials or end, end if most is None else most)
        if kind != "long" and start < self._ungated_rounds["timing"]:
            sides += self._working_floor(cell)
        return missing_jobs(self.run, cell, sides, kind, range(start, end))

    def _first_pairs(self, cell: Cell, needs: _Needs) -> Iterator[Batch]:
        """Run every side once, to learn what it can do. A kind of trial with a gate goes first."""
        run, sides = self.run, self.run.header.sides
        gated = {run.metrics[name].kind for name in run.header.gates_of(cell)}
        first, *others = sorted(self._kinds, key=lambda kind: kind not in gated)
        yield Batch(missing_jobs(run, cell, sides, first, range(1)), Stage.FIRST_PAIR)
        for kind in others:
            jobs = self._next_rounds(cell, needs.able, kind, 1)
            yield Batch(jobs, Stage.FIRST_PAIR_OF_OTHER_KIND)

    def _for_figures(self, cell: Cell, needs: _Needs, kind: Kind) -> Batch:
        """Give a batch of a kind of trial that no gate needs.

        Times keep up with the rest, since they give the cell's figures. More counts are taken
        only to explain a change.
        """
        most = min(self._ungated_rounds[kind], max(self._rounds(cell, k) for k in self._kinds))
        most = most if kind == "timing" or needs.has_change else 1
        # Earlier nights may have decided the cell, but tonight needs figures of its own.
        # A sweep gives one pair at a time, so its cells would stop short of an interval.
        base = self.run.of(cell.id, self._base.label)
        if kind == "timing" and (base.earlier or base.swept):
            most = self._ungated_rounds[kind]
        jobs = self._next_rounds(cell, needs.able, kind, most)
        return Batch(jobs, Stage.INTERVAL, self._rounds(cell, kind))

    def _for_suspects(self, cell: Cell, need: _Need, kind: Kind) -> Batch:
        """Most suspects after one pair are noise, which the next pair clears.

        The others go by their time to a proof, so that one is proven before the budget is spent.
        """
        done = self._rounds(cell, kind)
        jobs = self._next_rounds(cell, need.suspects, kind, 2 * done or 1)
        if jobs and need.needs_other_traffic:
            jobs = after_other_traffic(self.run, cell, list(dict.fromkeys(j.side for j in jobs)))
        return Batch(jobs, Stage.SUSPECT, need.seconds_to_proof if done > 1 else 0)

    def _for_a_verdict(self, cell: Cell, need: _Need, kind: Kind) -> Batch:
        done, jobs = self._rounds(cell, kind), self._next_rounds(cell, need.sides, kind)
        spent = float(done)
        if kind == "long":
            if done < _LONG_ROUNDS_TO_CLEAR:
                return Batch(jobs, Stage.LONG_PAIR, done)
            base = self.run.of(cell.id, self._base.label)
            spent = base.seconds[kind] / (base.trial_seconds("timing") or 1)
        elif done < ROUNDS_FOR_AN_INTERVAL:
            return Batch(jobs, Stage.INTERVAL, done)
        order = spent / (_CHANGE_PRIORITY if need.looks_changed else 1)
        if need.is_open:
            return Batch(jobs, Stage.VERDICT, order)
        if need.could_be_worse:
            return Batch(jobs, Stage.VERDICT, order * _OPEN_PRIORITY, is_optional=True)
        if few := self._next_rounds(cell, need.sides, kind, _ROUNDS_FOR_SAME):
            return Batch(few, Stage.VERDICT, spent * _OPEN_PRIORITY, is_optional=True)
        return Batch(jobs, Stage.NOT_WORSE, order, is_optional=True)

    def _possible_batches(self, cell: Cell) -> Iterator[Batch]:
        needs = self._needs(cell)
        yield from self._first_pairs(cell, needs)
        for kind in self._kinds:
            if kind not in needs.by_kind:
                yield self._for_figures(cell, needs, kind)
        for kind, need in needs.by_kind.items():
            yield self._for_suspects(cell, need, kind)
            yield self._for_a_verdict(cell, need, kind)

    def _next_batch(self, cell: Cell) -> Batch | None:
        batches = (batch for batch in self._possible_batches(cell) if batch.jobs)
        return min(batches, key=lambda batch: (batch.stage, batch.order), default=None)

    def wants_rest_of(self, batch: Batch) -> bool:
        """Say whether the rest of a batch in turns, which is a long one, is worth running."""
        job = batch.jobs[0]
        if not self.has_time_for(batch):
            return False
        if job.start is not None:
            return True
        if not job.turns or self._rounds(job.cell, job.kind) < ROUNDS_FOR_AN_INTERVAL:
            return True
        need = self._needs(job.cell).by_kind.get(job.kind)
        return bool(need and (need.is_open or need.suspects or batch.is_optional))

    def jobs_after(self, batch: Batch) -> list[Job]:
        batches = (entry[-1] for entry in heapq.nsmallest(BATCH_TRIALS, self._queue))
        jobs = (job for later in batches if not self._can_be_swept(later) for job in later.jobs)
        return list(itertools.takewhile(lambda job: job.kind == batch.jobs[0].kind, jobs))

    def _can_be_swept(self, batch: Batch) -> bool:
        job = batch.jobs[0]
        is_routine = job.kind == "timing" and not batch.settles_a_suspect
        return is_routine and self.run.may_follow(job.cell)

    def _take_sweep(self, first: _Entry) -> list[_Entry]:
        """Take from the queue the batches that are as pressing, and can share this one's start."""
        own = first[-1]

        def can_join(batch: Batch) -> bool:
            return (
                (batch.stage, batch.is_optional) == (own.stage, own.is_optional)
                and endpoint_kind(batch.jobs[0].cell) == endpoint_kind(own.jobs[0].cell)
                and self._can_be_swept(batch)
            )

        joining = {entry[2]: entry for entry in self._queue if can_join(entry[-1])}
        self._queue = [entry for entry in self._queue if entry[2] not in joining]
        heapq.heapify(self._queue)
        return [first, *joining.values()]

    def _enqueue(self, index: int) -> None:
        if batch := self._next_batch(self.work.cells[index]):
            heapq.heappush(self._queue, (batch.stage, batch.order, index, batch))

    def batches(self) -> Iterator[Batch]:
        for index in range(len(self.work.cells)):
            self._enqueue(index)
        while self._queue:
            self.open_cells = len(self._queue)
            first = heapq.heappop(self._queue)
            batch = first[-1]
            if not self.has_time_for(batch):
                continue
            entries = self._take_sweep(first) if self._can_be_swept(batch) else [first]
            if entries[1:]:
                sides = {e[-1].jobs[0].cell: [job.side for job in e[-1].jobs] for e in entries}
                batch = replace(batch, jobs=sweep_jobs(self.run, sides))
            yield batch
            yield from itertools.takewhile(self.has_time_for, retries_after(self.run, batch))
            for entry in entries:
                self._enqueue(entry[2])
        self.open_cells = 0

    def successor(self) -> Policy:
        return Profiling(self.work)
