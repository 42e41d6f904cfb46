"""Choosing the next trials. It keeps no state but the samples, so a resumed run just goes on."""

import heapq
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fabdiff.analysis.gates import Judge, paired_values, signed_logs
from fabdiff.analysis.samples import KINDS, RunSamples, Samples
from fabdiff.engine.plan import ROUNDS_FOR_AN_INTERVAL, rounds_without_a_gate
from fabdiff.launch.trials import Job
from fabdiff.matrix.cells import Cell
from fabdiff.metrics import Metric
from fabdiff.stats.verdicts import Verdict, combine
from fabdiff.store.header import Side, judged
from fabdiff.store.records import Kind

# Trials whose peers are loaded together. More saves little, and delays the next look.
BATCH_TRIALS = 8
# A cell that looks changed gets this many rounds for each round of one that does not.
_SUSPECT_PRIORITY = 4


@dataclass
class _Need:
    """What a cell still lacks."""

    sides: list[Side] = field(default_factory=list)
    kinds: set[Kind] = field(default_factory=set)
    suspect: bool = False


def missing_jobs(
    run: RunSamples, cell: Cell, sides: list[Side], kind: Kind, rounds: range
) -> list[Job]:
    """What these sides have not done of these rounds, each round in its seeded random order."""
    jobs = []
    for number in rounds:
        order = list(run.header.sides)
        random.Random(f"{run.header.seed}/{cell.id}/{kind}/{number}").shuffle(order)
        jobs += [
            Job(cell, side, kind, number)
            for side in order
            if side in sides and number not in run.of(cell.id, side.label).done[kind]
        ]
    return jobs


class Scheduler:
    def __init__(self, run: RunSamples, cells: list[Cell]) -> None:
        self._cells = cells
        self._run = run
        self._judge = Judge(run)
        self._settings = run.header.config
        self._kinds = KINDS if self._settings.counting else KINDS[:1]
        self._floor = [side for side in run.header.sides if side.is_floor]
        self.open_cells = len(cells)

    def _rounds(self, cell: Cell, sides: list[Side], kind: Kind) -> int:
        """How many rounds all these sides have finished."""
        done = [self._run.of(cell.id, side.label).done[kind] for side in sides]
        return next(n for n in itertools.count() if not all(n in rounds for rounds in done))

    def _looks_changed(self, metric: Metric, base: Samples, new: Samples) -> bool:
        gains = signed_logs(metric, *paired_values(base, new, metric.name)).gains
        return bool(len(gains) and abs(np.median(gains)) > self._judge.rule(metric).margin)

    def _open_gates(self, cell: Cell, base: Samples, new: Samples) -> list[Metric]:
        gates = [self._run.metrics[name] for name in self._settings.gates_of(cell)]
        if not self._settings.stop_early:
            return gates
        verdicts = {gate: self._judge.verdict(gate, base, new) for gate in gates}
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

    def _need(self, cell: Cell) -> _Need:
        base_side = self._run.header.sides[0]
        base = self._run.of(cell.id, base_side.label)
        need = _Need()
        for side in judged(self._run.header.sides):
            new = self._run.of(cell.id, side.label)
            if base.trouble or new.trouble:
                continue
            gates = self._open_gates(cell, base, new)
            # A cell stays failed until the trial that was cut short has been repeated.
            owed = {trial.kind for trial in (base.lost, new.lost) if trial}
            if gates or owed:
                need.sides.append(side)
                need.kinds |= owed
                need.kinds |= {gate.kind for gate in gates}
                need.suspect |= any(self._looks_changed(gate, base, new) for gate in gates)
        if need.sides:
            need.sides.insert(0, base_side)
        return need

    def _jobs(self, cell: Cell, sides: list[Side], kind: Kind, rounds: range) -> list[Job]:
        able = [side for side in sides if not self._run.of(cell.id, side.label).trouble]
        return missing_jobs(self._run, cell, able, kind, rounds)

    def _first_round(self) -> Iterator[list[Job]]:
        """Every side of every cell once, to learn what each can do."""
        for cell in self._cells:
            for kind in self._kinds:
                if jobs := self._jobs(cell, self._run.header.sides, kind, range(1)):
                    yield jobs

    def _visit(self, cell: Cell) -> Iterator[list[Job]]:
        need = self._need(cell)
        for kind in self._kinds if need.sides else ():
            start = self._rounds(cell, need.sides, kind)
            end = start + max(1, BATCH_TRIALS // len(need.sides))
            if kind not in need.kinds:
                end = min(end, rounds_without_a_gate(self._run.header.emulated))
            end = min(end, self._settings.trials or end)
            floor = self._floor if start < rounds_without_a_gate(self._run.header.emulated) else []
            if jobs := self._jobs(cell, need.sides + floor, kind, range(start, end)):
                yield jobs

    def _rank(self, cell: Cell) -> tuple[bool, float]:
        """Lowest first: every cell gets enough rounds for an interval before any gets more."""
        need = self._need(cell)
        rounds = max((self._rounds(cell, need.sides, kind) for kind in need.kinds), default=0)
        if rounds < ROUNDS_FOR_AN_INTERVAL:
            return False, rounds
        return True, rounds / (_SUSPECT_PRIORITY if need.suspect else 1)

    def _retries(self, cell: Cell) -> Iterator[list[Job]]:
        """At once, so that a repeated trial still runs close to the other of its pair."""
        for side in self._run.header.sides:
            samples = self._run.of(cell.id, side.label)
            while (trial := samples.lost) and trial.transient:
                yield [Job(cell, side, trial.kind, trial.round)]

    def batches(self) -> Iterator[list[Job]]:
        """Jobs of one cell and kind. Add their trials to the samples before taking more."""
        for jobs in self._fresh_batches():
            yield jobs
            yield from self._retries(jobs[0].cell)

    def _fresh_batches(self) -> Iterator[list[Job]]:
        yield from self._first_round()
        queue = sorted((self._rank(cell), index) for index, cell in enumerate(self._cells))
        while queue:
            self.open_cells = len(queue)
            _, index = heapq.heappop(queue)
            had_work = False
            for jobs in self._visit(self._cells[index]):
                had_work = True
                yield jobs
            if had_work:
                heapq.heappush(queue, (self._rank(self._cells[index]), index))
        self.open_cells = 0
