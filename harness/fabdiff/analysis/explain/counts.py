"""Explanations from counts that moved: syscalls, wake-ups, verbs work and hardware counters."""

from collections.abc import Iterable, Iterator

import numpy as np

from fabdiff.analysis.explain.cell_data import CellData, Reason, Shift, VersionData

_MOST_LISTED = 4
_FEWEST_PER_MESSAGE = 0.05
_LEAST_STALLED_SHARE = 0.08
# Under a spinning wait these calls are empty polls, so more of them is a result of being slower.
_POLLS = {"epoll_wait", "epoll_pwait", "poll", "ppoll", "sched_yield"}


def _listing(
    kind: str, heading: str, shifts: Iterable[Shift], weight: float = 1
) -> Iterator[Reason]:
    largest = sorted(shifts, key=lambda shift: -shift.size)[:_MOST_LISTED]
    if largest:
        listed = "; ".join(f"{shift.name} {shift}" for shift in largest)
        yield Reason(weight * max(shift.weight for shift in largest), kind, f"{heading}: {listed}.")


def _is_telling(data: CellData, shift: Shift) -> bool:
    only_polling = not data.cell.sleeps and shift.name in _POLLS and shift.base and shift.new
    return shift.size >= _FEWEST_PER_MESSAGE and not only_polling


def syscalls(data: CellData) -> Iterator[Reason]:
    shifts = [s for s in data.shifts("syscall", "counting") if _is_telling(data, s)]
    yield from _listing("syscalls", f"Syscalls {data.per}", shifts)


def is_descriptor_spin(empty_wakeups_per_s: float, messages_per_s: float) -> bool:
    """Detect empty wake-ups far beyond the one or two a message that some providers make."""
    return empty_wakeups_per_s > max(1000, 3 * messages_per_s)


def _spins(version: VersionData) -> bool:
    empty, rate = (version.samples.values(name) for name in ("empty_wakeups_per_s", "msgs_per_s"))
    return is_descriptor_spin(float(np.median(empty)), float(np.median(rate)) if len(rate) else 0)


def descriptor_spin(data: CellData) -> Iterator[Reason]:
    empty = data.shift("empty_wakeups_per_s")
    if empty and _spins(data.base) != _spins(data.new):
        spinner = data.new if _spins(data.new) else data.base
        yield Reason(
            2.5,
            "descriptor spin",
            f"Descriptor spin on {spinner.label}: its descriptor stays readable with no work, so "
            f"it never sleeps (empty wake-ups a second: {empty}). That burns CPU, and can raise "
            "throughput.",
        )


def stalls(data: CellData) -> Iterator[Reason]:
    """Point out a version that loses time in a few turns, and is quick in the others."""
    shares = []
    for version in (data.base, data.new):
        overall, typical = map(version.samples.values, ("overall_msgs_per_s", "msgs_per_s"))
        if not len(overall) or not typical.all():
            return
        shares.append(max(0, 1 - float(np.median(overall / typical))))
    if abs(shares[1] - shares[0]) > _LEAST_STALLED_SHARE:
        yield Reason(
            2,
            "stalls",
            f"Stalls: {data.new.label} loses {shares[1]:.0%} of its time in a few slow turns, and "
            f"{data.base.label} {shares[0]:.0%}. A typical turn does not show that.",
        )


def wakeups(data: CellData) -> Iterator[Reason]:
    shifts = [s for s in data.shifts("queue") if s.size >= _FEWEST_PER_MESSAGE or "lost" in s.name]
    yield from _listing("wakeups", f"Waiting, {data.per}", shifts)


def device_work(data: CellData) -> Iterator[Reason]:
    shifts = [s for s in data.shifts("verbs") if _is_telling(data, s)]
    yield from _listing("device", f"Device work {data.per}", shifts, 0.9)


def nic(data: CellData) -> Iterator[Reason]:
    yield from _listing("nic", "NIC and bus errors in a trial", data.shifts("nic"), 0.9)


def events(data: CellData) -> Iterator[Reason]:
    # Under a wait that spins, instructions and misses are mostly those of the polling.
    names = ["instructions_per_msg", "cache_misses_per_msg"] if data.cell.sleeps else []
    shifts = filter(None, map(data.shift, [*names, "pcie_bytes_per_msg"]))
    yield from _listing("counters", "Hardware counters", shifts, 0.8)


def user_time(data: CellData) -> Iterator[Reason]:
    """Point to user space if most of the change in CPU time is there."""
    user, total = data.shift("user_us_per_msg"), data.shift("cpu_us_per_msg")
    if (
        data.cell.sleeps
        and user
        and total
        and (user.new - user.base) / (total.new - total.base) > 0.7
    ):
        yield Reason(
            0.3, "cpu", f"The change is in user space: µs per message {user}. Profile the library."
        )
