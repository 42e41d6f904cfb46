"""Turning the paired values of one metric into a verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from fabdiff.stats.betting import Bets, Floats, fewest_pairs, noise

RUN_ALPHA = 0.01  # the chance of any false `worse` in a whole run
INTERVAL_ALPHA = 0.05
FEWEST_PAIRS_TO_PASS = 6  # so many that all agree rule a loss out
_FAR = math.log(2)


class Verdict(StrEnum):
    WORSE = "worse"
    BETTER = "better"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"


WORST_FIRST = (
    Verdict.WORSE,
    Verdict.FAILED,
    Verdict.BETTER,
    Verdict.INCONCLUSIVE,
    Verdict.SAME,
    Verdict.UNSUPPORTED,
)


@dataclass(frozen=True)
class Rule:
    margin: float  # as a log ratio
    alpha: float  # this gate's share of RUN_ALPHA
    is_count: bool = False
    is_exact: bool = False  # one pair decides, within the uncertainty that comes with it


@dataclass(frozen=True)
class Pairs:
    """Logarithms of paired values, signed so that more is better."""

    base: Floats
    new: Floats
    # How many pairs ran in the rarer of the two possible orders; 0 if unknown.
    in_rarer_order: int = 0
    # How far the true gain may lie from the measured one, however many pairs there are: an exact
    # count varies a little, and a printed figure is rounded.
    uncertainty: float = 0

    @property
    def gains(self) -> Floats:
        return self.new - self.base


def steady_pairs_needed(alpha: float) -> int:
    """Return the pairs that a steady count needs; n agree on a false gap with chance 4^-n."""
    return max(5, math.ceil(math.log(2 / alpha, 4)))


def rules_out_order(count: int, in_rarer_order: int, alpha: float) -> bool:
    """Say whether so many pairs rule out that a steady gap comes from which version ran first.

    If going first sets a count, one order throughout fakes a change, with chance 2^-n. The weight
    of 3 keeps the bound for every strength of that effect; the tests work that out exactly.
    """
    return count + 3 * in_rarer_order >= math.log2(2 / alpha)


def steady_gain(pairs: Pairs, rule: Rule) -> tuple[float, float] | None:
    """Return the range of gains that the values allow, if each version's count barely varies."""
    if rule.is_exact and len(pairs.base):
        gain = float(np.median(pairs.gains))
        return gain - pairs.uncertainty, gain + pairs.uncertainty
    if not rule.is_count or len(pairs.base) < steady_pairs_needed(rule.alpha):
        return None
    if max(np.ptp(pairs.base), np.ptp(pairs.new)) > min(rule.margin / 2, 0.02):
        return None
    return float(pairs.new.min() - pairs.base.max()), float(pairs.new.max() - pairs.base.min())


def judge(pairs: Pairs, rule: Rule) -> Verdict:
    """Judge one gate.

    `same` needs the 95% interval inside the margin; a change needs the run's stricter level.
    """
    steady = steady_gain(pairs, rule)
    if steady and max(steady[0], -steady[1]) <= rule.margin:
        return Verdict.SAME if max(map(abs, steady)) <= rule.margin else Verdict.INCONCLUSIVE
    if steady and (
        rule.is_exact or rules_out_order(len(pairs.base), pairs.in_rarer_order, rule.alpha)
    ):
        return Verdict.WORSE if steady[1] < 0 else Verdict.BETTER
    bets = Bets(pairs.gains)
    # A count can be decided either way, so each way has half of its alpha.
    alarm = math.log((2 if rule.is_count else 1) / rule.alpha)
    outer, inner = rule.margin + pairs.uncertainty, rule.margin - pairs.uncertainty
    worse, better = bets.below(-outer) >= alarm, bets.above(outer) >= alarm
    same = min(bets.above(-inner), bets.below(inner)) >= math.log(2 / INTERVAL_ALPHA)
    if worse or better:
        return Verdict.WORSE if worse else Verdict.BETTER
    return Verdict.SAME if same else Verdict.INCONCLUSIVE


def is_not_worse(pairs: Pairs, rule: Rule) -> bool:
    """Say whether the 95% interval rules out a loss past the margin. This is half of `same`."""
    if steady := steady_gain(pairs, rule):
        return steady[0] >= -rule.margin
    return Bets(pairs.gains).above(pairs.uncertainty - rule.margin) >= math.log(2 / INTERVAL_ALPHA)


def is_suspect(pairs: Pairs, rule: Rule) -> bool:
    """Say whether the 95% interval lies wholly on the bad side of the margin.

    Few pairs give no such interval. It is then enough that every pair is far past the margin: a
    single pair by a factor of 2, and each of n pairs by the n-th root of that.
    """
    if steady := steady_gain(pairs, rule):
        return steady[1] < -rule.margin
    if not (count := len(pairs.base)):
        return False
    margin = rule.margin + pairs.uncertainty
    if float(pairs.gains.max()) < -margin - _FAR / count:
        return True
    return Bets(pairs.gains).below(-margin) >= math.log(2 / INTERVAL_ALPHA)


def gain_interval(pairs: Pairs, rule: Rule) -> tuple[float, float]:
    if steady := steady_gain(pairs, rule):
        return steady
    low, high = Bets(pairs.gains).interval(INTERVAL_ALPHA)
    return low - pairs.uncertainty, high + pairs.uncertainty


def pairs_to_show(distance: float, sigma: float, alpha: float) -> float:
    """Estimate how many pairs give evidence 1/alpha, at this distance from the tested centre."""
    # For normal noise the best bet grows by about this much a pair, up to the limit for signs.
    growth = math.log(2) * -math.expm1(-((distance / max(sigma, 1e-9)) ** 2) / 2 / math.log(2))
    return max(fewest_pairs(alpha), math.log(5 / alpha) / max(growth, 1e-9))


def smallest_shown(pairs: float, sigma: float, alpha: float) -> float | None:
    """Invert pairs_to_show(). Return None if so few pairs can show nothing."""
    growth = math.log(5 / alpha) / pairs / math.log(2)
    if growth >= 1:
        return None
    return sigma * math.sqrt(-2 * math.log(2) * math.log1p(-growth))


def pairs_to_decide(pairs: Pairs, rule: Rule) -> float:
    """Estimate how many pairs a verdict takes in all, if the change is as it looks so far."""
    size = abs(float(np.median(pairs.gains)))
    alpha = rule.alpha if size > rule.margin else INTERVAL_ALPHA / 2
    # Right at the margin no number of pairs would do, but the estimate is too rough to say so.
    distance = max(abs(size - rule.margin), rule.margin / 4)
    return max(pairs_to_show(distance, noise(pairs.gains), alpha), len(pairs.gains) + 1)


def combine(gates: Iterable[Verdict]) -> Verdict:
    """Combine the verdicts of a cell's gates into the cell's verdict."""
    return min(gates, key=WORST_FIRST.index, default=Verdict.UNSUPPORTED)
