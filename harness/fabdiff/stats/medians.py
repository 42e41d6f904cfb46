"""One version's typical value, for charts."""

import math

import numpy as np

from fabdiff.stats.betting import Floats


def median_with_interval(values: Floats) -> tuple[float, float, float]:
    """The median and its exact 95% interval, from order statistics; under 6 values, the range."""
    ordered = np.sort(values)
    count = len(ordered)
    skipped, tail = 0, 1
    while 40 * (tail := tail + math.comb(count, skipped + 1)) <= 2**count:
        skipped += 1
    return float(np.median(ordered)), float(ordered[skipped]), float(ordered[-1 - skipped])
