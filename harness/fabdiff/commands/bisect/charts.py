"""A bisect's chart: each revision that was measured."""

from fabdiff.commands.bisect.document import is_a_rate, metric_name, short
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.report import chart_parts
from fabdiff.report.gnuplot import Chart, Variable


def charts(result: BisectResult) -> list[Chart]:
    if not result.points[1:]:
        return []
    after = {step.range[1] for step in result.steps}
    roles = {result.good.id: " (good)", result.bad.id: " (bad)"} | dict.fromkeys(
        after, " (changed)"
    )
    revisions = [chart_parts.shortened(short(point.id)) for point in result.points]
    method = "Medians with 95% intervals (the range, under 6 pairs)."
    method = "Rates with 95% intervals." if is_a_rate(result) else method
    method = f"In the order of history. {'Exact counts.' if result.exact else method}"
    variables: dict[str, Variable] = {
        "heading": f"{metric_name(result)} from good to bad: {result.label}",
        "caption": chart_parts.caption(
            result.hosts, [result.cell.get("provider")], method, emulated=result.emulated
        ),
        "versions": ["measured", "first with a confirmed change"],
        "unit": result.unit,
        "revisions": revisions,
        "rows": [r + roles.get(p.id, "") for r, p in zip(revisions, result.points, strict=True)],
    }
    rows = [(x, p.value, p.low, p.high, p.id in after) for x, p in enumerate(result.points, 1)]
    return [Chart("bisect", "bisect.gp", variables, [("order, value, low, high, step", rows)])]
