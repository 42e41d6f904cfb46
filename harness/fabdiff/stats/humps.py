"""Whether starts fall into two groups."""

import math

import numpy as np

from fabdiff.stats.betting import Floats

_FEWEST_STARTS = 5
_LEAST_FACTOR = 2
_LEAST_FACTOR_FOR_ONE_START = 5


def split_in_two(values: Floats) -> tuple[int, float] | None:
    """How many values are in the lower group, and the factor between the groups' medians.

    The gap between the groups must be a factor of two, and wider than the larger group itself.
    """
    if len(values) < _FEWEST_STARTS:
        return None
    logs = np.sort(np.log(values))
    cut = int(np.argmax(np.diff(logs))) + 1
    lower, upper = logs[:cut], logs[cut:]
    larger = max(lower, upper, key=len)
    least = _LEAST_FACTOR_FOR_ONE_START if len(larger) == len(logs) - 1 else _LEAST_FACTOR
    spread = float(np.quantile(larger, 0.9) - np.quantile(larger, 0.1))
    if upper[0] - lower[-1] < max(math.log(least), spread):
        return None
    return cut, math.exp(float(np.median(upper) - np.median(lower)))
