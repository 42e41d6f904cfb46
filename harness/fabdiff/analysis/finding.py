"""A finding: the one type for "this changed", whichever command found it."""

from enum import StrEnum

import msgspec

from fabdiff.model.metrics import COMMON_METRICS, EXACT_METRICS, SET_UP_GATES
from fabdiff.model.privacy import Name, Public
from fabdiff.stats.verdicts import Verdict


class Aspect(StrEnum):
    """What a finding is about."""

    LOST = "lost"
    FAILURE = "failure"
    MIXED = "mixed"  # old and new cannot talk
    SPEED = "speed"
    CPU = "cpu"
    MEMORY = "memory"
    GROWTH = "growth"
    STARTUP = "startup"

    @property
    def rank(self) -> int:
        return list(Aspect).index(self)


# These aspects are the provider's in every workload, so one proof is enough.
OF_THE_PROVIDER = (Aspect.LOST, Aspect.MEMORY, Aspect.STARTUP)

_ASPECTS = {
    "rss_bytes": Aspect.MEMORY,
    "rss_growth_bytes": Aspect.GROWTH,
    "startup_ms": Aspect.STARTUP,
    "empty_wakeups_per_s": Aspect.CPU,
    **dict.fromkeys(SET_UP_GATES, Aspect.STARTUP),
}


def aspect_of(metric: str) -> Aspect:
    metric = (metric in COMMON_METRICS and COMMON_METRICS[metric].twin_of) or metric
    is_work = "cpu_" in metric or metric in EXACT_METRICS
    return _ASPECTS.get(metric) or (Aspect.CPU if is_work else Aspect.SPEED)


class Change(msgspec.Struct, frozen=True):
    """One aspect getting worse or better, from one side to another. It may be only suspected."""

    base: Name
    new: Name
    aspect: Aspect
    verdict: Verdict  # worse, better or failed


class Finding(Change, frozen=True, kw_only=True):
    """A proven change of one provider, however many cells show it. Cells are given by their ids.

    planning/repeating.py gives the experiment that repeats it on other sides.
    """

    provider: Public  # or the name of the user's program
    lead: Public  # the proven cell that shows it best
    metric: Public | None  # the lead's gate; null for a failure
    failure: Public | None = None  # its kind
    proven: list[Public]
    alike: list[Public]  # these look changed in the same way, but were not measured to a proof
    clear: list[Public]  # these are of the same workloads, and are shown not to have it

    @property
    def key(self) -> tuple[str, ...]:
        """Tell this from its run's other findings."""
        return self.base, self.new, self.aspect, self.lead
