"""What a survey tries on each provider. A workload that is not named here gets its plain cell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fabdiff.model.catalogue import WORKLOADS, Value
from fabdiff.model.providers import Provider, provider_of
from fabdiff.model.survey import Offer

SPINNING, SLEEPING = BOTH = ("spinning", "sleeping")
_KIB, _MIB = 2**10, 2**20
# With a step of four, some size lies on each side of any limit at which a protocol changes.
_LADDER = (64, _KIB, 4 * _KIB, 16 * _KIB, 64 * _KIB, 256 * _KIB, _MIB)
# A workload keeps this many of a queue's entries for messages of its own.
_SPARE_ENTRIES = 2


@dataclass(frozen=True)
class Probe:
    workload: str
    ways: Sequence[str]
    values: dict[str, Value]
    # A provider with both types of endpoint runs the basic probes on both.
    is_basic: bool = False


def _probe(workload: str, *ways: str, basic: bool = False, **values: Value) -> Probe:
    return Probe(workload, ways, values, basic)


def latency_workload(endpoint: str) -> str:
    return "tagged-pingpong" if endpoint == "rdm" else "pingpong"


def rate_workload(endpoint: str) -> str:
    return "tagged" if endpoint == "rdm" else "stream"


def _by_size(endpoint: str, offers: Sequence[Offer]) -> Iterator[Probe]:
    latency, rate = latency_workload(endpoint), rate_workload(endpoint)
    yield _probe(latency, *BOTH, basic=True)
    yield _probe(rate, *BOTH, basic=True)
    yield _probe(latency, *BOTH, size=0)
    yield _probe(latency, *BOTH, basic=True, size=_MIB)
    for size in _LADDER:
        yield _probe(rate, SPINNING, basic=True, size=size)
    for size in _LADDER[2::2]:
        yield _probe(latency, SPINNING, basic=True, size=size)
    yield _probe(rate, SLEEPING, basic=True, size=64 * _KIB)
    for limit in sorted({offer.inject_size for offer in offers} - {0}):
        yield _probe(rate, SPINNING, size=limit)
        yield _probe(rate, SPINNING, size=limit + 1)


def _tuning(endpoint: str, offers: Sequence[Offer]) -> Iterator[Probe]:
    rate = rate_workload(endpoint)
    for axis, values in (("window", (1, 1000)), ("batch", (1, 1000)), ("cq_size", (65536,))):
        yield from (Probe(rate, [SPINNING], {axis: value}) for value in values)
    yield _probe(rate, *BOTH, cq_size=1)
    yield _probe(rate, *BOTH, window=1, batch=1)
    yield _probe(rate, *BOTH, window=1000, batch=1000, cq_size=65536)
    yield _probe(rate, SPINNING, buffers=1000)
    yield _probe(rate, *BOTH, size=4 * _KIB, buffers=1000)
    yield _probe(rate, SPINNING, size=8)
    yield _probe(rate, SPINNING, size=8, inject="on")
    yield _probe(rate, SPINNING, completion="selective")
    yield _probe(rate, SPINNING, cq="split")
    yield _probe(rate, SPINNING, completion="selective", cq="split")
    most_iovs = min(16, *(offer.iov_limit for offer in offers))
    yield _probe("iov", *BOTH, iovs=1)
    yield _probe("iov", SPINNING, iovs=most_iovs)
    yield _probe("iov", SPINNING, size=4 * _KIB, iovs=1)
    yield _probe("iov", *BOTH, size=4 * _KIB, iovs=most_iovs)
    yield _probe("duplex", *BOTH)
    yield _probe("duplex", SPINNING, size=64 * _KIB)
    if endpoint == "msg":
        yield _probe(rate, SLEEPING, basic=True, eq="epoll")
        yield _probe(rate, SPINNING, basic=True, eq="spin")
    else:
        yield _probe(rate, SPINNING, directed="on")


_WAITING = (
    _probe("idle", SLEEPING, basic=True),
    _probe("paced", *BOTH, rate=1000),
    _probe("paced", *BOTH, rate=50_000),
    _probe("overlap", *BOTH),
    _probe("overrun", *BOTH, receives=1, pause="100us", pause_every=1),
    _probe("overrun", *BOTH, receives=1000, pause_every=1000),
    _probe("overrun", SLEEPING, basic=True),
)

_ONE_SIDED = (
    _probe("read", *BOTH),
    _probe("write", *BOTH),
    _probe("read", SPINNING, basic=True, size=_MIB),
    _probe("write", SPINNING, basic=True, size=_MIB),
    _probe("write", SPINNING, cq_data="on"),
    _probe("atomic", SPINNING, size=8),
    _probe("atomic", SPINNING, size=8, fetch="on"),
    _probe("atomic", SLEEPING, size=8, fetch="on"),
    _probe("counter", *BOTH),
    _probe("regmr", SPINNING),
    _probe("regmr", SPINNING, size=_MIB),
    _probe("regmr", SPINNING, buffers=2000),
    _probe("regmr", SPINNING, size=4 * _KIB, buffers=2000),
)

_MATCHING = (
    _probe("unexpected", SPINNING),
    _probe("unexpected", *BOTH, depth=1),
    _probe("unexpected", *BOTH, depth=1000),
    _probe("unexpected", SPINNING, depth=4, size=64 * _KIB),
    _probe("unexpected", SPINNING, depth=4, size=_MIB),
    _probe("reorder", *BOTH),
    _probe("reorder", SPINNING, depth=1000),
    _probe("reorder", SPINNING, directed="on"),
    _probe("reorder", SPINNING, depth=1000, directed="on"),
    _probe("reorder", SPINNING, depth=4, size=64 * _KIB),
    _probe("backlog", *BOTH, depth=1000),
    _probe("backlog", SLEEPING, unmatched="messages"),
    _probe("backlog", SPINNING, unmatched="messages", depth=1000),
    _probe("multirecv", *BOTH),
)


def _many_peers(endpoint: str, provider: Provider) -> Iterator[Probe]:
    # An rdm client needs an endpoint for each connection, and rxm's take 70 MB or more each.
    many = 4 if endpoint == "rdm" else 32 if provider.is_slow_to_connect else 1000
    yield _probe("fanin", *BOTH, connections=1, idle_fds=10_000)
    yield _probe("fanin", *BOTH, basic=endpoint == "msg", connections=many)
    for threads in (1, 16):  # They never sleep, whatever the wait is.
        yield _probe("contend", SPINNING, threads=threads)
    yield _probe("contend", SPINNING, basic=True, threads=2, policy="domains")
    yield _probe("failover", SLEEPING, basic=True)
    if endpoint == "msg":
        yield _probe("fanin", *BOTH, basic=True, connections=many, active=1)
        yield _probe("fanin", SLEEPING, basic=True, cq="own")
        yield _probe("connect", SPINNING, basic=True)
        yield _probe("connect", SLEEPING, basic=True, eq="epoll", traffic="on")
        return
    yield _probe("incast", *BOTH, ranks=2)
    yield _probe("incast", *BOTH, ranks=8)
    yield _probe("alltoall", SLEEPING)
    yield _probe("alltoall", SPINNING, ranks=8, directed="on", insert="late")
    yield _probe("churn", SPINNING)
    for addresses in (64, 1, 2000) if provider.takes_made_up_addresses else (1,):
        yield _probe("av", SPINNING, addresses=addresses)


def lowered(probe: Probe, offers: Sequence[Offer]) -> Probe:
    """Lower each value to the most that every version's provider can hold."""
    depth = min(offer.deepest_queues or math.inf for offer in offers) - _SPARE_ENTRIES
    size = min(offer.largest_message or math.inf for offer in offers)
    if probe.values.get("inject") == "on":
        size = min(offer.inject_size for offer in offers)
    most = {"size": size, "window": depth, "receives": depth, "depth": depth}
    held = {
        axis: max(0, int(most[axis]))
        for axis, value in probe.values.items()
        if axis in most and int(value) > most[axis]
    }
    return replace(probe, values=probe.values | held)


def probes_for(endpoint: str, offers: Sequence[Offer]) -> list[Probe]:
    """List the probes for one type of endpoint, the plainest first."""
    probes = [
        *_by_size(endpoint, offers),
        _probe("scenario", SPINNING, basic=True),
        *_WAITING,
        *_MATCHING,
        *_ONE_SIDED,
        *_many_peers(endpoint, provider_of(offers[0].provider)),
        *_tuning(endpoint, offers),
    ]
    named = {probe.workload for probe in probes}
    probes += [_probe(name, SPINNING) for name in WORKLOADS if name not in named]
    able = (p for p in probes if WORKLOADS[p.workload].only_endpoint in (None, endpoint))
    return [lowered(probe, offers) for probe in able]
