"""A comparison as a document."""

import functools
from collections.abc import Iterator

from fabdiff.analysis.explain import cause_in
from fabdiff.analysis.headline import change_of, hiding, largest_unproven, metric_name, tally
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.standing import Standing
from fabdiff.base.text import plural
from fabdiff.base.units import format_number
from fabdiff.commands.compare import cells, functions, text
from fabdiff.model.experiment import judged
from fabdiff.model.program_cells import UNNAMED
from fabdiff.model.run import Header
from fabdiff.report import reproduction, traffic
from fabdiff.report.document import Block, Commands, Document, Entry, Paragraph, Section, Table
from fabdiff.report.sections import by_release, emulation, public_name, set_up
from fabdiff.stats.verdicts import Verdict

_MOST_ROUNDS = 100
_RULE = (
    "A change is called only if it is past its margin ({}), with at most a 1% chance of a false "
    "alarm in the whole run."
)
_EXACT_RULE = (
    "The figures are counted under callgrind, with the ranks in lockstep. A change is called only "
    "if it is past its margin ({})."
)


def _headline(cell: CellResult) -> str:
    if cell.failure == "gate" and cell.verdict is Verdict.FAILED:
        return "a gate could not be measured"
    if cell.verdict is Verdict.FAILED or not (name := cell.telling_gate()):
        return "not measured" if cell.verdict is not Verdict.FAILED else "did not run"
    gate = cell.metrics[name]
    return ", ".join(filter(None, [change_of(name, gate), cells.wide_margin(gate)]))


def _where(result: Result, cell: CellResult) -> str:
    """Say where a change shows. A known cause tells a maintainer more than the cell's label."""
    alike = sum(c.standing == cell.standing and c.new == cell.new for c in result.cells) - 1
    cause = cause_in(cell.why) if cell.verdict is not Verdict.FAILED else None
    provider = cause and cell.cell.get("provider")
    where = f"on {provider}" if provider else f"in {cell.label}"
    uses = (use for use in result.programs if cell.label.startswith(use.program))
    if usage := next((use.usage for use in uses if use.usage), None):
        own = f"{cell.label}, ".removeprefix(f"{UNNAMED}, ").removesuffix(", ")
        where = f"in a user's program on {usage.provider}" + f" ({own})" * bool(own)
    where += f" (and in {plural(alike, 'more cell')})" * bool(alike)
    return f"{where}; likely cause: {cause}" if cause else where


def _without_a_verdict(header: Header, result: Result, base: str) -> str:
    """Word a run in which nothing is proven or suspected, which need not mean no change."""
    if seen := largest_unproven(result.cells):
        cell, name = seen
        change = f"{change_of(name, cell.metrics[name])} in {cell.label}"
        return (
            f"libfabric {public_name(header, cell.new)} may differ from {base}, unproven: {change}"
        )
    sides = judged(header.sides)
    one = f"libfabric {public_name(header, sides[0].label)}"
    who = f"{plural(len(sides), 'libfabric version') if sides[1:] else one} against {base}"
    if not any(cell.has_pairs() for cell in result.cells):
        return f"{who}: nothing could be measured"
    if any(cell.standing.is_unknown for cell in result.cells):
        return f"{who}: undecided ({tally(result.cells)})"
    return f"{who}: nothing is worse ({tally(result.cells)})"


def _finding(header: Header, result: Result, worst: CellResult) -> str:
    base, new = (public_name(header, label) for label in (worst.base, worst.new))
    where = _where(result, worst)
    how = f" ({worst.failure})" if worst.failure in ("hang", "crash", "unresponsive") else ""
    if worst.standing is Standing.FAILED or (worst.suspect and worst.unsteady):
        return f"libfabric {new} against {base}: a trial failed{how} {where}"
    if worst.suspect:
        return f"libfabric {new} looks worse than {base}, unproven: {_headline(worst)} {where}"
    if worst.verdict in (Verdict.WORSE, Verdict.BETTER) and not worst.standing.is_unknown:
        return f"libfabric {new} is {worst.verdict} than {base}: {_headline(worst)} {where}"
    return _without_a_verdict(header, result, base)


def _versions_table(header: Header, ranked: list[CellResult]) -> Table:
    rows = [[f"against {ranked[0].base}", "cells", "largest change"]]
    for side in judged(by_release(header)):
        if own := [cell for cell in ranked if cell.new == side.label]:
            rows.append([side.label, tally(own), _headline(own[0])])
    return Table(rows, right=(2,))


def _summary(header: Header, result: Result, ranked: list[CellResult]) -> Iterator[Block]:
    """Say what the finding leaves out: how the other cells stand, and what could still hide."""
    sides = judged(header.sides)
    who = plural(len(sides), "version") if sides[1:] else sides[0].label
    count = len(ranked) // len(sides)
    cells_run = f"{count:,} cells (kinds of traffic)" if count > 1 else "1 cell (kind of traffic)"
    said = f"fabdiff compared {who} with {ranked[0].base} in {cells_run}: {text.summary(result)}"
    hidden = hiding(result.cells, with_version=bool(sides[1:]))
    yield Paragraph(f"{said} {hidden[0].upper()}{hidden[1:]}." if hidden else said)
    if sides[1:]:
        yield _versions_table(header, ranked)
    yield from emulation(emulated=header.emulated)


def _figures(cell: CellResult, names: list[str]) -> list[Block]:
    rows = [cells.metric_row(cell, name) for name in names]
    heading = cells.heading_row(*cells.column_names(cell), exact=cell.exact)
    return [Table([heading, *rows], cells.FIGURE_COLUMNS)] if rows else []


def _trials(run: RunSamples, cell: CellResult) -> Iterator[Block]:
    """Tabulate the trials, with a row for each round and two columns for each gate."""
    columns = {
        f"{metric_name(name, gate)}, {title}": series.by_round()
        for name, gate in cell.gates().items()
        for title, side in zip(cells.column_names(cell), (cell.base, cell.new), strict=True)
        if (series := run.of(cell.id, side).series.get(name))
    }
    rounds = sorted({number for values in columns.values() for number in values})
    rows = [
        [str(number), *(format_number(values.get(number)) for values in columns.values())]
        for number in rounds[:_MOST_ROUNDS]
    ]
    if rows:
        yield Table([["round", *columns], *rows], range(1, len(columns) + 1))
    if rounds[_MOST_ROUNDS:]:
        yield Paragraph(f"The first {_MOST_ROUNDS} of {len(rounds):,} rounds.")


def _syscalls(run: RunSamples, cell: CellResult) -> Iterator[Block]:
    calls = sorted(cell.syscalls.items(), key=lambda item: -max(item[1].values()))
    rows = [[name, format_number(n["base"]), format_number(n["new"])] for name, n in calls]
    per = "message" if run.cells[cell.id].workload.speed else "second"
    if rows:
        yield Table([[f"mean calls per {per}", *cells.column_names(cell)], *rows], (1, 2))


def _details(run: RunSamples, cell: CellResult) -> list[Section]:
    shown = cells.shown(cell)
    others = [name for name, metric in cell.metrics.items() if metric.pairs and name not in shown]
    return [
        Section("Functions", functions.whole(cell.functions, cells.column_names(cell))),
        Section("Syscalls", list(_syscalls(run, cell))),
        Section("Other metrics", _figures(cell, others)),
        Section("Trials", list(_trials(run, cell))),
    ]


def _traffic(run: RunSamples, result: Result, cell: CellResult) -> Iterator[Block]:
    if not run.header.is_imported:
        yield traffic.paragraph(cell.cell, run.header.catalogue)
    start = run.cells[cell.id].start
    if use := next((use for use in result.programs if use.program == start and use.text), None):
        yield Paragraph(use.text or "", "it runs", topic=("use", start))


def _change_in(cell: CellResult) -> tuple[str | None, ...]:
    return cell.id, cell.standing, cell.failure, cause_in(cell.why)


def _entry(run: RunSamples, result: Result, cell: CellResult, *, is_first: bool) -> Entry:
    way = cells.way_of(cell)
    blocks = [*_traffic(run, result, cell), *_figures(cell, list(cells.shown(cell)))]
    blocks += [Paragraph(way, "measured", topic=way)] * cell.has_pairs()
    return Entry(
        label=cell.label,
        group=f"{cell.new} against {cell.base}",
        verdict=cell.standing.verdict,
        headline=_headline(cell),
        blocks=[*blocks, *cells.remarks(cell)],
        keys=[cell.id],
        details=functools.partial(_details, run, cell),
        is_news=is_first and cells.is_news(cell),
        wording=cell.standing,
        is_unknown=cell.standing.is_unknown,
    )


def _torn_trial() -> Entry:
    text = "The last line of trials.jsonl was cut short. Resume the run to repeat that trial."
    return Entry(
        label="the last trial",
        group="trials.jsonl",
        verdict=Verdict.INCONCLUSIVE,
        headline="cut short on disk",
        blocks=[Paragraph(text)],
        keys=[""],
        is_news=False,
        wording=Standing.NOT_MEASURED,
        is_unknown=True,
    )


def _rule(result: Result) -> Paragraph:
    margins = sorted({gate.margin for cell in result.cells for gate in cell.gates().values()})
    listed = " or ".join(f"{1 + m:g}x" if m >= 1 else f"{100 * m:g}%" for m in margins)
    return Paragraph((_EXACT_RULE if result.exact else _RULE).format(listed), "verdicts")


def _to_reproduce(run: RunSamples, result: Result, cell: CellResult) -> Section:
    header, labels = run.header, [cell.base, cell.new]
    measured = run.cells[cell.id]
    command = reproduction.measurement(header, labels, measured, cell.telling_gate())
    blocks = [
        Paragraph(f'With fabdiff installed, these commands repeat the cell "{cell.label}":'),
        *reproduction.for_anyone([*reproduction.additions(header, labels), command]),
    ]
    likes = (use.like for use in result.programs if use.program == measured.start)
    if like := next(filter(None, likes), None):
        sides = command[: 2 + len(labels)]
        instead = "Without the program, try the built-in traffic that is most like it:"
        blocks.append(Paragraph(instead, topic=("like", measured.start)))
        blocks.append(Commands([[*sides, *like.split()]]))
    return Section("To reproduce", blocks)


def document(run: RunSamples, result: Result) -> Document:
    header, ranked = run.header, sorted(result.cells, key=CellResult.rank)
    # Where every cell passes, a gain is what a reader wants to hear of first.
    if ranked[0].standing.passes:
        ranked.sort(key=lambda cell: cell.verdict is not Verdict.BETTER)
    worst = ranked[0]
    sections = [Section("Notes", [*text.run_remarks(result), _rule(result)])]
    if not header.is_imported:  # Saved output tells nothing of its set-up.
        sections = [_to_reproduce(run, result, worst), set_up(header), *sections]
    # With several versions, a change is news only in the one that has it worst.
    first = {_change_in(cell): cell for cell in reversed(ranked)}
    entries = [_entry(run, result, c, is_first=first[_change_in(c)] is c) for c in ranked]
    return Document(
        finding=_finding(header, result, worst),
        summary=list(_summary(header, result, ranked)),
        entries=entries + [_torn_trial()] * result.unread_trials,
        sections=sections,
        group_order=[f"{side.label} against {worst.base}" for side in judged(by_release(header))],
    )
