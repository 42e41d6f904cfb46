"""How often something rare happens. SciPy is imported late, since it takes long to load."""

import numpy as np

CONFIDENCE = 0.95


def rate_interval(hits: int, tries: int) -> tuple[float, float]:
    """Clopper and Pearson's exact interval."""
    from scipy.stats import binomtest

    interval = binomtest(hits, tries).proportion_ci(CONFIDENCE, method="exact")
    return float(interval.low), float(interval.high)


def rarest_seen(tries: int) -> float:
    """Anything at least this common would have shown in so many tries, 95 times in 100."""
    return float(1 - (1 - CONFIDENCE) ** (1 / tries))


def p_of_equal_rates(first: tuple[int, int], second: tuple[int, int]) -> float:
    """Fisher's exact test on two (hits, tries)."""
    from scipy.stats import fisher_exact

    table = np.array([[hits, tries - hits] for hits, tries in (first, second)])
    return float(fisher_exact(table).pvalue)
