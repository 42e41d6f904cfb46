"""A bisect's directory, ready to be reported by itself or with the comparison that led to it."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fabdiff.analysis.result import CellResult
from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect import charts, document
from fabdiff.commands.bisect.directory import holds_bisect, read_state
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.compare.stored import Comparison
from fabdiff.model.run import Header
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.report.packing import packed_header, packed_trials
from fabdiff.store.archive import Packing
from fabdiff.store.directory import BISECT_FILE, holds_run, read_header


def confirmations(directory: Path, result: BisectResult) -> list[Path]:
    runs = (directory / Path(step.run).name for step in result.steps)
    return [run for run in runs if holds_run(run)]


def _packings(directory: Path, result: BisectResult, room: int) -> Iterator[Packing]:
    state = {BISECT_FILE: (directory / BISECT_FILE).read_bytes()}
    files = {
        f"{run.name}/{name}": content
        for run in confirmations(directory, result)
        for name, content in (packed_header(run) | packed_trials(run)).items()
    }
    if files:
        yield Packing(state | files, "the result, and the trials that confirmed it")
    yield Packing(state, "the result, but no trials")


class Bisect:
    mail_charts = ("bisect",)

    def __init__(self, directory: Path) -> None:
        if (result := read_state(directory).result) is None:
            raise UsageError(f"the bisect in {directory} has not ended. Go on with it by --resume.")
        self.directory, self.result = directory, result
        result.headline = document.headline(result)

    def csv(self) -> str:
        return document.render_csv(self.result)

    def document(self) -> Document:
        main = {Path(s.run).name for s in self.result.steps if s.range == self.result.range}
        runs = (run for run in confirmations(self.directory, self.result) if run.name in main)
        return document.document(self.result, next(map(read_header, runs), None))

    def charts(self) -> Iterable[Chart]:
        return charts.charts(self.result)

    def packings(self, room: int) -> Iterator[Packing]:
        return _packings(self.directory, self.result, room)


class BisectedComparison:
    mail_charts = (*Bisect.mail_charts, *Comparison.mail_charts)

    def __init__(self, comparison: Comparison, bisect: Bisect) -> None:
        self._comparison, self._bisect = comparison, bisect
        self.result = comparison.result

    def csv(self) -> str:
        return self._comparison.csv()

    def document(self) -> Document:
        whole, found = self._comparison.document(), self._bisect.result
        worst = min(self.result.cells, key=CellResult.rank)
        if whole.findings:
            whole.findings.append(document.section(found, worst.new))
        else:
            whole.sections.insert(0, document.section(found, worst.new))
        if (since := document.attribution(found)) and found.label == whole.entries[0].label:
            whole.finding += f", {since}"
        return whole

    def charts(self) -> Iterable[Chart]:
        return itertools.chain(self._bisect.charts(), self._comparison.charts())

    def packings(self, room: int) -> Iterator[Packing]:
        beside = {f"bisect/{BISECT_FILE}": (self._bisect.directory / BISECT_FILE).read_bytes()}
        for packing in self._comparison.packings(room):
            yield dataclasses.replace(packing, files=packing.files | beside)


def _pins(header: Header) -> set[tuple[str, str]]:
    versions = (setup.version for setup in header.versions.values())
    return {(v.origin or v.sha256, repr(sorted(v.env.items()))) for v in versions}


def find_bisect(directory: Path) -> Path | None:
    """Find a finished bisect nearby, between two of this run's versions and in one of its cells."""
    if holds_bisect(inside := directory / "bisect"):
        return inside
    here = directory.resolve()
    header = read_header(directory)
    nearby = [*here.parent.glob("*/ends-*"), *(here.parent.parent / "bisects").glob("*/ends-*")]
    for ends in sorted(nearby, reverse=True):
        with suppress(UsageError, OSError):
            result = read_state(ends.parent).result
            if result and result.cell in header.cells and _pins(read_header(ends)) <= _pins(header):
                return ends.parent
    return None
