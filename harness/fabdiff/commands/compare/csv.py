"""A comparison as CSV, with a row for each cell, version and metric."""

from fabdiff.analysis.result import MetricResult, Result
from fabdiff.report.csv import write_rows

_OF_THE_CELL = ("base_version", "new_version", "cell_verdict", "cell_standing")
_FIELDS = [f for f in MetricResult.__struct_fields__ if f not in ("calibration", "secondary")]


def render_csv(result: Result) -> str:
    axes = dict.fromkeys(axis for cell in result.cells for axis in cell.cell)
    rows: list[list[object]] = [[*axes, *_OF_THE_CELL, "metric", *_FIELDS]]
    for cell in result.cells:
        start = [*map(cell.cell.get, axes), cell.base, cell.new, cell.verdict, cell.standing]
        for name, metric in cell.metrics.items():
            rows.append([*start, name, *(getattr(metric, field) for field in _FIELDS)])
    return write_rows(rows)
