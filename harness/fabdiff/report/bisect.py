"""A bisect as text, as CSV and as a chart."""

import re

from fabdiff.bisect.result import BisectResult, Revision, Size, StepResult
from fabdiff.report.csv import write_rows
from fabdiff.report.gnuplot import Chart, Variable
from fabdiff.report.layout import paragraph, printable
from fabdiff.report.text import preamble
from fabdiff.units import format_change, format_number, format_rough_time, plural

_MOST_LISTED = 8


def _short(revision: str) -> str:
    return revision[:12] if re.fullmatch(r"[0-9a-f]{40,}", revision) else revision


def _named(revision: Revision) -> str:
    return f'{_short(revision.id)} ("{printable(revision.title)}")'


def _metric(result: BisectResult) -> str:
    return result.metric + (
        " (modelled)" if result.modelled else " (emulated)" if result.emulated else ""
    )


def _size(result: BisectResult, size: Size) -> str:
    text = f"{_metric(result)} went from {format_number(size.base)} to {format_number(size.new)}"
    if size.ratio and size.low:
        span = f"{format_change(size.low)} to {format_change(size.high)}"
        text += f", {format_change(size.ratio)} (95% interval {span})"
    return f"{text} in {plural(size.pairs, 'pair')}: {size.verdict}"


def _step(result: BisectResult, step: StepResult) -> list[str]:
    if step.culprit:
        lines = [f"Culprit: {step.culprit.id}", f"  {printable(step.culprit.title)}"]
        if step.undone:
            lines.append(
                "  It is on good's own branch. What changed the metric is that bad lacks it."
            )
    else:
        before, after = map(_short, step.range)
        lines = [f"Range: one of {step.suspect_count} from {before} to {after}"]
        lines += [f"  {_named(suspect)}" for suspect in step.suspects[:_MOST_LISTED]]
    lines += paragraph(_size(result, step.change), "  ")
    lines += [line for why in step.why for line in paragraph(why.text, "  why: ")]
    odds = f"{min(step.confidence, 0.999):.1%}"
    return [*lines, f"  Found with probability {odds}, and confirmed in {step.run}."]


def _skipped(result: BisectResult) -> list[str]:
    lines = [
        line
        for revision, reason in list(result.skipped.items())[:_MOST_LISTED]
        for line in paragraph(reason.partition("\n")[0], f"skipped {_short(revision)}: ")
    ]
    more = len(result.skipped) - _MOST_LISTED
    return lines + ([f"skipped {more} more; see bisect.json"] if more > 0 else [])


def render(result: BisectResult) -> str:
    lines = preamble({"good": _named(result.good), "bad": _named(result.bad)}, result.hosts)
    lines += ["", result.label]
    if result.ends:
        lines += paragraph(f"From good to bad, {_size(result, result.ends)}", "  ")
    if result.quietest_metric:
        lines.append(
            f"  {result.quietest_metric} shows a change with less noise: try it as --gate."
        )
    for step in result.steps:
        lines += ["", *_step(result, step)]
    if result.reason:
        lines += [
            "",
            *paragraph(
                f"{result.reason}.", "There may be more: " if result.steps else "No culprit: "
            ),
        ]
    took = f"{plural(result.builds, 'build')}, {format_rough_time(result.seconds)}. To repeat it:"
    return "\n".join([*lines, "", *_skipped(result), took, f"  {printable(result.command)}", ""])


def render_csv(result: BisectResult) -> str:
    after = {step.range[1] for step in result.steps}
    rows = ([p.id, result.metric, p.value, p.low, p.high, p.id in after] for p in result.points)
    return write_rows([["revision", "metric", "value", "low", "high", "step"], *rows])


def charts(result: BisectResult) -> list[Chart]:
    if not result.points:
        return []
    after = {step.range[1] for step in result.steps}
    rows = [
        (x, p.value, p.low, p.high, float(p.id in after)) for x, p in enumerate(result.points, 1)
    ]
    machines = " and ".join(f"{host.name} ({host.cpu})" for host in result.hosts)
    variables: dict[str, Variable] = {
        "heading": f"{_metric(result)} from good to bad: {result.label}",
        "caption": f"On {machines}. Medians with 95% intervals (the range, under 6 pairs).",
        "versions": ["measured", "first with a confirmed change"],
        "unit": result.unit,
        "revisions": [_short(point.id) for point in result.points],
    }
    return [
        Chart("bisect", "bisect.gp", variables, [("order, value, low, high, step", list(rows))])
    ]
