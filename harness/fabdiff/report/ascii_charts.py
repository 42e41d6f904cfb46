"""Charts in characters, drawn by gnuplot's text terminal."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from fabdiff.report import gnuplot
from fabdiff.report.gnuplot import Chart
from fabdiff.report.layout import one_line, paragraph

_LONGEST_ROW_NAME = 24
_MOST_ROWS = 32


def _texts(chart: Chart, variable: str) -> list[str]:
    value = chart.variables.get(variable)
    if isinstance(value, str):
        return [one_line(value)]
    return [one_line(str(item)) for item in value] if isinstance(value, Sequence) else []


def _prepared(chart: Chart) -> tuple[Chart, list[str]]:
    """Return the chart with row names that suit a terminal, and the key that explains them."""
    rows = _texts(chart, "rows")
    axis = " in ".join(_texts(chart, "panels")[:1] + _texts(chart, "units")[:1])
    axis = next(
        iter(_texts(chart, "unit")), axis or "times better than the base (left), or worse (right)"
    )
    if not rows:
        first, second = _texts(chart, "versions")
        return chart, [f"{axis}. a is {first}, and b is {second}."]
    marks = "" if chart.kind == "starts" else " [*] is a median and its interval."
    key = [f"Across: {axis}.{marks}"]
    if any(len(row) > _LONGEST_ROW_NAME or not row.isascii() for row in rows):
        changes = [f" {change}" for change in _texts(chart, "changes")] or [""] * len(rows)
        key += [f"{n}. {r}{c}" for n, (r, c) in enumerate(zip(rows, changes, strict=True), 1)]
        rows = [str(number) for number in range(1, len(rows) + 1)]
    return dataclasses.replace(chart, variables=chart.variables | {"rows": rows}), key


def draw(charts: list[Chart], width: int, plots: Path | None) -> Iterator[tuple[Chart, list[str]]]:
    prepared = [_prepared(chart) for chart in charts if len(_texts(chart, "rows")) <= _MOST_ROWS]
    pictures = gnuplot.images([chart for chart, _ in prepared], gnuplot.TEXT, plots)
    for (chart, key), picture in zip(prepared, pictures, strict=True):
        lines = [line[:width].rstrip() for line in picture.decode(errors="replace").split("\n")]
        words = [line for text in key for line in paragraph(text, "  ", width, strict=True)]
        yield chart, [*filter(None, lines), *words]
