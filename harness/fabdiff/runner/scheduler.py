"""Choosing the next trials from the samples alone, so that a resumed run just goes on."""

import heapq
import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from fabdiff.analysis.gates import Ceiling, Judge, paired_values, signed_logs
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.drivers.driver import Job, Times, TurnTaking
from fabdiff.model.cells import Cell
from fabdiff.model.metrics import Metric
from fabdiff.model.run import Side, judged
from fabdiff.model.trial import KINDS, Kind
from fabdiff.runner.plan import (
    ROUNDS_FOR_AN_INTERVAL,
    rounds_without_a_gate,
    warmup_apart,
    warmup_in_turns,
)
from fabdiff.stats.verdicts import Verdict, combine

# A driver may load this many trials together. More saves little, and delays the next look.
BATCH_TRIALS = 8
_BATCH_TRIALS_IN_TURNS = 16
# A cell that looks changed gets this many rounds for each round of one that does not.
_CHANGE_PRIORITY = 4
# A cell that is not worse is often a pair or two from `same`, while one noisy cell can use up any
# budget. So it gets this many rounds once the open cells have had four times as many as it has.
_ROUNDS_FOR_A_PASS = 2 * ROUNDS_FOR_AN_INTERVAL
_OPEN_PRIORITY = 4
# This gives each rank a thousand samples.
_SAMPLED_TIMES = Times(window=0.2, warmup=0.02)


class Stage(IntEnum):
    """What a batch is for, the most pressing first."""

    FIRST_PAIR = 0
    SUSPECT = 1
    FIRST_PAIR_OF_OTHER_KIND = 2
    INTERVAL = 3
    VERDICT = 4
    NOT_WORSE = 5  # only `same` or `better` is left to choose


@dataclass(frozen=True)
class Batch:
    """Jobs of one cell and kind."""

    jobs: list[Job]
    stage: Stage
    rounds: float = 0  # within a stage, the cell with the fewest goes first
    is_for_a_pass: bool = False  # the cell is already shown not to be worse

    @property
    def settles_a_suspect(self) -> bool:
        return self.stage is Stage.SUSPECT


@dataclass
class _Need:
    """What a cell still lacks."""

    able: list[Side] = field(default_factory=list)  # the versions that can be compared
    open: list[Side] = field(default_factory=list)  # the able versions that are undecided
    kinds: set[Kind] = field(default_factory=set)
    suspects: dict[Kind, list[Side]] = field(default_factory=dict)
    looks_changed: bool = False
    could_be_worse: bool = False
    has_change: bool = False  # a gate is worse or better


def _job(run: RunSamples, cell: Cell, side: Side, kind: Kind, number: int) -> Job:
    header = run.header
    times = Times(
        header.method.windows[cell.id], warmup_apart(header.config, emulated=header.emulated)
    )
    keeps_stacks = header.mode == "hunt" and header.config.profile
    if cell.workload.is_program:
        expected = tuple(
            (one, tuple(gate for gate in header.gates_of(one) if gate in cell.workload.printed))
            for one in run.sharing_trials_with(cell)
        )
        return Job(cell, side, kind, number, times, keeps_stacks=keeps_stacks, expected=expected)
    if kind == "sampled":
        return Job(cell, side, kind, number, _SAMPLED_TIMES)
    if kind == "exact" or not run.takes_turns(cell):
        return Job(cell, side, kind, number, times, keeps_stacks=keeps_stacks)
    warmup = warmup_in_turns(header.config, emulated=header.emulated)
    brief = Times(header.method.turns[cell.id], warmup)
    if kind == "counting":  # Counts need no turns, and no longer a window than times do.
        return Job(cell, side, kind, number, brief)
    seed = random.Random(f"{header.seed}/{cell.id}/turns/{number}").getrandbits(63)
    return Job(cell, side, kind, number, times, TurnTaking(brief, seed))


def missing_jobs(
    run: RunSamples, cell: Cell, sides: list[Side], kind: Kind, rounds: range
) -> list[Job]:
    """List the jobs that these sides lack in these rounds, each round in its seeded order."""
    jobs = []
    for number in rounds:
        order = list(run.header.sides)
        random.Random(f"{run.header.seed}/{cell.id}/{kind}/{number}").shuffle(order)
        jobs += [
            _job(run, cell, side, kind, number)
            for side in order
            if side in sides and number not in run.of(cell.id, side.label).done[kind]
        ]
    return jobs


def retries_after(run: RunSamples, batch: Batch) -> Iterator[Batch]:
    """Repeat failed trials at once, so that each still runs close to the other of its pair."""
    cell = batch.jobs[0].cell
    for side in run.header.sides:
        samples = run.of(cell.id, side.label)
        while (trial := samples.lost) and trial.transient:
            yield Batch([_job(run, cell, side, trial.kind, trial.round)], batch.stage)


class Scheduler:
    def __init__(self, run: RunSamples, cells: list[Cell]) -> None:
        self.cells = cells
        self._run = run
        self._judge = Judge(run)
        self._settings = run.header.config
        self._kinds = KINDS if self._settings.counting else KINDS[:1]
        self._floor = [side for side in run.header.sides if side.is_floor]
        self._base = run.header.sides[0]
        emulated = run.header.emulated
        self._ungated_rounds = {k: rounds_without_a_gate(k, emulated=emulated) for k in KINDS}
        self._queue: list[tuple[Stage, float, int, Batch]] = []
        self.open_cells = len(cells)

    def _rounds(self, cell: Cell, sides: list[Side], kind: Kind) -> int:
        """Count the rounds that all these sides have finished."""
        done = [self._run.of(cell.id, side.label).done[kind] for side in sides]
        return next(n for n in itertools.count() if not all(n in rounds for rounds in done))

    def _looks_changed(self, metric: Metric, base: Samples, new: Samples) -> bool:
        gains = signed_logs(metric, *paired_values(base, new, metric.name)).gains
        return bool(len(gains) and abs(np.median(gains)) > self._judge.rule(metric).margin)

    def _open_gates(
        self, verdicts: dict[Metric, Verdict], base: Samples, new: Samples
    ) -> list[Metric]:
        if any(gate.name in samples.broken for gate in verdicts for samples in (base, new)):
            return []
        if not self._settings.stop_early:
            return list(verdicts)
        if (
            combine(verdicts.values()) is Verdict.WORSE
            and len(new.done["timing"]) >= ROUNDS_FOR_AN_INTERVAL
        ):
            return []
        deciding = self._judge.deciding(verdicts)
        return [
            gate
            for gate, verdict in verdicts.items()
            if verdict is Verdict.INCONCLUSIVE
            and (gate in deciding or self._looks_changed(gate, base, new))
        ]

    def _gates(self, cell: Cell) -> list[Metric]:
        return [self._run.metrics[name] for name in self._run.header.gates_of(cell)]

    def _need(self, cell: Cell) -> _Need:
        base, need = self._run.of(cell.id, self._base.label), _Need()
        for side in judged(self._run.header.sides):
            new = self._run.of(cell.id, side.label)
            if base.failure or new.failure:
                continue
            verdicts = {gate: self._judge.verdict(gate, base, new) for gate in self._gates(cell)}
            gates = self._open_gates(verdicts, base, new)
            # A cell stays failed until the trial that was cut short has been repeated.
            kinds = {trial.kind for trial in (base.lost, new.lost) if trial}
            kinds |= {gate.kind for gate in gates if gate.kind in self._kinds}
            ceilings = self._judge.open_ceilings(cell.id, base, new)
            kinds |= {gate.kind for gate in ceilings}
            for kind in {gate.kind for gate, at in ceilings.items() if at is Ceiling.SUSPECT}:
                need.suspects.setdefault(kind, []).append(side)
            need.able.append(side)
            need.open += [side] if kinds else []
            need.kinds |= kinds
            need.looks_changed |= any(self._looks_changed(gate, base, new) for gate in gates)
            undecided = [gate for gate in gates if verdicts[gate] is Verdict.INCONCLUSIVE]
            need.could_be_worse |= bool(base.lost or new.lost or ceilings) or not all(
                self._judge.is_not_worse(gate, base, new) for gate in undecided
            )
            need.has_change |= not {Verdict.WORSE, Verdict.BETTER}.isdisjoint(verdicts.values())
            for gate in undecided if Verdict.WORSE not in verdicts.values() else ():
                if self._judge.suspects(gate, base, new):
                    need.suspects.setdefault(gate.kind, []).append(side)
        return need

    def _jobs(self, cell: Cell, sides: list[Side], kind: Kind, rounds: range) -> list[Job]:
        able = [side for side in sides if not self._run.of(cell.id, side.label).failure]
        return missing_jobs(self._run, cell, able, kind, rounds)

    def _next_rounds(
        self, cell: Cell, news: list[Side], kind: Kind, most: int | None = None
    ) -> list[Job]:
        """List a batch's jobs for these versions against the base, with no round past `most`."""
        sides = [self._base, *dict.fromkeys(news)]
        start = self._rounds(cell, sides, kind)
        in_turns = kind == "timing" and self._run.takes_turns(cell)
        end = start + max(1, (_BATCH_TRIALS_IN_TURNS if in_turns else BATCH_TRIALS) // len(sides))
        end = min(end, self._settings.trials or end, end if most is None else most)
        floor = self._floor if start < self._ungated_rounds["timing"] else []
        return self._jobs(cell, sides + floor, kind, range(start, end)) if news else []

    def _first_pairs(self, cell: Cell) -> Iterator[Batch]:
        """Run every side once, to learn what it can do. A kind of trial with a gate goes first."""
        gated = {gate.kind for gate in self._gates(cell)}
        kinds = sorted(self._kinds, key=lambda kind: kind not in gated)
        for kind, stage in zip(
            kinds, (Stage.FIRST_PAIR, Stage.FIRST_PAIR_OF_OTHER_KIND), strict=False
        ):
            yield Batch(self._jobs(cell, self._run.header.sides, kind, range(1)), stage)

    def _further_pairs(self, cell: Cell) -> Iterator[Batch]:
        need = self._need(cell)
        done = {kind: self._rounds(cell, [self._base], kind) for kind in self._kinds}
        for kind, sides in need.suspects.items():
            # Most suspects after one pair are noise, and the next pair clears them.
            jobs = self._next_rounds(cell, sides, kind, 2 * done[kind] or 1)
            yield Batch(jobs, Stage.SUSPECT, done[kind])
        for kind in self._kinds:
            if kind not in need.kinds:
                # No gate needs this kind of trial. Times keep up with the rest, since they give
                # the cell's figures; more counts are taken only to explain a change.
                most = min(self._ungated_rounds[kind], max(done.values()))
                most = most if kind == "timing" or need.has_change else 1
                # Earlier nights may have decided the cell, but tonight needs figures of its own.
                if kind == "timing" and self._run.of(cell.id, self._base.label).earlier:
                    most = self._ungated_rounds[kind]
                yield Batch(
                    self._next_rounds(cell, need.able, kind, most), Stage.INTERVAL, done[kind]
                )
            elif done[kind] < ROUNDS_FOR_AN_INTERVAL:
                yield Batch(self._next_rounds(cell, need.open, kind), Stage.INTERVAL, done[kind])
            else:
                yield self._toward_a_verdict(cell, need, kind, done[kind])

    def _toward_a_verdict(self, cell: Cell, need: _Need, kind: Kind, done: int) -> Batch:
        rounds = done / (_CHANGE_PRIORITY if need.looks_changed else 1)
        if need.could_be_worse:
            return Batch(self._next_rounds(cell, need.open, kind), Stage.VERDICT, rounds)
        if jobs := self._next_rounds(cell, need.open, kind, _ROUNDS_FOR_A_PASS):
            return Batch(jobs, Stage.VERDICT, done * _OPEN_PRIORITY, is_for_a_pass=True)
        jobs = self._next_rounds(cell, need.open, kind)
        return Batch(jobs, Stage.NOT_WORSE, rounds, is_for_a_pass=True)

    def _next_batch(self, cell: Cell) -> Batch | None:
        batches = (b for b in (*self._first_pairs(cell), *self._further_pairs(cell)) if b.jobs)
        return min(batches, key=lambda batch: (batch.stage, batch.rounds), default=None)

    def is_still_wanted(self, batch: Batch) -> bool:
        """Say whether the rest of a batch in turns, which is a long one, is worth running."""
        job = batch.jobs[0]
        if not job.turns or self._rounds(job.cell, [self._base], job.kind) < ROUNDS_FOR_AN_INTERVAL:
            return True
        need = self._need(job.cell)
        return job.kind in need.kinds and (need.could_be_worse or batch.is_for_a_pass)

    def jobs_after(self, batch: Batch) -> list[Job]:
        """List the jobs that are likely to follow this batch, as far as they are of its kind."""
        jobs = (job for *_, one in heapq.nsmallest(BATCH_TRIALS, self._queue) for job in one.jobs)
        return list(itertools.takewhile(lambda job: job.kind == batch.jobs[0].kind, jobs))

    def batches(self, has_time_for: Callable[[Batch], bool]) -> Iterator[Batch]:
        """Yield batches. The caller adds each one's trials to the samples before the next."""
        queue = self._queue

        def enqueue(index: int) -> None:
            if batch := self._next_batch(self.cells[index]):
                heapq.heappush(queue, (batch.stage, batch.rounds, index, batch))

        for index in range(len(self.cells)):
            enqueue(index)
        while queue:
            self.open_cells = len(queue)
            *_, index, batch = heapq.heappop(queue)
            if has_time_for(batch):
                yield batch
                yield from itertools.takewhile(has_time_for, retries_after(self._run, batch))
                enqueue(index)
        self.open_cells = 0
