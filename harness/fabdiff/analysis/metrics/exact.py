"""The counts of a trial in lockstep."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from fabdiff.analysis.counts import Read, TrialCounts
from fabdiff.model.metrics import LIB_INSTRUCTIONS
from fabdiff.model.profile import Tallies, Tally
from fabdiff.model.trial import Lockstep

# This prefix names the evidence of how far a trial's two windows differ in a metric.
UNEVENNESS = "unevenness:"

_PER_MESSAGE: dict[str, Callable[[Tally], int]] = {
    LIB_INSTRUCTIONS: lambda tally: tally.instructions,
    "syscalls_per_msg": lambda tally: sum(tally.syscalls.values()),
    "mallocs_per_msg": lambda tally: tally.mallocs,
    "locks_per_msg": lambda tally: tally.locks,
    "atomics_per_msg": lambda tally: tally.atomics,
}
_SET_UP: dict[str, Callable[[Tallies], Tally | None]] = {
    "startup_instructions": lambda tallies: tallies.startup,
    "connect_instructions": lambda tallies: tallies.connecting,
    "close_instructions": lambda tallies: tallies.closing,
}


def _parts(c: TrialCounts) -> tuple[Tallies, list[Lockstep]]:
    if not c.tallies or not all(record.lockstep for record in c.records):
        raise ValueError("it lacks callgrind's counts")
    return c.tallies, [record.lockstep for record in c.records if record.lockstep]


def _per_message(count: Callable[[Tally], int]) -> Read:
    return lambda c: c.per_message(sum(map(count, _parts(c)[0].windows)))


def _empty_poll(c: TrialCounts) -> float:
    tallies, ranks = _parts(c)
    return tallies.empty_polls.instructions / sum(rank.empty_polls for rank in ranks)


def unevenness(c: TrialCounts) -> Iterator[tuple[str, float]]:
    tallies, ranks = _parts(c)
    messages = [sum(of_ranks) for of_ranks in zip(*(one.messages for one in ranks), strict=True)]
    for name, count in _PER_MESSAGE.items():
        first, second = (count(one) / n for one, n in zip(tallies.windows, messages, strict=True))
        yield UNEVENNESS + name, abs(second - first)


def syscalls(c: TrialCounts) -> Iterator[tuple[str, float]]:
    windows = _parts(c)[0].windows
    for name in {name for window in windows for name in window.syscalls}:
        yield f"syscall:{name}", c.per_message(sum(one.syscalls.get(name, 0) for one in windows))


def _of_one_rank(part: Callable[[Tallies], Tally | None]) -> Read:
    def read(c: TrialCounts) -> float:
        if not (tally := part(_parts(c)[0])):
            raise ValueError("it lacks callgrind's counts")
        return tally.instructions / len(c.records)

    return read


def lines(c: TrialCounts) -> Iterator[tuple[str, dict[tuple[str, int], float]]]:
    """Give each metric of instructions by file and line."""
    tallies = _parts(c)[0]
    shares = {LIB_INSTRUCTIONS: (c.per_message(1), tallies.windows)}
    of_set_up = {name: (1 / len(c.records), [part(tallies)]) for name, part in _SET_UP.items()}
    for name, (share, own) in (shares | of_set_up).items():
        costs: dict[tuple[str, int], float] = defaultdict(float)
        for tally in filter(None, own):
            for file, counts in tally.lines.items():
                for line, count in counts:
                    costs[file, line] += share * count
        yield name, costs


READERS: dict[str, Read] = {
    **{name: _per_message(count) for name, count in _PER_MESSAGE.items()},
    "empty_poll_instructions": _empty_poll,
    **{name: _of_one_rank(part) for name, part in _SET_UP.items()},
}
