"""The typical turn of each trial in a round, less the machine's swings that all trials met."""

from collections.abc import Sequence

import numpy as np

from fabdiff.stats.betting import Floats


def typical_turns(trials: Sequence[Floats]) -> list[float]:
    """Give a figure for each trial, from positive values of which the n-th ran in the n-th cycle.

    This is one sweep of Tukey's median polish on the logarithms, with the mean as a cycle's level.
    For two trials, the ratio of the results is the median of the ratios within their cycles.
    """
    logs = np.full((len(trials), max(map(len, trials))), np.nan)
    for row, values in zip(logs, trials, strict=True):
        row[: len(values)] = np.log(values)
    levels = np.array([np.median(row[~np.isnan(row)]) for row in logs])
    # A trial's last turns may have no partner, and then say nothing of the difference.
    shared = (logs - levels[:, None])[:, np.isfinite(logs).sum(axis=0) > 1]
    if shared.size:
        rests = shared - np.nanmean(shared, axis=0)
        levels += [np.median(row[~np.isnan(row)]) for row in rests]
    return [float(level) for level in np.exp(levels)]
