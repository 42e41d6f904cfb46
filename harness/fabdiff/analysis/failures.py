"""What a cell's failed trials say of the new version.

Wrong data and a wrong set-up fail a cell at once. Crashes and hangs can be matters of chance, which
some providers have in every release, so those count against the version that has more of them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto

from fabdiff.analysis.samples import Samples
from fabdiff.model.experiment import Rules
from fabdiff.model.trial import CRASHES, HANGS, Kind, Trial

REFUSAL = "refused"  # the kind of failure of a version that lacks what the base has
_BY_CHANCE = (
    *HANGS,
    *CRASHES,
    "no_record",
    "error",
    "connection",
    "peer_left",
    "killed",
    "leak",
)
# Each round in which only one version fails is a bet, of this share of the wealth, on the new one.
_STAKE = 0.9
# The base excuses the new version's failures, up to this many times as many as its own.
_EXCUSED_PER_OLD_FAILURE = 3
# A failure that only the new version shows gets this many rounds to show again.
_ROUNDS_TO_RECUR = 32
# In a cell that the user chose, so many failures with no sound trial between them are enough.
_ROUNDS_TO_GIVE_UP = 2
# A failure that strikes in fewer of its sweeps is more likely chance than due to other traffic.
_SHARE_OF_SWEEPS = 1 / 3


class FailureVerdict(IntEnum):
    """The members are in order, the gravest first."""

    FATAL = auto()  # one such trial fails the cell
    UNUSABLE = auto()  # the base refuses the cell or mostly fails it, so nothing can be lost
    REFUSED = auto()  # the new version refuses what the base runs
    PROVEN = auto()  # the new version is proven to fail more often
    SUSPECT = auto()
    SHARED = auto()  # the base fails too, or alone


def is_suspiciously_more(new: int, old: int) -> bool:
    """Say whether the new version had so many more mishaps that the base's do not excuse them."""
    return new > _EXCUSED_PER_OLD_FAILURE * old


@dataclass(frozen=True)
class FailureCounts:
    """The rounds of one kind of trial in which each version failed in one way."""

    rounds: int  # those that both versions ran
    old: frozenset[int]
    new: frozenset[int]

    def _evidence(self) -> float:
        only_new, only_old = len(self.new - self.old), len(self.old - self.new)
        return only_new * math.log1p(_STAKE) + only_old * math.log1p(-_STAKE)

    def rounds_to_proof(self, alpha: float) -> float:
        """Estimate the further rounds that prove the new version to fail more often, or give 0."""
        by_bets = (math.log(2 / alpha) - self._evidence()) / math.log1p(_STAKE)
        needed = by_bets * self.rounds / len(self.new) if self.new else math.inf
        # Versions that fail alike, with chance p, differ that way with chance p(1 - p) <= 1/4.
        if len(self.new - self.old) == self.rounds:
            needed = min(needed, math.log(2 / alpha, 4) - self.rounds)
        return max(0, needed)


@dataclass(frozen=True)
class Failure:
    """One way in which a cell's trials failed, and what follows from it."""

    verdict: FailureVerdict
    trial: Trial  # the one that shows it
    is_of_base: bool
    counts: FailureCounts | None = None
    rounds_wanted: float = 0  # a guess at the further rounds that would settle it
    only_after_other_traffic: bool = False  # starts of the cell's own were sound

    @property
    def kind(self) -> str:
        otherwise = {"unsupported": REFUSAL, "lost": "lost_node"}.get(self.trial.status, "error")
        return self.trial.failure or otherwise


def family_of(trial: Trial) -> str:
    """Name a failure so that its forms compare.

    A hang may also leave payloads undelivered, and malloc notices only some broken heaps.
    """
    if trial.status == "unsupported":
        return REFUSAL
    if trial.failure in (*HANGS, "lost_payload"):
        return "hang"
    return "crash" if trial.failure in CRASHES else trial.failure or "error"


class FailureJudge:
    def __init__(self, alpha: float, rules: Rules) -> None:
        self._alpha, self._rules = alpha, rules

    def _at_once(self, base: Samples, new: Samples) -> Iterator[Failure]:
        # A scenario meets faults that every release has, some of which spoil data now and then.
        is_shared = base.is_scenario and any(t.status == "failed" for t in base.failures.values())
        base_hangs = any(family_of(trial) == "hang" for trial in base.failures.values())
        for samples in (new, base):
            if samples.awaiting_retry:
                yield Failure(FailureVerdict.FATAL, samples.awaiting_retry, samples is base)
            for trial in samples.failures.values():
                if trial.status == "unsupported":
                    if samples is base:
                        yield Failure(FailureVerdict.UNUSABLE, trial, True)
                    elif base.series:
                        yield Failure(FailureVerdict.REFUSED, trial, False)
                elif trial.failure not in _BY_CHANCE and not (
                    (is_shared and trial.failure != "wrong_library")
                    # A brief wait cannot tell a loss from a hang that both versions have.
                    or (self._rules.is_brief and base_hangs and family_of(trial) == "hang")
                ):
                    yield Failure(FailureVerdict.FATAL, trial, samples is base)

    def _by_chance(self, base: Samples, new: Samples, kind: Kind, way: str | None) -> Failure:
        old_trials, new_trials = (
            {n: t for (k, n), t in samples.failures.items() if k == kind and family_of(t) == way}
            for samples in (base, new)
        )
        shared = base.done[kind].keys() & new.done[kind].keys()
        counts = FailureCounts(
            len(shared),
            frozenset(old_trials.keys() & shared),
            frozenset(new_trials.keys() & shared),
        )
        of_base = not is_suspiciously_more(len(new_trials), len(old_trials)) and (
            2 * (len(counts.new) - len(counts.old)) <= counts.rounds
        )
        trial = next(iter((old_trials if of_base else new_trials).values()))
        sound = shared - {n for side in (base, new) for k, n in side.failures if k == kind}
        is_probe = self._rules.has_probes or base.is_scenario
        if not sound and not is_probe:
            repeats = max(0, _ROUNDS_TO_GIVE_UP - counts.rounds)
            return Failure(FailureVerdict.FATAL, trial, of_base, counts, repeats)
        # A lone failure of the base alone may be the machine's, and gets a second try.
        is_bases_habit = 2 * len(counts.old) > counts.rounds and len(counts.old | counts.new) > 1
        is_unusable = is_bases_habit or (not sound and counts.old & counts.new)
        trials = [*old_trials.values(), *new_trials.values()]
        is_only_swept = all(one.earlier_trials for one in trials)
        if is_unusable and not is_only_swept and is_probe and kind == base.kinds[0]:
            return Failure(FailureVerdict.UNUSABLE, old_trials[min(counts.old)], True, counts)
        if of_base:
            return Failure(FailureVerdict.SHARED, trial, True, counts)
        is_usual = len(new_trials) >= _SHARE_OF_SWEEPS * len(new.swept)
        is_after = is_only_swept and is_usual and len(sound - new.swept) >= _ROUNDS_TO_GIVE_UP
        if not (needed := counts.rounds_to_proof(self._alpha)):
            return Failure(FailureVerdict.PROVEN, trial, False, counts, 0, is_after)
        may_recur = counts.rounds <= max(new_trials) + _ROUNDS_TO_RECUR
        wanted = min(needed, _ROUNDS_TO_RECUR * counts.rounds or 1) if may_recur else 0
        wanted *= len(new.swept) / counts.rounds if is_after else 1
        return Failure(FailureVerdict.SUSPECT, trial, False, counts, wanted, is_after)

    def gravest(self, base: Samples, new: Samples) -> Failure | None:
        """Judge every way in which the two versions failed a cell, and return the gravest."""
        failed = (t for side in (new, base) for t in side.failures.values() if t.status == "failed")
        ways = dict.fromkeys((trial.kind, family_of(trial)) for trial in failed)
        found = [*self._at_once(base, new), *(self._by_chance(base, new, *way) for way in ways)]
        return min(found, key=lambda failure: failure.verdict, default=None)
