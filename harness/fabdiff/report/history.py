"""A history as text and as charts."""

import numpy as np

from fabdiff.history.result import Event, HistoryResult
from fabdiff.history.timeline import Timeline
from fabdiff.metrics import METRICS
from fabdiff.report.charts import file_name
from fabdiff.report.gnuplot import IMAGE_FORMATS, Chart, Variable
from fabdiff.report.layout import align, paragraph, printable
from fabdiff.units import format_change, plural

_MOST_LISTED = 8
_MOST_PNGS = 20
_MOST_POINTS = 400
_DATES = 8


def _event(event: Event) -> list[str]:
    when = (
        f"a step at {event.first}"
        if event.kind == "step"
        else f"a drift from {event.first} to {event.last}"
    )
    lines = [printable(f"{'libfabric' if event.cause == 'libfabric' else 'The machine'}: {when}")]
    for what, (before, after) in event.changed.items():
        lines += paragraph(f"{after or 'none'}, was {before or 'none'}", f"  {what}: ")
    if not event.changed:
        lines.append("  Nothing that was recorded differs there.")
    rows = [
        [f"  {e.cell}", e.metric, format_change(e.ratio), e.verdict]
        for e in event.effects[:_MOST_LISTED]
    ]
    more = len(event.effects) - _MOST_LISTED
    return [*lines, *align(rows, right=(2,)), *([f"  and {more} more"] if more > 0 else []), ""]


def render(result: HistoryResult) -> str:
    span = f"{result.runs[0].created[:10]} to {result.runs[-1].created[:10]}"
    lines = [f"{plural(len(result.runs), 'run')} of {plural(result.cells, 'cell')}, {span}", ""]
    lines += [line for event in result.events for line in _event(event)] or [
        "No step or drift.",
        "",
    ]
    notes = [
        *result.notes,
        *(["Some or all of these times are emulated."] if result.emulated else []),
    ]
    return "\n".join(
        [*lines, *(line for note in notes for line in [*paragraph(note, "note: "), ""])]
    )


def _chart(timeline: Timeline, label: str, events: list[Event], *, as_png: bool) -> Chart:
    tracks, nights = timeline.tracks[label], timeline.nights
    index_of = {night.run: index for index, night in enumerate(nights)} if events else {}
    ticks = sorted({int(x) for x in np.linspace(0, len(nights) - 1, _DATES)})
    blocks = []
    for name, track in tracks.items():
        shown = track[:: -(len(track) // _MOST_POINTS + 1)][::-1]
        rows = np.column_stack((shown[:, 0], shown[:, 1], shown[:, 1] * shown[:, 2]))
        blocks.append((f"{name}: run, baseline, that night's version", rows.tolist()))
    machine = timeline.machines[-1]
    variables: dict[str, Variable] = {
        "heading": f"Night by night: {label}" + (" (emulated times)" if timeline.emulated else ""),
        "caption": f"On {machine.get('nodes')} ({machine.get('CPU')}). A dashed line is a change.",
        "versions": ["baseline", "that night's version"],
        "panels": [
            name + (" (modelled)" if name in METRICS and METRICS[name].modelled else "")
            for name in tracks
        ],
        "ticks": ticks,
        "dates": [nights[tick].created[:10] for tick in ticks],
        # gnuplot has no empty arrays, so the first mark lies off the chart.
        "marks": [-10, *(index_of[event.first] for event in events)],
        "causes": ["", *(event.cause for event in events)],
    }
    formats = IMAGE_FORMATS if as_png else ("svg",)
    return Chart(file_name("history", label), "history.gp", variables, blocks, formats)


def charts(timeline: Timeline, result: HistoryResult) -> list[Chart]:
    """Cells that changed come first, and only some of them get a PNG, which is slow to draw."""
    events: dict[str, list[Event]] = {}
    for event in result.events:
        for label in {effect.cell for effect in event.effects}:
            events.setdefault(label, []).append(event)
    labels = sorted(timeline.tracks, key=lambda label: label not in events)
    return [
        _chart(
            timeline, label, events.get(label, []), as_png=label in events and index < _MOST_PNGS
        )
        for index, label in enumerate(labels)
    ]
