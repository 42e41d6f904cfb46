"""What a rank costs before it does any work: memory, and the time to start."""

import functools

from fabdiff.analysis.counts import Read, TrialCounts
from fabdiff.base.errors import NeverMeasuredError
from fabdiff.model.metrics import STARTUP_PARTS


def _of_the_largest_rank(count: str) -> Read:
    return lambda c: max(c.count("memory", count, [record]) for record in c.records)


@functools.lru_cache(maxsize=1)  # Five metrics read it in a row.
def _slowest_start(c: TrialCounts) -> dict[str, int]:
    parts = max((record.startup_ns for record in c.records), key=lambda ns: sum(ns.values()))
    if not parts:
        raise NeverMeasuredError("this benchmark did not time its start")
    return parts


def _part_of_the_start(part: str) -> Read:
    def read(c: TrialCounts) -> float:
        if (ns := _slowest_start(c).get(part)) is None:
            raise NeverMeasuredError("raw has no such step", applies=False)
        return ns / 1e6

    return read


READERS: dict[str, Read] = {
    "rss_bytes": _of_the_largest_rank("resident_bytes"),
    "rss_growth_bytes": _of_the_largest_rank("grown_bytes"),
    "startup_ms": lambda c: sum(_slowest_start(c).values()) / 1e6,
    **{f"startup_{part}_ms": _part_of_the_start(part) for part in STARTUP_PARTS},
}
