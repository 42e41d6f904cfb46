"""Explanations from counts that moved: syscalls, wake-ups, verbs work and hardware counters."""

from collections.abc import Iterator, Sequence

import numpy as np

from fabdiff.analysis.explain.cell_data import (
    LEAST_SHARE_OF_A_CAUSE,
    CellData,
    Change,
    Reason,
    Shift,
    VersionData,
)
from fabdiff.analysis.explain.profiles import ns_in_syscalls
from fabdiff.model.metrics import METRICS

_MOST_LISTED = 4
_FEWEST_PER_MESSAGE = 0.05
_LEAST_STALLED_SHARE = 0.08
# Under a spinning wait these calls are empty polls, so more of them is a result of being slower.
_POLLS = {"epoll_wait", "epoll_pwait", "poll", "ppoll", "sched_yield"}
_RECEIVES = {"recvfrom", "recvmsg", "read", "readv"}
# These rough costs rank a count that no profile has priced, and are never shown.
_NS_PER_SYSCALL, _NS_PER_WAKEUP, _NS_PER_DEVICE_OPERATION = 300, 2000, 200


def _listing(
    kind: str, heading: str, shifts: Sequence[Shift], change: Change, weight: float, noun: str = ""
) -> Iterator[Reason]:
    """List counts that moved, unless together they point against the change.

    With a `noun`, which has {} for a count's name, the largest may be named as the cause.
    """
    net = sum(shift.added for shift in shifts)
    if shifts and change.allows(net):
        ranked = sorted(shifts, key=lambda shift: -shift.size)
        text = f"{heading}: {'; '.join(f'{s.name} {s}' for s in ranked[:_MOST_LISTED])}."
        lead = next((shift for shift in ranked if shift.added * net > 0), None)
        more = "more" if net > 0 else "fewer"
        brief = f"{more} {noun.format(lead.name)}" if lead and noun else ""
        yield Reason(weight, kind, text, brief)


def _weight(shifts: Sequence[Shift], change: Change, ns: float) -> float:
    return change.share_of(ns, max((shift.weight for shift in shifts), default=0))


def _follows_from_speed(data: CellData, shift: Shift) -> bool:
    """Say whether a count only follows the pace, as empty polls and a stream's batches do."""
    is_stream = "window" in data.cell.values
    if data.is_exact or not (shift.base and shift.new) or (data.cell.sleeps and not is_stream):
        return False
    if counted := data.profiles.get("exact"):  # In lockstep, the pace can change no count.
        added = (counted.new[0].syscalls or 0) - (counted.base[0].syscalls or 0)
        is_unconfirmed = abs(added) < _FEWEST_PER_MESSAGE or added * shift.added < 0
        return is_unconfirmed or (shift.name in _POLLS and not data.cell.sleeps)
    return shift.name in _POLLS or shift.name in _RECEIVES


def syscalls(data: CellData, change: Change) -> Iterator[Reason]:
    is_the_gate = "syscalls_per_msg" in change.gates
    shifts = [
        shift
        for shift in data.shifts("syscall")
        if shift.size >= _FEWEST_PER_MESSAGE
        and (not _follows_from_speed(data, shift) or (is_the_gate and data.cell.sleeps))
    ]
    sampled = {name: float(ns.max()) for name, ns in ns_in_syscalls(data).items()}
    ns = sum(
        s.added * (sampled[s.name] / max(s.base, s.new) if s.name in sampled else _NS_PER_SYSCALL)
        for s in shifts
    )
    weight = 1 if is_the_gate else _weight(shifts, change, ns)
    yield from _listing("syscalls", f"Syscalls {data.per}", shifts, change, weight, "{} calls")


def is_descriptor_spin(empty_wakeups_per_s: float, messages_per_s: float) -> bool:
    """Detect empty wake-ups far beyond the one or two a message that some providers make."""
    return empty_wakeups_per_s > max(1000, 3 * messages_per_s)


def _spins(version: VersionData, source: str) -> bool:
    names = (f"{source}empty_wakeups_per_s", f"{source}msgs_per_s")
    empty, rate = map(version.samples.values, names)
    return is_descriptor_spin(float(np.median(empty)), float(np.median(rate)) if len(rate) else 0)


def descriptor_spin(data: CellData, change: Change) -> Iterator[Reason]:
    source = "spin:" if data.cell.workload.is_program else ""
    empty = data.shift(f"{source}empty_wakeups_per_s")
    if empty and _spins(data.base, source) != _spins(data.new, source):
        spinner = data.new if _spins(data.new, source) else data.base
        yield Reason(
            2.5,
            "descriptor spin",
            f"Descriptor spin on {spinner.label}: its descriptor stays readable with no work, so "
            f"it never sleeps (empty wake-ups a second: {empty}). That burns CPU, and can raise "
            "throughput.",
            f"a CQ's descriptor {'now' if spinner is data.new else 'no longer'} spins",
        )


def stalls(data: CellData, change: Change) -> Iterator[Reason]:
    """Point out a version that loses time in a few turns, and is quick in the others.

    A busy machine does that to either version. So stalls are no reason for a count, nor for a
    change in rate of which they are a small part.
    """
    rates = data.medians("overall_msgs_per_s")
    if not rates or all(name in METRICS and METRICS[name].counting for name in change.gates):
        return
    shares = []
    for version in (data.base, data.new):
        overall, typical = map(version.samples.values, ("overall_msgs_per_s", "msgs_per_s"))
        if not (overall.all() and typical.all()):
            return
        shares.append(max(0, 1 - float(np.median(overall / typical))))
    added = shares[1] - shares[0]
    from_stalls, in_all = np.abs(np.log([(1 - shares[1]) / (1 - shares[0]), rates[1] / rates[0]]))
    is_a_cause = from_stalls >= LEAST_SHARE_OF_A_CAUSE * in_all
    if abs(added) > _LEAST_STALLED_SHARE and is_a_cause and change.allows(added):
        yield Reason(
            2,
            "stalls",
            f"Stalls: {data.new.label} loses {shares[1]:.0%} of its time in a few slow turns, and "
            f"{data.base.label} {shares[0]:.0%}. A typical turn does not show that.",
            f"{'more' if added > 0 else 'fewer'} stalls",
        )


def wakeups(data: CellData, change: Change) -> Iterator[Reason]:
    # A stream's receiver wakes once for each batch, and a slower sender makes smaller batches.
    follows_pace = "window" in data.cell.values and "wakeups_per_msg" not in change.gates
    shifts = [
        shift
        for shift in data.shifts("queue")
        if "lost" in shift.name
        or (shift.size >= _FEWEST_PER_MESSAGE and not (follows_pace and shift.name == "wakeups"))
    ]
    # A lost wake-up costs a whole timeout.
    is_decisive = "wakeups_per_msg" in change.gates or any("lost" in s.name for s in shifts)
    ns = _NS_PER_WAKEUP * sum(shift.added for shift in shifts)
    weight = 1 if is_decisive else _weight(shifts, change, ns)
    yield from _listing("wakeups", f"Waiting, {data.per}", shifts, change, weight, "{}")


def device_work(data: CellData, change: Change) -> Iterator[Reason]:
    shifts = [shift for shift in data.shifts("verbs") if shift.size >= _FEWEST_PER_MESSAGE]
    ns = _NS_PER_DEVICE_OPERATION * sum(shift.added for shift in shifts)
    weight = _weight(shifts, change, ns)
    yield from _listing("device", f"Device work {data.per}", shifts, change, weight)


def nic(data: CellData, change: Change) -> Iterator[Reason]:
    shifts = list(data.shifts("nic"))
    # Errors follow from stalls and overruns as often as they cause them, so they rank low.
    weight = 0.1 * max((shift.weight for shift in shifts), default=0)
    heading = "NIC and bus errors in a trial, which may be a cause or an effect"
    yield from _listing("nic", heading, shifts, change, weight)


def events(data: CellData, change: Change) -> Iterator[Reason]:
    # Under a wait that spins, instructions and misses are mostly those of the polling.
    names = ["instructions_per_msg", "cache_misses_per_msg"] if data.cell.sleeps else []
    moved = filter(None, map(data.shift, [*names, "pcie_bytes_per_msg"]))
    shifts = [shift for shift in moved if change.allows(shift.added)]
    # These say what kind of work changed but not where, so any located cause ranks above them.
    weight = 0.3 * max((shift.weight for shift in shifts), default=0)
    yield from _listing("counters", "Hardware counters", shifts, change, weight)


def cpu_mode(data: CellData, change: Change) -> Iterator[Reason]:
    """With no sampled profile, say whether a change in CPU time is in user space or the kernel."""
    total = data.shift("cpu_us_per_msg")
    if "sampled" in data.profiles or not (
        data.cell.sleeps and total and change.allows(total.added)
    ):
        return
    user, kernel = data.shift("user_us_per_msg"), data.shift("sys_us_per_msg")
    has_the_same_calls = data.medians("syscalls_per_msg") and not data.shift("syscalls_per_msg")
    if user and user.added / total.added > 0.7:
        yield Reason(0.3, "cpu", f"The change is in user space: µs per message {user}.")
    elif kernel and kernel.added / total.added > 0.7 and has_the_same_calls:
        how = "dearer" if kernel.added > 0 else "cheaper"
        text = f"The same syscalls became {how}: µs per message in the kernel {kernel}."
        yield Reason(0.3, "syscall cost", text)
