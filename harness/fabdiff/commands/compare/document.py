"""A comparison as a document."""

from collections.abc import Iterator

from fabdiff.analysis.explain import cause_in
from fabdiff.analysis.headline import change_of, hiding, largest_unproven, tally
from fabdiff.analysis.judging import NO_TRIALS
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.standing import Standing
from fabdiff.base.text import plural, with_aside
from fabdiff.base.units import format_rough_time
from fabdiff.commands.compare import cells, entries, programs, reasons
from fabdiff.model.experiment import judged
from fabdiff.model.program_cells import UNNAMED, cell_of
from fabdiff.model.run import Header
from fabdiff.model.trial import CRASHES, HANGS
from fabdiff.report import reproduction
from fabdiff.report.document import Block, Commands, Document, Paragraph, Section, Table
from fabdiff.report.sections import by_release, emulation, public_name, set_up, untitled, what_ran
from fabdiff.stats.verdicts import Verdict

_RULE = (
    "A change is called only if it is past its margin ({}), with at most a 1% chance of a false "
    "alarm in the whole run."
)
_EXACT_RULE = (
    "The figures are counted under callgrind, with the ranks in lockstep. A change is called only "
    "if it is past its margin ({})."
)


def _where(result: Result, cell: CellResult) -> str:
    """Say where a change shows. A known cause tells a maintainer more than the cell's label."""
    alike = sum(c.standing == cell.standing and c.new == cell.new for c in result.cells) - 1
    cause = cause_in(cell.why) if cell.verdict is not Verdict.FAILED else None
    provider = cause and cell.cell.get("provider")
    where = f"on {provider}" if provider else f"in {cell.label}"
    uses = (use for use in result.programs if cell.label.startswith(use.program))
    if usage := next((use.usage for use in uses if use.usage), None):
        own = f"{cell.label}, ".removeprefix(f"{UNNAMED}, ").removesuffix(", ")
        where = with_aside(f"in a user's program on {usage.provider}", own)
    if alike:
        where += f" (and in {plural(alike, 'more cell')})"
    return f"{where}; likely cause: {cause}" if cause else where


def _without_a_verdict(header: Header, result: Result, base: str) -> str:
    """Word a run in which nothing is proven or suspected, which need not mean no change."""
    if seen := largest_unproven(result.cells):
        cell, name = seen
        change = f"{change_of(name, cell.metrics[name])} in {cell.label}"
        relation = "may be better than" if cell.metrics[name].has_gained else "may differ from"
        return f"libfabric {public_name(header, cell.new)} {relation} {base}, unproven: {change}"
    sides = judged(header.sides)
    only = f"libfabric {public_name(header, sides[0].label)}"
    who = f"{plural(len(sides), 'libfabric version') if sides[1:] else only} against {base}"
    if not any(cell.has_pairs() for cell in result.cells):
        return f"{who}: nothing could be measured"
    if any(cell.standing.is_unknown for cell in result.cells):
        return f"{who}: not known yet ({tally(result.cells)})"
    return f"{who}: nothing is worse ({tally(result.cells)})"


def _halves(header: Header, cell: CellResult) -> str | None:
    """Name the two versions of a cell's new side, if that is a mixed pair."""
    side = header.side_in(cell_of(cell.cell, header.catalogue), header.side(cell.new))
    client, server = (header.versions[name].version for name in (side.client, side.server))
    if client.release != server.release:
        return f"{client.release} as client and {server.release} as server"
    return f"{client.name} as client and {server.name} as server" if client != server else None


def _mixed_pairs_that_work(header: Header, result: Result) -> Iterator[Block]:
    """Whether two versions can talk is known long before their speed is."""
    for side in (side for side in judged(header.sides) if side.client != side.server):
        own = [cell for cell in result.cells if cell.new == side.label]
        own = [cell for cell in own if cell.standing is not Standing.UNSUPPORTED]
        if own and all(cell.has_pairs() and not (cell.failure or cell.unsteady) for cell in own):
            yield Paragraph(f"The mixed pair {side.label} works: none of its trials failed.")


def finding(header: Header, result: Result, worst: CellResult) -> str:
    base, new = (public_name(header, label) for label in (worst.base, worst.new))
    change, where = entries.headline(worst), _where(result, worst)
    how = f" ({worst.failure})" if worst.failure in (*HANGS, *CRASHES) else ""
    if worst.standing is Standing.FAILED and (halves := _halves(header, worst)):
        return f"libfabric {halves} cannot talk: a trial failed{how} {where}"
    if worst.standing is Standing.FAILED or (worst.suspect and (worst.unsteady or worst.search)):
        return f"libfabric {new} against {base}: a trial failed{how} {where}"
    if worst.suspect:
        return f"libfabric {new} looks worse than {base}, unproven: {change} {where}"
    if worst.verdict in (Verdict.WORSE, Verdict.BETTER) and not worst.standing.is_unknown:
        return f"libfabric {new} is {worst.verdict} than {base}: {change} {where}"
    return _without_a_verdict(header, result, base)


def _versions_table(header: Header, ranked: list[CellResult]) -> Table:
    rows = [[f"against {ranked[0].base}", "cells", "largest change"]]
    for side in judged(by_release(header)):
        if own := [cell for cell in ranked if cell.new == side.label]:
            rows.append([side.label, tally(own), entries.headline(own[0])])
    return Table(rows, right=(2,))


def _totals(result: Result) -> str:
    took = f"{plural(result.trials, 'trial')} in {format_rough_time(result.seconds)}"
    unread = f", and {result.unread_trials} cut short on disk" if result.unread_trials else ""
    return f"{tally(result.cells)}; {took}{unread}."


def _summary(header: Header, result: Result, ranked: list[CellResult]) -> Iterator[Block]:
    """Say what the finding leaves out: how the other cells stand, and what could still hide."""
    sides = judged(header.sides)
    who = plural(len(sides), "version") if sides[1:] else sides[0].label
    count = len(ranked) // len(sides)
    cells_run = f"{count:,} cells (kinds of traffic)" if count > 1 else "1 cell (kind of traffic)"
    said = f"fabdiff compared {who} with {ranked[0].base} in {cells_run}: {_totals(result)}"
    hidden = hiding(result.cells, with_version=bool(sides[1:]))
    yield Paragraph(f"{said} {hidden[0].upper()}{hidden[1:]}." if hidden else said)
    yield from _mixed_pairs_that_work(header, result)
    if sides[1:]:
        yield _versions_table(header, ranked)
    yield from emulation(emulated=header.emulated)


def _notes(result: Result) -> Iterator[Block]:
    yield from programs.remarks(result.programs)
    for advice in result.advice:
        yield Paragraph(f"On {advice.version} ({advice.cells}), {advice.text}", "which wait")
    yield from map(reasons.possible, result.causes)
    yield from (Paragraph(note, "note") for note in result.notes)
    if unreached := sum(map(cells.was_not_reached, result.cells)):
        yield Paragraph(f"In {plural(unreached, 'cell')}, {NO_TRIALS}.", "note")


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


def _heading(results: list[CellResult]) -> list[str]:
    first = results[0]
    new = first.new if all(cell.new == first.new for cell in results) else "new"
    return cells.heading_row(first.base, new, exact=first.exact)


def document(run: RunSamples, result: Result) -> Document:
    header, ranked, notes = run.header, entries.worst_first(result), list(_notes(result))
    sections = [Section("Notes", [*notes, _rule(result)])]
    if not header.is_imported:  # Saved output tells nothing of its set-up.
        sections = [_to_reproduce(run, result, ranked[0]), set_up(header), *sections]
    versions = {side.label: result.versions.get(side.label, "") for side in by_release(header)}
    return Document(
        finding=finding(header, result, ranked[0]),
        summary=list(_summary(header, result, ranked)),
        sections=sections,
        list_entries=lambda: entries.entries(run, result),
        group_order=entries.group_order(header),
        heading=_heading(ranked),
        opening=untitled(
            [Paragraph(result.headline), *_mixed_pairs_that_work(header, result)],
            what_ran(versions, result.hosts, emulated=result.emulated),
        ),
        closing=untitled([*notes, Paragraph(_totals(result))]),
    )


def of_cell(cell: CellResult) -> Document:
    """Give one cell's table alone, as a test shows it."""
    entry = entries.entry(cell, [cell])
    return Document(entry.headline, list_entries=lambda: [entry], heading=_heading([cell]))
