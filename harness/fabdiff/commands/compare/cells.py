"""What is said of one cell, in any format."""

from collections.abc import Iterator

from fabdiff.analysis.result import SUSPECT, BusLoad, Calibration, CellResult, Floor, MetricResult
from fabdiff.base.units import format_change, format_number, format_rough_time
from fabdiff.model.metrics import COMMON_METRICS
from fabdiff.model.version import RAW
from fabdiff.report.document import Block, Output, Paragraph
from fabdiff.stats.verdicts import Verdict

FIGURE_COLUMNS = range(1, 6)
_MOST_FILES = 4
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


def metric_name(name: str, metric: MetricResult) -> str:
    return name + (" (modelled)" if metric.modelled else " (emulated)" if metric.emulated else "")


def heading_row(base: str, new: str) -> list[str]:
    return ["", base, new, "change", "95% interval", "pairs", "verdict"]


def metric_row(name: str, metric: MetricResult) -> list[str]:
    span = f"{format_change(metric.low)} to {format_change(metric.high)}"
    return [
        metric_name(name, metric),
        format_number(metric.base),
        format_number(metric.new),
        format_change(metric.ratio),
        "-" if metric.low is None else span,
        str(metric.pairs),
        SUSPECT if metric.suspect else metric.verdict if metric.gate else "",
    ]


def was_not_reached(cell: CellResult) -> bool:
    return cell.verdict is Verdict.INCONCLUSIVE and not cell.has_pairs()


def _open_question(cell: CellResult) -> str | None:
    """Say how bad an undecided cell could still be, and what it would cost to know."""
    gates = {name: gate for name, gate in cell.gates().items() if gate.seconds_to_decide}
    if not cell.is_undecided() or not gates:
        return None
    bounded = {name: harm for name, gate in gates.items() if (harm := gate.harm())}
    suspects = [name for name, gate in gates.items() if gate.suspect]
    waits = {name: gate.seconds_to_decide or 0 for name, gate in gates.items()}
    if suspects:
        name = min(suspects, key=waits.__getitem__)
        return (
            f"{name} looks worse, but the run ended before that was proven: it needs about "
            f"{format_rough_time(waits[name])} more. Resume it with a larger --budget or --trials."
        )
    more = f"Deciding needs about {format_rough_time(max(waits.values()))} more."
    if not bounded:
        return f"Too few pairs to rule anything out. {more}"
    name = max(bounded, key=lambda name: bounded[name][1])
    gate = gates[name]
    if bounded[name][1] <= 1 + gate.margin and len(bounded) == len(gates):
        return f"Not worse, but an improvement could hide here. {more}"
    worst = gate.low if gate.more_is_better else gate.high
    return f"Up to {format_change(worst)} in {name} could hide here. {more}"


def shown(cell: CellResult) -> dict[str, MetricResult]:
    """Pick the gates, and then the device's, the workload's and the user's own figures."""
    measured = {name: metric for name, metric in cell.metrics.items() if metric.pairs}
    extra = [
        name for name in measured if name.startswith(_ALSO_SHOWN) or name not in COMMON_METRICS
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
    figures = []
    for name, over in floor.metrics.items():
        ratios = {cell.base: over.base_ratio, cell.new: over.new_ratio}
        above = ", ".join(f"{k} is {format_change(r)}" for k, r in ratios.items() if r is not None)
        raw = f"{metric_name(name, cell.metrics[name])} {format_number(over.raw)}"
        figures.append(f"{raw} ({above})" if above else raw)
    return f"with no libfabric, {'; '.join(figures)}."


def remarks(cell: CellResult) -> Iterator[Block]:
    if cell.reason:
        yield Paragraph(cell.reason)
    if cell.output:
        yield Output(cell.output)
    if cell.files:
        yield Paragraph(", ".join(cell.files[:_MOST_FILES]), "kept in the run's directory")
    for name, gate in cell.gates().items():
        if not gate.pairs and not cell.reason:
            yield Paragraph(f"{name}{' was not measured' * gate.missing}: {gate.reason}")
        if gate.calibration:
            yield Paragraph(_calibration(name, gate.calibration), "calibration")
    yield from (Paragraph(_bus_line(load)) for load in cell.pcie)
    if cell.floor and RAW not in (cell.base, cell.new):
        yield Paragraph(_floor(cell, cell.floor), "floor")
    yield from (Paragraph(why.text, "why") for why in cell.why)
    yield from (Paragraph(note, "note") for note in (_open_question(cell), *cell.notes) if note)
