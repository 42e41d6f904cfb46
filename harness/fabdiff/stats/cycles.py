"""The typical turn of each trial in a round, less the machine's swings that all trials met."""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence


def typical_turns(trials: Sequence[Iterable[float]]) -> list[float]:
    """Give a figure for each trial, from positive values of which the n-th ran in the n-th cycle.

    This is one sweep of Tukey's median polish on the logarithms, with the mean as a cycle's level.
    For two trials, the ratio of the results is the median of the ratios within their cycles.
    """
    logs = [[math.log(value) for value in values] for values in trials]
    levels = [statistics.median(row) for row in logs]
    rests: list[list[float]] = [[] for _ in logs]
    for cycle in itertools.zip_longest(*logs):
        own = {n: value - levels[n] for n, value in enumerate(cycle) if value is not None}
        # A trial's last turns may have no partner, and then say nothing of the difference.
        if len(own) > 1:
            mean = sum(own.values()) / len(own)
            for n, rest in own.items():
                rests[n].append(rest - mean)
    return [
        math.exp(level + (statistics.median(rest) if rest else 0))
        for level, rest in zip(levels, rests, strict=True)
    ]
