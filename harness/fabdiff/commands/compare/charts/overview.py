"""All charts of a comparison, the most telling first."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabdiff.analysis.details import Details
from fabdiff.analysis.headline import metric_name
from fabdiff.analysis.result import WORST_FIRST, CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.units import format_change
from fabdiff.commands.compare.cells import shown
from fabdiff.commands.compare.charts import cell as of_cell
from fabdiff.commands.compare.charts import flame, sweeps
from fabdiff.model.trial import Trial
from fabdiff.report import chart_parts
from fabdiff.report.gnuplot import Chart

_INTERVALS = "Medians over pairs of starts, with 95% intervals."
_MOST_RATIOS = 24
_MOST_RATIOS_IN_BRIEF = 8
# This many cells get their own charts before any sweep does, in case there are too many charts.
_FIRST_CELLS = 10


def ratios(run: RunSamples, cells: list[CellResult]) -> Iterator[Chart]:
    """Chart the gates' ratios. `cells` are those of one version, the worst first."""
    gates = [
        (cell, name, gate, [math.log2(x) for x in (gate.ratio, gate.low, gate.high)])
        for cell in cells
        for name, gate in cell.gates().items()
        if gate.ratio and gate.low and gate.high and name in shown(cell)
    ]
    if not gates:
        return
    gates.sort(key=lambda one: (WORST_FIRST.index(one[2].verdict), -one[2].severity()))
    names = chart_parts.version_names(run)
    number = [side.label for side in run.header.sides].index(cells[0].new)
    title = f"How {names[number]} differs from {names[0]}"

    def chart_of(most: int) -> Chart:
        drawn = gates[:most]
        method = "Exact counts." if cells[0].exact else _INTERVALS
        method += (
            " A filled dot is a proven change, and grey is too small to count. "
            f"The first {len(drawn)} of {len(gates)}."
        )
        variables = chart_parts.titles(run, (run.cells[one[0].id] for one in drawn), title, method)
        variables |= {
            "rows": [
                f"{chart_parts.shortened(c.label, 50)}: {metric_name(n, g)}" for c, n, g, _ in drawn
            ],
            "changes": [f"{format_change(g.ratio)} {g.verdict}" for _, _, g, _ in drawn],
            "version": number + 1,
            "margin": math.log2(1 + max(gate.margin for _, _, gate, _ in drawn)),
        }
        rows = [
            (row, *logs, gate.verdict in ("worse", "better"), math.log2(1 + gate.margin))
            for row, (_, _, gate, logs) in enumerate(drawn, 1)
        ]
        block = "row, log2 of the ratio, low, high, called, margin", rows
        return Chart(chart_parts.file_name("ratios", cells[0].new), "ratios.gp", variables, [block])

    yield dataclasses.replace(chart_of(_MOST_RATIOS), brief=chart_of(_MOST_RATIOS_IN_BRIEF))


def _all(run: RunSamples, result: Result, trials: Iterable[Trial]) -> Iterator[Chart]:
    details = Details(trials)
    ranked = sorted(result.cells, key=CellResult.rank)
    for new in dict.fromkeys(cell.new for cell in ranked):
        yield from ratios(run, [cell for cell in ranked if cell.new == new])
    gates: dict[str, str] = {}
    flames: dict[str, list[Iterator[Chart]]] = defaultdict(list)
    for cell in ranked:
        gates.setdefault(cell.id, cell.telling_gate() or next(iter(cell.gates())))
        flames[cell.id].append(flame.charts(run, cell))
    own = [
        itertools.chain(*flames[key], of_cell.charts(run, details, run.cells[key], gate))
        for key, gate in gates.items()
    ]
    for charts in (
        sweeps.programs_by_size(run),
        *own[:_FIRST_CELLS],
        sweeps.latency_by_cpu(run),
        sweeps.throughput_by_size(run),
        sweeps.by_wait(run, details),
        *own[_FIRST_CELLS:],
    ):
        yield from charts


def charts(run: RunSamples, result: Result, trials: Iterable[Trial]) -> Iterator[Chart]:
    return chart_parts.with_distinct_names(_all(run, result, trials))
