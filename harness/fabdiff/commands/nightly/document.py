"""One night as a document: what is new first."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from fabdiff.analysis.finding import Aspect
from fabdiff.analysis.headline import change_of, metric_name
from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.analysis.standing import Standing
from fabdiff.base.errors import ExitCode
from fabdiff.base.text import plural
from fabdiff.base.units import format_change, format_number
from fabdiff.commands.bisect import document as bisect
from fabdiff.commands.nightly.result import NightResult, Regression
from fabdiff.commands.survey.document import without_findings
from fabdiff.commands.triage.stored import add_to
from fabdiff.report.document import Document, Entry, Output, Paragraph, Section, and_more
from fabdiff.report.sections import untitled
from fabdiff.stats.verdicts import Verdict

_MOST_LISTED = 20
_AGAINST = {"baseline": "against the baseline", "previous": "against the library before"}
_COUNTED = {
    Standing.WORSE: "new regressions in {}",
    Standing.FAILED: "{} failed",
    Standing.SUSPECT: "a suspected regression in {}, not settled in time",
    Standing.NOT_MEASURED: "{} not measured",
    Standing.PARTLY_MEASURED: "{} not measured on every gate",
    Standing.OPEN: "{} open",
}


def _status(fault: Regression) -> Iterator[str]:
    yield f"known since {fault.since}" if fault.since else _AGAINST[fault.against]
    if fault.again:
        reason = f" (the reason was: {fault.accepted.reason})" if fault.accepted else ""
        yield fault.again + reason
    elif fault.accepted:
        yield fault.accepted.terms
    elif fault.ceiling:
        yield f"its ceiling is {format_change(fault.ceiling)}"
    if fault.expected:
        yield f"expected: {fault.expected}"
    if fault.since and fault.within_ceiling is False:
        yield "not shown to be within that tonight"


def _gate(result: NightResult, fault: Regression, name: str) -> MetricResult:
    comparison: Result = getattr(result, fault.against)
    return next(cell.metrics[name] for cell in comparison.cells if cell.id == fault.id)


def _brief(result: NightResult, fault: Regression) -> str:
    if fault.failure == Aspect.MIXED:
        return "old and new cannot talk"
    if not fault.metric:
        return f"a failure ({fault.failure})"
    return change_of(fault.metric, _gate(result, fault, fault.metric))


def _figures(result: NightResult, fault: Regression) -> str:
    if not fault.metric:
        return _brief(result, fault)
    gate = _gate(result, fault, fault.metric)
    name = metric_name(fault.metric, gate)
    if not gate.pairs:
        return f"{name} was not measured"
    new = fault.base * fault.ratio if fault.base and fault.ratio else fault.new
    change = f" ({format_change(fault.ratio)})" if fault.ratio else ""
    return f"{name} {format_number(new)}, was {format_number(fault.base)}{change}"


def _lines(result: NightResult, faults: Sequence[Regression]) -> list[Paragraph]:
    lines = [
        Paragraph(f"{fault.label}: {'; '.join([_figures(result, fault), *_status(fault)])}")
        for fault in faults[:_MOST_LISTED]
    ]
    return lines + and_more(faults, _MOST_LISTED, ", which night.json lists")


def sections(result: NightResult) -> list[Section]:
    """List what is new, failed, suspected and known, and the night's notes."""
    found = [
        Section("New", _lines(result, result.new)),
        Section("Failed", _lines(result, result.failed)),
        Section("Suspected", _lines(result, result.suspects)),
        Section("Known", _lines(result, result.known)),
        Section("Notes", [Paragraph(note) for note in result.notes]),
    ]
    return [section for section in found if section.blocks]


def change(cell: CellResult) -> str:
    name = cell.telling_gate()
    return change_of(name, cell.metrics[name]) if name else ""


def news(result: NightResult) -> str:
    """Count the night's cells in one line, each of them once. Every format opens with it."""
    known = result.known_cells()
    tally = Counter(standing for key, standing in result.standings.items() if key not in known)
    parts = [words.format(plural(tally[s], "cell")) for s, words in _COUNTED.items() if tally[s]]
    if result.baseline.survey and result.baseline.survey.refusals():
        parts.insert(0, "your hints are refused")
    if not parts and result.exit_code() is ExitCode.FAILED:
        parts = ["nothing could be measured"]
    elif not parts or result.exit_code() is ExitCode.OK:
        parts.insert(0, "no new regression")
    if tally[Standing.BOUNDED] and not result.baseline.survey:
        parts.append(f"{plural(tally[Standing.BOUNDED], 'cell')} only within twice the margin")
    if known:
        parts.append(f"{plural(len(known), 'cell')} known to be worse")
    return f"Night of {result.night}: {'; '.join(parts)}"


def headline(result: NightResult) -> str:
    return f"{news(result)}; {result.baseline.headline}"


def mail_note(result: NightResult) -> str:
    """Say what is new, since the comparison that a mail reports may show known losses too."""
    new = (line.text for line in _lines(result, result.new))
    return "\n\n".join([f"{news(result)}.", *new])


def _entry(result: NightResult, key: str, by_comparison: dict[str, Entry]) -> Entry:
    """Make one entry of a cell's two, with the standing that it has for the night."""
    faults = [fault for fault in (*result.new, *result.failed, *result.suspects) if fault.id == key]
    lead = by_comparison[faults[0].against] if faults else next(iter(by_comparison.values()))
    blocks = list(lead.blocks)
    if len(by_comparison) > 1:
        blocks = [
            block
            for against, entry in by_comparison.items()
            for block in (Paragraph(f"{_AGAINST[against].capitalize()}:"), *entry.blocks)
        ]
    standing = result.standings.get(key, Standing.NOT_MEASURED)
    known = [fault for fault in result.known if fault.id == key]
    excuse = "; ".join(_status(known[0])) if known and standing.passes else None
    return dataclasses.replace(
        lead,
        group="tonight",
        headline=_brief(result, faults[0]) if faults else lead.headline,
        blocks=blocks,
        verdict=Verdict.WORSE if excuse else standing.verdict,
        wording="known" if excuse else standing,
        excuse=excuse,
        is_unknown=standing.is_unknown,
        fails=standing is Standing.SUSPECT,
    )


def _urgency(entry: Entry) -> int:
    """Return a sort key that puts the known cells between those that pass and those that do not."""
    return 2 * Standing.OPEN.rank + 1 if entry.excuse else 2 * Standing(entry.status).rank


def _merged(result: NightResult, compared: dict[str, Document]) -> dict[str, Document]:
    merged = {"Bisect": bisect.document(result.bisect)} if result.bisect else {}
    for against, whole in reversed(compared.items()):
        is_survey = getattr(result, against).survey
        merged[_AGAINST[against].capitalize()] = without_findings(whole) if is_survey else whole
    return merged


def document(result: NightResult, compared: dict[str, Document]) -> Document:
    """Merge the comparisons, the baseline's first, into an entry for each cell, the news first."""
    by_cell: dict[str, dict[str, Entry]] = {}
    for against, whole in compared.items():
        for entry in whole.entries:
            by_cell.setdefault(entry.keys[0], {})[against] = entry
    entries = sorted((_entry(result, *cell) for cell in by_cell.items()), key=_urgency)
    is_bad = entries[0].status in (Standing.WORSE, Standing.SUSPECT)
    worst = f", the worst {entries[0].headline} in {entries[0].label}" if is_bad else ""
    baseline, faults = compared["baseline"], [*result.new, *result.failed, *result.suspects]
    whole = Document(
        finding=news(result) + worst,
        summary=[*_lines(result, faults), *baseline.summary],
        sections=[
            *([bisect.section(result.bisect)] if result.bisect else []),
            *(section for section in sections(result) if section.title in ("Known", "Notes")),
            *baseline.findings,
            *baseline.sections,
        ],
        list_entries=lambda: entries,
        merged=_merged(result, compared),
        # The site reads the news from the text's first line, and a title is never wrapped.
        opening=[Section(news(result), [Paragraph(result.baseline.headline)]), *sections(result)],
    )
    return add_to(whole, result.triage) if result.triage else whole


def unfinished_document(failure: str) -> Document:
    finding = "The night did not finish, and has no verdict"
    entry = Entry("the night", "nightly", Verdict.FAILED, "did not finish", [Output(failure)])
    return Document(finding, list_entries=lambda: [entry], opening=untitled(finding))
