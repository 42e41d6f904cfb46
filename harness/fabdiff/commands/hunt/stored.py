"""A hunt's directory, ready to be reported."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from fabdiff.commands.hunt import charts, document
from fabdiff.commands.hunt.judging import hunted_metric, judge_hunt
from fabdiff.commands.hunt.result import HuntResult
from fabdiff.model.run import Header
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.report.packing import LEAST_TRIAL_BYTES, packed_header, packed_trials, packed_whole
from fabdiff.store import excerpt
from fabdiff.store.archive import Packing
from fabdiff.store.directory import EXCERPT_FILE, read_trials, require_trials


def _packings(directory: Path, result: HuntResult, room: int) -> Iterator[Packing]:
    header, trials = packed_header(directory), sum(1 for _ in read_trials(directory))
    shown_starts = {
        (version.name, start.start)
        for version in result.versions
        for start in (version.healthy, *(incident.evidence for incident in version.incidents))
        if start
    }
    if 0 < trials * LEAST_TRIAL_BYTES < room:
        yield packed_whole(directory)
        files = packed_trials(directory, lambda trial: (trial.side, trial.round) in shown_starts)
        yield Packing(header | files, "every start, and the time series of those that went wrong")
    yield Packing(header | {EXCERPT_FILE: excerpt.encode(result)}, "all results, but no trials")


class Hunt:
    mail_charts = ("collapse", "starts")

    def __init__(self, directory: Path, header: Header) -> None:
        self.directory, self.header = directory, header
        require_trials(directory)
        is_bare = next(read_trials(directory), None) is None
        self.result = (excerpt.read(directory, HuntResult) if is_bare else None) or judge_hunt(
            header, lambda: read_trials(directory)
        )
        self.result.headline = document.headline(self.result)

    def csv(self) -> str:
        return document.render_csv(self.result)

    def document(self) -> Document:
        return document.document(self.header, self.result)

    def charts(self) -> Iterable[Chart]:
        return charts.charts(
            self.result, hunted_metric(self.header.matrix()[0], self.header.metric_by_name)
        )

    def packings(self, room: int) -> Iterator[Packing]:
        return _packings(self.directory, self.result, room)
