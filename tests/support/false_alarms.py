"""Simulated runs of unchanged cells on recorded noise, looked at after every pair."""

import math

import numpy as np

from fabdiff.stats.betting import _LOG_SHARES, Bets
from fabdiff.stats.verdicts import RUN_ALPHA
from support import noise

CELLS = 50
PAIRS = 100


def as_recorded(pairs, rng):
    return pairs


def drifting(pairs, rng):
    """The machine wanders, and slows by 10% from the first start of each pair to the second."""
    went_first = rng.random(pairs.shape[1]) < 0.5
    return (
        pairs
        + rng.normal(0, 0.1, pairs.shape[1]).cumsum()
        + 0.1 * np.array([went_first, ~went_first])
    )


def heavy_tailed(pairs, rng):
    """Cauchy noise on top, and one start in twenty collapses 40-fold."""
    return (
        pairs
        + 0.05 * rng.standard_cauchy(pairs.shape)
        - math.log(40) * (rng.random(pairs.shape) < 0.05)
    )


CONDITIONS = (as_recorded, drifting, heavy_tailed)


def most_evidence_below(bets, centre):
    """The most that Bets.below() would have said after any pair."""
    log_wealth = bets._log_returns(centre, -1).cumsum(axis=1)
    return np.logaddexp.reduce(_LOG_SHARES + log_wealth).max()


def alarmed_runs(condition, runs, margins, seed=1):
    """For each margin, how many runs said `worse` anywhere."""
    rng = np.random.default_rng(seed)
    recordings = list(noise.load().values())
    threshold = math.log(CELLS / RUN_ALPHA)
    alarms = np.zeros(len(margins), dtype=int)
    for _ in range(runs):
        strongest = np.full(len(margins), -math.inf)
        for cell in range(CELLS):
            base, new = condition(noise.draw(recordings[cell % len(recordings)], PAIRS, rng), rng)
            bets = Bets(new - base)
            evidence = [most_evidence_below(bets, -math.log1p(margin)) for margin in margins]
            strongest = np.maximum(strongest, evidence)
        alarms += strongest >= threshold
    return list(alarms)
