"""Which charts a run gets, and their data."""

import math
import re
from collections.abc import Iterator, Sequence

from fabdiff.analysis.samples import RunSamples
from fabdiff.matrix.cells import Cell
from fabdiff.matrix.workloads import WAIT_SLEEPS
from fabdiff.report.gnuplot import Chart, Variable
from fabdiff.stats.medians import median_with_interval
from fabdiff.units import format_size

_PANEL_TITLES = {
    "cpu_cores": "CPU, both peers (cores)",
    "cpu_us_per_msg": "CPU, both peers (µs per message)",
    "syscalls_per_msg": "Syscalls per message",
    "latency_p50_us": "Median latency (µs)",
    "msgs_per_s": "Messages per second",
    "empty_wakeups_per_s": "Empty wake-ups per second",
}


def _groups(run: RunSamples, along: Sequence[str]) -> dict[str, list[Cell]]:
    """Measured cells that differ only in the axes `along`, by the label that they share."""
    groups: dict[str, list[Cell]] = {}
    for cell in run.cells.values():
        if any(run.of(cell.id, side.label).series for side in run.header.sides):
            groups.setdefault(cell.label(without=along), []).append(cell)
    return groups


def _rows(
    run: RunSamples, side: str, metric: str, points: Sequence[tuple[float, Cell]]
) -> list[Sequence[float]]:
    """x, median, low, high. gnuplot needs a row in every block, so none gives one of NaN."""
    rows: list[Sequence[float]] = [
        (x, *median_with_interval(series.values))
        for x, cell in points
        if (series := run.of(cell.id, side).series.get(metric))
    ]
    return rows or [[math.nan] * 4]


def _common(run: RunSamples, title: str) -> dict[str, Variable]:
    header = run.header
    machines = " and ".join(f"{host.name} ({host.cpu})" for host in header.hosts)
    names = []
    for side in header.sides:
        release = header.versions[side.client].version.release
        plain = release in side.label or side.client != side.server
        names.append(side.label if plain else f"{side.label} ({release})")
    return {
        "heading": title + (" (emulated times)" if header.emulated else ""),
        "caption": f"On {machines}. Medians with 95% intervals (the range, under 6 starts).",
        "versions": names,
    }


def file_name(kind: str, label: str) -> str:
    return f"{kind}-{re.sub(r'[^a-z0-9]+', '-', label.lower().replace(' ', ''))}"


def _wait_label(cell: Cell) -> str:
    spin = cell.changed.get("spin")
    return f"{cell.values['wait']} {spin}" if spin else str(cell.values["wait"])


def _throughput_by_size(run: RunSamples) -> Iterator[Chart]:
    for label, cells in _groups(run, ("size", "wait", "spin")).items():
        sizes = sorted({int(cell.values["size"]) for cell in cells})
        if cells[0].workload.speed != "msgs_per_s" or len(sizes) < 2:
            continue
        waits = list(dict.fromkeys(map(_wait_label, cells)))
        blocks = []
        for wait in waits:
            points = [(int(c.values["size"]), c) for c in cells if _wait_label(c) == wait]
            points.sort(key=lambda point: point[0])
            blocks += [
                (
                    f"{wait}, {side.label}: bytes, Gbit/s, low, high",
                    _rows(run, side.label, "gbit_per_s", points),
                )
                for side in run.header.sides
            ]
        variables: dict[str, Variable] = {
            **_common(run, f"Throughput by size: {label}"),
            "panels": waits,
            "sizes": sizes,
            "size_names": [format_size(size) for size in sizes],
        }
        yield Chart(file_name("throughput", label), "throughput-by-size.gp", variables, blocks)


def _panel_metrics(cell: Cell) -> list[str]:
    if cell.workload.speed is None:
        return ["cpu_cores", "empty_wakeups_per_s", "latency_p50_us"]
    # At a fixed rate, cores say directly what the wait costs.
    cpu = "cpu_cores" if "rate" in cell.values else "cpu_us_per_msg"
    return [cpu, "syscalls_per_msg", cell.workload.speed]


def _cost_by_wait(run: RunSamples) -> Iterator[Chart]:
    for label, cells in _groups(run, ("wait", "spin")).items():
        cells.sort(key=lambda cell: list(WAIT_SLEEPS).index(str(cell.values["wait"])))
        points = [(float(x), cell) for x, cell in enumerate(cells, 1)]
        sides = [side.label for side in run.header.sides]
        metrics = [
            metric
            for metric in _panel_metrics(cells[0])
            if any(metric in run.of(cell.id, side).series for cell in cells for side in sides)
        ]
        blocks = [
            (f"{metric}, {side}: wait, median, low, high", _rows(run, side, metric, points))
            for metric in metrics
            for side in sides
        ]
        variables = _common(run, f"What each wait costs and buys: {label}") | {
            "panels": [_PANEL_TITLES[metric] for metric in metrics],
            "waits": [_wait_label(cell) for cell in cells],
        }
        yield Chart(file_name("waits", label), "cost-by-wait.gp", variables, blocks)


def charts_of(run: RunSamples) -> list[Chart]:
    return [*_throughput_by_size(run), *_cost_by_wait(run)]
