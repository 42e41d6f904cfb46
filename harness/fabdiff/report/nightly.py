"""One night as text and as a document: what is new first."""

import dataclasses

from fabdiff.analysis.result import WORST_FIRST
from fabdiff.nightly.result import NightResult, Regression
from fabdiff.report import bisect, text
from fabdiff.report.document import Document, Paragraph
from fabdiff.report.layout import paragraph
from fabdiff.stats.verdicts import Verdict
from fabdiff.units import format_change, format_number, plural


def _line(one: Regression) -> list[str]:
    change = f" ({format_change(one.ratio)})" if one.ratio else ""
    figures = f"{one.metric} {format_number(one.new)}, was {format_number(one.base)}{change}"
    status = (
        f"expected: {one.expected}"
        if one.expected
        else f"since {one.since}"
        if one.since
        else f"against {one.against}"
    )
    return paragraph(f"{one.label}: {figures}; {status}", "  ")


def _news(result: NightResult) -> str:
    count = len({one.id for one in result.new})
    news = f"new regressions in {plural(count, 'cell')}" if count else "no new regression"
    return f"Night of {result.night}: {news}"


def render(result: NightResult) -> str:
    lines = [_news(result), *(line for one in result.new for line in _line(one))]
    if result.known:
        lines += ["Known already:", *(line for one in result.known for line in _line(one))]
    lines += [line for note in result.notes for line in paragraph(note, "note: ")]
    sections = {
        "Bisect": result.bisect and bisect.render(result.bisect),
        "Against the night before": result.previous and text.render(result.previous),
        "Against the baseline": text.render(result.baseline),
    }
    parts = [f"== {title} ==\n{body}" for title, body in sections.items() if body]
    return "\n".join([*lines, "", *parts])


def document(result: NightResult, baseline: Document, previous: Document | None) -> Document:
    """From those of its comparisons. A regression that is not new is excused, and comes later."""
    new = {(one.against, one.id) for one in result.new}
    known = {one.id: one.expected or f"known since {one.since}" for one in result.known}
    entries = [
        entry
        if entry.verdict is not Verdict.WORSE or (against, entry.keys[0]) in new
        else dataclasses.replace(entry, excuse=known.get(entry.keys[0], "not announced here"))
        for against, one in (("previous", previous), ("baseline", baseline))
        for entry in (one.entries if one else ())
    ]
    entries.sort(key=lambda entry: (WORST_FIRST.index(entry.verdict), entry.excuse is not None))
    worst = f", the worst {entries[0].headline} in {entries[0].label}" if new else ""
    return Document(
        finding=_news(result) + worst,
        summary=[*baseline.summary, *(Paragraph(note, "note") for note in result.notes)],
        entries=entries,
        sections=[*([bisect.section(result.bisect)] if result.bisect else []), *baseline.sections],
    )
