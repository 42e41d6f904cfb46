"""Exact intervals of a median and of a rate. SciPy is imported late, since it is slow to load."""

import math

import numpy as np

from fabdiff.stats.betting import Floats

CONFIDENCE = 0.95


def median_with_interval(values: Floats) -> tuple[float, float, float]:
    """Return the median and its exact 95% interval by order statistics (under 6, the range)."""
    ordered = np.sort(values)
    count = len(ordered)
    skipped, tail = 0, 1
    while 40 * (tail := tail + math.comb(count, skipped + 1)) <= 2**count:
        skipped += 1
    return float(np.median(ordered)), float(ordered[skipped]), float(ordered[-1 - skipped])


def rate_interval(hits: int, tries: int) -> tuple[float, float]:
    """Return Clopper and Pearson's exact interval for a rate."""
    from scipy.stats import binomtest

    interval = binomtest(hits, tries).proportion_ci(CONFIDENCE, method="exact")
    return float(interval.low), float(interval.high)


def rarest_seen(tries: int) -> float:
    """Return the lowest rate that shows in this many tries with 95% probability."""
    return float(1 - (1 - CONFIDENCE) ** (1 / tries))


def p_of_equal_rates(first: tuple[int, int], second: tuple[int, int]) -> float:
    """Return the p of Fisher's exact test on two (hits, tries)."""
    from scipy.stats import fisher_exact

    table = np.array([[hits, tries - hits] for hits, tries in (first, second)])
    return float(fisher_exact(table).pvalue)
