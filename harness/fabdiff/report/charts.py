"""Which charts a run gets, and their data."""

import math
import re
from collections.abc import Iterator, Sequence

from fabdiff.analysis import waits
from fabdiff.analysis.samples import RunSamples
from fabdiff.matrix.cells import Cell
from fabdiff.matrix.workloads import WAIT_SLEEPS
from fabdiff.report.gnuplot import Chart, Variable
from fabdiff.stats.medians import median_with_interval
from fabdiff.units import format_size

_CORES_BETWEEN_LABELS = 0.1
_INTERVALS = "Medians with 95% intervals (the range, under 6 starts)."
_PANEL_TITLES = {
    "cpu_cores": "CPU, both peers (cores)",
    "cpu_us_per_msg": "CPU, both peers (µs per message)",
    "syscalls_per_msg": "Syscalls per message",
    "latency_p50_us": "Median latency (µs)",
    "msgs_per_s": "Messages per second",
    "empty_wakeups_per_s": "Empty wake-ups per second",
}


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


def _common(run: RunSamples, title: str, method: str = _INTERVALS) -> dict[str, Variable]:
    header = run.header
    machines = " and ".join(f"{host.name} ({host.cpu})" for host in header.hosts)
    names = []
    for side in header.sides:
        release = header.versions[side.client].version.release
        plain = release in side.label or side.client != side.server
        names.append(side.label if plain else f"{side.label} ({release})")
    return {
        "heading": title + (" (emulated times)" if header.emulated else ""),
        "caption": f"On {machines}. {method}",
        "versions": names,
    }


def file_name(kind: str, label: str) -> str:
    return f"{kind}-{re.sub(r'[^a-z0-9]+', '-', label.lower().replace(' ', ''))}"


def _throughput_by_size(run: RunSamples) -> Iterator[Chart]:
    for label, cells in run.groups(("size", "wait", "spin")).items():
        sizes = sorted({int(cell.values["size"]) for cell in cells})
        if cells[0].workload.speed != "msgs_per_s" or len(sizes) < 2:
            continue
        names = list(dict.fromkeys(cell.wait_label for cell in cells))
        blocks = []
        for wait in names:
            points = [(int(c.values["size"]), c) for c in cells if c.wait_label == wait]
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
            "panels": names,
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
    for label, cells in run.groups(("wait", "spin")).items():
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
            "waits": [cell.wait_label for cell in cells],
        }
        yield Chart(file_name("waits", label), "cost-by-wait.gp", variables, blocks)


def _load_rows(loads: list[waits.Load]) -> list[Sequence[float]]:
    """A rate is labelled only where there is room: spinning stays at one cost."""
    rows: list[Sequence[float]] = []
    labelled = -math.inf
    for load in loads:
        has_room = abs(load.cores - labelled) > _CORES_BETWEEN_LABELS
        labelled = load.cores if has_room else labelled
        rows.append((load.cores, load.latency_us, load.rate, has_room))
    return rows or [[math.nan] * 4]


def _latency_by_cpu(run: RunSamples) -> Iterator[Chart]:
    for label, cells in waits.load_sweeps(run).items():
        by_side = {side.label: waits.curves(run, cells, side.label) for side in run.header.sides}
        names = list(dict.fromkeys(cell.wait_label for cell in cells))
        blocks = [
            (f"{side}, {wait}: cores, µs, rate, labelled", _load_rows(by_wait.get(wait, [])))
            for side, by_wait in by_side.items()
            for wait in names
        ]
        variables = _common(
            run,
            f"Latency against CPU as the load rises: {label}",
            "Medians, labelled in messages a second.",
        )
        variables |= {"panels": variables["versions"], "versions": names}
        yield Chart(file_name("load", label), "latency-by-cpu.gp", variables, blocks)


def charts_of(run: RunSamples) -> list[Chart]:
    return [*_latency_by_cpu(run), *_throughput_by_size(run), *_cost_by_wait(run)]
