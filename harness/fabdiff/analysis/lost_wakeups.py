"""Windows that went mostly to lost wake-ups. Those time the benchmark's timeout, not libfabric."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fabdiff.analysis.counts import TrialCounts

EVIDENCE = "lost_wakeups:share"
GATE = "lost_wakeups_per_s"
REASON = (
    "most of each window went to lost wake-ups: messages arrived, but did not wake the wait. "
    "That is no measurement; use --wait spin"
)


def share(trial: TrialCounts) -> float:
    """Return the most of the window that any rank's lost wake-ups can have cost."""
    sleep_ns = 1e6 * trial.cell.catalogue.longest_sleep_ms
    return max(
        record.queues.get("lost_wakeups", 0) * sleep_ns / max(1, record.window_ns)
        for record in trial.records
    )


def evidence(trial: TrialCounts) -> Sequence[tuple[str, float]]:
    sleeps_long = trial.cell.sleeps and not trial.cell.workload.sleeps_briefly
    return [(EVIDENCE, share(trial))] if sleeps_long else []


def dominate(shares: ArrayLike) -> bool:
    """Judge the typical trial, since an occasional lost wake-up is a finding of its own."""
    found = np.atleast_1d(shares)
    return bool(found.size and np.median(found) > 0.5)
