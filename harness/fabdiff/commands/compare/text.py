"""A comparison as its verdict table, and as CSV."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from fabdiff.analysis.headline import tally
from fabdiff.analysis.judging import NO_TRIALS
from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.base.text import align, plural
from fabdiff.base.units import format_rough_time
from fabdiff.commands.compare import programs, reasons
from fabdiff.commands.compare.cells import (
    FIGURE_COLUMNS,
    heading_row,
    is_news,
    metric_row,
    remarks,
    shown,
    was_not_reached,
    way_of,
)
from fabdiff.model.catalogue import CATALOGUE, FIRST_AXES, Catalogue
from fabdiff.model.run import Header
from fabdiff.report import traffic
from fabdiff.report.csv import write_rows
from fabdiff.report.document import Block, Paragraph, Told
from fabdiff.report.layout import block_lines, one_line, paragraph
from fabdiff.report.sections import by_release, preamble


def _heading(cells: list[CellResult]) -> str:
    """Give one cell's line: its standing, or the tally of its versions' standings."""
    standings = tally(cells) if cells[1:] else cells[0].standing
    ways = ", ".join(dict.fromkeys(way_of(cell) for cell in cells if cell.has_pairs()))
    return f"{cells[0].label}: {standings}" + f" ({ways})" * bool(ways)


def _rows(cells: list[CellResult]) -> Iterator[list[str]]:
    """Give one cell's rows: for each metric, one for each version."""
    figures = [(cell, shown(cell)) for cell in cells]
    for name in dict.fromkeys(name for _, metrics in figures for name in metrics):
        for cell in (cell for cell, metrics in figures if name in metrics):
            title, *rest = metric_row(cell, name)
            yield [f"  {title}" + f" on {one_line(cell.new)}" * bool(cells[1:]), *rest]


def _remarks(cells: list[CellResult], catalogue: Catalogue) -> Iterator[Block]:
    if any(map(is_news, cells)) and "provider" in cells[0].cell:
        yield traffic.paragraph(cells[0].cell, catalogue)
    said_of: dict[tuple[str, str], list[str]] = {}
    blocks = [(c, block) for c in cells if not was_not_reached(c) for block in remarks(c)]
    for cell, block in blocks:
        if isinstance(block, Paragraph):
            said_of.setdefault((block.lead, block.text), []).append(cell.new)
    for cell, block in blocks:
        if not cells[1:]:
            yield block
        elif not isinstance(block, Paragraph):
            yield from (Paragraph(f"On {cell.new}:"), block)
        elif versions := said_of.pop((block.lead, block.text), None):
            yield replace(block, lead=f"{block.lead} on {', '.join(versions)}".strip())


def comparison(
    cells: list[CellResult], told: Told | None = None, catalogue: Catalogue = CATALOGUE
) -> list[str]:
    """Lay out one table, the worst cell first, and its versions in the order given."""
    by_id: dict[str, list[CellResult]] = {c.id: [] for c in sorted(cells, key=CellResult.rank)}
    for cell in cells:
        by_id[cell.id].append(cell)
    figures = [list(_rows(of_cell)) for of_cell in by_id.values()]
    first, told = cells[0], told or Told()
    new = first.new if all(cell.new == first.new for cell in cells) else "new"
    heading = heading_row(one_line(first.base), one_line(new), exact=first.exact)
    table = iter(align([heading, *itertools.chain(*figures)], FIGURE_COLUMNS))
    lines = [next(table)]
    for of_cell, rows in zip(by_id.values(), figures, strict=True):
        lines += [_heading(of_cell), *(next(table) for _ in rows)]
        lines += block_lines(told.once(_remarks(of_cell, catalogue)))
    return lines


def summary(result: Result) -> str:
    took = f"{plural(result.trials, 'trial')} in {format_rough_time(result.seconds)}"
    unread = f", and {result.unread_trials} cut short on disk" if result.unread_trials else ""
    return f"{tally(result.cells)}; {took}{unread}."


def _unreached(result: Result) -> list[str]:
    """Count the unreached cells in one note, since there may be hundreds."""
    count = sum(map(was_not_reached, result.cells))
    return [f"In {plural(count, 'cell')}, {NO_TRIALS}."] if count else []


def run_remarks(result: Result) -> list[Paragraph]:
    return [
        *programs.remarks(result.programs),
        *(Paragraph(f"On {a.version} ({a.cells}), {a.text}", "which wait") for a in result.advice),
        *map(reasons.possible, result.causes),
        *(Paragraph(note, "note") for note in (*result.notes, *_unreached(result))),
    ]


def render(result: Result, header: Header | None = None) -> str:
    """Write the report. With the run's header, the versions come in the order of release."""
    order = [side.label for side in by_release(header)] if header else list(result.versions)
    place = {label: number for number, label in enumerate(order)}
    versions = dict(sorted(result.versions.items(), key=lambda item: place.get(item[0], 0)))
    cells, told = sorted(result.cells, key=lambda cell: place.get(cell.new, 0)), Told()
    lines = [*paragraph(result.headline, ""), ""]
    lines += preamble(versions, result.hosts, emulated=result.emulated)
    lines += ["", *comparison(cells, told, header.catalogue if header else CATALOGUE), ""]
    for one in told.once(run_remarks(result)):
        lines += paragraph(one.text, f"{one.lead}: ") if isinstance(one, Paragraph) else []
    return "\n".join([*lines, summary(result), ""])


def render_csv(result: Result) -> str:
    """Write a row for each cell, version and metric. Released columns keep their places."""
    newer = ["standing", "bound"]
    left_out = ("calibration", "secondary", *newer)
    fields = [field for field in MetricResult.__struct_fields__ if field not in left_out]
    axes = dict.fromkeys(axis for cell in result.cells for axis in cell.cell)
    later_axes = [axis for axis in axes if axis not in FIRST_AXES]
    names = ["base_version", "new_version", "cell_verdict", "metric"]
    rows: list[list[object]] = [
        [*FIRST_AXES, *names, *fields, *later_axes, "cell_standing", *newer]
    ]
    for cell in result.cells:
        start = [*map(cell.cell.get, FIRST_AXES), cell.base, cell.new, cell.verdict]
        rows += [
            [
                *(*start, name, *(getattr(metric, field) for field in fields)),
                *(*map(cell.cell.get, later_axes), cell.standing, metric.standing, metric.bound),
            ]
            for name, metric in cell.metrics.items()
        ]
    return write_rows(rows)
