"""Speed, CPU and waiting."""

from fabdiff.analysis.counts import NotMeasuredError, Reading
from fabdiff.analysis.metrics.metric import Metric, Read


def _core_event(name: str) -> Read:
    def read(r: Reading) -> float:
        r.require("core")
        return r.per_message(r.delivered.event(f"core:{name}"))

    return read


def _cpu_per_message(count: str) -> Read:
    return lambda r: r.per_message(r.delivered.count("cpu", count) / 1e3)


def _connect_us(r: Reading) -> float:
    if r.client.connect_ns is None:
        raise NotMeasuredError("an rdm endpoint makes no visible connection", applies=False)
    return r.client.connect_ns / 1e3


def _interrupt_cores(r: Reading) -> float:
    spent = r.count("host", "irq_ns", r.one_peer_per_host) + r.count(
        "host", "softirq_ns", r.one_peer_per_host
    )
    return r.per_second(spent / 1e9)


_SPEED = (
    Metric("msgs_per_s", "messages/s", Reading.message_rate, more_is_better=True, floor=0.1),
    Metric(
        "gbit_per_s",
        "Gbit/s",
        lambda r: r.message_rate() * int(r.cell.values["size"]) * 8e-9,
        more_is_better=True,
        floor=1e-9,
    ),
    Metric("latency_p50_us", "µs", lambda r: r.latency().p50_ns / 1e3),
    Metric("latency_p99_us", "µs", lambda r: r.latency().p99_ns / 1e3),
    Metric("connect_us", "µs", _connect_us),
)

_CPU = (
    Metric("cpu_us_per_msg", "µs/message", _cpu_per_message("total_ns")),
    Metric("user_us_per_msg", "µs/message", _cpu_per_message("user_ns"), floor=0.01),
    Metric("sys_us_per_msg", "µs/message", _cpu_per_message("system_ns"), floor=0.01),
    Metric(
        "cpu_cores", "cores", lambda r: r.per_second(r.count("cpu", "total_ns") / 1e9), floor=0.02
    ),
    Metric("irq_cores", "cores", _interrupt_cores, floor=0.2),
    Metric("cycles_per_msg", "cycles/message", _core_event("cycles")),
    Metric("instructions_per_msg", "instructions/message", _core_event("instructions")),
    Metric("cache_misses_per_msg", "misses/message", _core_event("cache-misses"), floor=0.01),
)

_WAITING = (
    Metric(
        "syscalls_per_msg",
        "calls/message",
        lambda r: r.per_message(sum(r.delivered.counts("syscalls").values())),
        counting=True,
        is_count=True,
        floor=0.05,
    ),
    Metric(
        "wakeups_per_msg",
        "wake-ups/message",
        lambda r: r.per_message(r.delivered.queue("wakeups")),
        is_count=True,
        floor=0.05,
    ),
    Metric(
        "empty_wakeups_per_s",
        "wake-ups/s",
        lambda r: r.per_second(r.queue("empty_wakeups")),
        is_count=True,
        floor=50,
    ),
    Metric(
        "lost_wakeups_per_s",
        "timeouts/s",
        lambda r: r.per_second(r.queue("lost_wakeups")),
        is_count=True,
        floor=1,
    ),
)

METRICS = (*_SPEED, *_CPU, *_WAITING)
