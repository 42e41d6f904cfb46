"""What a trial shows beyond its metrics: the material for explanations and warnings."""

import re
from collections.abc import Iterator
from contextlib import suppress

from fabdiff.pcie import measured
from fabdiff.reading import NotMeasuredError, Reading
from fabdiff.store.records import Fact, Kind, Peer

_NOTICEABLE_SHARE = 0.1
_TICK_NS = 10**7  # one tick of steal time can be rounding
_WAKING_NS = 10**5  # time queued includes that of waking up, even on an idle core
_QUEUE_COUNTS = ("wakeups", "empty_wakeups", "trywait_refusals", "lost_wakeups")
_VERBS_COUNTS = (
    "doorbells",
    "requests",
    "sges",
    "signalled",
    "cqes",
    "arms",
    "events",
    "registrations",
)
# The NIC counters that mean trouble, rather than traffic.
_TROUBLE = re.compile(
    r"err|out_of_|retrans|dupl|cnp|ecn|discard|_wait|timeout|exceeded|^aer|^neigh"
)


def _scaled(reading: Reading, total: float) -> float:
    """Per message; per second if the workload carries no load."""
    loaded = reading.cell.workload.speed is not None
    return reading.per_message(total) if loaded else reading.per_second(total)


def _syscalls(reading: Reading) -> Iterator[tuple[str, float]]:
    for name, count in reading.counts("syscalls").items():
        yield f"syscall:{name}", _scaled(reading, count)


def _verbs(reading: Reading) -> Iterator[tuple[str, float]]:
    counts = reading.counts("verbs")
    for name in _VERBS_COUNTS:
        yield f"verbs:{name}", _scaled(reading, counts[name])


def _queues(reading: Reading) -> Iterator[tuple[str, float]]:
    yield "stall:longest_ms", reading.longest_stall_ms
    for name in _QUEUE_COUNTS:
        yield f"queue:{name}", _scaled(reading, reading.queue(name))


def _nic(reading: Reading) -> Iterator[tuple[str, float]]:
    for name, count in reading.device_counts().items():
        if _TROUBLE.search(name):
            yield f"nic:{name.removeprefix('hw:').removeprefix('port:')}", count


def _bus(reading: Reading) -> Iterator[tuple[str, float]]:
    for (role, direction), rate in measured.rates(reading).items():
        yield f"bus:{role}:{direction}", rate


_SOURCES = {"timing": (_queues, _nic, _bus), "counting": (_syscalls, _verbs)}


def rates(reading: Reading, kind: Kind) -> Iterator[tuple[str, float]]:
    """Figures named "source:name"."""
    for source in _SOURCES[kind]:
        with suppress(NotMeasuredError):
            yield from source(reading)


def facts(reading: Reading) -> dict[str, Fact]:
    """Settings in force, which do not change from start to start."""
    client = reading.client
    found: dict[str, Fact] = {f"info:{name}": value for name, value in client.info.items()}
    if syscalls := client.meters.get("syscalls"):
        found |= {"syscalls:method": syscalls.method, "syscalls:blind_spots": syscalls.blind_spots}
    sender, receiver = (peer.meters.get("verbs") for peer in reading.peers)
    if sender and receiver and sender.qp and receiver.qp:
        # The NAK carries the receiver's timer.
        qp = sender.qp | {"min_rnr_timer": receiver.qp["min_rnr_timer"]}
        found |= {f"qp:{name}": value for name, value in qp.items()}
    events = [event for meter in client.meters.values() for event in meter.events.values()]
    if any(event.domain == "user" for event in events):
        found["events:domain"] = "user"
    if any(event.threads == "main" for event in events):
        found["events:threads"] = "main"
    return found


def _peer_disturbances(peer: Peer) -> Iterator[str]:
    host, threads, cpu = (
        {name: count or 0 for name, count in (meter.counts or {}).items()} if meter else {}
        for meter in map(peer.meters.get, ("host", "threads", "cpu"))
    )
    noticeable_ns = _NOTICEABLE_SHARE * peer.window_ns
    if host.get("steal_ns", 0) > max(noticeable_ns, _TICK_NS):
        yield "steal time"
    if threads.get("first_cpu") != threads.get("last_cpu"):
        yield "a migration"
    if threads.get("busy_threads", 0) > threads.get("cores", 0):
        yield "more busy threads than cores"
    elif (
        threads.get("queued_ns", 0) - _WAKING_NS * cpu.get("voluntary_switches", 0) > noticeable_ns
    ):
        yield "other load on a peer's core"


def disturbances(reading: Reading) -> set[str]:
    """What got in this trial's way. Such a trial is noted, and never dropped."""
    found = {what for peer in reading.peers for what in _peer_disturbances(peer)}
    return found | {"both peers on one core"} if reading.share_a_core else found
