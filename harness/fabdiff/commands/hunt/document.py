"""A hunt as a document, and as CSV."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator

from fabdiff.base.text import plural, qualified, with_aside
from fabdiff.base.units import format_number, format_rough_time
from fabdiff.commands.hunt.result import Evidence, HuntResult, Incident, SlowGroup, VersionResult
from fabdiff.commands.hunt.signatures import UNKNOWN
from fabdiff.model.run import Header
from fabdiff.report import reproduction, traffic
from fabdiff.report.csv import write_rows
from fabdiff.report.document import Block, Document, Entry, Paragraph, Section, Table
from fabdiff.report.sections import emulation, public_name, set_up, untitled, what_ran
from fabdiff.stats.verdicts import Verdict

_SLICES = 20
_LEVELS = "_.:-=+*#"
_MOST_COUNTS = 4
_MOST_INCIDENTS = 100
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


def _sketches(starts: tuple[Evidence, Evidence]) -> list[str]:
    """Draw both time series on one scale, in characters."""
    rates = [[rate for _, rate in start.rates_over_time(_SLICES)] for start in starts]
    top = max(*rates[0], *rates[1]) or 1
    return ["".join(_LEVELS[round(r / top * (len(_LEVELS) - 1))] for r in row) for row in rates]


def _count_rows(label: str, counts: list[dict[str, int] | None]) -> list[list[str]]:
    """Return rows for the few counts that differ most between a bad start and a good one."""
    bad, good = counts
    if bad is None or good is None:
        return []
    gaps = Counter(
        {name: abs(bad.get(name, 0) - good.get(name, 0)) for name in sorted({*bad, *good})}
    )
    return [
        [f"{label} {name}", *(format_number(start.get(name, 0)) for start in (bad, good))]
        for name, gap in gaps.most_common(_MOST_COUNTS)
        if gap
    ]


def _evidence(
    metric: str, incident: Incident, healthy: Evidence, *, sketch: bool
) -> Iterator[Block]:
    starts = (incident.evidence, healthy)
    cpus = [
        "client's and server's CPU" if len(healthy.cpus) == 2 else "the ranks' CPUs",
        *(", ".join(map(str, s.cpus.values())) for s in starts),
    ]
    rows = [
        ["", f"worst (start {starts[0].start})", f"healthy (start {healthy.start})"],
        [metric, *(format_number(start.value) for start in starts)],
        *([["rate over time", *_sketches(starts)]] if sketch and healthy.series else []),
        *(
            [name, *(format_number(read(start)) for start in starts)]
            for name, read in _FIGURES.items()
            if read(healthy) is not None
        ),
        *([cpus] if any(cpu is not None for cpu in healthy.cpus.values()) else []),
        *_count_rows("syscall", [start.syscalls for start in starts]),
        *_count_rows("NIC", [start.nic for start in starts]),
    ]
    yield Table(rows, right=(1, 2))
    if disturbances := incident.evidence.disturbances:
        yield Paragraph(", ".join(disturbances), "disturbed by")
    for which, start in zip(("worst", "healthy"), starts, strict=True):
        for rank, stacks in (start.stacks or {}).items():
            for stack, samples in list(stacks.items())[:2]:
                yield Paragraph(stack, f"{which} {rank}, {samples} samples")


def _collapses(version: VersionResult) -> str:
    if not version.starts:
        return "no start was measured"
    return f"{version.collapsed} of {plural(version.starts, 'start')} collapsed"


def _rates(version: VersionResult) -> str:
    if not version.starts:
        return _collapses(version)
    interval = f"95% interval {version.low:.1%} to {version.high:.1%}"
    return f"{_collapses(version)} ({interval}), and {version.stalled} stalled"


def _slow_group(group: SlowGroup) -> str:
    found = f"{group.starts} starts form a distinct group, {format_number(group.factor)}x slower"
    if not group.under_load:
        return f"{found} than the rest."
    return (
        f"{found} than the rest. Most of them ran beside other load, so the version is not blamed. "
        "Repeat the hunt on a quiet machine."
    )


def _blocks(hunt: HuntResult, version: VersionResult, *, sketch: bool) -> Iterator[Block]:
    """Describe one version. With `sketch`, draw in characters, as a terminal shows no chart."""
    if version.failed:
        yield Paragraph(f"{version.failed} did not run: {version.reason}")
    if version.set_aside:
        yield Paragraph(
            f"{plural(version.set_aside, 'start')} could not be judged, because the hypervisor "
            "took over a quarter of the machine's CPU time. The interval leaves those out."
        )
    if version.slow_group:
        yield Paragraph(_slow_group(version.slow_group))
    if version.starts and not version.collapsed:
        text = f"A collapse in fewer than {version.could_miss:.1%} of starts could be missed."
        if (slowest := version.slowest or 1) >= 2:
            text += f" The worst start was {format_number(slowest)}x worse than the median."
        yield Paragraph(text)
    tally = Counter((i.kind, " with ".join(i.signatures)) for i in version.incidents)
    for (kind, cause), count in tally.most_common():
        yield Paragraph(f"{plural(count, kind)}: {cause}")
    if version.incidents and version.healthy:
        worst = version.incidents[0]
        yield from _evidence(_metric_name(hunt), worst, version.healthy, sketch=sketch)


def _metric_name(hunt: HuntResult) -> str:
    return qualified(hunt.metric, emulated=hunt.emulated)


def _rule(hunt: HuntResult) -> str:
    group = ", or if it is in a distinct group at least twice as slow" if hunt.finds_groups else ""
    return (
        f"In {hunt.label}: a start has collapsed if its {hunt.metric} is over {hunt.factor:g}x "
        f"worse than the median{group}."
    )


def _closing(hunt: HuntResult) -> str:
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
    return " ".join([*remarks, f"It took {format_rough_time(hunt.seconds)}."])


def _worst_first(hunt: HuntResult) -> list[VersionResult]:
    return sorted(hunt.versions, key=lambda v: (-v.collapsed / max(v.starts, 1), -v.failed))


def headline(hunt: HuntResult) -> str:
    def account(version: VersionResult) -> str:
        aside = [f"{version.failed} did not run"] if version.failed else []
        if version.collapsed:
            aside.append(f"cause: {version.signature}")
        elif version.starts:
            aside.append(f"a rate under {version.could_miss:.1%} could hide")
        return with_aside(f"on {version.name}, {_collapses(version)}", ", ".join(aside))

    return f"In {hunt.label}: {'; '.join(map(account, _worst_first(hunt)))}."


def _incidents(hunt: HuntResult, version: VersionResult) -> list[Section]:
    heading = ["start", "kind", _metric_name(hunt), "longest stall, ms", "signature"]
    rows = [
        [
            str(incident.evidence.start),
            incident.kind,
            *map(format_number, (incident.evidence.value, incident.evidence.longest_stall_ms)),
            " with ".join(incident.signatures),
        ]
        for incident in version.incidents[:_MOST_INCIDENTS]
    ]
    return [Section("The worst starts", [Table([heading, *rows], (2, 3))])] if rows else []


def _entry(hunt: HuntResult, version: VersionResult) -> Entry:
    verdict, wording = Verdict.SAME, "no collapse"
    if version.collapsed:
        verdict, wording = Verdict.WORSE, "collapses"
    elif version.failed or not version.starts:
        verdict, wording = Verdict.FAILED, "failed"
    return Entry(
        label=version.name,
        group=hunt.label,
        verdict=verdict,
        wording=wording,
        headline=_collapses(version),
        blocks=[Paragraph(f"{_rates(version)}."), *_blocks(hunt, version, sketch=False)],
        keys=[version.name],
        details=functools.partial(_incidents, hunt, version),
        caption=_rates(version),
        remarks=list(_blocks(hunt, version, sketch=True)),
    )


def _to_reproduce(header: Header, hunt: HuntResult) -> Section:
    labels = [side.label for side in header.sides]
    command = reproduction.measurement(header, labels, header.matrix()[0], None)
    command += [f"--starts={header.config.trials}"]
    command += [] if hunt.finds_groups else [f"--factor={hunt.factor:g}"]
    commands = [*reproduction.additions(header, labels), command]
    return Section("To reproduce", reproduction.for_anyone(commands))


def document(header: Header, hunt: HuntResult) -> Document:
    ranked = _worst_first(hunt)
    first, *others = (f"{public_name(header, v.name)}: {_collapses(v)}" for v in ranked)
    is_known = ranked[0].collapsed and ranked[0].signature != UNKNOWN
    cause = f" (cause: {ranked[0].signature})" if is_known else ""
    versions = {version.name: version.description for version in hunt.versions}
    ran = what_ran(versions, hunt.hosts, emulated=hunt.emulated)
    return Document(
        finding="; ".join([f"libfabric {first} in {hunt.label}{cause}", *others]),
        summary=[
            Paragraph(
                "The same traffic was started many times, to catch rare starts that are far "
                f"slower than the rest. {_rule(hunt)} {_closing(hunt)}"
            ),
            traffic.paragraph(hunt.cell, header.catalogue),
            *emulation(emulated=hunt.emulated),
        ],
        sections=[_to_reproduce(header, hunt), set_up(header)],
        list_entries=lambda: (_entry(hunt, version) for version in ranked),
        opening=untitled(hunt.headline, ran, _rule(hunt)),
        closing=untitled(_closing(hunt)),
    )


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
