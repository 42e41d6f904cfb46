"""The probability that each step between revisions holds the change, and where to probe next."""

import numpy as np

from fabdiff.stats.betting import Floats


class Belief:
    """A probability for each step. Exactly one step is assumed to hold the change.

    Step n leads from position n to position n + 1.
    """

    def __init__(self, steps: int) -> None:
        self._log_odds = np.zeros(steps)
        self._usable = np.ones(steps + 1, dtype=bool)
        self._spent = np.zeros(steps + 1, dtype=bool)

    def _probabilities(self) -> Floats:
        odds = np.exp(self._log_odds - self._log_odds.max())
        return np.asarray(odds / odds.sum())

    def observe(self, position: int, evidence: float) -> None:
        """Evidence that this position has the change favours every step before it."""
        self._log_odds[:position] += evidence

    def weaken(self, first: int, last: int, evidence: float) -> None:
        self._log_odds[first:last] -= evidence

    def skip(self, position: int) -> None:
        self._usable[position] = False

    def exhaust(self, position: int) -> None:
        self._spent[position] = True

    def likeliest(self) -> tuple[int, int, float]:
        """Return the adjacent usable positions likeliest to enclose the change, and that chance."""
        posts = np.flatnonzero(self._usable)
        masses = np.add.reduceat(self._probabilities(), posts[:-1])
        best = int(masses.argmax())
        return int(posts[best]), int(posts[best + 1]), min(1.0, float(masses[best]))

    def enclosing(self, mass: float, among: list[int]) -> tuple[int, int, float]:
        """Return the closest two positions in `among` that enclose `mass`, and their true mass."""
        below = np.append(0, self._probabilities().cumsum())
        first = max(p for p in among if below[p] <= (1 - mass) / 2)
        last = min(p for p in among if below[p] >= (1 + mass) / 2)
        return first, last, min(1.0, float(below[last] - below[first]))

    def next_probe(self, ready: list[int], build_cost: float) -> int | None:
        """Return the position that yields the most bits a second, or None if none can tell more.

        `build_cost` is the time of one build over the time that measuring takes to yield a bit.
        """
        has_change = np.clip(np.append(0, self._probabilities().cumsum()), 1e-12, 1 - 1e-12)
        bits = -(has_change * np.log2(has_change) + (1 - has_change) * np.log2(1 - has_change))
        rates = bits / (1 + build_cost)
        if len(broken := np.flatnonzero(~self._usable)):
            # Commits that do not build come in runs, so keep away from the known broken ones.
            distance = np.abs(np.arange(len(bits))[:, None] - broken).min(axis=1)
            rates *= distance / (distance + len(broken) / 2)
        rates[ready] = bits[ready]
        rates[~self._usable | self._spent] = rates[0] = rates[-1] = 0
        return int(rates.argmax()) if rates.max() > 1e-6 else None
