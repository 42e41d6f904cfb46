"""What a survey adds to a comparison's JSON, under `survey`."""

from enum import StrEnum

import msgspec

from fabdiff.model.metrics import COMMON_METRICS, EXACT_METRICS
from fabdiff.model.privacy import Name, Public
from fabdiff.stats.verdicts import Verdict


class Aspect(StrEnum):
    """What a finding is about."""

    LOST = "lost"
    FAILURE = "failure"
    SPEED = "speed"
    CPU = "cpu"
    MEMORY = "memory"
    GROWTH = "growth"
    STARTUP = "startup"


# These aspects are the provider's in every workload, so one proof is enough.
OF_THE_PROVIDER = (Aspect.LOST, Aspect.MEMORY, Aspect.STARTUP)

_ASPECTS = {
    "rss_bytes": Aspect.MEMORY,
    "rss_growth_bytes": Aspect.GROWTH,
    "startup_ms": Aspect.STARTUP,
    "empty_wakeups_per_s": Aspect.CPU,
    "startup_instructions": Aspect.STARTUP,
}


def aspect_of(metric: str) -> Aspect:
    metric = (metric in COMMON_METRICS and COMMON_METRICS[metric].twin_of) or metric
    is_work = "cpu_" in metric or metric in EXACT_METRICS
    return _ASPECTS.get(metric) or (Aspect.CPU if is_work else Aspect.SPEED)


class Answer(StrEnum):
    YES = "yes"
    NO = "no"
    OPEN = "open"  # nothing is proven worse, and too little is ruled out


class Finding(msgspec.Struct, kw_only=True):
    """One change of one provider, however many cells show it. Cells are given by their ids."""

    base: Name
    new: Name
    provider: Public
    aspect: Aspect
    verdict: Verdict  # worse, better or failed
    lead: Public  # the proven cell that shows it best
    metric: Public | None  # the lead's gate; null for a failure
    proven: list[Public]
    alike: list[Public]  # these look changed in the same way, but were not measured to a proof
    clear: list[Public]  # these are of the same workloads, and are shown not to have it


class Coverage(msgspec.Struct, kw_only=True):
    """The fates of one provider's planned cells, which add up to `planned`."""

    new: Name
    provider: Public
    planned: int = 0
    ruled_out: int = 0  # a large loss is ruled out in every gate
    changed: int = 0  # proven worse
    failed: int = 0
    suspect: int = 0
    open: int = 0
    unsupported: int = 0
    not_reached: int = 0  # not measured, or only partly


class ReleaseRow(msgspec.Struct, kw_only=True):
    """One gate of one cell, with an entry for each of `by_release`."""

    id: Public
    label: Public
    metric: Public
    medians: list[float | None]
    steps: list[Verdict | None]  # against the release before


class SurveyResult(msgspec.Struct, kw_only=True):
    answer: Answer
    use: Public
    large_loss: float
    ruled_out_share: float  # of the planned cells, the unsupported ones included
    findings: list[Finding]
    suspects: list[Public]  # cells that look worse, and belong to no finding
    not_reached: list[Public]
    coverage: list[Coverage]
    by_release: list[Name]
    releases: list[ReleaseRow] = []  # with three versions or more
    added: list[Public] = []  # the cells that were not planned, and lie around a finding
