"""One night as text and as a document: what is new first."""

import dataclasses
from collections.abc import Iterator

from fabdiff.analysis.headline import change_of, metric_name
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.standing import Standing
from fabdiff.base.errors import ExitCode
from fabdiff.base.text import plural
from fabdiff.base.units import format_change, format_number
from fabdiff.commands.bisect import document as bisect
from fabdiff.commands.compare import text
from fabdiff.commands.nightly.result import NightResult, Regression
from fabdiff.commands.survey.document import render_briefly
from fabdiff.report.document import Document, Entry, Output, Paragraph, Section
from fabdiff.report.layout import block_lines, paragraph
from fabdiff.stats.verdicts import Verdict

_MOST_KNOWN = 20


def _status(one: Regression) -> Iterator[str]:
    if one.since:
        yield f"known since {one.since}"
    elif not one.expected:
        yield "against the baseline" if one.against == "baseline" else "against the library before"
    if one.again:
        yield one.again + (f" (the reason was: {one.accepted.reason})" if one.accepted else "")
    elif one.accepted:
        yield one.accepted.terms
    if one.expected:
        yield f"expected: {one.expected}"
    if not one.decided:
        yield "not decided tonight"


def _line(result: NightResult, one: Regression) -> Paragraph:
    gate = next(
        cell.metrics[one.metric] for cell in getattr(result, one.against).cells if cell.id == one.id
    )
    name = metric_name(one.metric, gate)
    new = one.base * one.ratio if one.base and one.ratio else one.new
    figures = f"{name} {format_number(new)}, was {format_number(one.base)}"
    figures += f" ({format_change(one.ratio)})" if one.ratio else ""
    figures = figures if gate.pairs else f"{name} was not measured"
    return Paragraph(f"{one.label}: {'; '.join([figures, *_status(one)])}")


def sections(result: NightResult) -> list[Section]:
    """List what is new, suspected and known, and the night's notes."""
    known = [_line(result, one) for one in result.known[:_MOST_KNOWN]]
    if more := len(result.known[_MOST_KNOWN:]):
        known.append(Paragraph(f"and {more} more, which night.json lists"))
    found = [
        Section("New", [_line(result, one) for one in result.new]),
        Section("Suspected", [_line(result, one) for one in result.suspects]),
        Section("Known already", known),
        Section("Notes on the night", [Paragraph(note) for note in result.notes]),
    ]
    return [section for section in found if section.blocks]


def change(cell: CellResult) -> str:
    name = cell.telling_gate()
    return change_of(name, cell.metrics[name]) if name else ""


def _doubts(result: NightResult) -> Iterator[str]:
    """List what keeps a night from being green, other than new regressions."""
    cells = result.cells()
    failed = {cell.id for cell in cells if cell.failure or cell.verdict is Verdict.FAILED}
    if result.suspects:
        count = len({one.id for one in result.suspects})
        yield f"a suspected regression in {plural(count, 'cell')}, not settled in time"
    if failed:
        yield f"{plural(len(failed), 'cell')} failed"
    if lacking := {cell.id for cell in cells if cell.standing.is_unmeasured}:
        total = plural(len(result.baseline.cells), "cell")
        yield f"{len(lacking)} of {total} not measured, or not on every gate"
    elif not failed and result.exit_code() is ExitCode.FAILED:
        yield "nothing could be measured"


def news(result: NightResult) -> str:
    count = len({one.id for one in result.new})
    new = [f"new regressions in {plural(count, 'cell')}"] if count else []
    undecided = f", but {plural(len(result.undecided), 'cell')} undecided" * bool(result.undecided)
    findings = "; ".join([*new, *_doubts(result)]) or f"no new regression{undecided}"
    known = len({one.id for one in result.known} - {one.id for one in result.new})
    findings += f"; {plural(known, 'cell')} known to be worse" * bool(known)
    return f"Night of {result.night}: {findings}"


def headline(result: NightResult) -> str:
    return f"{news(result)}; {result.baseline.headline}"


def _comparison(result: Result) -> str:
    return render_briefly(result, result.survey) if result.survey else text.render(result)


def render(result: NightResult) -> str:
    lines = [news(result)]
    for section in sections(result):
        lines += [f"{section.title}:", *block_lines(section.blocks)]
    lines += paragraph(result.baseline.headline, "")
    bodies = {
        "Bisect": result.bisect and bisect.render(result.bisect),
        "Against the library before": result.previous and _comparison(result.previous),
        "Against the baseline": _comparison(result.baseline),
    }
    parts = [f"== {title} ==\n{body}" for title, body in bodies.items() if body]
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
    known = {one.id: "; ".join(_status(one)) for one in reversed(result.known)}
    return dataclasses.replace(entry, excuse=known.get(entry.keys[0], "not announced here"))


def _urgency(entry: Entry) -> tuple[int, bool]:
    """Return a sort key that puts excused entries right after the suspects."""
    return Standing("suspect" if entry.excuse else entry.status).rank, bool(entry.excuse)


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
    again = [_line(result, one) for one in (*result.new, *result.suspects) if one.again]
    own = [section for section in sections(result) if section.title not in ("New", "Suspected")]
    return Document(
        finding=news(result) + worst,
        summary=[*baseline.summary, *again],
        entries=entries,
        sections=[
            *([bisect.section(result.bisect)] if result.bisect else []),
            *own,
            *baseline.sections,
        ],
    )


def unfinished_document(failure: str) -> Document:
    entry = Entry("the night", "nightly", Verdict.FAILED, "did not finish", [Output(failure)])
    return Document("The night did not finish, and has no verdict", [], [entry])
