"""What compare, hunt, bisect or many nights left in a directory, ready to be reported."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from fabdiff.analysis.judging import result_of
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect import charts as bisect_charts
from fabdiff.commands.bisect import document as bisect
from fabdiff.commands.bisect.directory import holds_bisect, read_state
from fabdiff.commands.compare import document as comparison
from fabdiff.commands.compare.charts import overview as comparison_charts
from fabdiff.commands.history import charts as history_charts
from fabdiff.commands.history import document as history
from fabdiff.commands.history.judging import judge_history
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.history.timeline import read_timeline, run_directories
from fabdiff.commands.hunt import charts as hunt_charts
from fabdiff.commands.hunt import document as hunt
from fabdiff.commands.hunt.judging import judge_hunt
from fabdiff.commands.hunt.result import HuntResult
from fabdiff.commands.report import packing
from fabdiff.commands.report.packing import Packing
from fabdiff.model.cells import Cell
from fabdiff.model.run import Header
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.store import excerpt
from fabdiff.store.directory import BISECT_FILE, holds_run, read_header, read_trials, require_trials


class Stored(Protocol):
    @property
    def result(self) -> object: ...

    def charts(self) -> Iterable[Chart]:
        """The most telling first."""

    def document(self) -> Document: ...

    def packings(self, room: int) -> Iterator[Packing]:
        """Ways to archive it, each smaller than the last. Those far over `room` are left out."""


class Bisect:
    def __init__(self, directory: Path) -> None:
        if (result := read_state(directory).result) is None:
            raise UsageError(f"the bisect in {directory} has not ended. Go on with it by --resume.")
        self.directory, self.result = directory, result

    def charts(self) -> Iterable[Chart]:
        return bisect_charts.charts(self.result)

    def document(self) -> Document:
        return bisect.document(self.result)

    def packings(self, room: int) -> Iterator[Packing]:
        return packing.of_bisect(self.directory, self.result, room)


class Comparison:
    def __init__(self, directory: Path, run: RunSamples) -> None:
        self.directory, self.run = directory, run
        self.result = result_of(directory, run)
        self.bisect: Bisect | None = None

    def charts(self) -> Iterable[Chart]:
        own = comparison_charts.charts(self.run, self.result, read_trials(self.directory))
        return itertools.chain(self.bisect.charts() if self.bisect else (), own)

    def document(self) -> Document:
        document = comparison.document(self.run, self.result)
        if self.bisect:
            found = self.bisect.result
            document.sections.insert(0, bisect.section(found))
            if (since := bisect.attribution(found)) and found.label == document.entries[0].label:
                document.finding += f", {since}"
        return document

    def packings(self, room: int) -> Iterator[Packing]:
        beside = {}
        if self.bisect:
            beside[f"bisect/{BISECT_FILE}"] = (self.bisect.directory / BISECT_FILE).read_bytes()
        for one in packing.of_comparison(self.directory, self.run, self.result, room):
            yield dataclasses.replace(one, files=one.files | beside)


class Hunt:
    def __init__(self, directory: Path, header: Header) -> None:
        self.directory, self.header = directory, header
        require_trials(directory)
        is_bare = next(read_trials(directory), None) is None
        self.result = (excerpt.read(directory, HuntResult) if is_bare else None) or judge_hunt(
            header, lambda: read_trials(directory)
        )

    def charts(self) -> Iterable[Chart]:
        return hunt_charts.charts(self.result)

    def document(self) -> Document:
        return hunt.document(self.header, self.result)

    def packings(self, room: int) -> Iterator[Packing]:
        return packing.of_hunt(self.directory, self.result, room)


class History:
    def __init__(self, directory: Path) -> None:
        self.directory, self.timeline = directory, None
        if not (result := excerpt.read(directory, HistoryResult)):
            self.timeline = read_timeline(directory)
            result = judge_history(self.timeline)
        self.result = result

    def charts(self) -> Iterable[Chart]:
        return history_charts.charts(self.timeline, self.result) if self.timeline else ()

    def document(self) -> Document:
        return history.document(self.result)

    def packings(self, room: int) -> Iterator[Packing]:
        return packing.of_history(self.directory, self.result, room)


def load(directory: Path) -> Stored:
    if holds_bisect(directory):
        return Bisect(directory)
    if not holds_run(directory) and (
        (directory / excerpt.FILE).exists() or run_directories(directory)
    ):
        return History(directory)
    header = read_header(directory)
    if header.mode == "hunt":
        return Hunt(directory, header)
    return Comparison(directory, read_run(directory, header))


def _pins(header: Header) -> set[tuple[str, str]]:
    versions = (setup.version for setup in header.versions.values())
    return {(one.origin or one.sha256, repr(sorted(one.env.items()))) for one in versions}


def find_bisect(directory: Path) -> Path | None:
    """A finished one nearby, between two of this run's versions and in one of its cells."""
    if holds_bisect(inside := directory / "bisect"):
        return inside
    here = directory.resolve()
    header = read_header(directory)
    cells = {cell.id for cell in header.matrix()}
    nearby = [*here.parent.glob("*/ends-*"), *(here.parent.parent / "bisects").glob("*/ends-*")]
    for ends in sorted(nearby, reverse=True):
        with suppress(UsageError, OSError):
            result = read_state(ends.parent).result
            if (
                result
                and Cell(result.cell).id in cells
                and _pins(read_header(ends)) <= _pins(header)
            ):
                return ends.parent
    return None
