"""What a trial shows beyond its metrics: the material for explanations and warnings."""

from collections.abc import Iterator
from contextlib import suppress

from fabdiff.reading import NotMeasuredError, Reading
from fabdiff.store.records import Fact, Kind


def rates(reading: Reading, kind: Kind) -> Iterator[tuple[str, float]]:
    """Counts named "source:name", per message; per second if the workload carries no load."""
    loaded = reading.cell.workload.speed is not None
    scale = reading.per_message if loaded else reading.per_second
    with suppress(NotMeasuredError):
        if kind == "counting":
            for name, count in reading.counts("syscalls").items():
                yield f"syscall:{name}", scale(count)
        else:
            for name in ("cq_empty_reads", "empty_wakeups", "trywait_refusals", "lost_wakeups"):
                yield f"queue:{name}", scale(reading.queue(name))


def facts(reading: Reading) -> dict[str, Fact]:
    """Settings in force, which do not change from start to start."""
    client = reading.client
    found: dict[str, Fact] = {f"info:{name}": value for name, value in client.info.items()}
    if syscalls := client.meters.get("syscalls"):
        found |= {"syscalls:method": syscalls.method, "syscalls:blind_spots": syscalls.blind_spots}
    return found


def disturbances(reading: Reading) -> set[str]:
    """What got in this trial's way. Such a trial is noted, and never dropped."""
    found = set()
    for peer in reading.peers:
        threads = peer.meters.get("threads")
        counts = (threads and threads.counts) or {}
        if (counts.get("busy_threads") or 0) > (counts.get("cores") or 0):
            found.add("more busy threads than cores")
    return found
