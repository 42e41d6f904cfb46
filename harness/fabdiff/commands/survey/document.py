"""A survey as a report: its findings, what it covered, and the answer."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator

from fabdiff.analysis.explain import cause_in
from fabdiff.analysis.finding import Aspect, Finding
from fabdiff.analysis.gathering import lead_of
from fabdiff.analysis.headline import change_of
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.standing import Standing
from fabdiff.analysis.survey_result import Answer, SurveyResult
from fabdiff.analysis.surveying import coverage_of
from fabdiff.base.text import plural
from fabdiff.base.units import format_rough_time
from fabdiff.commands.compare import reasons
from fabdiff.commands.survey import findings, releases
from fabdiff.model.run import Header
from fabdiff.report import reproduction
from fabdiff.report.document import Block, Commands, Document, Paragraph, Section, Table, Told
from fabdiff.report.layout import block_lines, one_line, paragraph
from fabdiff.report.sections import emulation, preamble, public_name, set_up
from fabdiff.stats.verdicts import Verdict

_MOST_LISTED = 5
_MOST_LABELS = 3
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


def _told(survey: SurveyResult) -> Iterator[Finding]:
    """With many versions, a step from one release to the next tells what the base's would."""
    steps = set(itertools.pairwise(survey.by_release))
    in_steps = {
        (one.provider, one.aspect, one.verdict)
        for one in survey.findings
        if (one.base, one.new) in steps
    }
    for one in survey.findings:
        if (one.base, one.new) in steps or (one.provider, one.aspect, one.verdict) not in in_steps:
            yield one


def _findings(header: Header, result: Result, survey: SurveyResult) -> Iterator[Section]:
    gains: list[Block] = []
    losses: dict[object, tuple[str, list[Block]]] = {}
    for finding in _told(survey):
        pair = f"on {finding.new} than {finding.base}" * bool(survey.releases)
        # fi_getinfo starts every provider, so a slower start is seldom only one's.
        key = (pair, finding.aspect, finding.aspect is Aspect.STARTUP or finding.provider)
        if finding.verdict is Verdict.BETTER:
            gains.append(Paragraph(findings.in_brief(result, finding), pair))
        elif key in losses:
            losses[key][1].insert(-1, Paragraph(findings.in_brief(result, finding), "also"))
        else:
            title = f"{f'Worse {pair}'.strip()}: {findings.title(result, finding)}"
            losses[key] = title, findings.blocks(header, result, finding)
    yield from itertools.starmap(Section, losses.values())
    yield Section("Better", gains)


def _some(texts: list[str]) -> list[Block]:
    more = [f"and {len(texts) - _MOST_LISTED:,} more"] if texts[_MOST_LISTED:] else []
    return [Paragraph(text) for text in texts[:_MOST_LISTED] + more]


def _so_far(cell: CellResult, name: str, *, with_version: bool) -> str:
    gate, where = cell.metrics[name], f"{cell.new}: " * with_version + cell.label
    return f"{where}: {change_of(name, gate)} in {plural(gate.pairs, 'pair')}"


def _doubt(cell: CellResult, *, with_version: bool) -> str:
    where = f"{cell.new}: {cell.label}" if with_version else cell.label
    if cell.unsteady or not (name := cell.telling_gate()):
        return " ".join([f"{where}: {cell.reason}.", *(n for n in cell.notes if " failed " in n)])
    gate = cell.metrics[name]
    if gate.reason and not gate.seconds_to_decide and not gate.exact:
        return f"{where}: {name} is in doubt, since {gate.reason}"
    return _so_far(cell, name, with_version=with_version)


def _doubts(result: Result, survey: SurveyResult) -> list[Block]:
    ranked = sorted(result.cells, key=CellResult.rank)
    cells = [cell for cell in ranked if cell.suspect and cell.id in survey.suspects]
    return _some([_doubt(cell, with_version=bool(survey.releases)) for cell in cells])


def _still_open(result: Result, survey: SurveyResult) -> list[Block]:
    """Name the open cells, those that lean most to a loss first. A yes names them all."""

    def leaning(cell: CellResult) -> tuple[float, str]:
        return max(
            (
                gate.margins_moved()
                * (1 if ((gate.ratio or 1) < 1) == gate.more_is_better else -1),
                n,
            )
            for n, gate in cell.gates().items()
            if gate.standing is Standing.OPEN
        )

    cells = [c for c in result.cells if c.standing is Standing.OPEN and c.id not in survey.added]
    cells.sort(key=leaning, reverse=True)
    texts = [_so_far(cell, leaning(cell)[1], with_version=bool(survey.releases)) for cell in cells]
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
    if total["open"]:
        meanings.append("An open cell had too few pairs for that.")
    if added:
        meanings.append("The added cells lie around the changes.")
    if survey.releases:
        meanings.append("Each cell counts once for each version.")
    took = f"{plural(result.trials, 'trial')} in {format_rough_time(result.seconds)}."
    if survey.answer is not Answer.YES and (total["open"] or total["not_reached"]):
        took += " For more, --resume it with a larger --budget, or survey less at a time."
    return [Table(rows, range(1, len(fates) + 1)), Paragraph(" ".join(meanings)), Paragraph(took)]


def _not_reached(result: Result, survey: SurveyResult) -> list[Block]:
    missed: dict[str, dict[str, None]] = {}
    spoiled = []
    for cell in (cell for cell in result.cells if cell.id in survey.not_reached):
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
        if cell.standing is Standing.UNSUPPORTED:
            reason = (cell.reason or "").removeprefix(f"{cell.base}: ").partition("\n")[0]
            # A failure's own counts would make each cell's reason another.
            failure = reason.partition("failed: ")[2].partition(": ")[0]
            by_reason.setdefault((str(cell.cell["provider"]), failure or reason), []).append(cell)
    texts = []
    for (_, reason), cells in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        counts = [note for note in cells[0].notes if f" {cells[0].base} failed " in note]
        texts.append(" ".join([f"{_some_of(cells)}: {reason.rstrip('.')}.", *counts]))
    return _some(texts)


def _new_offers(header: Header) -> Iterator[str]:
    if method := header.method.survey:
        had = {(one.provider, one.endpoint) for one in method.offers.get(header.sides[0].label, ())}
        for label, offers in method.offers.items():
            if new := [
                f"{o.provider} ({o.endpoint})"
                for o in offers
                if (o.provider, o.endpoint) not in had
            ]:
                yield f"{label} also offers {', '.join(new)}, which {header.sides[0].label} lacks."


def _sections(
    run: RunSamples, result: Result, survey: SurveyResult
) -> tuple[list[Section], list[Section]]:
    """Return the sections that tell what was found, and those that tell what was covered."""
    header = run.header
    notes = [*result.notes, *(() if survey.releases else _new_offers(header))]
    found = [
        Section("By release", releases.table(run, survey)),
        *_findings(header, result, survey),
        Section("Looks worse, but is not proven", _doubts(result, survey)),
    ]
    covered = [
        Section(
            f"Not compared, because {header.sides[0].label} cannot run them", _unsupported(result)
        ),
        Section(f"Failures that {header.sides[0].label} has too", _failures_of_the_base(result)),
        Section("Still open, with too few pairs to tell from noise", _still_open(result, survey)),
        Section("Not measured", _not_reached(result, survey)),
        Section("Notes", [*map(Paragraph, notes), *map(reasons.possible, result.causes)]),
        Section("Coverage", _coverage(result, survey)),
    ]
    return [one for one in found if one.blocks], [one for one in covered if one.blocks]


def render(run: RunSamples, result: Result, survey: SurveyResult) -> str:
    lines = preamble(result.versions, result.hosts, emulated=result.emulated)
    for section in Told().sections(itertools.chain(*_sections(run, result, survey))):
        lines += ["", one_line(section.title), *block_lines(section.blocks)]
        lines = lines[:-1] if not lines[-1] else lines
    return "\n".join([*lines, "", *paragraph(result.headline), ""])


def _subject(header: Header, result: Result, losses: list[Finding]) -> str:
    first, lead = losses[0], lead_of(result, losses[0])
    base, new = (public_name(header, label) for label in (first.base, first.new))
    size = f", {change_of(name, lead.metrics[name])}" if (name := first.metric) else ""
    cause = first.metric and cause_in(findings.reasons_for(first, lead))
    more = f" (and {plural(len(losses) - 1, 'more finding')})" * bool(losses[1:])
    claim = f"libfabric {new} against {base}: {findings.title(result, first)}{size}{more}"
    return f"{claim}; likely cause: {cause}" if cause else claim


def _answer(header: Header, result: Result, survey: SurveyResult) -> str:
    """Word a survey that has neither a loss nor a suspect."""
    news = list(dict.fromkeys(cell.new for cell in result.cells))
    new = plural(len(news), "version") if news[1:] else public_name(header, news[0])
    answer = "no loss was found" if survey.answer is Answer.YES else "undecided"
    return f"libfabric {new} against {public_name(header, result.cells[0].base)}: {answer}"


def _to_reproduce(run: RunSamples, losses: list[Finding]) -> Section:
    header = run.header
    pairs = [([one.base, one.new], run.cells[one.lead], one.metric) for one in losses]
    labels = (label for sides, _, _ in pairs for label in sides)
    commands = [reproduction.measurement(header, *one) for one in pairs]
    commands = [*reproduction.additions(header, labels), *commands]
    opening = "With fabdiff installed, these commands repeat the losses, the gravest first:"
    return Section("To reproduce", [Paragraph(opening), *reproduction.for_anyone(commands)])


def document(run: RunSamples, result: Result, survey: SurveyResult, cells: Document) -> Document:
    """Tell each finding in a section. `cells` is the same run's document as a comparison."""
    header = run.header
    found, covered = _sections(run, result, survey)
    # These commands have the user's own names, so a reader gets others in their place.
    found = [
        Section(one.title, [block for block in one.blocks if not isinstance(block, Commands)])
        for one in found
    ]
    found.append(covered.pop())  # The coverage belongs with the answer.
    losses = [one for one in _told(survey) if one.verdict is not Verdict.BETTER]
    repeat = [_to_reproduce(run, losses[:_MOST_LISTED])] if losses else []
    leads = {one.lead for one in survey.findings}
    if losses:
        finding = _subject(header, result, losses)
    else:
        finding = cells.finding if survey.suspects else _answer(header, result, survey)
    return dataclasses.replace(
        cells,
        finding=finding,
        summary=[Paragraph(result.headline), *emulation(emulated=result.emulated)],
        entries=[dataclasses.replace(e, is_news=e.keys[0] in leads) for e in cells.entries],
        sections=[*found, *repeat, *covered, set_up(header)],
        opening=len(found),
    )


def render_briefly(result: Result, survey: SurveyResult) -> str:
    """Give the answer and what it rests on, where the run itself is not at hand."""
    blocks = [*_doubts(result, survey), *_coverage(result, survey)]
    return "\n".join([*paragraph(result.headline), *block_lines(blocks), ""])
