"""Counts that moved."""

from collections.abc import Iterable, Iterator

import numpy as np

from fabdiff.analysis.explain.case import Case, Clue, Shift, Witness

_MOST_LISTED = 4
_FEWEST_PER_MESSAGE = 0.05
# Under a wait that spins these count empty polls: a slower version makes more, as a consequence.
_POLLS = {"epoll_wait", "epoll_pwait", "poll", "ppoll", "sched_yield"}


def _listing(kind: str, heading: str, shifts: Iterable[Shift], weight: float = 1) -> Iterator[Clue]:
    largest = sorted(shifts, key=lambda shift: -shift.size)[:_MOST_LISTED]
    if largest:
        listed = "; ".join(f"{shift.name} {shift}" for shift in largest)
        yield Clue(weight * max(shift.weight for shift in largest), kind, f"{heading}: {listed}.")


def _is_telling(case: Case, shift: Shift) -> bool:
    only_polling = not case.cell.sleeps and shift.name in _POLLS and shift.base and shift.new
    return shift.size >= _FEWEST_PER_MESSAGE and not only_polling


def syscalls(case: Case) -> Iterator[Clue]:
    shifts = [s for s in case.shifts("syscall", "counting") if _is_telling(case, s)]
    yield from _listing("syscalls", f"Syscalls {case.per}", shifts)


def is_descriptor_spin(empty_wakeups_per_s: float, messages_per_s: float) -> bool:
    """Some providers wake for nothing once or twice a message; this is far more than that."""
    return empty_wakeups_per_s > max(1000, 3 * messages_per_s)


def _spins(witness: Witness) -> bool:
    empty, rate = (witness.samples.values(name) for name in ("empty_wakeups_per_s", "msgs_per_s"))
    return is_descriptor_spin(float(np.median(empty)), float(np.median(rate)) if len(rate) else 0)


def descriptor_spin(case: Case) -> Iterator[Clue]:
    empty = case.shift("empty_wakeups_per_s")
    if empty and _spins(case.base) != _spins(case.new):
        spinner = case.new if _spins(case.new) else case.base
        yield Clue(
            2.5,
            "descriptor spin",
            f"Descriptor spin on {spinner.label}: its descriptor stays readable with no work, so "
            f"it never sleeps (empty wake-ups a second: {empty}). That burns CPU, and can raise "
            "throughput.",
        )


def wakeups(case: Case) -> Iterator[Clue]:
    shifts = [s for s in case.shifts("queue") if s.size >= _FEWEST_PER_MESSAGE or "lost" in s.name]
    yield from _listing("wakeups", f"Waiting, {case.per}", shifts)


def device_work(case: Case) -> Iterator[Clue]:
    shifts = [s for s in case.shifts("verbs") if _is_telling(case, s)]
    yield from _listing("device", f"Device work {case.per}", shifts, 0.9)


def nic(case: Case) -> Iterator[Clue]:
    yield from _listing("nic", "NIC and bus errors in a trial", case.shifts("nic"), 0.9)


def events(case: Case) -> Iterator[Clue]:
    # Under a wait that spins, instructions and misses are mostly those of the polling.
    names = ["instructions_per_msg", "cache_misses_per_msg"] if case.cell.sleeps else []
    shifts = filter(None, map(case.shift, [*names, "pcie_bytes_per_msg"]))
    yield from _listing("counters", "Hardware counters", shifts, 0.8)


def user_time(case: Case) -> Iterator[Clue]:
    """Less an explanation than a place to look."""
    user, total = case.shift("user_us_per_msg"), case.shift("cpu_us_per_msg")
    if (
        case.cell.sleeps
        and user
        and total
        and (user.new - user.base) / (total.new - total.base) > 0.7
    ):
        yield Clue(
            0.3, "cpu", f"The change is in user space: µs per message {user}. Profile the library."
        )
