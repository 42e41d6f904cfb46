"""The figures that only one workload has."""

from collections.abc import Callable
from typing import Any

from fabdiff.analysis.counts import NeverMeasuredError, NotMeasuredError, Reading
from fabdiff.analysis.metrics.metric import Metric, Read
from fabdiff.model.trial import Latency


def _of(workload: str, name: str, unit: str, read: Read, **options: Any) -> Metric:
    def read_if_it_applies(r: Reading) -> float:
        if r.cell.values["workload"] != workload:
            raise NeverMeasuredError(f"only {workload} measures this", applies=False)
        return read(r)

    return Metric(name, unit, read_if_it_applies, workload=workload, **options)


def _polls(pick: Callable[[Latency], int]) -> Read:
    def read(r: Reading) -> float:
        if r.server.latency is None:
            raise NotMeasuredError("no thread polled in the window")
        return pick(r.server.latency) / 1e3

    return read


def _overlap(r: Reading) -> float:
    """Of the shorter of the two, the share that was hidden behind the other."""
    plain, computing, both = (r.figure(n) for n in ("plain_ns", "computing_ns", "overlapped_ns"))
    return min(1, max(0, (plain + computing - both) / max(1, min(plain, computing))))


def _fairness(r: Reading) -> float:
    """Jain's index: 1 if all active connections got as much, and 1/n if one got all."""
    return r.messages**2 / max(1, r.figure("active") * r.figure("sum_of_squares"))


def _per_event(total: Read) -> Read:
    return lambda r: total(r) / max(1, r.figure("events"))


def _share_noticed(*routes: str) -> Read:
    return lambda r: sum(map(r.figure, routes)) / r.figure("cycles")


def _per_later_cycle(figure: str, scale: float = 1) -> Read:
    return lambda r: scale * r.figure(figure) / (r.figure("cycles") - 1)


def _notice_us(r: Reading) -> float:
    if r.client.latency is None:
        raise NotMeasuredError("the survivor did not notice", applies=False)
    return r.client.latency.p50_ns / 1e3


_SHARE: dict[str, Any] = {"more_is_better": True, "is_count": True, "floor": 0.01}
_CALLS: dict[str, Any] = {"counting": True, "is_count": True, "floor": 0.05}

METRICS = (
    _of("contend", "poll_p99_us", "µs", _polls(lambda calls: calls.p99_ns)),
    _of("contend", "poll_max_us", "µs", _polls(lambda calls: calls.max_ns)),
    _of(
        "contend",
        "work_per_s",
        "units/s",
        lambda r: r.per_second(r.figure("work_units")),
        more_is_better=True,
    ),
    _of(
        "contend",
        "futex_per_msg",
        "calls/message",
        lambda r: r.per_message(r.syscalls_seen("futex")),
        **_CALLS,
    ),
    _of("overlap", "overlap_share", "share", _overlap, more_is_better=True, floor=0.01),
    _of(
        "overlap",
        "waiting_share",
        "share",
        lambda r: 1 - r.figure("computing_ns") / max(1, r.figure("overlapped_ns")),
    ),
    _of("overlap", "wakeup_us", "µs", lambda r: r.latency().p50_ns / 1e3),
    _of(
        "fanin",
        "bytes_per_connection",
        "bytes",
        lambda r: r.figure("connection_bytes") / int(r.cell.values["connections"]),
        is_count=True,
        floor=4096,
    ),
    _of("fanin", "fairness", "index", _fairness, **_SHARE),
    _of("connect", "first_completion_us", "µs", lambda r: r.latency().p50_ns / 1e3),
    _of(
        "connect",
        "cpu_us_per_event",
        "µs/event",
        _per_event(lambda r: r.count("cpu", "total_ns") / 1e3),
    ),
    _of(
        "connect",
        "syscalls_per_event",
        "calls/event",
        _per_event(lambda r: sum(r.counts("syscalls").values())),
        **_CALLS,
    ),
    _of(
        "failover", "noticed_share", "share", _share_noticed("by_shutdown", "by_cq_error"), **_SHARE
    ),
    _of("failover", "noticed_by_shutdown", "share", _share_noticed("by_shutdown"), **_SHARE),
    _of("failover", "noticed_by_cq_error", "share", _share_noticed("by_cq_error"), **_SHARE),
    _of("failover", "notice_us", "µs", _notice_us),
    _of("failover", "reconnect_us", "µs", _per_later_cycle("reconnect_ns", 1e-3)),
    _of(
        "failover",
        "leaked_descriptors",
        "per cycle",
        _per_later_cycle("leaked_descriptors"),
        is_count=True,
        floor=0.1,
    ),
    _of(
        "failover",
        "leaked_bytes",
        "per cycle",
        _per_later_cycle("leaked_bytes"),
        is_count=True,
        floor=4096,
    ),
)
