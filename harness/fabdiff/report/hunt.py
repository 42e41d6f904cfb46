"""A hunt as text, and as CSV."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from fabdiff.hunt.result import Evidence, HuntResult, Incident, VersionResult
from fabdiff.report.csv import write_rows
from fabdiff.report.layout import align, paragraph
from fabdiff.report.text import preamble
from fabdiff.units import format_number, format_rough_time, plural

_SLICES = 20
_LEVELS = "_.:-=+*#"
_MOST_COUNTS = 4
_FIGURES: dict[str, Callable[[Evidence], float | None]] = {
    "longest stall, ms": lambda e: e.longest_stall_ms,
    "user time, cores": lambda e: e.user_cores,
    "system time, cores": lambda e: e.system_cores,
    "queued for a CPU, cores": lambda e: e.queued_cores,
    "wake-ups": lambda e: e.wakeups,
    "empty wake-ups": lambda e: e.empty_wakeups,
    "lost wake-ups": lambda e: e.lost_wakeups,
    "RNR NAKs": lambda e: e.rnr_naks,
    "RNR timer, ms": lambda e: e.rnr_timer_ms,
}


def _rates_over_time(start: Evidence) -> list[float]:
    times, totals = zip((0, 0), *start.series, strict=True)
    edges = np.linspace(0, max(times[-1], 1), _SLICES + 1)
    return [float(rate) for rate in np.diff(np.interp(edges, times, totals)) / np.diff(edges)]


def _sketches(starts: tuple[Evidence, Evidence]) -> list[str]:
    """Both time series on one scale, in characters."""
    rates = [_rates_over_time(start) for start in starts]
    top = max(*rates[0], *rates[1]) or 1
    return ["".join(_LEVELS[round(r / top * (len(_LEVELS) - 1))] for r in row) for row in rates]


def _count_rows(label: str, counts: list[dict[str, int] | None]) -> list[list[str]]:
    """The few that differ most."""
    bad, good = counts
    if bad is None or good is None:
        return []
    gaps = Counter(
        {name: abs(bad.get(name, 0) - good.get(name, 0)) for name in sorted({*bad, *good})}
    )
    return [
        [f"{label} {name}", *(format_number(one.get(name, 0)) for one in (bad, good))]
        for name, gap in gaps.most_common(_MOST_COUNTS)
        if gap
    ]


def _evidence_table(metric: str, incident: Incident, healthy: Evidence) -> list[str]:
    starts = (incident.evidence, healthy)
    rows = [
        ["", f"worst (start {starts[0].start})", f"healthy (start {healthy.start})"],
        [metric, *(format_number(start.value) for start in starts)],
        ["rate over time", *_sketches(starts)],
        *(
            [name, *(format_number(read(start)) for start in starts)]
            for name, read in _FIGURES.items()
            if read(healthy) is not None
        ),
        ["client's and server's CPU", *(", ".join(map(str, s.cpus.values())) for s in starts)],
        *_count_rows("syscall", [start.syscalls for start in starts]),
        *_count_rows("NIC", [start.nic for start in starts]),
    ]
    lines = [f"  {line}" for line in align(rows, right=(1, 2))]
    if disturbances := incident.evidence.disturbances:
        lines += paragraph(", ".join(disturbances), "  disturbed by: ")
    for which, start in zip(("worst", "healthy"), starts, strict=True):
        for role, stacks in (start.stacks or {}).items():
            for stack, samples in list(stacks.items())[:2]:
                lines += paragraph(stack, f"  {which} {role}, {samples} samples: ")
    return lines


def _version(hunt: HuntResult, version: VersionResult) -> list[str]:
    failures = (
        paragraph(f"{version.failed} did not run: {version.reason}", "  ") if version.failed else []
    )
    if version.healthy is None:
        return [f"{version.name}: no start was measured", *failures]
    lines = [
        f"{version.name}: {version.collapsed} of {plural(version.starts, 'start')} collapsed "
        f"(95% interval {version.low:.1%} to {version.high:.1%}), and {version.stalled} stalled",
        *failures,
    ]
    if not version.collapsed:
        lines.append(
            f"  A collapse in fewer than {version.could_miss:.1%} of starts could be missed."
        )
    tally = Counter((one.kind, " with ".join(one.signatures)) for one in version.incidents)
    lines += [f"  {plural(count, kind)}: {cause}" for (kind, cause), count in tally.most_common()]
    if version.incidents:
        metric = hunt.metric + (" (emulated)" if hunt.emulated else "")
        lines += _evidence_table(metric, version.incidents[0], version.healthy)
    return lines


def _closing(hunt: HuntResult) -> list[str]:
    remarks = []
    if hunt.differ is not None:
        verdict = "differ" if hunt.differ else "are not shown to differ"
        remarks.append(
            f"The collapse rates {verdict} (Fisher's exact test, p = {hunt.p_value:.2g})."
        )
    medians = [version.median for version in hunt.versions if version.median is not None]
    if medians and max(medians) > hunt.factor * min(medians):
        remarks.append(
            "The medians are far apart, so one version may always collapse. Use compare."
        )
    if hunt.counting:
        remarks.append("Every start was counted, which slows it; take speeds from compare.")
    return paragraph(" ".join([*remarks, f"It took {format_rough_time(hunt.seconds)}."]))


def render(hunt: HuntResult) -> str:
    lines = preamble({version.name: version.description for version in hunt.versions}, hunt.hosts)
    rule = (
        f"a start has collapsed if its {hunt.metric} is over {hunt.factor:g}x worse than the median"
    )
    lines += ["", *paragraph(f"{hunt.label}: {rule}")]
    for version in hunt.versions:
        lines += ["", *_version(hunt, version)]
    return "\n".join([*lines, "", *_closing(hunt), ""])


def render_csv(hunt: HuntResult) -> str:
    fields = (
        "name",
        "starts",
        "collapsed",
        "low",
        "high",
        "signature",
        "stalled",
        "failed",
        "median",
    )
    return write_rows(
        [fields, *([getattr(version, f) for f in fields] for version in hunt.versions)]
    )
