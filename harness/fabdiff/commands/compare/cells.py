"""What is said of one cell, in any format."""

from collections.abc import Iterable, Iterator, Mapping

from fabdiff.analysis.explain import UNEXPLAINED
from fabdiff.analysis.headline import largest_unproven, metric_name, worst_hidden
from fabdiff.analysis.judging import NO_TRIALS
from fabdiff.analysis.result import (
    BusLoad,
    Calibration,
    CellResult,
    Floor,
    MetricResult,
)
from fabdiff.analysis.standing import Standing
from fabdiff.base.text import with_aside
from fabdiff.base.units import (
    format_change,
    format_count,
    format_number,
    format_rough_time,
    format_span,
)
from fabdiff.commands.compare import evidence, functions, reasons, scenarios
from fabdiff.model.catalogue import Value
from fabdiff.model.metrics import (
    COMMON_METRICS,
    FOOTPRINT_MARGINS,
    LONG_TWINS,
    PARSED_METRICS,
    PROGRAM_GATES,
    WORKS,
)
from fabdiff.model.version import RAW
from fabdiff.report.document import Block, Output, Paragraph, Table
from fabdiff.stats.verdicts import Verdict

_MOST_FILES = 4
_LONGEST_COLUMN_NAME = 12
_LARGE_BYTES = 4096
_ALSO_SHOWN = (
    "inline_share",
    "rnr_naks",
    "pcie_bytes_per_msg",
    "pcie_model_data_bytes_per_msg",
    "pcie_model_bytes_per_msg",
    "pcie_model_payload_reads_per_msg",
    "neighbour_",
    "alongside_",
)


def heading_row(base: str, new: str, *, exact: bool) -> list[str]:
    return ["", base, new, "change", "range" if exact else "95% interval", "pairs", "verdict"]


def column_names(cell: CellResult) -> tuple[str, str]:
    are_short = max(len(cell.base), len(cell.new)) <= _LONGEST_COLUMN_NAME
    return (cell.base, cell.new) if are_short else ("base", "new")


def wide_margin(metric: MetricResult) -> str | None:
    """Word a `same` that allows twice the figure or more, as an emulated time's does."""
    is_wide = metric.verdict is Verdict.SAME and metric.margin >= 1
    return f"within {1 + metric.margin:g}x" if is_wide else None


def standing(metric: MetricResult) -> str:
    return (wide_margin(metric) or metric.standing) if metric.standing else ""


def bytes_per_message(values: Mapping[str, Value], metric: str) -> int | None:
    """Give the size of a cell's messages, if this is their rate and is better read in bytes."""
    size = values.get("size")
    is_large = isinstance(size, int) and size >= _LARGE_BYTES
    return int(size or 0) if is_large and metric.endswith("msgs_per_s") else None


def is_news(cell: CellResult) -> bool:
    """Say whether a cell changed, failed, or shows a large change that is not proven."""
    is_proven = cell.verdict in (Verdict.WORSE, Verdict.FAILED, Verdict.BETTER)
    return is_proven or cell.suspect or bool(largest_unproven([cell]))


def metric_row(cell: CellResult, name: str) -> list[str]:
    """The new figure is the base's with the change applied; two medians need not agree with it."""
    metric, size = cell.metrics[name], bytes_per_message(cell.cell, name)
    title, base, new = metric_name(name, metric), metric.base, metric.new
    if base and metric.ratio:
        new = base * metric.ratio
    if size and base is not None and new is not None:
        title, base, new = f"{title}, as bytes/s", base * size, new * size
    is_steady = metric.low is not None and format_change(metric.low) == format_change(metric.high)
    return [
        title,
        *map(format_count if metric.exact else format_number, (base, new)),
        format_change(metric.ratio),
        "exact" if metric.exact and is_steady else format_span(metric.low, metric.high),
        str(metric.pairs),
        standing(metric),
    ]


def metric_rows(cell: CellResult, names: Iterable[str]) -> list[list[str]]:
    return [metric_row(cell, name) for name in names]


def figures(cell: CellResult, rows: list[list[str]]) -> list[Block]:
    heading = heading_row(*column_names(cell), exact=cell.exact)
    return [Table([heading, *rows], range(1, 6))] if rows else []


def was_timed(cell: CellResult) -> bool:
    return cell.has_pairs() and not cell.is_scenario


def way_of(cell: CellResult) -> str:
    return "in lockstep" if cell.exact else "in turns" if cell.turns else "separate starts"


def was_not_reached(cell: CellResult) -> bool:
    return cell.standing is Standing.NOT_MEASURED and (cell.reason or "").endswith(NO_TRIALS)


def _open_question(cell: CellResult) -> str | None:
    """Say how bad an undecided cell could still be.

    Only a suspect's time to a verdict can be foretold: any other change may lie at the margin.
    """
    gates = {name: gate for name, gate in cell.gates().items() if gate.seconds_to_decide}
    if (
        not gates
        or cell.unsteady
        or not (cell.standing.is_unknown or cell.standing is Standing.BOUNDED)
    ):
        return None
    if suspects := {name: gate for name, gate in gates.items() if gate.suspect}:
        name = min(suspects, key=lambda name: suspects[name].seconds_to_decide or 0)
        gate, advice = suspects[name], "Resume it with a larger --budget or --trials."
        is_far = (gate.harm() or (0, 0))[0] > (1 + gate.margin) ** 2
        more = format_rough_time(gate.seconds_to_decide or 0)
        needs = f": it needs about {more} more" if is_far else ""
        return f"{name} looks worse, but the run ended before that was proven{needs}. {advice}"
    if hidden := worst_hidden(cell):
        return f"At worst, {hidden[1]} could hide here."
    is_open = any(gate.standing is Standing.OPEN for gate in gates.values())
    return "Too few pairs to rule anything out." if is_open else None


def _is_quiet(cell: CellResult, name: str) -> bool:
    """Say whether a metric has nothing to add to a cell's speed, and so needs no row."""
    gate = cell.metrics[name]
    is_footprint = name in FOOTPRINT_MARGINS and gate.gate
    if not is_footprint or cell.gates().keys() <= FOOTPRINT_MARGINS.keys():
        return cell.repeats_another_gate(name)
    is_early = gate.standing is Standing.OPEN and gate.low is None
    return gate.standing in (Standing.SAME, Standing.NOT_WORSE) or (
        is_early and not _has_moved(name, gate)
    )


def _has_moved(name: str, gate: MetricResult) -> bool:
    is_small = max(gate.base or 0, gate.new or 0) < COMMON_METRICS[name].resolution
    return gate.severity() > 1 + gate.margin and not is_small


def shown(cell: CellResult) -> dict[str, MetricResult]:
    """Pick the gates, and then the device's, the workload's and the user's own figures."""
    measured = {
        name: metric
        for name, metric in cell.metrics.items()
        if metric.pairs and name != WORKS and not _is_quiet(cell, name)
    }
    extra = [
        name
        for name in measured
        if name.startswith(_ALSO_SHOWN)
        or name not in (*COMMON_METRICS, *PARSED_METRICS, *PROGRAM_GATES)
    ]
    if "pcie_bytes_per_msg" not in measured:
        # The model's figure without headers is there to stand beside the measured one.
        extra = [name for name in extra if name != "pcie_model_data_bytes_per_msg"]
    return {name: measured[name] for name in (*cell.gates(), *extra) if name in measured}


def _bus_line(load: BusLoad) -> str:
    def describe(which: str) -> str:
        share = f" ({load.pcie_link_share[which]:.1%} of the link)" if load.pcie_link_share else ""
        return f"{format_number(load.pcie_bytes_per_s[which])}B/s{share}"

    where = f"{load.host}, {load.direction.replace('_', ' ')}"
    return f"measured on {where}: {describe('new')}, was {describe('base')}"


def _calibration(name: str, found: Calibration) -> str:
    reach = ", ".join(
        f"{'nothing' if change is None else f'{change:.0%}'} in {format_rough_time(seconds)}"
        for seconds, change in found.detectable.items()
    )
    return f"{name} varies {found.noise:.1%} between starts. Changes within reach: {reach}."


def _floor(cell: CellResult, floor: Floor) -> str:
    if not floor.metrics:
        return f"not measured: {floor.reason}."
    parts = []
    for name, over in floor.metrics.items():
        ratios = {cell.base: over.base_ratio, cell.new: over.new_ratio}
        above = ", ".join(f"{k} is {format_change(r)}" for k, r in ratios.items() if r is not None)
        raw = f"{metric_name(name, cell.metrics[name])} {format_number(over.raw)}"
        parts.append(with_aside(raw, above))
    return f"with no libfabric, {'; '.join(parts)}."


def _wider_margins(cell: CellResult) -> Iterator[Block]:
    """Say why a gate is not called, where it moved by more than another gate's margin."""
    gates = {name: gate for name, gate in shown(cell).items() if gate.gate and not gate.emulated}
    usual = min((gate.margin for gate in cell.gates().values()), default=0)
    for name, gate in gates.items():
        is_called = gate.verdict in (Verdict.WORSE, Verdict.BETTER)
        if gate.margin > usual and gate.severity() > 1 + usual and not is_called:
            text = f"{name} counts only past {100 * gate.margin:g}%"
            if name in FOOTPRINT_MARGINS:
                least = f"{format_number(COMMON_METRICS[name].resolution)} {gate.unit}"
                text += f", and all its figures under {least} count as equal"
            yield Paragraph(f"{text}.", "margin", topic=("margin", name))


def _gaps(cell: CellResult) -> Iterator[Block]:
    """Say which gates have no figure, or one that is in doubt, and why."""
    by_reason: dict[str | None, list[str]] = {}
    for name, gate in cell.gates().items():
        if gate.missing and not cell.reason and cell.standing is not Standing.WORSE:
            by_reason.setdefault(gate.reason, []).append(name)
        elif not gate.pairs and not cell.reason and not gate.missing:
            yield Paragraph(f"{name}: {gate.reason}")
        elif gate.is_in_doubt:
            yield Paragraph(f"{name} is in doubt, since {gate.reason}.")
    for reason, names in by_reason.items():
        if reason == NO_TRIALS and set(names) <= set(LONG_TWINS.values()):
            yield Paragraph("Its long pair has not run. Resume it with a larger --budget.")
            continue
        yield Paragraph(
            f"{', '.join(names)} {'were' if names[1:] else 'was'} not measured: {reason}"
        )


def remarks(cell: CellResult) -> Iterator[Block]:
    if cell.reason:
        yield Paragraph(cell.reason)
    if cell.output:
        yield Output(cell.output)
    yield from scenarios.of_cell(cell)
    yield from evidence.blocks(cell)
    if cell.files:
        yield Paragraph(", ".join(cell.files[:_MOST_FILES]), "kept in the run's directory")
    yield from () if cell.is_scenario else _gaps(cell)
    for name, gate in shown(cell).items():
        if gate.calibration:
            yield Paragraph(_calibration(name, gate.calibration), "calibration")
    yield from _wider_margins(cell)
    yield from (Paragraph(_bus_line(load)) for load in cell.pcie)
    if cell.floor and RAW not in (cell.base, cell.new):
        yield Paragraph(_floor(cell, cell.floor), "floor")
    yield from (reasons.paragraph(why, cell.new) for why in cell.why if why.kind != UNEXPLAINED)
    if cell.why or cell.profile_was_asked:
        yield from functions.in_brief(
            cell.functions, column_names(cell), cell.verdict, was_asked=cell.profile_was_asked
        )
    yield from (Paragraph(note, "note") for note in (_open_question(cell), *cell.notes) if note)
