"""Reading a directory of runs into arrays."""

import functools
import math
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from pathlib import Path

import numpy as np

from fabdiff.analysis.judging import result_of
from fabdiff.analysis.samples import read_run
from fabdiff.analysis.standing import Standing
from fabdiff.analysis.summary import summarise
from fabdiff.base.errors import UsageError
from fabdiff.commands.history.result import Night
from fabdiff.model.metrics import Metric
from fabdiff.model.summary import Figure, Summary
from fabdiff.stats.betting import Floats
from fabdiff.store.directory import HEADER_FILE, SUMMARY_FILE, read_header
from fabdiff.store.summaries import read_summary, trials_bytes, write_summary

MAX_RUNS = 20_000
RUN, BASE, RATIO, MARGIN, RAW_VALUE, WINDOW, STANDING = _COLUMNS = range(7)
_SUMMARIES_AT_HAND = 32
_Rows = dict[str, dict[str, "array[float]"]]


class Outcome(IntEnum):
    """A gate's standing in one run, as far as a history needs it and as an array can hold it."""

    NOT_WORSE, OPEN, SUSPECT, WORSE = range(4)


_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys((Standing.SAME, Standing.BETTER, Standing.NOT_WORSE), Outcome.NOT_WORSE),
    Standing.SUSPECT: Outcome.SUSPECT,
    Standing.WORSE: Outcome.WORSE,
}


@dataclass
class Timeline:
    directory: Path
    paths: list[Path] = field(default_factory=list)  # of each night's run
    nights: list[Night] = field(default_factory=list)
    machines: list[dict[str, str]] = field(default_factory=list)
    methods: list[dict[str, str]] = field(default_factory=list)
    emulated: bool = False
    exact: bool = False
    others: int = 0  # the runs that were left out for being exact, or for being timed
    metrics: dict[str, Metric] = field(default_factory=dict)  # as the latest run describes each
    labels: dict[str, str] = field(default_factory=dict)  # the latest label for each cell's id
    # By cell's id and gate, a track has a row for each run that measured it, in the columns above.
    tracks: dict[str, dict[str, Floats]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.summary = functools.lru_cache(_SUMMARIES_AT_HAND)(self._read_again)

    def _read_again(self, index: int) -> Summary:
        """The arrays hold only what every run needs, since years of summaries would not fit."""
        if not (found := summary_of(self.paths[index])):
            raise UsageError(f"{self.paths[index]} changed while it was read. Try again.")
        return found


def run_directories(directory: Path) -> list[Path]:
    found = {
        path.parent
        for below in ("*", "runs/*")
        for name in (HEADER_FILE, SUMMARY_FILE)
        for path in directory.glob(f"{below}/{name}")
    }
    if len(found) > MAX_RUNS:
        raise UsageError(f"{directory} has over {MAX_RUNS:,} runs. Move the oldest away.")
    return sorted(found)


def summary_of(run: Path) -> Summary | None:
    """Read a run's summary, or else judge the run again for one. A hunt has none."""
    if found := read_summary(run):
        return found
    header = read_header(run)
    if header.mode != "compare":
        return None
    found = summarise(samples := read_run(run, header), result_of(run, samples), trials_bytes(run))
    write_summary(run, found)
    return found


def _outcome(figure: Figure, metric: Metric) -> Outcome:
    if figure.judged:
        return _OUTCOMES.get(figure.judged.standing, Outcome.OPEN)
    # A summary of format 1 kept no verdict, so its figure has to speak for it.
    harm = 1 / figure.ratio if metric.more_is_better else figure.ratio
    return Outcome.SUSPECT if harm > 1 + figure.margin else Outcome.NOT_WORSE


def _add(timeline: Timeline, run: Path, found: Summary, rows: _Rows, *, is_latest: bool) -> None:
    metrics = {metric.name: metric for metric in found.metrics}
    for cell_id, gates in found.cells.items():
        for name, one in gates.items():
            raw, window = one.raw or np.nan, one.window_seconds or np.nan
            row = len(timeline.nights), one.base, one.ratio, one.margin, raw, window
            rows[cell_id][name].extend((*row, _outcome(one, metrics[name])))
    night = Night(run.name, found.created, found.baseline, found.version, found.commit)
    timeline.nights.append(night)
    timeline.paths.append(run)
    timeline.machines.append(found.machine)
    timeline.methods.append(found.method)
    timeline.emulated |= found.emulated and not found.is_exact
    if is_latest:
        timeline.labels |= found.labels
        timeline.metrics |= metrics
    else:
        timeline.labels = found.labels | timeline.labels
        timeline.metrics = metrics | timeline.metrics


def read_timeline(directory: Path, *, exact: bool = False) -> Timeline:
    """Read the exact runs or the timed ones. If none is timed, the exact ones are meant."""
    timeline, times, latest = Timeline(directory, exact=exact), [], -math.inf
    rows: _Rows = defaultdict(lambda: defaultdict(lambda: array("d")))
    for run in run_directories(directory):
        try:
            if not (found := summary_of(run)):
                continue
            if found.is_exact != exact:
                timeline.others += 1
                continue
            times.append(datetime.fromisoformat(found.created).timestamp())
        except (UsageError, ValueError) as error:
            timeline.notes.append(f"{run.name} was left out: {error}")
            continue
        latest = max(latest, times[-1])
        _add(timeline, run, found, rows, is_latest=times[-1] == latest)
    if timeline.others and not (timeline.nights or exact):
        return read_timeline(directory, exact=True)
    if not timeline.nights:
        problem = (
            f"{directory} holds no {'exact ' * exact}comparisons. Name the directory above them."
        )
        raise UsageError(" ".join([problem, *timeline.notes[:1]]))

    order = np.argsort(times, kind="stable")
    timeline.nights = [timeline.nights[index] for index in order]
    timeline.paths = [timeline.paths[index] for index in order]
    timeline.machines = [timeline.machines[index] for index in order]
    timeline.methods = [timeline.methods[index] for index in order]
    place = np.argsort(order)
    for cell_id, tracks in rows.items():
        timeline.labels.setdefault(cell_id, cell_id)
        for name, flat in tracks.items():
            track = np.frombuffer(flat).reshape(-1, len(_COLUMNS))
            track[:, RUN] = place[track[:, RUN].astype(int)]
            track[:] = track[track[:, RUN].argsort()]
            timeline.tracks.setdefault(cell_id, {})[name] = track
    return timeline
