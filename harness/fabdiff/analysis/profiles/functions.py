"""Which functions changed between two profiles, and by how much."""

import math
import statistics

from fabdiff.analysis.profiles.costs import Comparison
from fabdiff.analysis.profiles.regrouping import Charge, charges
from fabdiff.analysis.result import FunctionCost
from fabdiff.stats.betting import Floats

MOST_FUNCTIONS = 30
_MOST_CALLEES = 3
# A change is a finding from these shares of the whole profile.
_LEAST_EXACT_SHARE, _LEAST_SAMPLED_SHARE = 0.002, 0.03
# Inlining and splitting add or save a few instructions for each call.
_LEAST_SHARE_OF_MOVED_CODE, _CLEAR_SHARE_OF_ALL = 0.1, 0.01
# The speed of a whole machine drifts by less than this between starts.
_LEAST_SAMPLED_CHANGE = 0.2
_STANDARD_ERRORS = 4
# A change is an effect of waiting if less than this share of it is left to explain.
_LEAST_SHARE_BEYOND_WAITING = 0.3


def stands_out(profiles: Comparison, cost: Floats, change: float) -> bool:
    """Say whether this much of a change in a sampled cost is more than chance and drift."""
    base, new = profiles.split(cost)
    variances = (
        float(costs.mean()) * statistics.fmean(run.per_count for run in runs) / len(runs)
        for costs, runs in ((base, profiles.base), (new, profiles.new))
    )
    least = max(
        _STANDARD_ERRORS * math.sqrt(sum(variances)),
        _LEAST_SAMPLED_CHANGE * min(profiles.means(cost)),
        _LEAST_SAMPLED_SHARE * min(profiles.means(profiles.total())),
    )
    return abs(change) > least and bool(new.min() > base.max() or base.min() > new.max())


def beyond_waiting(profiles: Comparison, charge: Charge) -> float:
    """Give a function's change, less what comes from polling more or less often for a message."""
    change, waiting = profiles.change(charge.cost), profiles.change(charge.polling)
    reads = [statistics.fmean(run.cq_reads for run in of) for of in (profiles.base, profiles.new)]
    if profiles.is_exact or not all(reads):
        return change
    expected = profiles.means(charge.polling)[0] * (reads[1] / reads[0] - 1)
    if expected * waiting <= 0:
        return change
    left = change - min(expected, waiting, key=abs)
    return left if left * change > _LEAST_SHARE_BEYOND_WAITING * change**2 else 0


def _is_finding(profiles: Comparison, charge: Charge, whole: float) -> bool:
    if not profiles.is_exact:
        return stands_out(profiles, charge.cost, beyond_waiting(profiles, charge))
    least = max(1, _LEAST_EXACT_SHARE * whole)
    if charge.includes:
        moved = _LEAST_SHARE_OF_MOVED_CODE * max(profiles.means(charge.cost))
        least = max(least, min(moved, _CLEAR_SHARE_OF_ALL * whole))
    return abs(profiles.change(charge.cost)) >= least


def _row(profiles: Comparison, charge: Charge, whole: float) -> FunctionCost:
    base, new = profiles.means(charge.cost)
    callees = {name: profiles.change(cost) for name, cost in charge.callees.items()}
    largest = sorted(callees, key=lambda name: -abs(callees[name]))[:_MOST_CALLEES]
    return FunctionCost(
        name=charge.function.name,
        object=charge.function.object,
        base=round(base, 2),
        new=round(new, 2),
        unit=profiles.unit,
        changed=_is_finding(profiles, charge, whole),
        file=charge.function.file,
        line=charge.function.line,
        includes=sorted(charge.includes),
        callees={
            n: round(callees[n], 2) for n in largest if abs(callees[n]) > abs(new - base) / 10
        },
    )


def compare_functions(profiles: Comparison) -> list[FunctionCost]:
    """List the functions, the largest change first. One that only waits longer is left out."""
    whole = min(profiles.means(profiles.total()))
    rows = [
        _row(profiles, charge, whole)
        for charge in charges(profiles)
        if beyond_waiting(profiles, charge) or not profiles.change(charge.cost)
    ]
    rows.sort(key=lambda row: (-abs(row.new - row.base), -row.new, row.name))
    return rows[:MOST_FUNCTIONS]
