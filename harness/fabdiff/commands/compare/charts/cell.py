"""Charts of one cell, with every version."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from fabdiff.analysis.details import Details
from fabdiff.analysis.finding import Aspect, aspect_of
from fabdiff.analysis.samples import RunSamples
from fabdiff.commands.compare.cells import bytes_per_message
from fabdiff.model.cells import Cell
from fabdiff.report import chart_parts
from fabdiff.report.chart_parts import BARS, NO_ROWS, Rows, file_name, titles
from fabdiff.report.gnuplot import Block, Chart, Variable
from fabdiff.report.sections import by_release

_MOST_SYSCALLS = 8
_FEWEST_LATENCIES = 20
_POINTS_PER_NINE = 10
_MOST_NINES = 6
_LEAST_DIFFERENCE = 0.05


def _differ(panels: dict[str, Rows]) -> bool:
    """Say whether the versions' bars differ visibly in any panel, on one scale for all."""
    medians = [[row[1] for row in rows] for rows in panels.values() if rows]
    longest = max(map(max, medians), default=0)
    return any(max(bars) - min(bars) > _LEAST_DIFFERENCE * longest for bars in medians)


def _scale_and_unit(run: RunSamples, cell: Cell, name: str) -> tuple[int, str]:
    metric, size = run.metrics[name], bytes_per_message(cell.values, name)
    return size or 1, f"{'bytes/s' if size else metric.axis_unit}; {metric.direction} is better"


def _bars(
    kind: str, cell: Cell, variables: dict[str, Variable], panels: dict[str, Rows]
) -> Iterator[Chart]:
    blocks: list[Block] = [
        (f"{k}: version, median, low, high, median", v) for k, v in panels.items()
    ]
    variables |= {"rows": variables["versions"], "panels": list(panels)}
    if any(rows[1:] for rows in panels.values()):
        yield Chart(file_name(kind, cell.label()), "bars.gp", variables, blocks, about=[cell.id])


def across_versions(run: RunSamples, cell: Cell) -> Iterator[Chart]:
    gates = {
        run.metrics[gate]: rows
        for gate in run.header.gates_of(cell)
        if (rows := chart_parts.by_version(run, cell, gate, _scale_and_unit(run, cell, gate)[0]))
    }
    method = BARS if run.header.is_timed else "Exact counts."
    variables = titles(run, [cell], f"Versions side by side: {cell.label()}", method)
    variables |= {
        "units": [_scale_and_unit(run, cell, gate.name)[1] for gate in gates],
        "same_scale": False,
    }
    panels = {g.name + (" (modelled)" if g.modelled else ""): rows for g, rows in gates.items()}
    yield from _bars("versions", cell, variables, panels)


def _starts(run: RunSamples, cell: Cell, gate: str) -> Iterator[Chart]:
    metric, (scale, unit) = run.metrics[gate], _scale_and_unit(run, cell, gate)
    block = chart_parts.dots(
        [scale * run.of(cell.id, side.label).values(gate) for side in by_release(run.header)]
    )
    name = gate + (" (modelled)" if metric.modelled else "")
    method = "Each dot is one fresh start of all ranks, the earliest at the top of its row."
    variables = titles(run, [cell], f"{name} in every start: {cell.label()}", method)
    variables |= {
        "rows": variables["versions"],
        "unit": unit,
    }
    if len({row[0] for row in block[1]}) > 1:
        name = file_name("starts", cell.label())
        yield Chart(name, "starts.gp", variables, [block], about=[cell.id])


def _syscalls(run: RunSamples, cell: Cell) -> Iterator[Chart]:
    seen = {name for side in by_release(run.header) for name in run.of(cell.id, side.label).series}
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
    if _differ(panels):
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
    if _differ(panels):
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
        for side in by_release(run.header)
    ]
    method = "The messages of all starts together, on the clients' clocks."
    variables = titles(run, [cell], f"Latency distribution: {cell.label()}", method)
    if len({tuple(rows) for _, rows in blocks if rows is not NO_ROWS}) > 1:
        name = file_name("latency", cell.label())
        yield Chart(name, "latency-distribution.gp", variables, blocks, about=[cell.id])


def charts(run: RunSamples, details: Details, cell: Cell, gate: str) -> Iterator[Chart]:
    """Yield a cell's charts. `gate` is the metric whose single starts are shown."""
    if (first := run.sharing_trials_with(cell))[1:] and cell is not first[0]:
        # A program's rows share their counts, and its chart by size has their medians.
        yield from _starts(run, cell, gate)
        return
    # Of two versions, the single starts show all that their medians do.
    if run.header.sides[2:] or not run.header.is_timed:
        yield from across_versions(run, cell)
    if not run.header.is_timed:
        return
    yield from _starts(run, cell, gate)
    if aspect_of(gate) not in (Aspect.SPEED, Aspect.CPU):  # The rest are about messages.
        return
    yield from _syscalls(run, cell)
    yield from _pcie(run, cell)
    yield from _latencies(run, details, cell)
