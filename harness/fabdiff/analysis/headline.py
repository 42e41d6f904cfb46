"""A comparison's answer in one sentence, which weighs losses, gains and what is still open."""

import math
from collections import Counter
from collections.abc import Iterable

from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.analysis.standing import Standing
from fabdiff.base.text import plural, qualified
from fabdiff.base.units import format_change, format_number
from fabdiff.stats.verdicts import Verdict

# A larger ratio comes from a base near zero, where the two figures say more.
_LARGEST_RATIO_IN_PERCENT = 100


def metric_name(name: str, metric: MetricResult) -> str:
    return qualified(name, modelled=metric.modelled, emulated=metric.emulated)


def change_of(name: str, metric: MetricResult) -> str:
    went = f"from {format_number(metric.base)} to {format_number(metric.new)}"
    has_share = metric.ratio and metric.ratio < _LARGEST_RATIO_IN_PERCENT
    return f"{metric_name(name, metric)} {format_change(metric.ratio) if has_share else went}"


def tally(cells: Iterable[CellResult]) -> str:
    """Count the cells of each standing, in the words that every format uses."""
    counts = Counter(cell.standing for cell in cells)
    return ", ".join(f"{counts[standing]} {standing}" for standing in Standing if counts[standing])


def _place(cell: CellResult, *, with_version: bool) -> str:
    return f"({cell.new}: {cell.label})" if with_version else f"({cell.label})"


def _largest(cells: list[CellResult], verdict: Verdict) -> tuple[CellResult, str] | None:
    changed = [cell for cell in cells if cell.verdict is verdict and not cell.is_scenario]
    cell = min(changed, key=CellResult.rank, default=None)
    if not cell or not (name := cell.telling_gate()):
        return None
    return cell, change_of(name, cell.metrics[name])


def worst_hidden(cell: CellResult) -> tuple[float, str] | None:
    """Give the size in margins and the words of the worst loss that a cell's gates leave room for.

    Return None if an open gate has too few pairs to bound it.
    """
    found = []
    for name, gate in cell.gates().items():
        harm = gate.harm()
        most = harm[1] if harm else gate.bound and 1 + gate.bound
        if most and gate.standing in (Standing.OPEN, Standing.BOUNDED):
            change = format_change(1 / most if gate.more_is_better else most)
            if most >= _LARGEST_RATIO_IN_PERCENT:
                change = f"worse by {format_number(most)}x"
            margins = math.log(most) / math.log1p(gate.margin or 1e-9)
            found.append((margins, f"{metric_name(name, gate)} {change}"))
        elif gate.standing and gate.standing.is_unknown and cell.standing.is_unknown:
            return None
    return max(found, default=None)


def largest_unproven(cells: list[CellResult]) -> tuple[CellResult, str] | None:
    """Find the open gate that moved most, if that is by over twice its margin."""
    large = [
        (cell, name)
        for cell in cells
        for name, gate in cell.gates().items()
        if gate.verdict is Verdict.INCONCLUSIVE and gate.severity() > (1 + gate.margin) ** 2
    ]
    return max(large, key=lambda found: found[0].metrics[found[1]].margins_moved(), default=None)


def hiding(cells: list[CellResult], *, with_version: bool) -> str | None:
    """Say how bad the cells could still be in which the margin is not ruled out."""
    unsure = (
        cell for cell in cells if cell.standing.is_unknown or cell.standing is Standing.BOUNDED
    )
    if not (ranked := sorted(unsure, key=CellResult.rank)):
        return None
    first, place = ranked[0], _place(ranked[0], with_version=with_version)
    if first.search:
        return f"{first.reason} {place}"
    if first.unsteady:
        return f"only the new version failed ({first.failure}), too seldom for a proof {place}"
    if name := first.telling_gate():
        gate = first.metrics[name]
        if gate.is_in_doubt:
            return f"{name} is in doubt, since {gate.reason} {place}"
        if first.suspect:
            return f"{change_of(name, gate)} is suspected {place}"
    bounded = [(found, cell) for cell in ranked if (found := worst_hidden(cell))]
    if unbounded := len(ranked) - len(bounded):
        text = f"any loss could hide in {plural(unbounded, 'cell')} with too few pairs"
        if not (seen := largest_unproven(ranked)):
            return text
        cell, name = seen
        gate = cell.metrics[name]
        change = f"{'a gain of ' if gate.has_gained else ''}{change_of(name, gate)}"
        return f"{text}, and {change} is unproven {_place(cell, with_version=with_version)}"
    (_, change), cell = max(bounded, key=lambda entry: entry[0])
    return f"at worst, {change} could still hide {_place(cell, with_version=with_version)}"


def _likely_gain(cells: list[CellResult], *, with_version: bool) -> str | None:
    """Tell of a gain whose interval lies past the margin. A proof would take more pairs."""
    gains = [
        (gate.margins_moved(), change_of(name, gate), _place(cell, with_version=with_version))
        for cell in cells
        if cell.standing is Standing.NOT_WORSE
        for name, gate in cell.gates().items()
        if (harm := gate.harm()) and harm[1] < 1 / (1 + gate.margin)
    ]
    return "a gain of {1} is likely, but not proven {2}".format(*max(gains)) if gains else None


def headline(result: Result) -> str:
    cells = result.cells
    news = list(dict.fromkeys(cell.new for cell in cells))
    several = len(news) > 1
    who = plural(len(news), "version") if several else news[0]
    parts = [f"{who} against {cells[0].base}: of {plural(len(cells), 'cell')}, {tally(cells)}"]
    for word, verdict in (("loss", Verdict.WORSE), ("gain", Verdict.BETTER)):
        if found := _largest(cells, verdict):
            place = _place(found[0], with_version=several)
            parts.append(f"the largest {word} is {found[1]} {place}")
        elif verdict is Verdict.BETTER:
            parts += filter(None, [_likely_gain(cells, with_version=several)])
    parts += filter(None, [hiding(cells, with_version=several)])
    return "; ".join(parts) + "."
