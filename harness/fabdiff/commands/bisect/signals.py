"""What is being bisected: a metric's level, or the rate of collapses or of failures."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fabdiff.analysis.gates import signed_logs
from fabdiff.commands.hunt.judging import times_worse
from fabdiff.model.metrics import Metric
from fabdiff.stats.betting import Bets, Floats, noise
from fabdiff.stats.verdicts import RUN_ALPHA, Pairs, Rule, Verdict, judge

# However clean a pair looks, it moves the log of the odds by at most this much.
_MOST_EVIDENCE = 3.0
_DEGREES_OF_FREEDOM = 3
# An end that never failed counts as if it had this often, so that one stray failure is not final.
_LEAST_FAILURES = 0.2
# Two revisions are the same only once a change between them would have shown in so many pairs.
_FAILURES_TO_BE_MISSED = 4
_PAIRS_TO_GIVE_UP = 8  # if both ends fail in all of them


@dataclass(frozen=True)
class Sample:
    """Paired values of a reference and of another revision."""

    base: Floats
    new: Floats
    uncertainty: float = 0  # as in Pairs

    def __add__(self, other: "Sample") -> "Sample":
        base, new = np.append(self.base, other.base), np.append(self.new, other.new)
        return Sample(base, new, max(self.uncertainty, other.uncertainty))

    def __len__(self) -> int:
        return len(self.base)


EMPTY = Sample(np.empty(0), np.empty(0))


@dataclass(frozen=True)
class Change:
    """A change between two ends, as a probe between them would see it."""

    verdict: Verdict
    # The log of how much likelier a sample is if the probe already has the change.
    evidence: Callable[[Sample], float]
    bits_per_pair: float
    is_halfway: Callable[[Sample], bool] = lambda sample: False


class Signal(Protocol):
    most_pairs: int

    def verdict(self, sample: Sample, share_of_margin: float = 1) -> Verdict: ...

    def change(self, sample: Sample, verdict: Verdict) -> Change: ...


class Level:
    most_pairs = 100

    def __init__(self, metric: Metric, margin: float) -> None:
        self._metric = metric
        self._rule = Rule(math.log1p(margin), RUN_ALPHA, metric.is_count)

    def _gains(self, sample: Sample) -> Floats:
        return signed_logs(self._metric, sample.base, sample.new).gains

    def verdict(self, sample: Sample, share_of_margin: float = 1) -> Verdict:
        rule = dataclasses.replace(self._rule, margin=self._rule.margin * share_of_margin)
        pairs = signed_logs(self._metric, sample.base, sample.new)
        return judge(dataclasses.replace(pairs, uncertainty=sample.uncertainty), rule)

    def change(self, sample: Sample, verdict: Verdict) -> Change:
        size = float(np.median(self._gains(sample)))
        # A few pairs can understate the noise, and other commits have small effects too.
        scale = max(1.25 * noise(self._gains(sample)), abs(size) / 6)

        def log_density(gains: Floats) -> Floats:
            """Use Student's t, so that one wild start has little weight."""
            return (
                -(_DEGREES_OF_FREEDOM + 1)
                / 2
                * np.log1p((gains / scale) ** 2 / _DEGREES_OF_FREEDOM)
            )

        def evidence(probe: Sample) -> float:
            gains = self._gains(probe)
            each = log_density(gains - size) - log_density(gains)
            return float(np.clip(each, -_MOST_EVIDENCE, _MOST_EVIDENCE).sum())

        def is_halfway(probe: Sample) -> bool:
            bets = Bets(self._gains(probe) / size)
            return min(bets.above(0.25), bets.below(0.75)) > math.log(20)

        return Change(verdict, evidence, 1 - math.exp(-((size / scale) ** 2) / 8), is_halfway)


class ExactLevel(Level):
    @property
    def margin(self) -> float:
        return self._rule.margin

    def gain(self, sample: Sample) -> float:
        return float(np.median(self._gains(sample)))


class Rate(ABC):
    """The share of starts that something hits."""

    most_pairs = 600

    @abstractmethod
    def hits(self, sample: Sample) -> tuple[Floats, Floats]:
        """Mark with 1 each start of the reference, and of the other revision, that was hit."""

    def _rates(self, sample: Sample) -> tuple[float, float]:
        before, after = ((hits.sum() + 0.5) / (len(hits) + 1) for hits in self.hits(sample))
        return before, after

    def verdict(self, sample: Sample, share_of_margin: float = 1) -> Verdict:
        """Run a sign test on the pairs with exactly one hit. It cannot show `same`."""
        base, new = self.hits(sample)
        return judge(Pairs(-base[base != new], -new[base != new]), Rule(0, RUN_ALPHA))

    def change(self, sample: Sample, verdict: Verdict) -> Change:
        before, after = self._rates(sample)
        if_hit, if_not = math.log(after / before), math.log((1 - after) / (1 - before))

        def evidence(probe: Sample) -> float:
            hits = float(self.hits(probe)[1].sum())
            return hits * if_hit + (len(probe) - hits) * if_not

        return Change(verdict, evidence, abs(after - before) / 2)


class CollapseRate(Rate):
    def __init__(self, metric: Metric, factor: float) -> None:
        self._metric = metric
        self._factor = factor

    def hits(self, sample: Sample) -> tuple[Floats, Floats]:
        """Mark with 1 each start far worse than the median of the pairs' better starts."""
        best = np.maximum if self._metric.more_is_better else np.minimum
        usual = float(np.median(best(sample.base, sample.new)))
        base, new = (
            np.array(
                [times_worse(self._metric, value, usual) > self._factor for value in values],
                dtype=float,
            )
            for values in (sample.base, sample.new)
        )
        return base, new


class FailureRate(Rate):
    """Its samples hold 1 for a start that failed, and 0 for one that did not."""

    def __init__(self) -> None:
        self._gap = 0.0  # between the rates of the last ends that differed

    def hits(self, sample: Sample) -> tuple[Floats, Floats]:
        return sample.base, sample.new

    def _rates(self, sample: Sample) -> tuple[float, float]:
        """Move the rates closer, since the ends were measured only until they differed.

        One failure still outweighs several sound starts, which may be luck.
        """
        fewer, more = sorted(float(hits.sum()) for hits in self.hits(sample))
        up, down = (min(math.sqrt(hits) / 2, (more - fewer) / 4) for hits in (fewer, more))
        low, high = max(fewer + up, _LEAST_FAILURES) / len(sample), (more - down) / len(sample)
        return (low, high) if sample.new.sum() == more else (high, low)

    def verdict(self, sample: Sample, share_of_margin: float = 1) -> Verdict:
        """Add two quick verdicts to the sign test. The gap between the ends serves as a margin."""
        count, more = len(sample), float(sample.new.sum() - sample.base.sum())
        # If both fail alike, a pair differs in a given direction with a chance of at most 1/4.
        if abs(more) == count >= math.log(2 / RUN_ALPHA, 4):
            return Verdict.WORSE if more > 0 else Verdict.BETTER
        if (verdict := super().verdict(sample)) is not Verdict.INCONCLUSIVE:
            return verdict
        if self._gap:
            expected = count * self._gap * share_of_margin
            by_chance = math.sqrt((sample.base != sample.new).sum())
            is_same = expected >= _FAILURES_TO_BE_MISSED and abs(more) + by_chance < expected / 2
        else:
            is_same = count >= _PAIRS_TO_GIVE_UP and bool(sample.base.all() and sample.new.all())
        return Verdict.SAME if is_same else Verdict.INCONCLUSIVE

    def change(self, sample: Sample, verdict: Verdict) -> Change:
        self._gap = abs(float(sample.new.mean() - sample.base.mean()))
        return super().change(sample, verdict)
