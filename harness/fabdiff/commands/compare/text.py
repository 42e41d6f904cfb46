"""A comparison as its verdict table, and as CSV."""

from itertools import groupby

from fabdiff.analysis.judging import NO_TRIALS
from fabdiff.analysis.result import STANDINGS, CellResult, MetricResult, Result
from fabdiff.base.text import align, plural
from fabdiff.base.units import format_rough_time
from fabdiff.commands.compare import programs
from fabdiff.commands.compare.cells import (
    FIGURE_COLUMNS,
    heading_row,
    metric_row,
    remarks,
    shown,
    was_not_reached,
    way_of,
)
from fabdiff.model.catalogue import FIRST_AXES
from fabdiff.report.csv import write_rows
from fabdiff.report.document import Paragraph
from fabdiff.report.layout import block_lines, one_line, paragraph
from fabdiff.report.sections import preamble


def comparison(cells: list[CellResult]) -> list[str]:
    cells = sorted(cells, key=CellResult.rank)
    figures = [[metric_row(cell, name) for name in shown(cell)] for cell in cells]
    rows = [heading_row(one_line(cells[0].base), one_line(cells[0].new), exact=cells[0].exact)]
    rows += [[f"  {name}", *rest] for of_cell in figures for name, *rest in of_cell]
    table = iter(align(rows, FIGURE_COLUMNS))
    lines = [next(table)]
    for cell, of_cell in zip(cells, figures, strict=True):
        way = f" ({way_of(cell)})" * cell.has_pairs()
        lines.append(f"{cell.label}: {cell.standing()}{way}")
        lines += [next(table) for _ in of_cell] + block_lines(
            () if was_not_reached(cell) else remarks(cell)
        )
    return lines


def summary(result: Result) -> str:
    tally = result.tally()
    counts = ", ".join(f"{tally[standing]} {standing}" for standing in STANDINGS if tally[standing])
    took = f"{plural(result.trials, 'trial')} in {format_rough_time(result.seconds)}"
    unread = f", and {result.unread_trials} cut short on disk" if result.unread_trials else ""
    return f"{counts}; {took}{unread}."


def _unreached(result: Result) -> list[str]:
    """Count the unreached cells in one note, since there may be hundreds."""
    count = sum(map(was_not_reached, result.cells))
    return [f"In {plural(count, 'cell')}, {NO_TRIALS}."] if count else []


def run_remarks(result: Result) -> list[Paragraph]:
    return [
        *programs.remarks(result.programs),
        *(Paragraph(f"On {a.version} ({a.cells}), {a.text}", "which wait") for a in result.advice),
        *(Paragraph(f"On {cause.new}: {cause.text}", "possible cause") for cause in result.causes),
        *(Paragraph(note, "note") for note in (*result.notes, *_unreached(result))),
    ]


def render(result: Result) -> str:
    lines = [*paragraph(result.headline, ""), "", *preamble(result.versions, result.hosts)]
    for _, cells in groupby(result.cells, key=lambda cell: cell.new):
        lines += ["", *comparison(list(cells))]
    lines.append("")
    lines += [line for one in run_remarks(result) for line in paragraph(one.text, f"{one.lead}: ")]
    return "\n".join([*lines, summary(result), ""])


def render_csv(result: Result) -> str:
    """Write a row for each cell, version and metric. Released columns keep their places."""
    fields = [field for field in MetricResult.__struct_fields__ if field != "calibration"]
    axes = dict.fromkeys(axis for cell in result.cells for axis in cell.cell)
    later_axes = [axis for axis in axes if axis not in FIRST_AXES]
    names = ["base_version", "new_version", "cell_verdict", "metric"]
    rows: list[list[object]] = [[*FIRST_AXES, *names, *fields, *later_axes]]
    for cell in result.cells:
        start = [*map(cell.cell.get, FIRST_AXES), cell.base, cell.new, cell.verdict]
        rows += [
            [*start, name, *(getattr(metric, f) for f in fields), *map(cell.cell.get, later_axes)]
            for name, metric in cell.metrics.items()
        ]
    return write_rows(rows)
