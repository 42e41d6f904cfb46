"""One night as text and as a document: what is new first."""

import dataclasses
from collections.abc import Iterator

from fabdiff.analysis.result import STANDINGS, SUSPECT, Result
from fabdiff.base.errors import ExitCode
from fabdiff.base.text import plural
from fabdiff.base.units import format_change, format_number
from fabdiff.commands.bisect import document as bisect
from fabdiff.commands.compare import text
from fabdiff.commands.nightly.result import NightResult, Regression
from fabdiff.commands.survey.document import render_briefly
from fabdiff.report.document import Document, Entry, Output, Paragraph
from fabdiff.report.layout import paragraph
from fabdiff.stats.verdicts import Verdict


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


def _doubts(result: NightResult) -> Iterator[str]:
    """List what keeps a night from being green, other than new regressions."""
    cells = result.cells()
    failed = {cell.id for cell in cells if cell.failure or cell.verdict is Verdict.FAILED}
    if result.suspects:
        count = len({one.id for one in result.suspects})
        yield f"a suspected regression in {plural(count, 'cell')}, not settled in time"
    if failed:
        yield f"{plural(len(failed), 'cell')} failed"
    if lacking := {cell.id for cell in cells if cell.lacks_a_gate()}:
        total = plural(len(result.baseline.cells), "cell")
        yield f"{len(lacking)} of {total} not measured, or not on every gate"
    elif not failed and result.exit_code() is ExitCode.FAILED:
        yield "nothing could be measured"


def _news(result: NightResult) -> str:
    count = len({one.id for one in result.new})
    news = [f"new regressions in {plural(count, 'cell')}"] if count else []
    undecided = f", but {plural(len(result.undecided), 'cell')} undecided" * bool(result.undecided)
    findings = "; ".join([*news, *_doubts(result)]) or f"no new regression{undecided}"
    return f"Night of {result.night}: {findings}"


def headline(result: NightResult) -> str:
    return f"{_news(result)}; {result.baseline.headline}"


def _comparison(result: Result) -> str:
    return render_briefly(result, result.survey) if result.survey else text.render(result)


def render(result: NightResult) -> str:
    lines = [_news(result), *(line for one in result.new for line in _line(one))]
    if result.suspects:
        lines += ["Suspected:", *(line for one in result.suspects for line in _line(one))]
    if result.known:
        lines += ["Known already:", *(line for one in result.known for line in _line(one))]
    lines += paragraph(result.baseline.headline, "")
    lines += [line for note in result.notes for line in paragraph(note, "note: ")]
    sections = {
        "Bisect": result.bisect and bisect.render(result.bisect),
        "Against the night before": result.previous and _comparison(result.previous),
        "Against the baseline": _comparison(result.baseline),
    }
    parts = [f"== {title} ==\n{body}" for title, body in sections.items() if body]
    return "\n".join([*lines, "", *parts])


def _as_tonight_sees(result: NightResult, against: str, entry: Entry) -> Entry:
    """Excuse a regression that is not new, unless its cell also failed. Make a suspect fail."""
    key = against, entry.keys[0]
    if key in {(one.against, one.id) for one in result.suspects}:
        return dataclasses.replace(entry, fails=True)
    if entry.verdict is not Verdict.WORSE or key in {(one.against, one.id) for one in result.new}:
        return entry
    comparison: Result = getattr(result, against)
    if any(cell.failure for cell in comparison.cells if cell.id == entry.keys[0]):
        return dataclasses.replace(entry, verdict=Verdict.FAILED)
    known = {one.id: one.expected or f"known since {one.since}" for one in result.known}
    return dataclasses.replace(entry, excuse=known.get(entry.keys[0], "not announced here"))


def _urgency(entry: Entry) -> tuple[int, bool]:
    """Return a sort key that puts excused entries right after the suspects."""
    return STANDINGS.index(SUSPECT if entry.excuse else entry.status), bool(entry.excuse)


def document(result: NightResult, baseline: Document, previous: Document | None) -> Document:
    """Merge the comparisons' documents, with the news first and excused entries later."""
    entries = [
        _as_tonight_sees(result, against, entry)
        for against, one in (("previous", previous), ("baseline", baseline))
        for entry in (one.entries if one else ())
    ]
    entries.sort(key=_urgency)
    leading = [entry for entry in entries if entry.fails or (result.new and entry is entries[0])]
    worst = f", the worst {leading[0].headline} in {leading[0].label}" if leading else ""
    return Document(
        finding=_news(result) + worst,
        summary=[*baseline.summary, *(Paragraph(note, "note") for note in result.notes)],
        entries=entries,
        sections=[*([bisect.section(result.bisect)] if result.bisect else []), *baseline.sections],
    )


def unfinished_document(failure: str) -> Document:
    entry = Entry("the night", "nightly", Verdict.FAILED, "did not finish", [Output(failure)])
    return Document("The night did not finish, and has no verdict", [], [entry])
