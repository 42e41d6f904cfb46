"""The host's metrics: speed, CPU and waiting, and the result of the user's own check."""

from fabdiff.analysis.counts import Read, TrialCounts
from fabdiff.base.errors import MeasuringFailedError, NeverMeasuredError, NotMeasuredError


def _core_event(name: str) -> Read:
    def read(c: TrialCounts) -> float:
        c.require("core")
        return c.per_message(c.delivered.event(f"core:{name}"))

    return read


def _cpu_per_message(count: str) -> Read:
    return lambda c: c.per_message(c.delivered.count("cpu", count) / 1e3)


def _typical_cpu_per_message(c: TrialCounts) -> float:
    if not c.turns:
        return _cpu_per_message("total_ns")(c)
    late_ns = sum(record.late.cpu_ns for record in c.records if record.late)
    return c.per_message((late_ns or sum(turns.typical_cpu_ns for turns in c.turns)) / 1e3)


def _latency_p50_us(c: TrialCounts) -> float:
    latency = c.latency()
    typical_ps = c.client.turns.typical_p50_ps if c.client.turns else None
    late_ps = c.client.late.p50_ps if c.client.late else None
    return (late_ps or typical_ps or latency.p50_ps or 1000 * latency.p50_ns) / 1e6


def _connect_us(c: TrialCounts) -> float:
    if c.client.connect_ns is None:
        raise NotMeasuredError("an rdm endpoint makes no visible connection", applies=False)
    return c.client.connect_ns / 1e3


def _wall_s(c: TrialCounts) -> float:
    return c.client.window_ns / 1e9


def _interrupt_cores(c: TrialCounts) -> float:
    firsts = c.one_per_host
    spent = c.count("host", "irq_ns", firsts) + c.count("host", "softirq_ns", firsts)
    return c.per_second(spent / 1e9)


def _alongside(field: str) -> Read:
    def read(c: TrialCounts) -> float:
        if not c.alongside:
            raise NeverMeasuredError("no --alongside was given")
        if c.alongside.status is None:
            raise MeasuringFailedError(c.alongside.reason)
        value: float | None = getattr(c.alongside, field)
        if value is None:
            raise NotMeasuredError(c.alongside.reason)
        return value

    return read


READERS: dict[str, Read] = {
    "msgs_per_s": TrialCounts.message_rate,
    "gbit_per_s": lambda c: c.message_rate() * int(c.cell.values["size"]) * 8e-9,
    "latency_p50_us": _latency_p50_us,
    "latency_p99_us": lambda c: c.latency().p99_ns / 1e3,
    "connect_us": _connect_us,
    "cpu_us_per_msg": _typical_cpu_per_message,
    "user_us_per_msg": _cpu_per_message("user_ns"),
    "sys_us_per_msg": _cpu_per_message("system_ns"),
    "cpu_cores": lambda c: c.per_second(c.count("cpu", "total_ns") / 1e9),
    "wall_s": _wall_s,
    "cpu_s": lambda c: c.count("cpu", "total_ns") / 1e9,
    "irq_cores": _interrupt_cores,
    "cycles_per_msg": _core_event("cycles"),
    "instructions_per_msg": _core_event("instructions"),
    "cache_misses_per_msg": _core_event("cache-misses"),
    "syscalls_per_msg": lambda c: c.per_message(sum(c.delivered.counts("syscalls").values())),
    "wakeups_per_msg": lambda c: c.per_message(c.delivered.queue("wakeups")),
    "empty_wakeups_per_s": lambda c: c.per_second(c.queue("empty_wakeups")),
    "lost_wakeups_per_s": lambda c: c.per_second(c.queue("lost_wakeups")),
    "overall_msgs_per_s": TrialCounts.overall_message_rate,
    "overall_cpu_us_per_msg": _cpu_per_message("total_ns"),
    "alongside_status": _alongside("status"),
    "alongside_value": _alongside("value"),
}
