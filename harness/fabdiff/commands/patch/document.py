"""A patch check as a document. A pass is three lines, and the worst finding comes first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fabdiff.analysis.explain import UNEXPLAINED
from fabdiff.analysis.finding import Aspect, Finding
from fabdiff.analysis.gathering import changed_gates, lead_of
from fabdiff.analysis.headline import hiding
from fabdiff.analysis.mixing import is_mixed
from fabdiff.analysis.patch_result import LineCost, PatchResult, Unchecked
from fabdiff.analysis.patching import lines_of
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.survey_headline import claim
from fabdiff.base.text import listed, plural
from fabdiff.base.units import format_count
from fabdiff.commands.compare import cells, entries, evidence, reasons, scenarios
from fabdiff.commands.patch import annotations
from fabdiff.model.cells import MIXED_AXIS
from fabdiff.model.metrics import EXACT_METRICS
from fabdiff.model.patch import PatchMethod
from fabdiff.report import reproduction
from fabdiff.report.document import (
    Block,
    Document,
    Entry,
    Output,
    Paragraph,
    Section,
    Table,
    and_more,
)
from fabdiff.report.sections import emulation, public_name, set_up, untitled
from fabdiff.stats.verdicts import Verdict

_MOST_FILES, _MOST_NAMES, _MOST_CELLS, _MOST_REASONS = 12, 6, 4, 2
_UNCHECKED = "Not checked"
_HOW_TO_PASS = "If this code is checked in another way, list its path with --checked-elsewhere."
_NOT_IN_THE_COUNTS = "No count is worse, so suspect a layout, a barrier or a wait."
_RAISE_THE_VERSION = "If that is meant, raise the protocol's version in the same patch."


def _lines(rows: Sequence[LineCost], names: tuple[str, str]) -> Iterator[Block]:
    table = [
        [
            f"{row.file}:{row.line}",
            *map(format_count, (row.base, row.new)),
            format_count(row.new - row.base, "+"),
            "changed by the patch" if row.touched else "",
        ]
        for row in rows
    ]
    if table:
        yield Table([["instructions, by line", *names, "change", ""], *table], (1, 2, 3))


def _figures(finding: Finding, lead: CellResult) -> Iterator[Block]:
    gates = changed_gates(lead, finding.aspect, finding.verdict)
    yield from cells.figures(lead, cells.metric_rows(lead, gates))
    yield from _lines(lines_of(finding, lead), cells.column_names(lead))
    counts = [gate for name, gate in lead.gates().items() if name in EXACT_METRICS]
    if counts and all(gate.verdict is not Verdict.WORSE for gate in counts):
        yield Paragraph(_NOT_IN_THE_COUNTS, "why")
    elif finding.aspect is Aspect.CPU:
        telling = [why for why in lead.why if why.kind != UNEXPLAINED]
        yield from (reasons.paragraph(why, lead.new) for why in telling[:_MOST_REASONS])


def _failure(lead: CellResult) -> Iterator[Block]:
    yield Paragraph(f"{(lead.reason or '').removeprefix(f'{lead.new}: ').rstrip('.')}.", "what")
    yield from ([Output(lead.output)] if lead.output else ())
    yield from scenarios.program(lead.program)
    if is_mixed(lead):
        yield Paragraph(f"The {lead.cell[MIXED_AXIS]} was on {lead.base}. {_RAISE_THE_VERSION}")
    else:
        yield from evidence.blocks(lead)


def _finding(run: RunSamples, method: PatchMethod, result: Result, finding: Finding) -> Section:
    lead = lead_of(result, finding)
    more = len(finding.proven) - 1
    providers = dict.fromkeys(run.cells[key].provider.name for key in finding.proven)
    others = f", and {plural(more, 'more cell')}" if more else ""
    others += f" on {', '.join(providers)}" if len(providers) > 1 else ""
    blocks: list[Block] = [
        Paragraph(lead.label + others, "cell"),
        *(_figures(finding, lead) if finding.metric else _failure(lead)),
    ]
    names = method.reached.get(lead.id)
    if names and not any(row.touched for row in lines_of(finding, lead)):
        blocks.append(Paragraph(f"{listed(names, _MOST_NAMES)}.", "changed code that it runs"))
    # Only a whole check repeats a trial of memory, or times a cell beside its counts.
    is_counted = finding.metric in EXACT_METRICS
    again = reproduction.repetition(run.header, [lead.base, lead.new], lead.id, finding.metric)
    return Section(claim(finding, lead), blocks, again if is_counted else ())


def _unchecked(unchecked: Sequence[Unchecked]) -> list[Block]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one in unchecked:
        groups[one.file, one.reason].append(one.function or "its declarations")
    paragraphs = [
        Paragraph(f"{listed(names, _MOST_NAMES)} ({reason}).", file)
        for (file, reason), names in groups.items()
    ]
    return [*paragraphs[:_MOST_FILES], *and_more(paragraphs, _MOST_FILES, " files")]


def _undecided(result: Result) -> list[Block]:
    unknown = sorted((c for c in result.cells if c.standing.is_unknown), key=CellResult.rank)
    blocks: list[Block] = []
    for cell in unknown[:_MOST_CELLS]:
        text = cell.reason or hiding([cell], with_version=False) or cell.standing
        blocks += [Paragraph(text.removesuffix(f" ({cell.label})"), cell.label)]
        blocks += evidence.blocks(cell)
    return [*blocks, *and_more(unknown, _MOST_CELLS, " cells")]


def _reach(patch: PatchResult) -> Iterator[Block]:
    ran = [one for one in patch.functions if one.ran]
    functions = f"{len(ran):,} of {plural(len(patch.functions), 'changed function')}"
    if patch.share_of_lines is not None:
        lines = sum(one.statements for one in patch.functions)
        share = f"{round(patch.share_of_lines * lines):,} of {plural(lines, 'changed line')}"
        yield Paragraph(f"{share} ran ({patch.share_of_lines:.0%}), in {functions}.")
    elif patch.functions:
        yield Paragraph(f"{functions} ran.")
    elif not patch.unchecked:
        yield Paragraph("The changes lie outside functions, so the usual cells ran.")


def _lines_not_run(patch: PatchResult) -> list[Block]:
    by_file: dict[str, list[str]] = defaultdict(list)
    for function in (one for one in patch.functions if one.ran and one.lines):
        by_file[function.file] += map(str, function.lines)
    places = [Paragraph(listed(lines, 20), file) for file, lines in by_file.items()]
    return [*places[:_MOST_FILES], *and_more(places, _MOST_FILES, " files")]


def _work(run: RunSamples, result: Result) -> Paragraph:
    news = [run.of(cell.id, cell.new) for cell in result.cells]
    speeds = (c.metrics.get(run.cells[c.id].workload.speed or "") for c in result.cells)
    mixed = filter(is_mixed, result.cells)
    parts = {
        "counted": sum(bool(new.done["exact"]) for new in news),
        "checked for memory": sum(bool(new.done["memcheck"]) for new in news),
        "with old and new mixed": sum(bool(run.of(c.id, c.new).done["timing"]) for c in mixed),
        "timed": sum(bool(speed and speed.gate and speed.pairs) for speed in speeds),
    }
    return Paragraph(f"Cells: {', '.join(f'{n:,} {what}' for what, n in parts.items() if n)}.")


def _entries(run: RunSamples, result: Result, patch: PatchResult) -> Iterator[Entry]:
    leads = {finding.lead for finding in patch.findings}
    if result.cells:
        yield from (replace(e, is_news=e.keys[0] in leads) for e in entries.entries(run, result))
    for one in (one for one in patch.unchecked if not one.elsewhere):
        yield Entry(
            label=one.function or one.file,
            group=_UNCHECKED,
            verdict=Verdict.INCONCLUSIVE,
            headline=one.reason,
            blocks=_unchecked([one]),
            keys=[""],
            is_news=False,
            wording="did not run",
            is_unknown=True,
        )


def document(run: RunSamples, result: Result, patch: PatchResult) -> Document:
    header, method = run.header, run.header.method.patch or PatchMethod()
    missing = _unchecked([one for one in patch.unchecked if not one.elsewhere])
    answer = [
        Paragraph(result.headline),
        *(_reach(patch) if result.cells else ()),
        *([_work(run, result)] if result.trials else ()),
        *emulation(emulated=result.emulated),
    ]
    details = [
        *(_finding(run, method, result, finding) for finding in patch.findings),
        Section(_UNCHECKED, [*missing, Paragraph(_HOW_TO_PASS)] if missing else []),
        Section("Open", [] if patch.findings else _undecided(result)),
        Section("Checked elsewhere", _unchecked([u for u in patch.unchecked if u.elsewhere])),
        Section("Changed lines that did not run", _lines_not_run(patch)),
        Section("Notes", [*map(Paragraph, (*patch.remarks, *result.notes))]),
    ]
    base, new = (public_name(header, side.label) for side in header.sides)
    return Document(
        finding=f"libfabric {new} against {base}. {result.headline.rstrip('.')}",
        summary=answer[1:],
        sections=[set_up(header)],
        findings=details,
        list_entries=lambda: _entries(run, result, patch),
        group_order=entries.group_order(header),
        opening=untitled(answer),
        annotations=list(annotations.of_check(method, result, patch)),
    )
