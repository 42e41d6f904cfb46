"""A test and an interval for paired differences that stay exact however often they are read.

Each pair is a bet that its difference lies above a centre. If the differences are symmetric
about that centre, as random order makes them, no way of betting gains on average, so the wealth
reaches 1/alpha with probability at most alpha (Ville's inequality). No distribution is assumed.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Each strategy: its share of the starting wealth, how steeply its stake grows with the
# difference (per unit of noise), and the most of its wealth that it risks on one pair.
_SHARES, _STEEPNESS, _STAKES = np.array(
    [
        (0.30, 1e6, 1.0),  # signs alone, all in: the quickest when every pair agrees
        (0.20, 2.0, 0.9),
        (0.20, 1.0, 0.9),
        (0.15, 0.45, 0.9),
        (0.15, 0.2, 0.9),  # patient: for changes well below the noise
    ]
).T[:, :, None]
_LOG_SHARES = np.log(_SHARES)
_SMALLEST_NOISE = 1e-4
_PRECISION = 2e-4


def noise(differences: Floats) -> float:
    """Estimate a standard deviation that a few outliers or a slow drift do not inflate."""
    steps = np.sort(np.abs(np.diff(differences)))
    return float(steps[len(steps) // 2]) / 0.954 if len(steps) else 0.0


class Bets:
    def __init__(self, differences: Floats) -> None:
        self._differences = differences
        # A bet may use only the pairs before it, so the scale is renewed at each doubling.
        scales = np.full(len(differences), _SMALLEST_NOISE)
        start = 3
        while start < len(differences):
            scales[start:] = max(noise(differences[:start]), _SMALLEST_NOISE)
            start *= 2
        self._slopes = _STEEPNESS / scales

    def _log_returns(self, centre: float, direction: int) -> Floats:
        """Return the log of the return of each strategy on each pair."""
        returns = 1 + _STAKES * np.tanh(self._slopes * (direction * (self._differences - centre)))
        return np.asarray(np.log(np.maximum(returns, 1e-300)))

    def _evidence(self, centre: float, direction: int) -> float:
        log_wealth = self._log_returns(centre, direction).sum(axis=1)
        return float(np.logaddexp.reduce(_LOG_SHARES[:, 0] + log_wealth))

    def above(self, centre: float) -> float:
        """Return the log of the evidence that the true difference is above `centre`."""
        return self._evidence(centre, 1)

    def below(self, centre: float) -> float:
        return self._evidence(centre, -1)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Bound the centres not rejected at alpha / 2 a side; infinite while pairs are few."""
        needed = math.log(2 / alpha)
        if len(self._differences) < fewest_pairs(alpha / 2):
            return -math.inf, math.inf
        low, high = float(self._differences.min()), float(self._differences.max())
        return (
            _last_rejected(lambda centre: self.above(centre) >= needed, low, high),
            -_last_rejected(lambda centre: self.below(-centre) >= needed, -high, -low),
        )


def _last_rejected(rejects: Callable[[float], bool], low: float, high: float) -> float:
    """Bisect for the last rejected centre; evidence falls as the centre nears the data."""
    while high - low > _PRECISION:
        middle = (low + high) / 2
        low, high = (middle, high) if rejects(middle) else (low, middle)
    return low


def fewest_pairs(alpha: float) -> int:
    """Return the fewest pairs that can give evidence of 1/alpha, however large the change."""
    return math.ceil(math.log2(1 / alpha / float(_SHARES[0, 0])))
