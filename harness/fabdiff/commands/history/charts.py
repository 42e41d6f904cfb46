"""A history's charts: one for each cell."""

from collections.abc import Iterator

import numpy as np

from fabdiff.commands.history.result import Event, HistoryResult
from fabdiff.commands.history.timeline import BASE, RATIO, RUN, Timeline
from fabdiff.report.chart_parts import EMULATED, file_name, with_distinct_names
from fabdiff.report.gnuplot import DEFAULT_FORMATS, Block, Chart, Variable

_MOST_PNGS = 20
_MOST_POINTS = 400
_DATES = 6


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
        "A dashed line is a change, with its cause.",
        "versions": ["baseline", "that night's version"],
        "panels": [
            name + (" (modelled)" if timeline.metrics[name].modelled else "") for name in tracks
        ],
        "units": units,
        "unit": f"{next(iter(tracks))} in {units[0]} over runs",
        "ticks": ticks,
        "dates": [nights[tick].created[:10] for tick in ticks],
        # gnuplot has no empty arrays, so the first mark lies off the chart.
        "marks": [-10, *(index_of[run] for run in marks)],
        "causes": ["", *marks.values()],
    }
    formats = DEFAULT_FORMATS if as_png else ("svg",)
    return Chart(file_name("history", label), "history.gp", variables, blocks, formats, [cell_id])


def charts(timeline: Timeline, result: HistoryResult) -> Iterator[Chart]:
    """Chart the changed cells first. Only some get a PNG, which is slow to draw."""
    events: dict[str, list[Event]] = {}
    for event in result.events:
        for cell_id in {effect.id for effect in event.effects}:
            events.setdefault(cell_id, []).append(event)
    methods = {change.run: "method" for change in result.method_changes}
    ids = sorted(timeline.tracks, key=lambda cell_id: cell_id not in events)
    return with_distinct_names(
        _chart(
            timeline,
            cell_id,
            methods | {event.first: event.cause for event in events.get(cell_id, [])},
            as_png=cell_id in events and index < _MOST_PNGS,
        )
        for index, cell_id in enumerate(ids)
    )
