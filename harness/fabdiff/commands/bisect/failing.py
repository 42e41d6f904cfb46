"""Trials for a bisect of `failure_rate`, in which a failure is a result.

The search follows the one way of failing in which its ends differ. A trial that fails in another
way may have ended before it could show that one, so it tells nothing.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from fabdiff.analysis.failures import REFUSAL, family_of
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.commands.bisect.measuring import RealTrials, Rounds, sides_of
from fabdiff.commands.bisect.result import Symptom
from fabdiff.commands.bisect.search import PAIRS_AT_ONCE
from fabdiff.commands.bisect.signals import FailureRate, Sample
from fabdiff.model.metrics import FAILURE_RATE, Metric
from fabdiff.model.trial import OF_THE_SET_UP, Trial
from fabdiff.runner.jobs import Batch
from fabdiff.stats.verdicts import Verdict

METRIC = Metric(FAILURE_RATE, "share of starts", is_count=True)
# A revision is skipped after so many failures of other ways, and as many for each useful trial.
_OTHER_FAILURES_TO_SKIP = 3


def _failures(samples: Samples, rounds: range) -> list[Trial]:
    return [trial for trial in samples.failures.values() if trial.round in rounds]


def _marks(run: RunSamples, way: str | None, rounds: list[int] | range) -> Sample:
    """Mark with 1 each start in these rounds that failed in this way."""
    base, new = (
        np.isin(
            rounds, [trial.round for trial in side.failures.values() if family_of(trial) == way]
        )
        for side in sides_of(run)
    )
    return Sample(base.astype(float), new.astype(float))


class _EveryRound(Rounds):
    def batches(self) -> Iterator[Batch]:
        """A hang is a result, so the next start waits no longer. A program needs no figures."""
        while jobs := self.next_jobs():
            yield Batch([dataclasses.replace(job, timeout_factor=1, expected=()) for job in jobs])


@dataclasses.dataclass
class FailureTrials(RealTrials):
    _way: str | None = None
    _has_compared_ends: bool = False

    policy = _EveryRound

    def _choose_way(self, key: tuple[str, str, str]) -> None:
        """Measure the ends until one way of failing has a verdict, or else take the commonest."""
        for count in range(PAIRS_AT_ONCE, self.most_pairs + PAIRS_AT_ONCE, PAIRS_AT_ONCE):
            run = self._fill(key, METRIC.kind, rounds := range(count))
            good, bad = (_failures(side, rounds) for side in sides_of(run))
            # A good end that refuses the cell has nothing to lose.
            unusable = [(key[1], trial) for trial in good if family_of(trial) == REFUSAL]
            for end, trials in zip(key[1:], (good, bad), strict=True):
                unusable += [(end, trial) for trial in trials if trial.failure in OF_THE_SET_UP]
            if unusable:
                end, trial = unusable[0]
                self._skip(end, trial.reason or "")
                return
            ways = [family_of(trial) for trial in (*bad, *good)]
            for way in dict.fromkeys(ways):
                if FailureRate().verdict(_marks(run, way, rounds)) is not Verdict.INCONCLUSIVE:
                    self._way = way
                    return
            self._way = max(ways, key=ways.count, default=None)

    def _other_failures(self, samples: Samples, rounds: range) -> list[Trial]:
        return [trial for trial in _failures(samples, rounds) if family_of(trial) != self._way]

    def sample(self, run: RunSamples, rounds: range | None = None) -> Sample:
        base, new = sides_of(run)
        rounds = rounds or range(run.trials)
        others = {t.round for side in (base, new) for t in self._other_failures(side, rounds)}
        done = base.done[METRIC.kind].keys() & new.done[METRIC.kind].keys()
        return _marks(run, self._way, sorted(done.intersection(rounds) - others))

    def measure(self, purpose: str, base: str, new: str, pairs: int) -> Sample | None:
        key = purpose, base, new
        if not self._has_compared_ends:
            self._choose_way(key)
            self._has_compared_ends = True
        while base in self.versions and new in self.versions:
            rounds = self._next_rounds(key, pairs)
            run = self._fill(key, METRIC.kind, rounds)
            for revision, samples in zip((base, new), sides_of(run), strict=True):
                others = self._other_failures(samples, range(rounds.stop))
                if len(others) >= _OTHER_FAILURES_TO_SKIP * (1 + rounds.stop - len(others)):
                    other = others[0]
                    self._skip(
                        revision, f"{family_of(other)} in place of {self._way}: {other.reason}"
                    )
                    return None
            if len(sample := self.sample(run, rounds)):
                return sample
        return None

    def symptom(self, run: RunSamples) -> Symptom | None:
        """Describe the failure by its first trial on the side that has it most."""
        of_sides = (
            [trial for trial in side.failures.values() if family_of(trial) == self._way]
            for side in reversed(sides_of(run))
        )
        if not (trials := max(of_sides, key=len)):
            return None
        first = trials[0]
        return Symptom(first.failure or REFUSAL, first.side, first.reason or "", first.output)
