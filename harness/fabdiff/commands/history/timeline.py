"""Reading a directory of runs into arrays."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from fabdiff.analysis import summary
from fabdiff.base.errors import UsageError
from fabdiff.commands.history.result import Night
from fabdiff.stats.betting import Floats
from fabdiff.store.directory import HEADER_FILE

MAX_RUNS = 20_000


@dataclass
class Timeline:
    nights: list[Night] = field(default_factory=list)
    machines: list[dict[str, str]] = field(default_factory=list)
    emulated: bool = False
    more_is_better: set[str] = field(default_factory=set)  # those gates
    # By cell and gate, a row for each run with it: the run's index, base, ratio, margin, raw.
    tracks: dict[str, dict[str, Floats]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def run_directories(directory: Path) -> list[Path]:
    found = {
        path.parent
        for below in ("*", "runs/*")
        for name in (HEADER_FILE, summary.FILE)
        for path in directory.glob(f"{below}/{name}")
    }
    if len(found) > MAX_RUNS:
        raise UsageError(f"{directory} has over {MAX_RUNS:,} runs. Move the oldest away.")
    return sorted(found)


def read_timeline(directory: Path) -> Timeline:
    timeline, times = Timeline(), []
    rows: dict[str, dict[str, array[float]]] = defaultdict(lambda: defaultdict(lambda: array("d")))
    for run in run_directories(directory):
        try:
            if not (found := summary.load(run)):
                continue
            times.append(datetime.fromisoformat(found.created).timestamp())
        except (UsageError, ValueError) as error:
            timeline.notes.append(f"{run.name} was left out: {error}")
            continue
        for label, gates in found.cells.items():
            for name, figure in gates.items():
                rows[label][name].extend(
                    (
                        len(timeline.nights),
                        figure.base,
                        figure.ratio,
                        figure.margin,
                        figure.raw or np.nan,
                    )
                )
        timeline.nights.append(Night(run.name, found.created, found.baseline, found.version))
        timeline.machines.append(found.machine)
        timeline.emulated |= found.emulated
        timeline.more_is_better.update(found.more_is_better or ())
    if not timeline.nights:
        raise UsageError(
            " ".join(
                [
                    f"{directory} holds no comparisons. Name the directory above them.",
                    *timeline.notes[:1],
                ]
            )
        )
    order = np.argsort(times, kind="stable")
    timeline.nights = [timeline.nights[index] for index in order]
    timeline.machines = [timeline.machines[index] for index in order]
    place = np.argsort(order)
    for label, tracks in rows.items():
        for name, flat in tracks.items():
            track = np.frombuffer(flat).reshape(-1, 5)
            track[:, 0] = place[track[:, 0].astype(int)]
            track[:] = track[track[:, 0].argsort()]
            timeline.tracks.setdefault(label, {})[name] = track
    return timeline
