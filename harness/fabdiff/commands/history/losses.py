"""What is worse than the baseline today, and since which night and commit."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from fabdiff.analysis.standing import Standing
from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.directory import holds_bisect, read_state
from fabdiff.commands.bisect.result import Revision
from fabdiff.commands.history.result import Loss, Night, UnsettledCell
from fabdiff.commands.history.timeline import MARGIN, RATIO, RUN, STANDING, Outcome, Timeline
from fabdiff.model.metrics import OVERALL
from fabdiff.stats.betting import Floats

# A cell that this many runs have not measured has left the matrix.
_STALE_RUNS = 7


def _culprit(directory: Path, nights: list[Night], label: str) -> Revision | None:
    bisected = {path.name: path for path in directory.glob("bisects/*")}
    for bisect in filter(holds_bisect, (bisected[n.run] for n in nights if n.run in bisected)):
        with suppress(UsageError):
            if (found := read_state(bisect).result) and found.label == label and found.steps:
                culprits = (step.culprit for step in found.steps if step.culprit)
                return next((one for one in culprits if one.id == found.culprit), None)
    return None


def _stretch(track: Floats, *, more_is_better: bool) -> tuple[int, int] | None:
    """Give the rows in which a loss that still stands began, and in which it was first proven."""
    standings = track[:, STANDING]
    start = max(np.flatnonzero(standings == Outcome.NOT_WORSE), default=-1) + 1
    proofs = start + np.flatnonzero(standings[start:] == Outcome.WORSE)
    if not len(proofs) and standings[-1] != Outcome.SUSPECT:
        return None
    first = shown = int(min(proofs, default=len(track) - 1))
    harms = np.log(track[:, RATIO]) * (-1 if more_is_better else 1)
    # The undecided nights before count too, if they showed most of the loss.
    least = max(np.log1p(track[shown, MARGIN]), harms[shown] / 2)
    while first > start and harms[first - 1] > least:
        first -= 1
    return first, shown


def _loss(timeline: Timeline, cell_id: str, name: str, track: Floats) -> Loss | None:
    nights, runs = timeline.nights, track[:, RUN].astype(int).tolist()
    if not runs or runs[-1] < len(nights) - _STALE_RUNS:
        return None
    if not (rows := _stretch(track, more_is_better=timeline.metrics[name].more_is_better)):
        return None
    first, shown = rows
    since, label = nights[runs[first]], timeline.labels[cell_id]
    figure = timeline.summary(runs[-1]).cells[cell_id][name]
    judged = figure.judged
    return Loss(
        id=cell_id,
        cell=label,
        metric=name,
        ratio=figure.reported_ratio,
        low=judged.low if judged else None,
        high=judged.high if judged else None,
        proven=bool(track[shown, STANDING] == Outcome.WORSE),
        since=since.run,
        version=since.version,
        commit=since.commit,
        last_good=nights[runs[first - 1]].version if first else since.baseline,
        culprit=_culprit(timeline.directory, nights[runs[first] : runs[shown] + 1], label),
    )


def _losses(timeline: Timeline) -> Iterator[Loss]:
    baselines = [night.baseline for night in timeline.nights]
    moved = max((n + 1 for n, one in enumerate(baselines) if one != baselines[-1]), default=0)
    for cell_id, tracks in timeline.tracks.items():
        found = {
            name: loss
            for name, track in tracks.items()
            if (loss := _loss(timeline, cell_id, name, track[track[:, RUN] >= moved]))
        }
        echoes = {OVERALL[name] for name, loss in found.items() if name in OVERALL and loss.proven}
        yield from (loss for name, loss in found.items() if name not in echoes)


def losses(timeline: Timeline) -> list[Loss]:
    """List the gates that are worse than the latest baseline, the proven and the largest first."""
    return sorted(_losses(timeline), key=lambda one: (not one.proven, -abs(np.log(one.ratio))))


def unsettled(timeline: Timeline, worse: list[Loss]) -> list[UnsettledCell]:
    """List the cells in which the last run leaves room for a loss that `worse` does not have."""
    last = len(timeline.nights) - 1
    if (standings := timeline.summary(last).unsettled) is None:
        standings = {
            cell_id: Standing.OPEN
            for cell_id, tracks in timeline.tracks.items()
            for track in tracks.values()
            if (track[-1, RUN], track[-1, STANDING]) == (last, Outcome.OPEN)
        }
    listed = {loss.id for loss in worse}
    found = [
        UnsettledCell(cell_id, timeline.labels.get(cell_id, cell_id), standing)
        for standing in Standing
        for cell_id in standings
        if standings[cell_id] == standing
    ]
    return [cell for cell in found if cell.id not in listed or cell.standing is Standing.FAILED]
