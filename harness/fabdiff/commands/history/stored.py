"""A directory of many runs, ready to be reported."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.commands.history import charts, document, figures
from fabdiff.commands.history.judging import judge_history
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.history.timeline import Timeline, read_timeline
from fabdiff.model import cell_words
from fabdiff.model.summary import Summary
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.store import excerpt
from fabdiff.store.archive import Packing
from fabdiff.store.directory import EXCERPT_FILE, SUMMARY_FILE, holds_run

# No gate of a summary compresses to fewer bytes than this.
_LEAST_GATE_BYTES = 10


def _packings(
    summaries: Iterable[tuple[str, Summary]], result: HistoryResult, room: int
) -> Iterator[Packing]:
    if len(result.runs) * result.cells * _LEAST_GATE_BYTES < room:
        files = {f"{n}/{SUMMARY_FILE}": msgspec.json.encode(s) for n, s in summaries}
        if files:
            yield Packing(files, "the summary of every run")
    yield Packing({EXCERPT_FILE: excerpt.encode(result)}, "the result, but not the runs")


def _narrowed(result: HistoryResult, timeline: Timeline, cell_id: str) -> HistoryResult:
    replace = msgspec.structs.replace
    events = (
        replace(event, effects=[effect for effect in event.effects if effect.id == cell_id])
        for event in result.events
    )
    return replace(
        result,
        cells=1,
        events=[event for event in events if event.effects],
        worse=[loss for loss in result.worse if loss.id == cell_id],
        unsettled=[cell for cell in result.unsettled if cell.id == cell_id],
        figures=figures.of_cell(timeline, cell_id),
    )


class History:
    mail_charts = ("history",)

    def __init__(self, directory: Path, *, exact: bool = False, cell: str | None = None) -> None:
        self.directory, self.timeline, self.cell_id = directory, None, None
        result = None if holds_run(directory) else excerpt.read(directory, HistoryResult)
        if not result:
            self.timeline = read_timeline(directory, exact=exact)
            result = judge_history(self.timeline)
        if cell is not None:
            timeline = self._with_runs()
            self.cell_id = cell_words.the_one(
                cell, {k: timeline.labels[k] for k in timeline.tracks}
            )
            result = _narrowed(result, timeline, self.cell_id)
        self.result = result
        result.headline = document.headline(result)

    def _with_runs(self) -> Timeline:
        if not self.timeline:
            raise UsageError("this archive holds the result, but not the runs' figures.")
        return self.timeline

    def summaries(self) -> Iterator[tuple[str, Summary]]:
        timeline = self._with_runs()
        return ((night.run, timeline.summary(n)) for n, night in enumerate(timeline.nights))

    def csv(self) -> str:
        return document.render_csv(self.result)

    def document(self) -> Document:
        return document.document(self.result)

    def charts(self) -> Iterable[Chart]:
        drawn = charts.charts(self.timeline, self.result) if self.timeline else ()
        return (chart for chart in drawn if self.cell_id in (None, *chart.about))

    def packings(self, room: int) -> Iterator[Packing]:
        return _packings(self.summaries() if self.timeline else (), self.result, room)
