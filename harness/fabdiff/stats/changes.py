"""Steps and drift in a series of logarithms."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fabdiff.stats.betting import Floats

FEWEST_POINTS = 6
_SHORTEST_LEVEL = 3
_LEAST_NOISE = 0.002
_CLIPPED_VARIANCE = 1.66  # the variance of normals' differences, clipped at the 90th centile


@dataclass(frozen=True)
class Shift:
    """A step at `first` if `last` equals it, or else a drift from `first` to `last`."""

    first: int
    last: int
    size: float


@dataclass(frozen=True)
class _Piece:
    start: int
    stop: int
    begins_at: float
    ends_at: float


def _without_spikes(values: Floats, sigma: float) -> Floats:
    """Clip one or two values that lie far from their neighbours."""
    around = np.median(sliding_window_view(np.pad(values, 2, mode="reflect"), 5), axis=1)
    return np.asarray(np.clip(values, around - 2 * sigma, around + 2 * sigma))


def _fit(values: Floats, start: int, stop: int, penalty: float) -> tuple[float, list[_Piece]]:
    """Fit a level, a slope or a split to one stretch; return the lowest penalised error."""
    count, mean = stop - start, float(values[start:stop].mean())
    centred = values[start:stop] - mean
    flat = float(centred @ centred)
    best = flat, [_Piece(start, stop, mean, mean)]
    if count < 2 * _SHORTEST_LEVEL:
        return best
    lengths = np.arange(_SHORTEST_LEVEL, count - _SHORTEST_LEVEL + 1)
    gains = centred.cumsum()[lengths - 1] ** 2 * count / (lengths * (count - lengths))
    # The bar to try a cut is lower than to keep it, since a bump's first cut gains little alone.
    if gains.max() < penalty / 4:
        return best
    cut = start + int(lengths[gains.argmax()])
    (left_cost, left), (right_cost, right) = (
        _fit(values, start, cut, penalty),
        _fit(values, cut, stop, penalty),
    )
    accounts = [best, (left_cost + right_cost + penalty, left + right)]
    if count >= FEWEST_POINTS:
        times = np.linspace(-1, 1, count)
        slope = float(centred @ times / (times @ times))
        sloped = [_Piece(start, stop, mean - slope, mean + slope)]
        accounts.append((flat - slope**2 * float(times @ times) + penalty, sloped))
    return min(accounts, key=lambda account: account[0])


def nightly_noise(values: Floats) -> float:
    """Estimate noise from differences between neighbours, clipping the few that steps make."""
    steps = np.abs(np.diff(values))
    return math.sqrt(
        float((np.minimum(steps, np.quantile(steps, 0.9)) ** 2).mean()) / _CLIPPED_VARIANCE
    )


def find_shifts(values: Floats, margin: float, alpha: float, least_noise: float = 0) -> list[Shift]:
    """Find changes past the margin. With normal noise, a false one has a chance of about alpha."""
    sigma = max(nightly_noise(values), least_noise, _LEAST_NOISE)
    # This is Bonferroni over the places for a cut, widened like Student's t for a short series.
    bar = 2 * math.log(len(values) / alpha)
    penalty = sigma**2 * bar * (1 + bar / 2 / len(values))
    pieces = _fit(_without_spikes(values, sigma), 0, len(values), penalty)[1]
    shifts = [Shift(p.start, p.stop - 1, p.ends_at - p.begins_at) for p in pieces]
    shifts += [
        Shift(after.start, after.start, after.begins_at - before.ends_at)
        for before, after in itertools.pairwise(pieces)
    ]
    return sorted((shift for shift in shifts if abs(shift.size) > margin), key=lambda s: s.first)


def fewest_points(*, exact: bool) -> int:
    return 2 if exact else FEWEST_POINTS


def exact_shifts(values: Floats, margin: float) -> list[Shift]:
    """With no noise, a move past the margin is a step, and smaller ones that add up are a drift."""
    shifts, level = [], 0
    for index in range(1, len(values)):
        if abs(step := values[index] - values[index - 1]) > margin:
            shifts.append(Shift(index, index, float(step)))
            level = index
        elif abs(drift := values[index] - values[level]) > margin:
            shifts.append(Shift(level, index, float(drift)))
            level = index
        elif abs(drift) < margin / 100:
            level = index
    return shifts
