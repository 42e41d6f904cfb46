"""The verdict table."""

from itertools import groupby

from fabdiff.analysis.result import BusLoad, Calibration, CellResult, MetricResult, Result
from fabdiff.metrics import METRICS
from fabdiff.report.layout import align, paragraph, printable
from fabdiff.stats.verdicts import Verdict
from fabdiff.store.hosts import Host
from fabdiff.units import format_change, format_number, format_rough_time, plural

_ORDER = (
    Verdict.WORSE,
    Verdict.FAILED,
    Verdict.BETTER,
    Verdict.INCONCLUSIVE,
    Verdict.SAME,
    Verdict.UNSUPPORTED,
)

_OWN_FIGURES = {name for name, metric in METRICS.items() if metric.workload}
_ALSO_SHOWN = (
    "inline_share",
    "rnr_naks",
    "pcie_bytes_per_msg",
    "pcie_model_data_bytes_per_msg",
    "pcie_model_bytes_per_msg",
    "pcie_model_payload_reads_per_msg",
    "neighbour_",
    "alongside_",
    "event:",
)


def describe_host(host: Host) -> str:
    facts = [host.cpu, host.kernel and f"Linux {host.kernel}"]
    facts += [f"{role} on CPU {cpus}" for role, cpus in host.peer_cpus.items()]
    for nic in {(nic.device, nic.port): nic for nic in host.peer_nics.values()}.values():
        details = [nic.link_layer, nic.rate, nic.mtu and f"MTU {nic.mtu}"]
        details += [nic.firmware and f"firmware {nic.firmware}"]
        link = nic.card.link if nic.card else None
        details += [f"PCIe {link.gigatransfers:g} GT/s x{link.width}"] if link else []
        facts.append(f"{nic.device} port {nic.port} ({', '.join(map(str, filter(None, details)))})")
    return f"{host.name}: {', '.join(filter(None, facts))}"


def _metric_row(name: str, metric: MetricResult) -> list[str]:
    span = f"{format_change(metric.low)} to {format_change(metric.high)}"
    return [
        f"  {name}{' (modelled)' if metric.modelled else ' (emulated)' if metric.emulated else ''}",
        format_number(metric.base),
        format_number(metric.new),
        format_change(metric.ratio),
        "-" if metric.low is None else span,
        str(metric.pairs),
        metric.verdict if metric.gate else "",
    ]


def _open_question(cell: CellResult) -> str | None:
    """How bad an undecided cell could still be, and what it would cost to know."""
    gates = {name: gate for name, gate in cell.gates().items() if gate.seconds_to_decide}
    if cell.verdict is not Verdict.INCONCLUSIVE or not gates:
        return None
    bounded = {name: harm for name, gate in gates.items() if (harm := gate.harm())}
    suspects = [name for name, (least, _) in bounded.items() if least > 1 + gates[name].margin]
    waits = {name: gate.seconds_to_decide or 0 for name, gate in gates.items()}
    if suspects:
        name = min(suspects, key=waits.__getitem__)
        return (
            f"{name} looks worse, but a run with many gates asks for more evidence: "
            f"about {format_rough_time(waits[name])} more."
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


def _shown(cell: CellResult) -> dict[str, MetricResult]:
    """The gates, and then the device's figures and the user's own, which get no verdict here."""
    measured = {name: metric for name, metric in cell.metrics.items() if metric.pairs}
    extra = [name for name in measured if name.startswith(_ALSO_SHOWN) or name in _OWN_FIGURES]
    if "pcie_bytes_per_msg" not in measured:
        # The model's figure without headers is there to stand beside the measured one.
        extra = [name for name in extra if name != "pcie_model_data_bytes_per_msg"]
    return {name: measured[name] for name in (*cell.gates(), *extra) if name in measured}


def _bus_line(load: BusLoad) -> str:
    def describe(which: str) -> str:
        share = f" ({load.pcie_link_share[which]:.1%} of the link)" if load.pcie_link_share else ""
        return f"{format_number(load.pcie_bytes_per_s[which])}B/s{share}"

    where = f"{load.host}, {load.direction.replace('_', ' ')}"
    return f"  measured on {where}: {describe('new')}, was {describe('base')}"


def _calibration(name: str, found: Calibration) -> str:
    reach = ", ".join(
        f"{'nothing' if change is None else f'{change:.0%}'} in {format_rough_time(seconds)}"
        for seconds, change in found.detectable.items()
    )
    return f"{name} varies {found.noise:.1%} between starts. Changes within reach: {reach}."


def _remarks(cell: CellResult) -> list[str]:
    lines = paragraph(cell.reason, "  ") if cell.reason else []
    lines += [f"  | {line}" for line in printable(cell.output or "").splitlines()]
    for name, gate in cell.gates().items():
        if not gate.pairs and not cell.reason and not name.startswith("pcie_bytes"):
            lines += paragraph(f"{name}: {gate.reason}", "  ")
        if gate.calibration:
            lines += paragraph(_calibration(name, gate.calibration), "  calibration: ")
    lines += map(_bus_line, cell.pcie)
    for why in cell.why:
        lines += paragraph(why.text, "  why: ")
    for note in filter(None, [_open_question(cell), *cell.notes]):
        lines += paragraph(note, "  note: ")
    return lines


def comparison(cells: list[CellResult]) -> list[str]:
    cells = sorted(cells, key=lambda cell: _ORDER.index(cell.verdict))
    shown = [_shown(cell) for cell in cells]
    rows = [["", cells[0].base, cells[0].new, "change", "95% interval", "pairs", "verdict"]]
    rows += [_metric_row(name, gate) for gates in shown for name, gate in gates.items()]
    table = iter(align(rows, right=range(1, 6)))
    lines = [next(table)]
    for cell, gates in zip(cells, shown, strict=True):
        lines.append(f"{cell.label}: {cell.verdict}")
        lines += [next(table) for _ in gates] + _remarks(cell)
    return lines


def summary(result: Result) -> str:
    tally = result.tally()
    counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in _ORDER if tally[verdict])
    return f"{counts}; {plural(result.trials, 'trial')} in {format_rough_time(result.seconds)}."


def preamble(versions: dict[str, str], hosts: list[Host]) -> list[str]:
    lines = [line for name, what in versions.items() for line in paragraph(what, f"{name}: ")]
    return lines + [line for host in hosts for line in paragraph(describe_host(host), "on ")]


def render(result: Result) -> str:
    lines = preamble(result.versions, result.hosts)
    for _, cells in groupby(result.cells, key=lambda cell: cell.new):
        lines += ["", *comparison(list(cells))]
    lines.append("")
    for advice in result.advice:
        lines += paragraph(f"On {advice.version} ({advice.cells}), {advice.text}", "which wait: ")
    for cause in result.causes:
        lines += paragraph(f"On {cause.new}: {cause.text}", "possible cause: ")
    lines += [line for note in result.notes for line in paragraph(note, "note: ")]
    return "\n".join([*lines, summary(result), ""])
