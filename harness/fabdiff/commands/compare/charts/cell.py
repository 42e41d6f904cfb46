"""Charts of one cell, with every version."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from fabdiff.analysis.details import Details
from fabdiff.analysis.samples import RunSamples
from fabdiff.model.cells import Cell
from fabdiff.report import chart_parts
from fabdiff.report.chart_parts import BARS, NO_ROWS, Rows, file_name, titles
from fabdiff.report.gnuplot import Block, Chart, Variable

_MOST_SYSCALLS = 8
_FEWEST_LATENCIES = 20
_POINTS_PER_NINE = 10
_MOST_NINES = 6


def _bars(
    kind: str, cell: Cell, variables: dict[str, Variable], panels: dict[str, Rows]
) -> Iterator[Chart]:
    blocks: list[Block] = [
        (f"{k}: version, median, low, high, median", v) for k, v in panels.items()
    ]
    variables |= {"rows": variables["versions"], "panels": list(panels)}
    if panels:
        yield Chart(file_name(kind, cell.label()), "bars.gp", variables, blocks, about=[cell.id])


def _across_versions(run: RunSamples, cell: Cell) -> Iterator[Chart]:
    gates = {
        run.metrics[gate]: rows
        for gate in run.header.gates_of(cell)
        if (rows := chart_parts.by_version(run, cell, gate))
    }
    method = "Exact counts." if run.header.config.exact else BARS
    variables = titles(run, [cell], f"Versions side by side: {cell.label()}", method)
    variables |= {
        "units": [f"{gate.unit}; {gate.direction} is better" for gate in gates],
        "same_scale": False,
    }
    panels = {g.name + (" (modelled)" if g.modelled else ""): rows for g, rows in gates.items()}
    yield from _bars("versions", cell, variables, panels)


def _starts(run: RunSamples, cell: Cell, gate: str) -> Iterator[Chart]:
    metric = run.metrics[gate]
    block = chart_parts.dots(
        [run.of(cell.id, side.label).values(gate) for side in run.header.sides]
    )
    name = gate + (" (modelled)" if metric.modelled else "")
    method = "Each dot is one fresh start of all ranks, the earliest at the top of its row."
    variables = titles(run, [cell], f"{name} in every start: {cell.label()}", method)
    variables |= {
        "rows": variables["versions"],
        "unit": f"{metric.unit}; {metric.direction} is better",
    }
    if block[1]:
        name = file_name("starts", cell.label())
        yield Chart(name, "starts.gp", variables, [block], about=[cell.id])


def _syscalls(run: RunSamples, cell: Cell) -> Iterator[Chart]:
    seen = {name for side in run.header.sides for name in run.of(cell.id, side.label).series}
    calls = {
        n: chart_parts.by_version(run, cell, n) for n in sorted(seen) if n.startswith("syscall:")
    }
    peaks = Counter(
        {name: max((row[1] for row in rows), default=0) for name, rows in calls.items()}
    )
    panels = {
        name.removeprefix("syscall:"): calls[name]
        for name, peak in peaks.most_common(_MOST_SYSCALLS)
        if peak > max(peaks.values()) / 500
    }
    method = f"The commonest, of all ranks. {BARS}"
    variables = titles(run, [cell], f"Syscalls by name: {cell.label()}", method, counts=True)
    variables |= {
        "units": [f"calls per {'message' if cell.workload.speed else 'second'}"] * len(panels),
        "same_scale": True,
    }
    yield from _bars("syscalls", cell, variables, panels)


def _pcie(run: RunSamples, cell: Cell) -> Iterator[Chart]:
    names = {
        "NIC reads memory (measured)": "pcie_device_read_bytes_per_msg",
        "CPU writes to NIC (measured)": "pcie_mmio_write_bytes_per_msg",
        "NIC writes memory (measured)": "pcie_device_write_bytes_per_msg",
        "To the NIC (modelled)": "pcie_model_to_device_bytes_per_msg",
        "To the host (modelled)": "pcie_model_to_host_bytes_per_msg",
    }
    panels = {
        k: rows for k, name in names.items() if (rows := chart_parts.by_version(run, cell, name))
    }
    method = f"All hosts together. Modelled bytes include headers. {BARS}"
    title = f"PCIe traffic by direction: {cell.label()}"
    variables = titles(run, [cell], title, method, counts=True)
    variables |= {
        "units": ["bytes per message"] * len(panels),
        "same_scale": True,
    }
    yield from _bars("pcie", cell, variables, panels)


def _percentiles(buckets: Counter[int]) -> Rows:
    if buckets.total() < _FEWEST_LATENCIES:
        return NO_ROWS
    edges, counts = np.array(sorted(buckets.items())).T
    last = min(math.log10(counts.sum()), _MOST_NINES)
    nines = np.arange(0, last, 1 / _POINTS_PER_NINE)
    places = np.searchsorted(counts.cumsum(), (1 - 10**-nines) * counts.sum())
    return list(zip(nines, edges[places] / 1e3, strict=True))


def _latencies(run: RunSamples, details: Details, cell: Cell) -> Iterator[Chart]:
    blocks: list[Block] = [
        (f"{side.label}: nines, µs", _percentiles(details.latencies[cell.id, side.label]))
        for side in run.header.sides
    ]
    method = "The messages of all starts together, on the clients' clocks."
    variables = titles(run, [cell], f"Latency distribution: {cell.label()}", method)
    if any(rows is not NO_ROWS for _, rows in blocks):
        name = file_name("latency", cell.label())
        yield Chart(name, "latency-distribution.gp", variables, blocks, about=[cell.id])


def charts(run: RunSamples, details: Details, cell: Cell, gate: str) -> Iterator[Chart]:
    """Yield a cell's charts. `gate` is the metric whose single starts are shown."""
    if (first := run.sharing_trials_with(cell))[1:] and cell is not first[0]:
        # A program's rows share their counts, and its chart by size has their medians.
        yield from _starts(run, cell, gate)
        return
    yield from _across_versions(run, cell)
    if run.header.config.exact:
        return
    yield from _starts(run, cell, gate)
    yield from _syscalls(run, cell)
    yield from _pcie(run, cell)
    yield from _latencies(run, details, cell)
