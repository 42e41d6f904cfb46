"""One row for each cell, version and metric."""

import csv
import io
from collections.abc import Iterable

from fabdiff.analysis.result import MetricResult, Result
from fabdiff.base.errors import printable
from fabdiff.model.axes import AXES


def _as_text(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, and stop at a NUL."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_rows(rows: Iterable[Iterable[object]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return out.getvalue()


def render(result: Result) -> str:
    fields = [field for field in MetricResult.__struct_fields__ if field != "calibration"]
    rows: list[list[object]] = [
        [*AXES, "base_version", "new_version", "cell_verdict", "metric", *fields]
    ]
    for cell in result.cells:
        start = [*(cell.cell.get(axis) for axis in AXES), cell.base, cell.new, cell.verdict]
        rows += [
            [*start, name, *(getattr(m, f) for f in fields)] for name, m in cell.metrics.items()
        ]
    return write_rows(rows)
