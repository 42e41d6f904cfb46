"""A comparison as a document."""

import functools
from collections.abc import Iterator

from fabdiff.analysis.headline import change_of, metric_name
from fabdiff.analysis.result import NOT_MEASURED, NOT_WORSE, PARTLY_MEASURED, CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.text import plural
from fabdiff.base.units import format_number
from fabdiff.commands.compare import cells, functions, text
from fabdiff.model.run import Header, judged
from fabdiff.report.document import Block, Commands, Document, Entry, Paragraph, Section, Table
from fabdiff.report.sections import public_name, reproduction, set_up
from fabdiff.stats.verdicts import Verdict

_NEWS = (Verdict.WORSE, Verdict.FAILED, Verdict.BETTER)
_MOST_ROUNDS = 100
_RULE = (
    "A change is called only if it is past the margin, with at most a 1% chance of a false "
    "alarm in the whole run. Each change is the median over pairs of fresh starts."
)
_EXACT_RULE = (
    "The figures are counted under callgrind, with the ranks in lockstep. A change is called only "
    "if it is past the margin."
)


def _headline(cell: CellResult) -> str:
    if cell.failure == "gate" and cell.verdict is Verdict.FAILED:
        return "a gate could not be measured"
    if cell.verdict is Verdict.FAILED or not (name := cell.telling_gate()):
        return "not measured" if cell.verdict is not Verdict.FAILED else "did not run"
    return change_of(name, cell.metrics[name])


def _finding(header: Header, result: Result, worst: CellResult) -> str:
    base, new = (public_name(header, label) for label in (worst.base, worst.new))
    alike = sum(c.standing() == worst.standing() and c.new == worst.new for c in result.cells) - 1
    where = f"in {worst.label}" + (f" (and {plural(alike, 'more cell')})" if alike else "")
    match worst.standing():
        case Verdict.WORSE | Verdict.BETTER:
            return f"libfabric {new} is {worst.verdict} than {base}: {_headline(worst)} {where}"
        case Verdict.FAILED:
            return f"libfabric {new} against {base}: a trial failed {where}"
        case _ if worst.suspect:
            return f"libfabric {new} looks worse than {base}, unproven: {_headline(worst)} {where}"
        case _ if not any(cell.has_pairs() for cell in result.cells):
            return f"libfabric {new} against {base}: nothing could be measured"
    tally = result.tally()
    more = len(judged(header.sides))
    others = f"libfabric {new}" if more == 1 else plural(more, "libfabric version")
    listed = (Verdict.SAME, NOT_WORSE, Verdict.INCONCLUSIVE, PARTLY_MEASURED, NOT_MEASURED)
    counts = [f"{tally[standing]} {standing}" for standing in listed if tally[standing]]
    return f"{others} against {base}: no change was shown ({', '.join(counts)})"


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


def _entry(run: RunSamples, cell: CellResult) -> Entry:
    way = [Paragraph(cells.way_of(cell), "measured")] * cell.has_pairs()
    return Entry(
        label=cell.label,
        group=f"{cell.new} against {cell.base}",
        verdict=Verdict.SAME if cell.standing() == NOT_WORSE else cell.verdict,
        headline=_headline(cell),
        blocks=[*_figures(cell, list(cells.shown(cell))), *way, *cells.remarks(cell)],
        keys=[cell.id],
        details=functools.partial(_details, run, cell),
        is_news=cell.verdict in _NEWS or cell.suspect,
        wording=cell.standing() if cell.standing() != cell.verdict else None,
        is_unknown=cell.suspect or cell.lacks_a_gate(),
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
        wording=NOT_MEASURED,
        is_unknown=True,
    )


def document(run: RunSamples, result: Result) -> Document:
    header, ranked = run.header, sorted(result.cells, key=CellResult.rank)
    worst = ranked[0]
    rule = _EXACT_RULE if result.exact else _RULE
    repeat = reproduction(
        header, [worst.base, worst.new], run.cells[worst.id], worst.telling_gate()
    )
    sections = [
        Section("Notes", text.run_remarks(result)),
        set_up(header),
        Section(
            "To reproduce",
            [
                Paragraph("The first cell:"),
                repeat,
                Paragraph("The whole run was:"),
                Commands([header.command]),
            ],
        ),
    ]
    # Saved output tells nothing of its set-up.
    sections = sections[:1] if header.is_imported else sections
    return Document(
        finding=_finding(header, result, worst),
        summary=[Paragraph(result.headline), Paragraph(f"Cells: {text.summary(result)} {rule}")],
        entries=[_entry(run, cell) for cell in ranked] + [_torn_trial()] * result.unread_trials,
        sections=[section for section in sections if section.blocks],
    )
