"""A history as text, as CSV and as a document."""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Iterator

from fabdiff.base.text import plural, printable
from fabdiff.base.units import format_change
from fabdiff.commands.history.result import Effect, Event, HistoryResult
from fabdiff.report.csv import write_rows
from fabdiff.report.document import Block, Commands, Document, Entry, Paragraph, Section, Table
from fabdiff.report.layout import block_lines, paragraph
from fabdiff.stats.changes import fewest_points
from fabdiff.stats.verdicts import Verdict

_MOST_LISTED = 8
_CAUSES = {"machine": "The machine", "method": "The way of measuring"}
_EXCUSES = {"machine": "the machine changed", "method": "the way of measuring changed"}


def _title(event: Event) -> str:
    when = (
        f"a step at {event.first}"
        if event.kind == "step"
        else f"a drift from {event.first} to {event.last}"
    )
    return f"{_CAUSES.get(event.cause, event.cause)}: {when}"


def _effects(effects: list[Effect]) -> Table:
    rows = [[e.cell, e.metric, format_change(e.ratio), e.verdict] for e in effects]
    return Table([["", "metric", "change", "verdict"], *rows], right=(2,))


def _floor(event: Event) -> Iterator[Block]:
    """Say whether raw moved too: over half as far the same way, in the median cell."""
    effects = [(e.ratio, e.raw_ratio) for e in event.effects if e.raw_ratio]
    if not effects:
        return
    if statistics.median(math.log(raw) / math.log(ratio) for ratio, raw in effects) > 0.5:
        yield Paragraph("raw moved too, so something below libfabric changed.", "floor")
    else:
        yield Paragraph("raw did not move, so the cause is in libfabric or what it uses.", "floor")


def _blocks(event: Event) -> Iterator[Block]:
    for what, (before, after) in event.changed.items():
        yield Paragraph(f"{after or 'none'}, was {before or 'none'}", what)
    if not event.changed:
        yield Paragraph("Nothing that was recorded differs there.")
    yield from _floor(event)
    yield _effects(event.effects[:_MOST_LISTED])
    if more := len(event.effects[_MOST_LISTED:]):
        yield Paragraph(f"and {more} more")


def _span(result: HistoryResult) -> str:
    dates = f"{result.runs[0].created[:10]} to {result.runs[-1].created[:10]}"
    runs = plural(len(result.runs), "exact run" if result.exact else "run")
    return f"{runs} of {plural(result.cells, 'cell')}, {dates}"


def _notes(result: HistoryResult) -> list[str]:
    methods = [
        f"The way of measuring changed at {change.run}: {what} {after}, was {before}."
        for change in result.method_changes
        for what, (before, after) in change.changed.items()
    ]
    emulated = ["Some or all of these times are emulated."] if result.emulated else []
    return [*methods, *result.notes, *emulated]


def _described(result: HistoryResult, effect: Effect) -> str:
    emulated = " (emulated)" if result.emulated else ""
    return f"{effect.metric}{emulated} {format_change(effect.ratio)} in {effect.cell}"


def headline(result: HistoryResult) -> str:
    own = [event for event in result.events if event.cause not in _EXCUSES]
    parts = [
        f"libfabric changed {plural(len(own), 'time')}" if own else "no change of libfabric shows"
    ]
    for word, verdict in (("loss", Verdict.WORSE), ("gain", Verdict.BETTER)):
        found = [(e, event) for event in own for e in event.effects if e.verdict is verdict]
        if found:
            effect, event = max(found, key=lambda one: abs(math.log(one[0].ratio)))
            parts.append(f"the largest {word} is {_described(result, effect)}, from {event.first}")
    for cause, count in Counter(event.cause for event in result.events).items():
        parts += [f"{_EXCUSES[cause]} {plural(count, 'time')}"] if cause in _EXCUSES else []
    if len(result.runs) < (fewest := fewest_points(exact=result.exact)):
        parts = [f"a step or drift takes at least {fewest} runs to show"]
    return f"In {_span(result)}: {'; '.join(parts)}."


def render(result: HistoryResult) -> str:
    parts = [[printable(_title(event)), *block_lines(_blocks(event))] for event in result.events]
    notes = [paragraph(note, "note: ") for note in _notes(result)]
    every = [paragraph(result.headline, ""), *(parts or [["No step or drift."]]), *notes]
    return "\n\n".join("\n".join(lines) for lines in every) + "\n"


def render_csv(result: HistoryResult) -> str:
    rows = (
        [event.kind, event.cause, event.first, event.last, e.cell, e.metric, e.ratio, e.verdict]
        for event in result.events
        for e in event.effects
    )
    heading = ["kind", "cause", "first", "last", "cell", "metric", "ratio", "verdict"]
    return write_rows([heading, *rows])


def _further_effects(event: Event) -> list[Section]:
    rest = event.effects[_MOST_LISTED:]
    return [Section("Further cells", [_effects(rest)])] if rest else []


def _entry(result: HistoryResult, event: Event) -> Entry:
    worst = next((e for e in event.effects if e.verdict is Verdict.WORSE), event.effects[0])
    return Entry(
        label=_title(event),
        group="Steps and drift",
        verdict=worst.verdict,
        headline=_described(result, worst),
        blocks=list(_blocks(event)),
        keys=[effect.id for effect in event.effects[:_MOST_LISTED]],
        details=functools.partial(_further_effects, event),
        excuse=_EXCUSES.get(event.cause),
    )


def document(result: HistoryResult) -> Document:
    """Build the document, with libfabric's own regressions first, and among equals the latest."""
    entries = [_entry(result, event) for event in reversed(result.events)]
    entries.sort(key=lambda entry: (entry.excuse is not None, entry.verdict is not Verdict.WORSE))
    finding = f"libfabric: no step or drift in {plural(len(result.runs), 'run')}"
    last = result.runs[-1]
    return Document(
        finding=f"{entries[0].label}, {entries[0].headline}" if entries else finding,
        summary=[Paragraph(result.headline), *(Paragraph(n, "note") for n in _notes(result))],
        entries=entries,
        sections=[
            Section(
                "The last run",
                [Paragraph(last.baseline, "baseline"), Paragraph(last.version, "version")],
            ),
            Section("To reproduce", [Commands([["fabdiff", "history", "DIR"]])]),
        ],
    )
