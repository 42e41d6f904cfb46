"""A comparison's entries: one for each cell and version."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from fabdiff.analysis.explain import cause_in
from fabdiff.analysis.headline import change_of, metric_name, tally
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.standing import Standing
from fabdiff.base.text import plural, with_aside
from fabdiff.base.units import format_number
from fabdiff.commands.compare import cells, functions
from fabdiff.model.catalogue import CATALOGUE, Catalogue
from fabdiff.model.experiment import judged
from fabdiff.model.run import Header
from fabdiff.report import traffic
from fabdiff.report.document import Block, Entry, Paragraph, Section, Table
from fabdiff.report.sections import by_release
from fabdiff.stats.verdicts import Verdict

_MOST_ROUNDS = 100


def headline(cell: CellResult) -> str:
    if cell.failure == "gate" and cell.verdict is Verdict.FAILED:
        return "a gate could not be measured"
    if cell.search and cell.search.seeds:
        return plural(cell.search.seeds, "seed")
    if cell.is_scenario and (cell.failure or cell.standing.passes):
        return cell.failure or ("mended" if cell.verdict is Verdict.BETTER else "no new failure")
    if cell.verdict is Verdict.FAILED or not (name := cell.telling_gate()):
        return "not measured" if cell.verdict is not Verdict.FAILED else "did not run"
    gate = cell.metrics[name]
    return ", ".join(filter(None, [change_of(name, gate), cells.wide_margin(gate)]))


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
        Section("Other metrics", cells.figures(cell, cells.metric_rows(cell, others))),
        Section("Trials", list(_trials(run, cell))),
    ]


def _caption(versions: list[CellResult]) -> str:
    """Give one cell's standing, or the tally of its versions' standings."""
    ways = dict.fromkeys(cells.way_of(cell) for cell in versions if cells.was_timed(cell))
    return with_aside(tally(versions) if versions[1:] else versions[0].standing, ", ".join(ways))


def entry(cell: CellResult, versions: list[CellResult], catalogue: Catalogue = CATALOGUE) -> Entry:
    """Make the entry of one version in a cell. `versions` are all of that cell's results."""
    rows, way = cells.metric_rows(cell, cells.shown(cell)), cells.way_of(cell)
    remarks = list(cells.remarks(cell))
    measured = [Paragraph(way, "measured", topic=way)] if cells.was_timed(cell) else []
    # Text describes only the traffic that changed, and counts the unreached cells in one note.
    is_described = "provider" in cell.cell and any(map(cells.is_news, versions))
    described = [traffic.paragraph(cell.cell, catalogue)] if is_described else []
    return Entry(
        label=cell.label,
        group=f"{cell.new} against {cell.base}",
        verdict=cell.standing.verdict,
        headline=headline(cell),
        blocks=[*cells.figures(cell, rows), *measured, *remarks],
        keys=[cell.id],
        wording=cell.standing,
        is_unknown=cell.standing.is_unknown,
        caption=_caption(versions),
        rows=rows,
        version=cell.new,
        remarks=described if cells.was_not_reached(cell) else [*described, *remarks],
    )


def _traffic(run: RunSamples, result: Result, cell: CellResult) -> Iterator[Block]:
    if not run.header.is_imported:
        yield traffic.paragraph(cell.cell, run.header.catalogue)
    start = run.cells[cell.id].start
    if use := next((use for use in result.programs if use.program == start and use.text), None):
        yield Paragraph(use.text or "", "it runs", topic=("use", start))


def _change_in(cell: CellResult) -> tuple[str | None, ...]:
    return cell.id, cell.standing, cell.failure, cause_in(cell.why)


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


def worst_first(result: Result) -> list[CellResult]:
    ranked = sorted(result.cells, key=CellResult.rank)
    # Where every cell passes, a gain is what a reader wants to hear of first.
    if ranked[0].standing.passes:
        ranked.sort(key=lambda cell: cell.verdict is not Verdict.BETTER)
    return ranked


def entries(run: RunSamples, result: Result) -> Iterator[Entry]:
    ranked = worst_first(result)
    by_id: dict[str, list[CellResult]] = {}
    for cell in ranked:
        by_id.setdefault(cell.id, []).append(cell)
    # With several versions, a change is news only in the one that has it worst.
    first = {_change_in(cell): cell for cell in reversed(ranked)}
    for cell in ranked:
        plain = entry(cell, by_id[cell.id], run.header.catalogue)
        yield replace(
            plain,
            blocks=[*_traffic(run, result, cell), *plain.blocks],
            details=functools.partial(_details, run, cell),
            is_news=first[_change_in(cell)] is cell and cells.is_news(cell),
        )
    yield from [_torn_trial()] * result.unread_trials


def group_order(header: Header) -> list[str]:
    return [f"{side.label} against {header.sides[0].label}" for side in judged(by_release(header))]
