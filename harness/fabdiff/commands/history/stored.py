"""A directory of many runs, ready to be reported."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.commands.history import charts, document
from fabdiff.commands.history.judging import judge_history
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.history.timeline import read_timeline, run_directories, summary_of
from fabdiff.model.summary import Summary
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.store import excerpt
from fabdiff.store.archive import Packing
from fabdiff.store.directory import EXCERPT_FILE, SUMMARY_FILE

# No gate of a summary compresses to fewer bytes than this.
_LEAST_GATE_BYTES = 10


def summaries(directory: Path) -> Iterator[tuple[str, Summary]]:
    for run in run_directories(directory):
        with suppress(UsageError):  # The history's notes name an unreadable run.
            if found := summary_of(run):
                yield run.name, found


def _packings(directory: Path, result: HistoryResult, room: int) -> Iterator[Packing]:
    if len(result.runs) * result.cells * _LEAST_GATE_BYTES < room:
        files = {
            f"{n}/{SUMMARY_FILE}": msgspec.json.encode(s)
            for n, s in summaries(directory)
            if s.is_exact == result.exact
        }
        if files:
            yield Packing(files, "the summary of every run")
    yield Packing({EXCERPT_FILE: excerpt.encode(result)}, "the result, but not the runs")


class History:
    mail_charts = ("history",)

    def __init__(self, directory: Path, *, exact: bool = False) -> None:
        self.directory, self.timeline = directory, None
        if not (result := excerpt.read(directory, HistoryResult)):
            self.timeline = read_timeline(directory, exact=exact)
            result = judge_history(self.timeline)
        self.result = result
        result.headline = document.headline(result)

    def text(self) -> str:
        return document.render(self.result)

    def csv(self) -> str:
        return document.render_csv(self.result)

    def document(self) -> Document:
        return document.document(self.result)

    def charts(self) -> Iterable[Chart]:
        return charts.charts(self.timeline, self.result) if self.timeline else ()

    def packings(self, room: int) -> Iterator[Packing]:
        return _packings(self.directory, self.result, room)
