"""A comparison's answer in one sentence, which weighs losses, gains and what is still open."""

from collections import Counter

from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.base.text import plural
from fabdiff.base.units import format_change, format_number
from fabdiff.stats.verdicts import Verdict

_NOT_WORSE, _OPEN = "not worse", "open"
_ALWAYS_COUNTED = (Verdict.WORSE, Verdict.BETTER, _NOT_WORSE, _OPEN)


def metric_name(name: str, metric: MetricResult) -> str:
    return name + (" (modelled)" if metric.modelled else " (emulated)" if metric.emulated else "")


def change_of(name: str, metric: MetricResult) -> str:
    went = f"from {format_number(metric.base)} to {format_number(metric.new)}"
    return f"{metric_name(name, metric)} {format_change(metric.ratio) if metric.ratio else went}"


def _class_of(cell: CellResult) -> str:
    if cell.is_undecided() or cell.lacks_a_gate():
        return _OPEN
    return _NOT_WORSE if cell.verdict in (Verdict.SAME, Verdict.INCONCLUSIVE) else cell.verdict


def _counts(cells: list[CellResult]) -> str:
    tally = Counter(map(_class_of, cells))
    named = (*_ALWAYS_COUNTED, *(k for k in (Verdict.FAILED, Verdict.UNSUPPORTED) if tally[k]))
    return f"of {plural(len(cells), 'cell')}, " + ", ".join(f"{tally[k]} {k}" for k in named)


def _place(cell: CellResult, *, with_version: bool) -> str:
    return f"({cell.new}: {cell.label})" if with_version else f"({cell.label})"


def _largest(cells: list[CellResult], verdict: Verdict) -> tuple[CellResult, str] | None:
    changed = [cell for cell in cells if cell.verdict is verdict]
    cell = min(changed, key=CellResult.rank, default=None)
    if not cell or not (name := cell.telling_gate()):
        return None
    return cell, change_of(name, cell.metrics[name])


def worst_hidden(cell: CellResult) -> tuple[float, str] | None:
    """Give the factor and the words of the worst that an open cell allows, if that is bounded."""
    gates = {name: g for name, g in cell.deciding_gates().items() if not g.not_worse}
    harms = {name: harm[1] for name, gate in gates.items() if (harm := gate.harm())}
    if not harms or len(harms) < len(gates):
        return None
    gate = gates[name := max(harms, key=harms.__getitem__)]
    change = format_change(gate.low if gate.more_is_better else gate.high)
    return harms[name], f"{metric_name(name, gate)} {change}"


def largest_unproven(cells: list[CellResult]) -> tuple[CellResult, str] | None:
    """Find the undecided gate that moved most, if that is by over twice its margin."""
    large = [
        (cell, name)
        for cell in cells
        for name, gate in cell.gates().items()
        if gate.verdict is Verdict.INCONCLUSIVE and gate.severity() > (1 + gate.margin) ** 2
    ]
    return max(large, key=lambda one: one[0].metrics[one[1]].severity(), default=None)


def hiding(cells: list[CellResult], *, with_version: bool) -> str | None:
    """Say how bad the open cells could still be."""
    still_open = sorted((c for c in cells if _class_of(c) == _OPEN), key=CellResult.rank)
    if not still_open:
        return None
    if (first := still_open[0]).suspect and (name := first.telling_gate()):
        change = change_of(name, first.metrics[name])
        return f"{change} is suspected {_place(first, with_version=with_version)}"
    bounded = [(found, cell) for cell in still_open if (found := worst_hidden(cell))]
    if unbounded := len(still_open) - len(bounded):
        text = f"any loss could hide in {plural(unbounded, 'cell')} with too few pairs"
        if not (seen := largest_unproven(still_open)):
            return text
        change = change_of(seen[1], seen[0].metrics[seen[1]])
        return f"{text}, and {change} is unproven {_place(seen[0], with_version=with_version)}"
    (_, change), cell = max(bounded, key=lambda entry: entry[0])
    return f"at worst, {change} could still hide {_place(cell, with_version=with_version)}"


def headline(result: Result) -> str:
    cells = result.cells
    news = list(dict.fromkeys(cell.new for cell in cells))
    several = len(news) > 1
    who = plural(len(news), "version") if several else news[0]
    parts = [f"{who} against {cells[0].base}: {_counts(cells)}"]
    for word, verdict in (("loss", Verdict.WORSE), ("gain", Verdict.BETTER)):
        if found := _largest(cells, verdict):
            place = _place(found[0], with_version=several)
            parts.append(f"the largest {word} is {found[1]} {place}")
    parts += filter(None, [hiding(cells, with_version=several)])
    return "; ".join(parts) + "."
