"""What goes into an archive, and what is left out first when it must be small.

Every packing gives the same verdict tables as the directory that it came from.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fabdiff.analysis import summary
from fabdiff.analysis.explain.settings import DEFAULT_IN_HELP
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.compare.cells import shown
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.history.timeline import run_directories
from fabdiff.commands.hunt.result import HuntResult
from fabdiff.model.trial import Trial
from fabdiff.store import excerpt
from fabdiff.store.directory import (
    BISECT_FILE,
    HEADER_FILE,
    TRIALS_FILE,
    holds_run,
    read_header,
    read_trials,
)

# No trial, and no gate of a summary, compresses to fewer bytes than these.
_LEAST_TRIAL_BYTES = 50
_LEAST_GATE_BYTES = 10
_FEWER_CELLS = 0.75


@dataclass(frozen=True)
class Packing:
    files: dict[str, bytes]
    holds: str  # for the reader, such as "every trial"


def _header(directory: Path, *, brief: bool = True) -> dict[str, bytes]:
    """Of each variable's help, explanations use only the default."""
    header = read_header(directory)
    for setup in header.versions.values() if brief else ():
        found = {
            name: DEFAULT_IN_HELP.search(text or "") for name, text in setup.parameters.items()
        }
        setup.parameters = {name: match[0] if match else None for name, match in found.items()}
    return {HEADER_FILE: msgspec.json.encode(header)}


def _trials(
    directory: Path,
    whole: Callable[[Trial], bool] = lambda trial: False,
    cells: Container[str] | None = None,
) -> dict[str, bytes]:
    """Trials that are not kept `whole` lose what no table needs, which is most of their bytes."""
    lines = []
    for trial in read_trials(directory):
        if cells is not None and trial.cell not in cells:
            continue
        for peer in filter(None, () if whole(trial) else (trial.client, trial.server)):
            peer.series, trial.stacks = [], None
            if peer.latency:
                peer.latency.buckets = []
        lines.append(msgspec.json.encode(trial) + b"\n")
    return {TRIALS_FILE: b"".join(lines)}


def _whole(directory: Path) -> Packing:
    return Packing(
        _header(directory, brief=False) | _trials(directory, lambda trial: True), "every trial"
    )


def _with_shown_metrics_only(result: Result) -> Result:
    cells = [
        msgspec.structs.replace(
            cell, metrics={n: m for n, m in cell.metrics.items() if m.gate or n in shown(cell)}
        )
        for cell in result.cells
    ]
    return msgspec.structs.replace(result, cells=cells)


def of_comparison(directory: Path, run: RunSamples, result: Result, room: int) -> Iterator[Packing]:
    header = _header(directory)
    if run.trials == result.trials and run.trials * _LEAST_TRIAL_BYTES < room:
        yield _whole(directory)
        yield Packing(header | _trials(directory), "every trial, less time series and histograms")
    counts = Counter(trial.cell for trial in read_trials(directory))
    ranked = sorted(result.cells, key=CellResult.rank)
    kept = list(dict.fromkeys(cell.id for cell in ranked if counts[cell.id]))
    while kept := kept[: int(len(kept) * _FEWER_CELLS)]:
        if (trials := sum(counts[key] for key in kept)) * _LEAST_TRIAL_BYTES < room:
            files = _trials(directory, cells=set(kept))
            files[excerpt.FILE] = excerpt.encode(result, trials)
            holds = (
                f"all results, and the trials of the first {len(kept)} of {len(run.cells)} cells"
            )
            yield Packing(header | files, holds)
    yield Packing(header | {excerpt.FILE: excerpt.encode(result)}, "all results, but no trials")
    lean = excerpt.encode(_with_shown_metrics_only(result))
    yield Packing(header | {excerpt.FILE: lean}, "the main results, but no trials")


def of_hunt(directory: Path, result: HuntResult, room: int) -> Iterator[Packing]:
    header, trials = _header(directory), sum(1 for _ in read_trials(directory))
    shown_starts = {
        (version.name, start.start)
        for version in result.versions
        for start in (version.healthy, *(incident.evidence for incident in version.incidents))
        if start
    }
    if 0 < trials * _LEAST_TRIAL_BYTES < room:
        yield _whole(directory)
        files = _trials(directory, lambda trial: (trial.side, trial.round) in shown_starts)
        yield Packing(header | files, "every start, and the time series of those that went wrong")
    yield Packing(header | {excerpt.FILE: excerpt.encode(result)}, "all results, but no trials")


def confirmations(directory: Path, result: BisectResult) -> list[Path]:
    runs = (directory / Path(step.run).name for step in result.steps)
    return [run for run in runs if holds_run(run)]


def of_bisect(directory: Path, result: BisectResult, room: int) -> Iterator[Packing]:
    state = {BISECT_FILE: (directory / BISECT_FILE).read_bytes()}
    files = {
        f"{run.name}/{name}": content
        for run in confirmations(directory, result)
        for name, content in (_header(run) | _trials(run)).items()
    }
    if files:
        yield Packing(state | files, "the result, and the trials that confirmed it")
    yield Packing(state, "the result, but no trials")


def summaries(directory: Path) -> Iterator[tuple[str, summary.Summary]]:
    for run in run_directories(directory):
        with suppress(UsageError):  # The history's notes name it.
            if found := summary.load(run):
                yield run.name, found


def of_history(directory: Path, result: HistoryResult, room: int) -> Iterator[Packing]:
    if len(result.runs) * result.cells * _LEAST_GATE_BYTES < room:
        files = {f"{n}/{summary.FILE}": msgspec.json.encode(s) for n, s in summaries(directory)}
        if files:
            yield Packing(files, "the summary of every run")
    yield Packing({excerpt.FILE: excerpt.encode(result)}, "the result, but not the runs")
