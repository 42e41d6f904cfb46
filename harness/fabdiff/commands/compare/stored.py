"""A comparison's directory, ready to be reported."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from fabdiff.analysis.judging import result_of
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.summary import summarise
from fabdiff.commands.compare import document
from fabdiff.commands.compare.cells import shown
from fabdiff.commands.compare.charts import overview
from fabdiff.commands.compare.csv import render_csv
from fabdiff.model.experiment import judged as judged_sides
from fabdiff.model.summary import Summary
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.report.packing import LEAST_TRIAL_BYTES, packed_header, packed_trials, packed_whole
from fabdiff.store import excerpt
from fabdiff.store.archive import Packing
from fabdiff.store.directory import EXCERPT_FILE, read_trials
from fabdiff.store.summaries import trials_bytes, write_summary

_FEWER_CELLS = 0.75


def with_shown_metrics_only(result: Result) -> Result:
    def lean(cell: CellResult) -> CellResult:
        kept = {n: m for n, m in cell.metrics.items() if m.gate or n in shown(cell)}
        return msgspec.structs.replace(cell, metrics=kept)

    cells, steps = list(map(lean, result.cells)), list(map(lean, result.steps))
    return msgspec.structs.replace(result, cells=cells, steps=steps)


def _packings(directory: Path, run: RunSamples, result: Result, room: int) -> Iterator[Packing]:
    header = packed_header(directory)
    if run.trials == result.trials and run.trials * LEAST_TRIAL_BYTES < room:
        yield packed_whole(directory)
        yield Packing(
            header | packed_trials(directory), "every trial, less time series and histograms"
        )
    counts = Counter(trial.cell for trial in read_trials(directory))
    ranked = sorted(result.cells, key=CellResult.rank)
    kept = list(dict.fromkeys(cell.id for cell in ranked if counts[cell.id]))
    while kept := kept[: int(len(kept) * _FEWER_CELLS)]:
        if (trials := sum(counts[key] for key in kept)) * LEAST_TRIAL_BYTES < room:
            files = packed_trials(directory, cells=set(kept))
            files[EXCERPT_FILE] = excerpt.encode(result, trials)
            holds = (
                f"all results, and the trials of the first {len(kept)} of {len(run.cells)} cells"
            )
            yield Packing(header | files, holds)
    yield Packing(header | {EXCERPT_FILE: excerpt.encode(result)}, "all results, but no trials")
    lean = excerpt.encode(with_shown_metrics_only(result))
    yield Packing(header | {EXCERPT_FILE: lean}, "the main results, but no trials")


class Comparison:
    mail_charts: tuple[str, ...] = ("sizes", "ratios", "versions", "starts", "syscalls", "pcie")

    def __init__(self, directory: Path, run: RunSamples) -> None:
        self.directory, self.run = directory, run
        self.result = result_of(directory, run)

    def csv(self) -> str:
        return render_csv(self.result)

    def document(self) -> Document:
        return document.document(self.run, self.result)

    def charts(self) -> Iterable[Chart]:
        return overview.charts(self.run, self.result, read_trials(self.directory))

    def summaries(self) -> Iterator[tuple[str, Summary]]:
        name = self.directory.resolve().name
        for side in judged_sides(self.run.header.sides):
            yield name, summarise(self.run, self.result, side=side)

    def packings(self, room: int) -> Iterator[Packing]:
        return _packings(self.directory, self.run, self.result, room)


def summarised(judged: Comparison) -> Comparison:
    """Leave the summary of a run that has just ended, for a history."""
    size = trials_bytes(judged.directory)
    write_summary(judged.directory, summarise(judged.run, judged.result, size))
    return judged
