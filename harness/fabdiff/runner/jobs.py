"""The jobs that a cell's rounds are made of, and the batches in which a policy asks for them."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from fabdiff.analysis.samples import RunSamples
from fabdiff.drivers.driver import Job, Times, TurnTaking
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.trial import HANGS, LATE_SHARE, LONG_MESSAGES, LONG_SECONDS, MEMORY_CHECKS, Kind
from fabdiff.planning.timing import ROUNDS_FOR_AN_INTERVAL

# A driver may load this many trials together. More saves little, and delays the next look.
BATCH_TRIALS = 8
# This gives each rank a thousand samples.
_SAMPLED_TIMES = Times(window=0.2, warmup=0.02)
_LONGER_TIMEOUT = 3
_ROUNDS_TO_EXPLAIN = 3


class Stage(IntEnum):
    """What a batch is for, the most pressing first."""

    FIRST_PAIR = 0
    SUSPECT = 1
    FIRST_PAIR_OF_OTHER_KIND = 2
    INTERVAL = 3
    LONG_PAIR = 4
    VERDICT = 5
    NOT_WORSE = 6  # only `same` or `better` is left to choose


@dataclass(frozen=True)
class Batch:
    """Jobs of one cell and kind, or a sweep."""

    jobs: list[Job]
    stage: Stage = Stage.VERDICT
    order: float = 0  # within a stage, the least goes first
    is_optional: bool = False  # the cell would pass without it

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(job.cell for job in self.jobs))

    @property
    def settles_a_suspect(self) -> bool:
        return self.stage is Stage.SUSPECT


def rounds_without_a_gate(kind: Kind, *, emulated: bool) -> int:
    """Return the most rounds for a kind of trial that no gate needs.

    Times get an interval, and counts enough to explain a change. Emulated trials are slow.
    """
    if emulated:
        return 2
    return ROUNDS_FOR_AN_INTERVAL if kind == "timing" else _ROUNDS_TO_EXPLAIN


def rounds_done(run: RunSamples, cell: Cell, sides: Sequence[Side], kind: Kind) -> int:
    """Count the rounds that all these sides have finished."""
    done = [run.of(cell.id, side.label).done[kind] for side in sides]
    return next(n for n in itertools.count() if not all(n in rounds for rounds in done))


def _long_window(run: RunSamples, cell: Cell, usual: float) -> float:
    """Give a window that takes the slowest version past the mark, by its first trial's rate."""
    rates = [run.of(cell.id, side.label).values("msgs_per_s")[:1] for side in run.header.sides]
    slowest = min(itertools.chain(*rates), default=0)
    to_the_mark = min(LONG_SECONDS, LONG_MESSAGES / slowest) if slowest else LONG_SECONDS
    return max(usual, round(float(to_the_mark) / (1 - LATE_SHARE), 3))


def _timeout_factor(run: RunSamples, cell: Cell, kind: Kind) -> int:
    """Wait longer after one hang, which may be mere slowness, until a second shows it is not."""
    hung_rounds = {
        trial.round
        for side in run.header.sides
        for trial in run.of(cell.id, side.label).failures.values()
        if trial.kind == kind and trial.failure in HANGS and not side.is_floor
    }
    return _LONGER_TIMEOUT if len(hung_rounds) == 1 else 1


def _times(run: RunSamples, cell: Cell, kind: Kind, number: int) -> tuple[Times, TurnTaking | None]:
    """Give a trial's times for a separate start, and those in turns if it takes any."""
    header, method = run.header, run.header.method
    if kind == "sampled":
        return _SAMPLED_TIMES, None

    def window(usual: float) -> float:
        return _long_window(run, cell, usual) if kind == "long" else usual

    apart = Times(window(method.windows[cell.id]), method.warmup)
    if kind in ("exact", "mapped", *MEMORY_CHECKS) or not run.takes_turns(cell):
        return apart, None
    in_turns = Times(window(method.turns[cell.id]), method.warmup_in_turns)
    if kind == "counting":  # Counts need no turns, and no longer a window than times do.
        return in_turns, None
    seed = random.Random(f"{header.seed}/{cell.id}/turns/{number}").getrandbits(63)
    return apart, TurnTaking(in_turns, seed)


def _job(run: RunSamples, cell: Cell, side: Side, kind: Kind, number: int) -> Job:
    return Job(
        cell,
        run.header.side_in(cell, side),
        kind,
        number,
        *_times(run, cell, kind, number),
        timeout_factor=_timeout_factor(run, cell, kind),
        keeps_lines=run.header.method.patch is not None,
        expected=run.printed_gates(cell),
    )


def missing_jobs(
    run: RunSamples, cell: Cell, sides: Sequence[Side], kind: Kind, rounds: range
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
    for cell, side in itertools.product(batch.cells, run.header.sides):
        samples = run.of(cell.id, side.label)
        while (trial := samples.awaiting_retry) and trial.transient:
            yield Batch([_job(run, cell, side, trial.kind, trial.round)], batch.stage)
