"""A history's charts: one for each cell."""

from collections.abc import Iterator

import numpy as np

from fabdiff.base.text import qualified
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.history.timeline import BASE, RATIO, RUN, Timeline
from fabdiff.report.chart_parts import EMULATED, file_name, shortened, with_distinct_names
from fabdiff.report.gnuplot import DEFAULT_FORMATS, Block, Chart, Variable

_MOST_PNGS = 20
_MOST_POINTS = 400
_DATES = 6
_MOST_MARKS = 16


def _chart(timeline: Timeline, cell_id: str, marks: dict[str, str], *, as_png: bool) -> Chart:
    tracks, label, nights = timeline.tracks[cell_id], timeline.labels[cell_id], timeline.nights
    index_of = {night.run: index for index, night in enumerate(nights)} if marks else {}
    ticks = sorted({int(x) for x in np.linspace(0, len(nights) - 1, _DATES)})
    blocks: list[Block] = []
    for name, track in tracks.items():
        shown = track[:: -(len(track) // _MOST_POINTS + 1)][::-1]
        rows = np.column_stack((shown[:, RUN], shown[:, BASE], shown[:, BASE] * shown[:, RATIO]))
        blocks.append((f"{name}: run, baseline, that night's version", rows.tolist()))
    machine, provider = timeline.machines[-1], label.partition(", ")[2].partition(", ")[0]
    units = [timeline.metrics[name].unit for name in tracks]
    variables: dict[str, Variable] = {
        "heading": f"Night by night: {label}" + (EMULATED if timeline.emulated else ""),
        "caption": f"On {machine.get('nodes')} ({machine.get('CPU')}); provider {provider}. "
        "A dashed line marks a commit that moved this cell, a new baseline, or another machine.",
        "versions": ["baseline", "that night's version"],
        "panels": [qualified(name, modelled=timeline.metrics[name].modelled) for name in tracks],
        "units": units,
        "unit": f"{next(iter(tracks))} in {units[0]} over runs",
        "ticks": ticks,
        "dates": [
            f"{nights[t].created[:10]} {(nights[t].commit or '')[:7]}".strip() for t in ticks
        ],
        # gnuplot has no empty arrays, so the first mark lies off the chart.
        "marks": [-10, *(index_of[run] for run in marks)],
        "causes": ["", *marks.values()],
    }
    formats = DEFAULT_FORMATS if as_png else ("svg",)
    return Chart(file_name("history", label), "history.gp", variables, blocks, formats, [cell_id])


def _marks(timeline: Timeline, result: HistoryResult, cell_id: str) -> dict[str, str]:
    """Word what happened at each marked run. A bisect's culprit is better than a night's commit."""
    commits = {n.run: n.commit or n.version.partition(" ")[0] for n in timeline.nights}
    steps = {e.first: e.cause for e in result.events if any(x.id == cell_id for x in e.effects)}
    losses = [loss for loss in result.worse if loss.id == cell_id]
    steps = {loss.since: "libfabric" for loss in losses if loss.proven} | steps
    commits |= {loss.since: loss.culprit.id for loss in losses if loss.culprit}
    words: dict[str, list[str]] = {}
    for run, word in (
        *((change.run, "method") for change in result.method_changes),
        *((mark.run, "new baseline") for mark in result.marks if mark.kind == "baseline"),
        *((m.run, f"machine: {', '.join(m.changed)}") for m in result.marks if m.kind == "machine"),
        *(
            (run, commits[run][:9] if cause == "libfabric" else cause)
            for run, cause in steps.items()
        ),
    ):
        if not any(other.startswith(word) for other in words.setdefault(run, [])):
            words[run].append(word)
    latest = [run for run in commits if run in words][-_MOST_MARKS:]
    return {run: shortened(", ".join(words[run]), 36) for run in latest}


def charts(timeline: Timeline, result: HistoryResult) -> Iterator[Chart]:
    """Chart the changed cells first. Only some get a PNG, which is slow to draw."""
    changed = {effect.id for event in result.events for effect in event.effects}
    changed |= {loss.id for loss in result.worse}
    ids = sorted(timeline.tracks, key=lambda cell_id: cell_id not in changed)
    return with_distinct_names(
        _chart(
            timeline,
            cell_id,
            _marks(timeline, result, cell_id),
            as_png=cell_id in changed and index < _MOST_PNGS,
        )
        for index, cell_id in enumerate(ids)
    )
