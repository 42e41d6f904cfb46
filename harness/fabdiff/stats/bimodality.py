"""Whether starts fall into two groups."""

import math

import numpy as np
from numpy.typing import NDArray

from fabdiff.stats.betting import Floats

_FEWEST_STARTS = 5
_LEAST_FACTOR = 2
_LEAST_FACTOR_FOR_ONE_START = 5
# A group that is truly twice as slow measures just under that half of the time.
_LEAST_GROUP_FACTOR = 1.9
_VALLEY_ALPHA = 0.02
_MOST_CUTS = 6


def split_in_two(values: Floats) -> tuple[int, float] | None:
    """Return the size of the lower of two groups, and the factor between their medians.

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


def _binomial_tail(hits: int, misses: int, chance: float) -> float:
    """Return the chance of at most `misses` misses in hits + misses tries."""
    if not 0 < chance < 1:
        return float(chance >= 1 or not hits)
    tries = hits + misses
    return sum(
        math.exp(
            math.log(math.comb(tries, few))
            + few * math.log1p(-chance)
            + (tries - few) * math.log(chance)
        )
        for few in range(misses + 1)
    )


def _valley_p(slowness: Floats, order: NDArray[np.intp], cut: int, end: int) -> float:
    """Return the chance that one mode puts the starts from `cut` to `end` so far out on its tail.

    Beyond a single peak the density only falls, so a stretch of the tail holds no more than its
    share of the starts that lie in it or in the stretch before it.
    """
    # Starts that follow each other may have met one disturbance, so they count once.
    halfway = slowness[len(slowness) // 2] + math.log(_LEAST_GROUP_FACTOR) / 2
    slow = np.sort(order[min(cut, int(np.searchsorted(slowness, halfway))) :])
    episode_of = np.cumsum(np.diff(slow, prepend=slow[0]) > 1)
    episodes = len(set(episode_of[np.isin(slow, order[cut:end])]))
    near, far = slowness[cut], slowness[end - 1]
    return min(
        _binomial_tail(episodes - 1, between, (far - near) / (far - slowness[cut - 1 - between]))
        for between in (0, 1, 3, 7)
        if between < cut / 4
    )


def _factor(slowness: Floats, cut: int, end: int | None = None) -> float:
    """Return the factor between the medians of the starts before `cut`, and from there to `end`."""
    faster, slower = (
        (part[len(part) // 2] + part[(len(part) - 1) // 2]) / 2
        for part in (slowness[:cut], slowness[cut:end])
    )
    return math.exp(slower - faster)


def slow_group(speeds: Floats) -> tuple[int, float] | None:
    """Return the size of a distinct group of slow starts, and the factor by which it is slower.

    `speeds` are in the order in which they ran. The group is at most half of the starts, is about
    twice as slow or more, and lies beyond a valley that a single mode would not leave.
    """
    if len(speeds) < _FEWEST_STARTS:
        return None
    order = np.argsort(-speeds, kind="stable")
    slowness, half = -np.log(speeds[order]), (len(speeds) + 1) // 2
    gaps = np.diff(slowness)[half - 1 :]
    found = []
    for cut in (half + int(index) for index in np.argsort(-gaps)[:_MOST_CUTS] if gaps[index] > 0):
        # A few stragglers beyond the group would hide how tight it is.
        for end in {cut + math.ceil(share * (len(speeds) - cut)) for share in (0.6, 0.8, 1)}:
            if _factor(slowness, cut, end) >= _LEAST_GROUP_FACTOR:
                found.append((_valley_p(slowness, order, cut, end), cut))
    p, cut = min(found, default=(1.0, 0))
    # The widest gaps were picked, so p is multiplied by the number of possible places.
    places = sum(_factor(slowness, at) >= _LEAST_GROUP_FACTOR for at in range(half, len(speeds)))
    if p * max(places, 1) > _VALLEY_ALPHA:
        return None
    return len(speeds) - cut, _factor(slowness, cut)
