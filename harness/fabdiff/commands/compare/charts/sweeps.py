"""Charts of several cells that differ in size, wait or rate."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fabdiff.analysis import waits
from fabdiff.analysis.details import Details
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.units import format_size
from fabdiff.model.cells import Cell
from fabdiff.model.program_cells import ProgramCell
from fabdiff.report.chart_parts import BARS, INTERVALS, NO_ROWS, Rows, file_name, titles
from fabdiff.report.gnuplot import Block, Chart, Variable
from fabdiff.report.sections import by_release
from fabdiff.stats.intervals import median_with_interval

_MOST_SIZE_MARKS = 24
_PANEL_TITLES = {
    "cpu_cores": "CPU, all ranks (cores)",
    "cpu_us_per_msg": "CPU, all ranks (µs per message)",
    "syscalls_per_msg": "Syscalls per message",
    "latency_p50_us": "Median latency (µs)",
    "msgs_per_s": "Messages per second",
    "empty_wakeups_per_s": "Empty wake-ups per second",
}


def _off_chart(y: float) -> Rows:
    """Return an off-chart row, since gnuplot 5.4 crashes when it draws labels from NO_ROWS."""
    return [(-9, y, y, 0)]


def _rows(
    run: RunSamples,
    side: str,
    metric: str,
    points: Sequence[tuple[float, Cell]],
    none: Rows = NO_ROWS,
) -> Rows:
    """Return a row of x, median, low and high for each point that was measured."""
    rows: Rows = [
        (x, *median_with_interval(series.values))
        for x, cell in points
        if (series := run.of(cell.id, side).series.get(metric))
    ]
    return rows or none


def throughput_by_size(run: RunSamples) -> Iterator[Chart]:
    for label, group in run.groups(("size", "wait", "spin")).items():
        cells = [cell for cell in group if cell.values["size"]]  # The axis is logarithmic.
        sizes = sorted({int(cell.values["size"]) for cell in cells})
        if len(sizes) < 2 or cells[0].workload.speed != "msgs_per_s":
            continue
        names = list(dict.fromkeys(cell.wait_label for cell in cells))
        blocks: list[Block] = []
        for wait in names:
            points = [(int(c.values["size"]), c) for c in cells if c.wait_label == wait]
            points.sort(key=lambda point: point[0])
            blocks += [
                (
                    f"{wait}, {side.label}: bytes, Gbit/s, low, high",
                    _rows(run, side.label, "gbit_per_s", points),
                )
                for side in by_release(run.header)
            ]
        if all(rows is NO_ROWS for _, rows in blocks):
            continue
        variables: dict[str, Variable] = {
            **titles(run, cells, f"Throughput by size: {label}", INTERVALS),
            "panels": names,
            "unit": "Gbit/s",
            "sizes": sizes,
            "size_names": [format_size(size) for size in sizes],
        }
        name, ids = file_name("throughput", label), [cell.id for cell in cells]
        yield Chart(name, "throughput-by-size.gp", variables, blocks, about=ids)


def programs_by_size(run: RunSamples) -> Iterator[Chart]:
    """The axis is logarithmic, so 0 B stands a step to the left of the smallest size."""
    groups: dict[tuple[str, str], list[tuple[float, Cell]]] = {}
    for cell in run.cells.values():
        if isinstance(cell, ProgramCell) and cell.size is not None:
            key = cell.label(without=["size"]), run.header.gates_of(cell)[0]
            groups.setdefault(key, []).append((cell.size, cell))
    for (label, name), points in groups.items():
        for_nothing = min((size for size, _ in points if size), default=1) / 2
        points[:] = sorted(((size or for_nothing, c) for size, c in points), key=lambda p: p[0])
        sizes, cells = [size for size, _ in points], [cell for _, cell in points]
        blocks: list[Block] = [
            (f"{side.label}: bytes, median, low, high", _rows(run, side.label, name, points))
            for side in by_release(run.header)
        ]
        if sizes[1:] and not all(rows is NO_ROWS for _, rows in blocks):
            # The ends are always marked, since they set the range.
            marked = sorted({*sizes[:: 1 + len(sizes) // _MOST_SIZE_MARKS], sizes[-1]})
            variables: dict[str, Variable] = {
                **titles(run, cells, f"{name} by size: {label}", INTERVALS),
                "panels": [f"{run.metrics[name].direction} is better"],
                "unit": run.metrics[name].axis_unit,
                "sizes": marked,
                "size_names": [format_size(int(x) if x > for_nothing else 0) for x in marked],
            }
            ids = [cell.id for cell in cells]
            yield Chart(
                file_name("sizes", label), "throughput-by-size.gp", variables, blocks, about=ids
            )


def _cpu_metric(cell: Cell) -> str:
    """Choose the CPU metric. At a fixed rate, cores say directly what the wait costs."""
    return "cpu_us_per_msg" if cell.workload.speed and "rate" not in cell.values else "cpu_cores"


def _panel_metrics(cell: Cell) -> list[str]:
    if cell.workload.speed is None:
        return [_cpu_metric(cell), "empty_wakeups_per_s", "latency_p50_us"]
    return [_cpu_metric(cell), "syscalls_per_msg", cell.workload.speed]


def _cost_by_wait(run: RunSamples, label: str, cells: list[Cell]) -> Iterator[Chart]:
    points = [(float(x), cell) for x, cell in enumerate(cells, 1)]
    sides = [side.label for side in by_release(run.header)]
    metrics = [
        metric
        for metric in _panel_metrics(cells[0])
        if any(metric in run.of(cell.id, side).series for cell in cells for side in sides)
    ]
    blocks: list[Block] = [
        (
            f"{metric}, {side}: wait, median, low, high",
            _rows(run, side, metric, points, _off_chart(0)),
        )
        for metric in metrics
        for side in sides
    ]
    variables = titles(run, cells, f"What each wait costs and buys: {label}", BARS) | {
        "panels": [_PANEL_TITLES.get(m) or f"{m} ({run.metrics[m].unit})" for m in metrics],
        "waits": [cell.wait_label for cell in cells],
    }
    if metrics:
        ids = [cell.id for cell in cells]
        yield Chart(file_name("waits", label), "cost-by-wait.gp", variables, blocks, about=ids)


def _user_and_system(run: RunSamples, details: Details, cell: Cell) -> Rows:
    rows: Rows = []
    for number, side in enumerate(by_release(run.header), 1):
        values = run.of(cell.id, side.label).values(_cpu_metric(cell))
        if len(values) and (share := details.user_share(cell.id, side.label)) is not None:
            total = float(np.median(values))
            rows.append((number, total, total, total, share * total))
    return rows


def _cpu_by_wait(
    run: RunSamples, details: Details, label: str, cells: list[Cell]
) -> Iterator[Chart]:
    panels = {c.wait_label: rows for c in cells if (rows := _user_and_system(run, details, c))}
    method = "Solid is user time, and pale is system time. Medians, split as over all starts."
    variables = titles(run, cells, f"User and system CPU by wait: {label}", method)
    variables |= {
        "rows": variables["versions"],
        "panels": list(panels),
        "units": [_PANEL_TITLES[_cpu_metric(cells[0])]] * len(panels),
        "same_scale": True,
    }
    blocks: list[Block] = [(f"{w}: version, total three times, user", r) for w, r in panels.items()]
    if panels:
        ids = [cell.id for cell in cells]
        yield Chart(file_name("cpu", label), "bars.gp", variables, blocks, about=ids)


def by_wait(run: RunSamples, details: Details, worst_first: Sequence[str] = ()) -> Iterator[Chart]:
    """Chart the cells that differ only in their wait, those that changed most first."""
    place = {key: number for number, key in enumerate(worst_first)}
    groups = [group for group in run.groups(("wait", "spin")).items() if group[1][1:]]
    for label, cells in sorted(groups, key=lambda g: min(place.get(c.id, 0) for c in g[1])):
        cells.sort(key=lambda cell: run.header.catalogue.waits.index(cell.wait))
        yield from _cost_by_wait(run, label, cells)
        yield from _cpu_by_wait(run, details, label, cells)


def _load_rows(curves: list[list[waits.Load]], all_loads: list[waits.Load]) -> list[Rows]:
    """Return each curve's rows, with a rate labelled only where no other point is in the way."""
    latencies = [load.latency_us for load in all_loads]
    wide, tall = max(load.cores for load in all_loads), max(latencies)
    is_logarithmic = tall >= 30 * min(latencies)

    def place(load: waits.Load) -> tuple[float, float]:
        if is_logarithmic:
            return load.cores / wide, math.log(load.latency_us) / math.log(tall / min(latencies))
        return load.cores / wide, load.latency_us / tall

    def has_room(load: waits.Load) -> bool:
        x, y = place(load)
        others = (place(other) for curve in curves for other in curve if other is not load)
        return not any(-0.02 < ox - x < 0.17 and -0.06 < oy - y < 0.11 for ox, oy in others)

    return [
        [(load.cores, load.latency_us, load.rate, has_room(load)) for load in curve]
        or _off_chart(tall)
        for curve in curves
    ]


def latency_by_cpu(run: RunSamples) -> Iterator[Chart]:
    for label, cells in waits.load_sweeps(run).items():
        by_side = {
            side.label: waits.curves(run, cells, side.label) for side in by_release(run.header)
        }
        loads = [load for curves in by_side.values() for curve in curves.values() for load in curve]
        if not loads:
            continue
        names = list(dict.fromkeys(cell.wait_label for cell in cells))
        blocks: list[Block] = [
            (f"{side}, {wait}: cores, µs, rate, labelled", rows)
            for side, curves in by_side.items()
            for wait, rows in zip(
                names, _load_rows([curves.get(wait, []) for wait in names], loads), strict=True
            )
        ]
        variables = titles(
            run,
            cells,
            f"Latency against CPU as the load rises: {label}",
            "Medians, labelled in messages a second where there is room.",
        )
        variables |= {"panels": variables["versions"], "versions": names, "legend_by_shape": True}
        ids = [cell.id for cell in cells]
        yield Chart(file_name("load", label), "latency-by-cpu.gp", variables, blocks, about=ids)
