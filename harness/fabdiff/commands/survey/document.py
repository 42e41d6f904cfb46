"""A survey as a report: its findings, what it covered, and the answer."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from fabdiff.analysis.causes import distinct, of_a_run
from fabdiff.analysis.explain import cause_in
from fabdiff.analysis.finding import Finding
from fabdiff.analysis.gathering import lead_of
from fabdiff.analysis.headline import change_of
from fabdiff.analysis.mixing import is_mixed
from fabdiff.analysis.plain_terms import in_plain_terms
from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.standing import Standing
from fabdiff.analysis.survey_result import Answer, SurveyResult
from fabdiff.analysis.surveying import coverage_of
from fabdiff.base.text import plural, with_aside
from fabdiff.base.units import format_rough_time
from fabdiff.commands.compare import document as comparison
from fabdiff.commands.compare import entries, reasons, scenarios
from fabdiff.commands.survey import brief, findings, first_answers, mixed, releases
from fabdiff.model.run import Header
from fabdiff.model.survey import SMALL_LOSS
from fabdiff.report import reproduction
from fabdiff.report.document import Block, Document, Entry, Paragraph, Section, Table, and_more
from fabdiff.report.sections import emulation, public_name, set_up, untitled, what_ran
from fabdiff.stats.verdicts import Verdict

_MOST_LISTED = 5
_MOST_LABELS = 3
_DOUBTS, _COVERAGE = "Looks worse, but is not proven", "Coverage"
_STILL_OPEN, _NOT_MEASURED = "Still open, with too few pairs to tell from noise", "Not measured"
_SCENARIOS = "Scenarios"
_MIXED, _GIVEN = "Old with new", "What an application is given"
_FATES = {
    "planned": "cells",
    "ruled_out": "ruled out",
    "changed": "worse",
    "failed": "failed",
    "suspect": "suspect",
    "open": "open",
    "not_reached": "not measured",
    "unsupported": "unsupported",
}


def _findings(header: Header, result: Result, survey: SurveyResult) -> Iterator[Section]:
    def pair_of(finding: Finding) -> str:
        return f"on {finding.new} than {finding.base}" if survey.releases else ""

    for first, *others in of_a_run(result):
        title = f"{f'Worse {pair_of(first)}'.strip()}: {findings.title(result, first)}"
        also = (Paragraph(findings.in_brief(result, other), "also") for other in others)
        again = reproduction.repetition(header, [first.base, first.new], first.lead, first.metric)
        yield Section(title, [*findings.blocks(header, result, first), *also], again, first.key)
    gains = (f for f in distinct(survey.findings, survey.by_release) if f.verdict is Verdict.BETTER)
    yield Section("Better", [Paragraph(findings.in_brief(result, f), pair_of(f)) for f in gains])


def _some(texts: list[str]) -> list[Block]:
    return [*map(Paragraph, texts[:_MOST_LISTED]), *and_more(texts, _MOST_LISTED)]


def _place(cell: CellResult, survey: SurveyResult) -> str:
    return f"{cell.new}: {cell.label}" if survey.releases else cell.label


def _so_far(cell: CellResult, name: str, survey: SurveyResult) -> str:
    gate = cell.metrics[name]
    return f"{_place(cell, survey)}: {change_of(name, gate)} in {plural(gate.pairs, 'pair')}"


def _doubt(cell: CellResult, survey: SurveyResult) -> str:
    where = _place(cell, survey)
    if cell.unsteady or cell.search or not (name := cell.telling_gate()):
        return " ".join([f"{where}: {cell.reason}.", *(n for n in cell.notes if " failed " in n)])
    gate = cell.metrics[name]
    if gate.reason and not gate.seconds_to_decide and not gate.exact:
        return f"{where}: {name} is in doubt, since {gate.reason}"
    return _so_far(cell, name, survey)


def _doubts(result: Result, survey: SurveyResult) -> list[Block]:
    ranked = sorted(result.cells, key=CellResult.rank)
    cells = [cell for cell in ranked if cell.suspect and cell.id in survey.suspects]
    return _some([_doubt(cell, survey) for cell in cells])


def _still_open(header: Header, result: Result, survey: SurveyResult) -> list[Block]:
    """Name the open cells, those that lean most to a loss first. A yes names them all."""

    def lean(name: str, gate: MetricResult) -> float:
        if max(gate.base or 0, gate.new or 0) < header.metric_by_name[name].resolution:
            return -math.inf  # Such figures are all alike, whatever their ratio.
        return gate.margins_moved() * (1 if ((gate.ratio or 1) < 1) == gate.more_is_better else -1)

    def leaning(cell: CellResult) -> tuple[float, str]:
        gates = cell.gates().items()
        return max((lean(n, gate), n) for n, gate in gates if gate.standing is Standing.OPEN)

    cells = [c for c in result.cells if c.standing is Standing.OPEN and c.id not in survey.added]
    cells.sort(key=leaning, reverse=True)
    texts = [_so_far(cell, leaning(cell)[1], survey) for cell in cells]
    return [*map(Paragraph, texts)] if survey.answer is Answer.YES else _some(texts)


def _failures_of_the_base(result: Result) -> list[Block]:
    """List the cells in which the base failed too, or alone, and that were judged all the same."""
    return _some(
        [
            f"{cell.label}: {note}"
            for cell in result.cells
            for note in cell.notes
            if f" {cell.base} failed " in note and not cell.reason
        ]
    )


def _coverage(result: Result, survey: SurveyResult) -> list[Block]:
    if not survey.coverage:
        return []
    by_row: dict[str, Counter[str]] = {}
    added = coverage_of(cell for cell in result.cells if cell.id in survey.added)
    for name, row in (*((r.provider, r) for r in survey.coverage), *(("added", r) for r in added)):
        by_row.setdefault(name, Counter()).update({fate: getattr(row, fate) for fate in _FATES})
    total = sum(by_row.values(), Counter[str]())
    fates = [fate for fate in _FATES if total[fate] or fate in ("ruled_out", "changed")]
    rows = [["", *(_FATES[fate] for fate in fates)]]
    rows += [
        [name, *(f"{counts[fate]:,}" for fate in fates)]
        for name, counts in (by_row | ({"all": total} if len(by_row) > 1 else {})).items()
    ]
    how = "by exact counts" if result.exact else "with 95% confidence"
    meanings = [
        f"What is ruled out is a loss of {survey.large_loss:.0%}, {how}. Memory and start-up are "
        "held to their own margins."
    ]
    if small := sum(row.small_loss_ruled_out for row in (*survey.coverage, *added)):
        meanings.append(f"In {plural(small, 'cell')}, a loss of {SMALL_LOSS:.0%} is ruled out too.")
    if total["open"]:
        meanings.append("An open cell had too few pairs for that.")
    if added:
        meanings.append("The added cells lie around the changes, or move two axes at once.")
    if survey.releases:
        meanings.append("Each cell counts once for each version.")
    took = f"{plural(result.trials, 'trial')} in {format_rough_time(result.seconds)}."
    if survey.answer is not Answer.YES and (total["open"] or total["not_reached"]):
        took += " For more, --resume it with a larger --budget, or survey less at a time."
    return [Table(rows, range(1, len(fates) + 1)), Paragraph(" ".join(meanings)), Paragraph(took)]


def _not_reached(result: Result, survey: SurveyResult) -> list[Block]:
    missed: dict[str, dict[str, None]] = {}
    spoiled = []
    for cell in (
        cell for cell in result.cells if cell.id in survey.not_reached and not is_mixed(cell)
    ):
        if (cell.reason or "").startswith(f"{cell.base}: "):
            spoiled.append(f"{cell.label}: {cell.reason}.")
        else:
            missed.setdefault(str(cell.cell["provider"]), {})[str(cell.cell["workload"])] = None
    return _some(spoiled) + [
        Paragraph(f"cells of {', '.join(names)}.", provider) for provider, names in missed.items()
    ]


def _some_of(cells: list[CellResult]) -> str:
    """Name a few cells, or else their workloads, of which other cells may have run."""
    labels = dict.fromkeys(cell.label for cell in cells)
    if len(labels) <= _MOST_LABELS:
        return "; ".join(labels)
    workloads = dict.fromkeys(str(cell.cell["workload"]) for cell in cells)
    return f"{len(labels):,} cells of {cells[0].cell['provider']}, in {', '.join(workloads)}"


def _unsupported(result: Result) -> list[Block]:
    """Name the cells that could not be compared, under their reasons, the commonest first."""
    by_reason: dict[tuple[str, str], list[CellResult]] = {}
    for cell in result.cells:
        if cell.standing is Standing.UNSUPPORTED and not is_mixed(cell):
            reason = (cell.reason or "").removeprefix(f"{cell.base}: ").partition("\n")[0]
            # A failure's own counts would make each cell's reason another.
            failure = re.sub(r": .*\d.*", "", reason.partition("failed: ")[2])
            by_reason.setdefault((str(cell.cell["provider"]), failure or reason), []).append(cell)
    texts = []
    for (_, reason), cells in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        counts = [note for note in cells[0].notes if f" {cells[0].base} failed " in note]
        texts.append(" ".join([f"{_some_of(cells)}: {reason.rstrip('.')}.", *counts]))
    return _some(texts)


def _new_offers(header: Header) -> Iterator[str]:
    base, offered = (
        header.sides[0].label,
        header.method.survey.offers if header.method.survey else {},
    )
    had = {(offer.provider, offer.endpoint) for offer in offered.get(base, ())}
    for label, offers in offered.items():
        new = [
            f"{o.provider} ({o.endpoint})" for o in offers if (o.provider, o.endpoint) not in had
        ]
        if new:
            yield f"{label} also offers {', '.join(new)}, which {base} lacks."


def _gaps(header: Header, result: Result, survey: SurveyResult) -> list[Section]:
    """List what the findings leave open."""
    base = header.sides[0].label
    notes = [*result.notes, *(() if survey.releases else _new_offers(header))]
    return [
        Section(f"Not compared, because {base} cannot run them", _unsupported(result)),
        Section(f"Failures that {base} has too", _failures_of_the_base(result)),
        Section(_STILL_OPEN, _still_open(header, result, survey)),
        Section(_NOT_MEASURED, _not_reached(result, survey)),
        Section("Notes", [*map(Paragraph, notes), *map(reasons.possible, result.causes)]),
    ]


def _subject(header: Header, result: Result, losses: list[Finding]) -> str:
    first, lead = losses[0], lead_of(result, losses[0])
    base, new = (public_name(header, label) for label in (first.base, first.new))
    size = f", {in_plain_terms(lead, name)}" if (name := first.metric) else ""
    cause = first.metric and cause_in(findings.reasons_for(first, lead))
    more = f"and {plural(len(losses) - 1, 'more finding')}" if losses[1:] else None
    claim = with_aside(
        f"libfabric {new} against {base}: {findings.title(result, first)}{size}", more
    )
    return f"{claim}; likely cause: {cause}" if cause else claim


def _answer(header: Header, result: Result, survey: SurveyResult) -> str:
    """Word a survey that has no proven loss."""
    if survey.suspects and not survey.refusals():
        return comparison.finding(header, result, entries.worst_first(result)[0])
    sides = list(dict.fromkeys(cell.new for cell in result.cells))
    new = plural(len(sides), "version") if sides[1:] else public_name(header, sides[0])
    answer = "no loss was found" if survey.answer is Answer.YES else "not known yet"
    answer = "the application's hints are refused" if survey.refusals() else answer
    return f"libfabric {new} against {public_name(header, result.cells[0].base)}: {answer}"


def _to_reproduce(run: RunSamples, losses: list[Finding]) -> Section:
    header = run.header
    pairs = [([loss.base, loss.new], run.cells[loss.lead], loss.metric) for loss in losses]
    labels = (label for sides, _, _ in pairs for label in sides)
    commands = [reproduction.measurement(header, *pair) for pair in pairs]
    opening = "With fabdiff installed, these commands repeat the losses, the gravest first:"
    commands = [*reproduction.additions(header, labels), *commands]
    return Section("To reproduce", [Paragraph(opening), *reproduction.for_anyone(commands)])


def _entries(run: RunSamples, result: Result, survey: SurveyResult) -> Iterator[Entry]:
    leads = {finding.lead for finding in survey.findings}
    return (replace(e, is_news=e.keys[0] in leads) for e in entries.entries(run, result))


def document(run: RunSamples, result: Result, survey: SurveyResult) -> Document:
    header, gaps = run.header, _gaps(run.header, result, survey)
    losses = [first for first, *_ in of_a_run(result)]
    doubts = Section(_DOUBTS, _doubts(result, survey))
    unsure = [doubts, *(gap for gap in gaps if gap.title in (_STILL_OPEN, _NOT_MEASURED))]
    repeat = [_to_reproduce(run, losses[:_MOST_LISTED])] if losses else []
    return Document(
        finding=_subject(header, result, losses) if losses else _answer(header, result, survey),
        summary=[Paragraph(result.headline), *emulation(emulated=result.emulated)],
        sections=[*repeat, *gaps, set_up(header)],
        findings=[
            Section("By release", releases.table(run, survey)),
            *_findings(header, result, survey),
            Section(_SCENARIOS, scenarios.of_searches(result.cells)),
            Section(_MIXED, mixed.blocks(header.sides[0].label, survey)),
            Section(_GIVEN, first_answers.blocks(survey)),
            doubts,
            Section(_COVERAGE, _coverage(result, survey)),
        ],
        list_entries=lambda: _entries(run, result, survey),
        group_order=entries.group_order(header),
        brief=brief.sections(result, survey, unsure),
        opening=untitled(
            result.headline, what_ran(result.versions, result.hosts, emulated=result.emulated)
        ),
        closing=gaps,
    )


def without_findings(survey: Document) -> Document:
    """Keep the answer and what it rests on, for a report that lists the losses itself."""
    titles = (_SCENARIOS, _MIXED, _GIVEN, _DOUBTS, _COVERAGE)
    kept = [section for section in survey.findings if section.title in titles]
    return replace(survey, brief=[], opening=survey.opening[:1], findings=kept, closing=[])
