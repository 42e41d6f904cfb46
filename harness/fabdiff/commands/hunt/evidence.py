"""What is kept of a start that went wrong, and of a healthy one to set beside it."""

from collections.abc import Callable
from typing import TypeVar

from fabdiff.analysis import evidence
from fabdiff.analysis.counts import NotMeasuredError, Reading
from fabdiff.analysis.explain.verbs import RNR_TIMER_MS
from fabdiff.analysis.metrics import METRICS
from fabdiff.commands.hunt.result import Evidence
from fabdiff.model.trial import Trial
from fabdiff.nodes.placement import ROLES

T = TypeVar("T")


def _if_measured(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except NotMeasuredError:
        return None


def gather(trial: Trial, reading: Reading, value: float) -> Evidence:
    def cores(meter: str, count: str) -> float:
        return reading.per_second(reading.count(meter, count) / 1e9)

    timer = evidence.facts(reading).get("qp:min_rnr_timer")
    return Evidence(
        start=trial.round,
        value=value,
        messages=reading.messages,
        seconds=1 / reading.per_second(1),
        series=reading.client.series,
        longest_stall_ms=reading.longest_stall_ms,
        user_cores=cores("cpu", "user_ns"),
        system_cores=cores("cpu", "system_ns"),
        queued_cores=_if_measured(lambda: cores("threads", "queued_ns")),
        wakeups=reading.queue("wakeups"),
        empty_wakeups=reading.queue("empty_wakeups"),
        lost_wakeups=reading.queue("lost_wakeups"),
        cpus=dict(zip(ROLES, reading.last_cpus, strict=True)),
        share_a_core=reading.share_a_core,
        syscalls=_if_measured(lambda: reading.counts("syscalls")),
        nic=reading.device_counts() or None,
        rnr_naks=_if_measured(lambda: int(METRICS["rnr_naks"].read(reading))),
        rnr_timer_ms=RNR_TIMER_MS[timer] if isinstance(timer, int) else None,
        disturbances=sorted(evidence.disturbances(reading)),
        stacks=trial.stacks,
    )
