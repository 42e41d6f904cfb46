"""What is kept of a start that went wrong, and of a healthy one to set beside it."""

from collections.abc import Callable
from typing import TypeVar

from fabdiff.analysis import evidence
from fabdiff.analysis.counts import TrialCounts
from fabdiff.analysis.explain.verbs import RNR_TIMER_MS
from fabdiff.analysis.metrics.device import rnr_naks
from fabdiff.base.errors import NotMeasuredError
from fabdiff.commands.hunt.result import Evidence
from fabdiff.model.trial import Trial

T = TypeVar("T")


def _if_measured(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except NotMeasuredError:
        return None


def gather(trial: Trial, counts: TrialCounts, value: float) -> Evidence:
    def cores(meter: str, count: str) -> float:
        return counts.per_second(counts.count(meter, count) / 1e9)

    lost = _if_measured(lambda: counts.queue("lost_wakeups"))
    timer = evidence.facts(counts).get("qp:min_rnr_timer")
    return Evidence(
        start=trial.round,
        value=value,
        messages=counts.messages,
        seconds=1 / counts.per_second(1),
        series=counts.client.series,
        longest_stall_ms=counts.longest_stall_ms,
        user_cores=_if_measured(lambda: cores("cpu", "user_ns")),
        system_cores=_if_measured(lambda: cores("cpu", "system_ns")),
        queued_cores=_if_measured(lambda: cores("threads", "queued_ns")),
        wakeups=counts.queue("wakeups"),
        empty_wakeups=counts.queue("empty_wakeups"),
        lost_wakeups=lost,
        overslept_ms=lost and lost * counts.cell.catalogue.longest_sleep_ms,
        cpus=dict(zip(counts.by_name, counts.last_cpus, strict=True)),
        share_a_core=any(counts.on_a_shared_core),
        syscalls=_if_measured(lambda: counts.counts("syscalls")),
        nic=counts.device_counts() or None,
        rnr_naks=_if_measured(lambda: rnr_naks(counts)),
        rnr_timer_ms=RNR_TIMER_MS[timer] if isinstance(timer, int) else None,
        disturbances=sorted(evidence.disturbances(counts)),
        stacks=trial.stacks,
    )
