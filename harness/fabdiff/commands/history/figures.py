"""One cell's figures, run by run."""

from fabdiff.base.text import qualified
from fabdiff.base.units import format_change, format_number, format_span
from fabdiff.commands.history.timeline import Timeline
from fabdiff.report.document import Block, Paragraph, Table
from fabdiff.report.series import Point, points_of


def of_cell(timeline: Timeline, cell_id: str, most_runs: int | None = None) -> list[Point]:
    runs = list(enumerate(timeline.nights))[-most_runs if most_runs else 0 :]
    return [
        point
        for index, night in runs
        for point in points_of(night.run, timeline.summary(index), cell_id)
    ]


def _row(point: Point) -> list[str]:
    return [
        point.run,
        (point.commit or point.version.partition(" ")[0])[:12],
        format_number(point.base),
        format_number(point.new),
        format_change(point.ratio),
        format_span(point.low, point.high),
        point.verdict or "-",
    ]


def tables(points: list[Point]) -> list[Block]:
    by_metric: dict[str, list[Point]] = {}
    for point in points:
        by_metric.setdefault(point.metric, []).append(point)
    heading = ["run", "version", "baseline", "that run", "change", "95% interval", "verdict"]
    blocks: list[Block] = []
    for name, own in by_metric.items():
        title = qualified(name, modelled=own[0].modelled, emulated=any(p.emulated for p in own))
        blocks.append(Paragraph(f"in {own[0].unit or 'its own unit'}", title))
        blocks.append(Table([heading, *map(_row, own)], range(2, 6)))
    return blocks
