"""A history's charts: one for each cell."""

from collections.abc import Iterator

import numpy as np

from fabdiff.analysis.metrics import METRICS
from fabdiff.commands.history.result import Event, HistoryResult
from fabdiff.commands.history.timeline import Timeline
from fabdiff.report.chart_parts import EMULATED, file_name, with_distinct_names
from fabdiff.report.gnuplot import DEFAULT_FORMATS, Block, Chart, Variable

_MOST_PNGS = 20
_MOST_POINTS = 400
_DATES = 6


def _chart(timeline: Timeline, label: str, events: list[Event], *, as_png: bool) -> Chart:
    tracks, nights = timeline.tracks[label], timeline.nights
    index_of = {night.run: index for index, night in enumerate(nights)} if events else {}
    ticks = sorted({int(x) for x in np.linspace(0, len(nights) - 1, _DATES)})
    blocks: list[Block] = []
    for name, track in tracks.items():
        shown = track[:: -(len(track) // _MOST_POINTS + 1)][::-1]
        rows = np.column_stack((shown[:, 0], shown[:, 1], shown[:, 1] * shown[:, 2]))
        blocks.append((f"{name}: run, baseline, that night's version", rows.tolist()))
    machine, provider = timeline.machines[-1], label.partition(", ")[2].partition(", ")[0]
    units = [METRICS[name].unit if name in METRICS else "events/message" for name in tracks]
    variables: dict[str, Variable] = {
        "heading": f"Night by night: {label}" + (EMULATED if timeline.emulated else ""),
        "caption": f"On {machine.get('nodes')} ({machine.get('CPU')}); provider {provider}. "
        "A dashed line is a change, with its cause.",
        "versions": ["baseline", "that night's version"],
        "panels": [
            name + (" (modelled)" if name in METRICS and METRICS[name].modelled else "")
            for name in tracks
        ],
        "units": units,
        "unit": f"{next(iter(tracks))} in {units[0]} over runs",
        "ticks": ticks,
        "dates": [nights[tick].created[:10] for tick in ticks],
        # gnuplot has no empty arrays, so the first mark lies off the chart.
        "marks": [-10, *(index_of[event.first] for event in events)],
        "causes": ["", *(event.cause for event in events)],
    }
    formats = DEFAULT_FORMATS if as_png else ("svg",)
    return Chart(file_name("history", label), "history.gp", variables, blocks, formats, [label])


def charts(timeline: Timeline, result: HistoryResult) -> Iterator[Chart]:
    """Cells that changed come first, and only some of them get a PNG, which is slow to draw."""
    events: dict[str, list[Event]] = {}
    for event in result.events:
        for label in {effect.cell for effect in event.effects}:
            events.setdefault(label, []).append(event)
    labels = sorted(timeline.tracks, key=lambda label: label not in events)
    return with_distinct_names(
        _chart(
            timeline, label, events.get(label, []), as_png=label in events and index < _MOST_PNGS
        )
        for index, label in enumerate(labels)
    )
