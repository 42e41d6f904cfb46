"""Whether a version fails a cell more often than the one before it.

A survey tries patterns at which some providers hang or crash now and then, in every release. So
there a failure is evidence like any other, and one is not a finding.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

from fabdiff.analysis.samples import Samples
from fabdiff.model.trial import Trial

# Each round in which only one version fails is a bet, of this share of the wealth, on the new one.
_STAKE = 0.9
_FAILURES_TO_SUSPECT = 3


class Completion(Enum):
    SOUND = auto()  # the new version failed no more often than the old
    UNSTEADY = auto()  # it failed more often, but seldom
    SUSPECT = auto()
    BROKEN = auto()  # it is proven to fail more often
    LOST = auto()  # it refuses what the old one runs
    UNUSABLE = auto()  # the old one refuses the cell or mostly fails it, so nothing can be lost


@dataclass(frozen=True)
class Failures:
    """The timed or exact rounds that two versions share, and the failed trials in them."""

    rounds: int
    old: dict[int, Trial]
    new: dict[int, Trial]

    @classmethod
    def of(cls, old: Samples, new: Samples) -> "Failures":
        first = old.kinds[0]
        shared = old.done[first].keys() & new.done[first].keys()
        of_old, of_new = (
            {n: t for (kind, n), t in samples.failures.items() if kind == first and n in shared}
            for samples in (old, new)
        )
        return cls(len(shared), of_old, of_new)

    def _is_proven(self, alpha: float) -> bool:
        only_new = len(self.new.keys() - self.old.keys())
        only_old = len(self.old.keys() - self.new.keys())
        # Versions that fail alike, with chance p, differ that way with chance p(1 - p) <= 1/4.
        if only_new == self.rounds and self.rounds >= math.log(2 / alpha, 4):
            return True
        evidence = only_new * math.log1p(_STAKE) + only_old * math.log1p(-_STAKE)
        return evidence >= math.log(2 / alpha)

    def judge(self, alpha: float) -> Completion:
        old, new = len(self.old), len(self.new)
        # A lone failure of the old version alone may be the machine's, and gets a second try.
        if _refusal(self.old) or (2 * old > self.rounds and (new or old > 1)):
            return Completion.UNUSABLE
        if _refusal(self.new):
            return Completion.LOST
        if new <= old:
            return Completion.SOUND
        if self._is_proven(alpha):
            return Completion.BROKEN
        is_frequent = 2 * (new - old) > self.rounds or (new >= _FAILURES_TO_SUSPECT and not old)
        return Completion.SUSPECT if is_frequent else Completion.UNSTEADY


def _refusal(failures: dict[int, Trial]) -> Trial | None:
    return next((trial for trial in failures.values() if trial.status == "unsupported"), None)


def telling_failure(failures: dict[int, Trial]) -> Trial:
    return _refusal(failures) or next(iter(failures.values()))
