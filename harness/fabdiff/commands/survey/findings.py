"""What is said of one finding, in any format."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from fabdiff.analysis.explain import SETTINGS_KINDS, UNEXPLAINED, memory
from fabdiff.analysis.finding import Aspect, Finding
from fabdiff.analysis.gathering import changed_gates, lead_of
from fabdiff.analysis.headline import change_of
from fabdiff.analysis.judging import AFTER_OTHER_TRAFFIC
from fabdiff.analysis.plain_terms import in_plain_terms
from fabdiff.analysis.result import CellResult, Result, Why
from fabdiff.analysis.survey_headline import claim
from fabdiff.base.text import plural
from fabdiff.base.units import format_change, format_size
from fabdiff.commands.compare import cells as of_cell
from fabdiff.commands.compare import evidence, functions, reasons, scenarios
from fabdiff.model.catalogue import AXES, Value
from fabdiff.model.metrics import STARTUP_PARTS
from fabdiff.model.run import Header
from fabdiff.report import traffic
from fabdiff.report.document import Block, Output, Paragraph

_MOST_WORKLOADS = 6
_MOST_REASONS = 2
_OF_MESSAGES = (Aspect.SPEED, Aspect.CPU)


def title(result: Result, finding: Finding) -> str:
    return claim(finding, lead_of(result, finding))


def in_brief(result: Result, finding: Finding) -> str:
    lead, name = lead_of(result, finding), finding.metric or ""
    more = len(finding.proven) + len(finding.alike) - 1
    others = f", and alike in {plural(more, 'more cell')}" if more else ""
    size = in_plain_terms(lead, name) if name else "so too"
    return f"{claim(finding, lead)}: {size} in {lead.label}{others}."


def _values(axis: str, values: Iterable[Value]) -> str:
    words = (format_size(int(value)) if axis == "size" else str(value) for value in sorted(values))
    return f"{axis} {', '.join(words)}"


def _borders(shown: set[Value], clear: set[Value]) -> set[Value]:
    """Keep the clear numbers that lie next to one at which the change shows."""
    ordered = sorted(shown | clear)
    beside = {end for pair in itertools.pairwise(ordered) if shown & {*pair} for end in pair}
    return {value for value in clear if value in beside or isinstance(value, str)}


def _span(shown: Sequence[CellResult], clear: Sequence[CellResult]) -> str:
    """Say at which values of one workload's axes a change shows, and at which it never does."""
    seen, absent = [], []
    for axis in shown[0].cell:
        values = {cell.cell[axis] for cell in shown if axis in cell.cell}
        others = {cell.cell[axis] for cell in clear if _differs_only_in(cell, shown, axis)} - values
        is_plain = axis != "wait" and (axis not in AXES or values == {AXES[axis].default})
        if axis not in ("workload", "provider", "endpoint") and (others or not is_plain):
            seen.append(_values(axis, values))
        absent += [_values(axis, _borders(values, others))] if others else []
    return "; ".join(seen) + (f". Not with {'; '.join(absent)}" if absent else "")


def _differs_only_in(cell: CellResult, shown: Sequence[CellResult], axis: str) -> bool:
    """The window of a survey's cell follows from its size, and so is no difference beside it."""
    free = {axis, "window"} if axis == "size" else {axis}
    return axis in cell.cell and any(
        all(other.cell.get(name) == value for name, value in cell.cell.items() if name not in free)
        for other in shown
    )


def _largest(cells: Sequence[CellResult], finding: Finding) -> str:
    gates = [
        (gate.severity(), change_of(name, gate))
        for cell in cells
        for name, gate in changed_gates(cell, finding.aspect, finding.verdict).items()
        if not cell.repeats_another_gate(name)
    ]
    return f"the largest change is {max(gates)[1]}. " if gates else ""


def _extent(finding: Finding, cells: dict[str, CellResult]) -> Iterator[Block]:
    shown = [cells[key] for key in dict.fromkeys([finding.lead, *finding.proven, *finding.alike])]
    by_workload: dict[str, list[CellResult]] = {}
    for cell in shown:
        by_workload.setdefault(str(cell.cell["workload"]), []).append(cell)
    count = f"{plural(len(finding.proven), 'cell')} proven"
    count += f", and {len(finding.alike):,} more that look alike" if finding.alike else ""
    if finding.aspect in (Aspect.MEMORY, Aspect.STARTUP) or len(by_workload) > 2 * _MOST_WORKLOADS:
        ratios = sorted(
            r
            for c in shown
            if finding.metric in c.metrics and (r := c.metrics[finding.metric].ratio)
        )
        middle = f", by a median of {format_change(ratios[len(ratios) // 2])}" if ratios[1:] else ""
        names = (
            ", ".join(by_workload)
            if len(by_workload) <= _MOST_WORKLOADS
            else plural(len(by_workload), "workload")
        )
        yield Paragraph(f"{count}, in {names}{middle}.", "extent")
        return
    yield Paragraph(f"{count}.", "extent")
    for workload, own in list(by_workload.items())[:_MOST_WORKLOADS]:
        clear = [cells[key] for key in finding.clear if cells[key].cell["workload"] == workload]
        sure = "" if any(cell.id in finding.proven for cell in own) else " (unproven)"
        largest = _largest(own, finding) if shown[1:] else ""
        yield Paragraph(f"{largest}Seen with {_span(own, clear)}.", f"in {workload}{sure}")
    if others := list(by_workload)[_MOST_WORKLOADS:]:
        yield Paragraph(f"{', '.join(others)}.", "also in")


def reasons_for(finding: Finding, lead: CellResult) -> list[Why]:
    """Pick the lead's reasons that can explain this finding. Only settings fit every aspect."""
    kinds = ("environment",) if finding.aspect is Aspect.STARTUP else (*SETTINGS_KINDS, memory.KIND)
    if finding.aspect in _OF_MESSAGES:
        return [why for why in lead.why if why.kind not in (UNEXPLAINED, memory.KIND)]
    return [why for why in lead.why if why.kind in kinds]


def _figures(finding: Finding, lead: CellResult) -> Iterator[Block]:
    if not finding.metric:
        yield Paragraph(lead.reason or "")
        yield from ([Output(lead.output)] if lead.output else ())
        yield from scenarios.program(lead.program)
        yield from evidence.blocks(lead)
        yield from (Paragraph(note) for note in lead.notes if " failed " in note)
        return
    names = [finding.metric]
    if finding.aspect is Aspect.STARTUP:
        names += [name for part in STARTUP_PARTS if (name := f"startup_{part}_ms") in lead.metrics]
    yield from of_cell.figures(lead, of_cell.metric_rows(lead, names))
    for why in reasons_for(finding, lead)[:_MOST_REASONS]:
        yield reasons.paragraph(why, lead.new)
    if finding.aspect in _OF_MESSAGES:
        yield from functions.in_brief(lead.functions, of_cell.column_names(lead), finding.verdict)


def blocks(header: Header, result: Result, finding: Finding) -> list[Block]:
    lead = lead_of(result, finding)
    pair = finding.base, finding.new
    cells = {c.id: c for c in (*result.cells, *result.steps) if (c.base, c.new) == pair}
    return [
        Paragraph(lead.label, "cell"),
        traffic.paragraph(lead.cell, header.catalogue),
        *_figures(finding, lead),
        *([Paragraph(AFTER_OTHER_TRAFFIC)] if lead.only_after_other_traffic else []),
        *(() if lead.is_scenario else _extent(finding, cells)),
    ]
