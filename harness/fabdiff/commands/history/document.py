"""A history as a document, and as CSV."""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Iterator

from fabdiff.analysis.standing import Standing
from fabdiff.base.text import plural, qualified
from fabdiff.base.units import format_change, format_span
from fabdiff.commands.history import figures
from fabdiff.commands.history.result import Effect, Event, HistoryResult, Loss
from fabdiff.model.metrics import OVERALL
from fabdiff.report.csv import write_rows
from fabdiff.report.document import (
    Block,
    Commands,
    Document,
    Entry,
    Paragraph,
    Section,
    Table,
    and_more,
)
from fabdiff.report.sections import untitled
from fabdiff.stats.changes import fewest_points
from fabdiff.stats.verdicts import Verdict

_MOST_LISTED = 8
_UNSETTLED = "Left unsettled by the last run"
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
    echoes = {(e.id, OVERALL.get(e.metric)) for e in effects}
    shown = (e for e in effects if (e.id, e.metric) not in echoes)
    rows = [[e.cell, e.metric, format_change(e.ratio), e.verdict] for e in shown]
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
    yield from and_more(event.effects, _MOST_LISTED)


def _since(losses: list[Loss]) -> Paragraph:
    """Say when losses that began together began."""
    first = losses[0]
    text = f"{'Worse' if first.proven else 'Suspect'} since {first.since}, with {first.version}"
    if first.last_good == first.version:
        text += ", which had passed before."
    else:
        text += f"; the last without it was {first.last_good}."
    for loss in losses:
        if loss.culprit:
            found = f'{loss.culprit.id[:12]} ("{loss.culprit.title}")'
            return Paragraph(f"{text} A bisect of {loss.cell} found {found}.")
    return Paragraph(text)


def _loss_row(result: HistoryResult, loss: Loss) -> list[str]:
    return [
        loss.cell,
        qualified(loss.metric, emulated=result.emulated),
        format_change(loss.ratio),
        format_span(loss.low, loss.high),
        "worse" if loss.proven else "suspect",
    ]


def loss_blocks(result: HistoryResult, losses: list[Loss]) -> Iterator[Block]:
    groups: dict[tuple[str, str], list[Loss]] = {}
    for loss in losses:
        groups.setdefault((loss.since, loss.last_good), []).append(loss)
    for group in groups.values():
        yield _since(group)
        rows = [_loss_row(result, loss) for loss in group[:_MOST_LISTED]]
        yield Table([["", "metric", "change now", "95% interval", "verdict"], *rows], (2, 3))
        yield from and_more(group, _MOST_LISTED)


def _marks(result: HistoryResult) -> Iterator[Block]:
    for mark in result.marks[-_MOST_LISTED:]:
        changes = (
            f"{k} {new or 'none'}, was {old or 'none'}" for k, (old, new) in mark.changed.items()
        )
        yield Paragraph("; ".join(changes), mark.run)


def _unsettled(result: HistoryResult) -> Iterator[Block]:
    for cell in result.unsettled[:_MOST_LISTED]:
        yield Paragraph(f"{cell.cell}: {cell.standing}")
    yield from and_more(result.unsettled, _MOST_LISTED)


def sections(result: HistoryResult) -> list[Section]:
    found = [
        Section("Worse than the baseline", list(loss_blocks(result, result.worse))),
        Section(_UNSETTLED, list(_unsettled(result))),
        Section("Changes of baseline and machine", list(_marks(result))),
    ]
    return [section for section in found if section.blocks]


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


def _change(result: HistoryResult, effect: Effect | Loss) -> str:
    return f"{qualified(effect.metric, emulated=result.emulated)} {format_change(effect.ratio)}"


def _described(result: HistoryResult, effect: Effect | Loss) -> str:
    return f"{_change(result, effect)} in {effect.cell}"


def _worse_today(result: HistoryResult) -> str:
    if not result.worse:
        return "Nothing is shown to be worse than the baseline"
    worst = result.worse[0]
    count = len({loss.id for loss in result.worse if loss.proven == worst.proven})
    verb = ("is" if worst.proven else "looks") if count == 1 else "are" if worst.proven else "look"
    commit = f"commit {worst.culprit.id[:12]}" if worst.culprit else worst.version
    most = f"{'most of all ' if count > 1 else ''}{_described(result, worst)}"
    since = f"since {worst.since}, with {commit}"
    return f"{plural(count, 'cell')} {verb} worse than the baseline: {most}, {since}"


def _today(result: HistoryResult) -> str:
    if not result.unsettled:
        return _worse_today(result)
    cells = plural(len(result.unsettled), "cell")
    return f"{_worse_today(result)}; the last run left {cells} unsettled"


def headline(result: HistoryResult) -> str:
    own = [event for event in result.events if event.cause not in _EXCUSES]
    parts = [
        f"libfabric changed {plural(len(own), 'time')}"
        if own
        else "no step or drift of libfabric shows"
    ]
    for word, verdict in (("loss", Verdict.WORSE), ("gain", Verdict.BETTER)):
        found = [(e, event) for event in own for e in event.effects if e.verdict is verdict]
        if found:
            effect, event = max(found, key=lambda pair: abs(math.log(pair[0].ratio)))
            parts.append(f"the largest {word} is {_described(result, effect)}, from {event.first}")
    for cause, count in Counter(event.cause for event in result.events).items():
        parts += [f"{_EXCUSES[cause]} {plural(count, 'time')}"] if cause in _EXCUSES else []
    if len(result.runs) < (fewest := fewest_points(exact=result.exact)):
        parts = [f"a step or drift takes at least {fewest} runs to show"]
    return f"{_today(result)}. In {_span(result)}: {'; '.join(parts)}."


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


def _losses_without_a_step(result: HistoryResult) -> Iterator[Entry]:
    """A loss that is too young or too old to show as a step must still fail a job."""
    own = (event for event in result.events if event.cause not in _EXCUSES)
    stepped = {e.id for event in own for e in event.effects if e.verdict is Verdict.WORSE}
    worst: dict[str, Loss] = {}
    for loss in result.worse:
        worst.setdefault(loss.id, loss)
    for loss in (loss for loss in worst.values() if loss.id not in stepped):
        yield Entry(
            label=loss.cell,
            group="Worse than the baseline",
            verdict=Verdict.WORSE if loss.proven else Verdict.INCONCLUSIVE,
            headline=_change(result, loss),
            blocks=[_since([loss])],
            keys=[loss.id],
            is_news=False,
            wording=None if loss.proven else Standing.SUSPECT,
            is_unknown=not loss.proven,
        )


def _unsettled_entries(result: HistoryResult) -> Iterator[Entry]:
    """Give an entry for each cell in which a loss could hide, so that JUnit does not pass it."""
    for cell in result.unsettled:
        yield Entry(
            label=cell.cell,
            group=_UNSETTLED,
            verdict=cell.standing.verdict,
            headline=f"in {result.runs[-1].run}",
            blocks=[],
            keys=[cell.id],
            is_news=False,
            wording=cell.standing,
            is_unknown=cell.standing.is_unknown,
        )


def document(result: HistoryResult) -> Document:
    """Build the document, with libfabric's own regressions first, and among equals the latest."""
    entries = [_entry(result, event) for event in reversed(result.events)]
    entries.sort(key=lambda entry: (entry.excuse is not None, entry.verdict is not Verdict.WORSE))
    finding = f"libfabric: no step or drift in {plural(len(result.runs), 'run')}"
    finding = f"{entries[0].label}, {entries[0].headline}" if entries else finding
    entries += [*_losses_without_a_step(result), *_unsettled_entries(result)]
    last, notes = result.runs[-1], [Paragraph(note, "note") for note in _notes(result)]
    versions = [Paragraph(last.baseline, "baseline"), Paragraph(last.version, "version")]
    cell = result.figures[-1].label if result.figures else ""
    return Document(
        finding=_today(result) if result.worse or result.unsettled else finding,
        summary=[Paragraph(result.headline), *notes],
        sections=[
            *sections(result),
            Section("The last run", versions),
            Section("To reproduce", [Commands([["fabdiff", "history", "DIR"]])]),
        ],
        list_entries=lambda: entries,
        opening=[*untitled(result.headline), *sections(result)],
        closing=[Section(cell, figures.tables(result.figures)), *untitled(notes)],
    )
