"""What is said of scenarios: a failed program, and what a search found beside its findings."""

from collections.abc import Iterator, Sequence

from fabdiff.analysis.result import CellResult
from fabdiff.analysis.scenario_result import Fault, Program
from fabdiff.analysis.survey_headline import FAILING
from fabdiff.base.text import plural
from fabdiff.model.scenario import WHOLE
from fabdiff.report.document import Block, Output, Paragraph, and_more

_MOST_CALLS, _MOST_FAULTS = 12, 5


def program(found: Program | None) -> Iterator[Block]:
    if not found:
        return
    how = "shrunk until no part can be left out"
    if not found.is_smallest:
        how = "whole" if found.keep == WHOLE else "shrunk as far as there was time"
    which = "" if found.keep == WHOLE else f"; --set keep={found.keep} runs only this"
    alike = f" {plural(found.seeds, 'seed')} failed in this way." if found.seeds > 1 else ""
    yield Paragraph(f"{how}{which}.{alike}", "program")
    more = (line.text for line in and_more(found.calls, _MOST_CALLS, ", which the JSON has"))
    lines = [f"set-up: {found.setup}", *found.calls[:_MOST_CALLS], *more]
    yield Output("\n".join(lines), is_evidence=True)


def _fault(fault: Fault) -> str:
    does = FAILING.get(fault.failure, "fails")
    what = f"{does} in {fault.what}" if fault.failure == "crash" else fault.what
    seeds = f"seed {fault.seed}" + (f" and {fault.seeds - 1:,} more" if fault.seeds > 1 else "")
    return f"{what if fault.what else does} ({seeds})"


def _faults(faults: Sequence[Fault]) -> str:
    commonest = sorted(faults, key=lambda fault: -fault.seeds)
    more = (line.text for line in and_more(faults, _MOST_FAULTS))
    return "; ".join([*map(_fault, commonest[:_MOST_FAULTS]), *more])


def faults_of(cell: CellResult, place: str = "") -> Iterator[Block]:
    if not (search := cell.search):
        return
    for lead, faults in (
        (f"only {cell.new} failed{place}, unproven", search.doubts),
        (f"both versions fail{place}", search.shared),
        (f"{cell.new} fails{place}, where {cell.base} is no better", search.excused),
        (f"{cell.new} mends{place}", search.mended),
    ):
        if faults:
            yield Paragraph(f"{_faults(faults)}.", lead)


def of_cell(cell: CellResult) -> Iterator[Block]:
    yield from program(cell.program)
    if cell.search and cell.search.seeds:
        own = " What they found is in the cells that name a seed." if cell.search.found else ""
        yield Paragraph(f"Both versions ran {plural(cell.search.seeds, 'seed')}.{own}")
    yield from faults_of(cell)


def of_searches(cells: Sequence[CellResult]) -> list[Block]:
    """Sum up a survey's searches."""
    searches = [(cell, cell.search) for cell in cells if cell.search and cell.search.seeds]
    places = {cell.id: f"{cell.cell['provider']} ({cell.cell['endpoint']})" for cell, _ in searches}
    counts = {places[cell.id]: search.seeds for cell, search in searches}
    ran = ", ".join(f"{seeds:,} on {place}" for place, seeds in counts.items())
    faults = (block for cell, _ in searches for block in faults_of(cell, f" on {places[cell.id]}"))
    opening = Paragraph(f"Random programs of correct calls ran on each version: {ran}.")
    return [opening, *faults] if searches else []
