"""One row for each cell, version and metric."""

import csv
import io

from fabdiff.analysis.result import MetricResult, Result
from fabdiff.matrix.axes import AXES


def _as_text(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def render(result: Result) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    fields = MetricResult.__struct_fields__
    writer.writerow([*AXES, "base_version", "new_version", "cell_verdict", "metric", *fields])
    for cell in result.cells:
        start = [*(cell.cell.get(axis) for axis in AXES), cell.base, cell.new, cell.verdict]
        for name, metric in cell.metrics.items():
            writer.writerow(map(_as_text, [*start, name, *(getattr(metric, f) for f in fields)]))
    return out.getvalue()
