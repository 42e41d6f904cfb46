"""All charts of a comparison, the most telling first."""

import dataclasses
import itertools
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabdiff.analysis.details import Details
from fabdiff.analysis.headline import metric_name
from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.units import format_change
from fabdiff.commands.compare.cells import is_news, shown, standing
from fabdiff.commands.compare.charts import cell as of_cell
from fabdiff.commands.compare.charts import flame, sweeps
from fabdiff.model.trial import Trial
from fabdiff.report import chart_parts, gnuplot
from fabdiff.report.gnuplot import Chart
from fabdiff.report.sections import by_release
from fabdiff.stats.verdicts import WORST_FIRST, Verdict

_INTERVALS = "Medians over pairs of starts, with 95% intervals."
_CALLED = {Verdict.WORSE: 1, Verdict.BETTER: -1}
_LEAST_REACH, _MORE_ROOM = 0.03, 1.25
_LONGEST_LABEL = 50
_MOST_RATIOS = 24
_MOST_RATIOS_IN_BRIEF = 8
# Unless all charts are wanted, only this many cells, versions, or sweeps of a kind are charted.
_FEW = 3


def _harm(gate: MetricResult) -> list[float]:
    """Give the change and its interval as log2 of the factor by which the gate got worse."""
    sign = -1 if gate.more_is_better else 1
    change, *ends = (sign * math.log2(x or 1) for x in (gate.ratio, gate.low, gate.high))
    return [change, *sorted(ends)]


def _short_label(cell: CellResult) -> str:
    """Cut a label's end, since it begins with what matters most: the workload and provider."""
    return textwrap.shorten(
        cell.label.replace(", endpoint=rdm", ", rdm"), _LONGEST_LABEL, placeholder=" ..."
    )


def ratios(run: RunSamples, cells: list[CellResult]) -> Iterator[Chart]:
    """Chart the gates' ratios. `cells` are those of one version, the worst first."""
    gates = [
        (cell, name, gate, _harm(gate))
        for cell in cells
        for name, gate in cell.gates().items()
        if gate.ratio and gate.low and gate.high and name in shown(cell)
    ]
    if not any(is_news(cell) or not cell.not_worse for cell, *_ in gates):
        return
    gates.sort(key=lambda row: (WORST_FIRST.index(row[2].verdict), -row[2].severity()))
    names = chart_parts.version_names(run)
    number = [side.label for side in by_release(run.header)].index(cells[0].new)
    title = f"How {names[number]} differs from {names[0]}"

    def chart_of(most: int) -> Chart:
        drawn = gates[:most]
        method = "Exact counts." if cells[0].exact else _INTERVALS
        method += " A filled dot is a proven change; any other may lie beyond the edge."
        method += " The grey band is too small to count."
        if most < len(gates):
            method += f" The first {most} of {len(gates)}."
        # With nothing proven, the margins set the scale.
        proven = [harm[0] for _, _, gate, harm in drawn if gate.verdict in _CALLED]
        sizes = proven or [2 * math.log2(1 + min(gate.margin for _, _, gate, _ in drawn))]
        variables = chart_parts.titles(run, [run.cells[c.id] for c, *_ in drawn], title, method)
        variables |= {
            "rows": [f"{_short_label(c)}: {metric_name(n, g)}" for c, n, g, _ in drawn],
            "changes": [f"{format_change(g.ratio)} {standing(g)}" for _, _, g, _ in drawn],
            "reach": max(_LEAST_REACH, *(_MORE_ROOM * abs(size) for size in sizes)),
        }
        rows = [
            (row, *logs, _CALLED.get(gate.verdict, 0), math.log2(1 + gate.margin))
            for row, (_, _, gate, logs) in enumerate(drawn, 1)
        ]
        block = "row, log2 of the factor of harm, low, high, worse (1) or better (-1), margin", rows
        return Chart(chart_parts.file_name("ratios", cells[0].new), "ratios.gp", variables, [block])

    yield dataclasses.replace(chart_of(_MOST_RATIOS), brief=chart_of(_MOST_RATIOS_IN_BRIEF))


def _of_a_cell(
    run: RunSamples, details: Details, results: list[CellResult], most: int | None
) -> Iterator[Chart]:
    """Chart one cell. `results` are those of its versions, the worst first."""
    for result in results[:most]:
        yield from flame.charts(run, result)
    worst = results[0]
    gate = worst.telling_gate() or next(iter(worst.gates()))
    yield from of_cell.charts(run, details, run.cells[worst.id], gate)


def _all(run: RunSamples, result: Result, trials: Iterable[Trial]) -> Iterator[Chart]:
    most = None if gnuplot.are_all_wanted() else _FEW
    details = Details(trials)
    ranked = sorted(result.cells, key=CellResult.rank)
    for new in list(dict.fromkeys(cell.new for cell in ranked))[:most]:
        yield from ratios(run, [cell for cell in ranked if cell.new == new])
    yield from itertools.islice(sweeps.programs_by_size(run), most)
    changed: dict[str, list[CellResult]] = defaultdict(list)
    for cell in ranked:
        if not most or is_news(cell) or cell.profile_was_asked:
            changed[cell.id].append(cell)
    own = [_of_a_cell(run, details, cells, most) for cells in list(changed.values())[:most]]
    yield from itertools.chain(*own[:_FEW])
    ids = list(dict.fromkeys(cell.id for cell in ranked))
    if run.header.raw_side() and run.header.sides[2:]:  # The floor differs where no version does.
        for key in (key for key in ids[:most] if key not in changed):
            yield from of_cell.across_versions(run, run.cells[key])
    for sweep in (
        sweeps.latency_by_cpu(run),
        sweeps.throughput_by_size(run),
        sweeps.by_wait(run, details, ids),
    ):
        yield from itertools.islice(sweep, most and 2 * most)
    yield from itertools.chain(*own[_FEW:])


def charts(run: RunSamples, result: Result, trials: Iterable[Trial]) -> Iterator[Chart]:
    return chart_parts.with_distinct_names(_all(run, result, trials))
