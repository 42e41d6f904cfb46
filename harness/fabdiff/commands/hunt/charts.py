"""A hunt's charts: every start, and the course of the worst."""

from collections.abc import Iterator

import numpy as np

from fabdiff.commands.hunt.result import HuntResult
from fabdiff.model.metrics import Metric
from fabdiff.report import chart_parts
from fabdiff.report.gnuplot import Block, Chart, Variable

_SLICES = 20


def _titles(hunt: HuntResult, title: str, method: str) -> dict[str, Variable]:
    method += " Counting slowed every start." if hunt.counting else ""
    return {
        "heading": f"{title}: {hunt.label}{chart_parts.EMULATED if hunt.emulated else ''}",
        "caption": chart_parts.caption(
            hunt.hosts, [hunt.cell.get("provider")], method, emulated=hunt.emulated
        ),
    }


def _all(hunt: HuntResult, metric: Metric) -> Iterator[Chart]:
    names = [chart_parts.shortened(v.name) for v in hunt.versions]
    if any(version.values for version in hunt.versions):
        method = f"Each dot is one start; {hunt.factor:g}x worse than the median is a collapse."
        method += " So is a distinct slow group." if hunt.finds_groups else ""
        variables = _titles(hunt, f"{hunt.metric} in every start", method) | {
            "versions": names,
            "rows": names,
            "unit": f"{metric.axis_unit}; {metric.direction} is better",
        }
        dots = chart_parts.dots([np.array(version.values) for version in hunt.versions])
        yield Chart("starts", "starts.gp", variables, [dots])
    for number, version in enumerate(hunt.versions):
        if not (version.incidents and version.healthy and version.healthy.series):
            continue
        worst = version.incidents[0]
        starts = {
            f"{worst.kind} (start {worst.evidence.start})": worst.evidence,
            f"healthy (start {version.healthy.start})": version.healthy,
        }
        method = f"The client's rate. Signature: {', '.join(worst.signatures)}."
        variables = _titles(hunt, f"The worst start on {names[number]}", method) | {
            "versions": list(starts),
            "version": number + 1,
            "legend_by_shape": True,
            "unit": "messages/s over ms",
        }
        blocks: list[Block] = [
            (f"{name}: ms, messages/s", start.rates_over_time(_SLICES))
            for name, start in starts.items()
        ]
        name = chart_parts.file_name("collapse", version.name)
        yield Chart(name, "collapse.gp", variables, blocks, about=[version.name])


def charts(hunt: HuntResult, metric: Metric) -> Iterator[Chart]:
    return chart_parts.with_distinct_names(_all(hunt, metric))
