"""Measuring a finding again on other sides, with the trials and the statistics of a bisect."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fabdiff.analysis.gates import signed_logs
from fabdiff.base.errors import FabdiffError
from fabdiff.commands.bisect.candidates import Candidates, Listed
from fabdiff.commands.bisect.measuring import BudgetSpentError, RealTrials, sides_of
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.bisect.run import Sitting, opened, run_bisect
from fabdiff.commands.bisect.search import CONFIRM, ENDS, PAIRS_AT_ONCE, Search
from fabdiff.commands.bisect.signals import EMPTY, CollapseRate, Rate, Sample
from fabdiff.commands.triage.case import Case, Change
from fabdiff.model.version import Version
from fabdiff.stats.betting import Bets, Floats
from fabdiff.stats.verdicts import Verdict

# A finding is taken to be gone once this share of it is.
MOST_OF_IT = 0.5
_PAIRS_FOR_A_SHARE, _PAIRS_AT_ONCE, _MOST_PAIRS = 6, 2, 100
# A failure or a collapse is taken to be gone after as many pairs as would have shown it so often.
_HITS_TO_BE_MISSED = 6
_LOG_OF_THE_ODDS = math.log(100)


@dataclass(frozen=True)
class Work:
    """The place and the time for one step of one finding."""

    directory: Path
    deadline: float  # on the monotonic clock
    tell: Callable[[str], None]

    def require_time(self) -> float:
        """Give the seconds that are left, or raise BudgetSpentError."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise BudgetSpentError
        return left

    def within(self, name: str) -> "Work":
        return replace(self, directory=self.directory / name)

    def sitting(self, case: Case) -> Sitting:
        return Sitting(
            kept=case.kept,
            resume=True,
            seconds=self.require_time(),
            expects_hangs=case.expects_hangs,
            wants_one_step=True,
        )


class Repeater:
    """It compares any sides in the finding's cell. A side is known by its label."""

    def __init__(self, case: Case, trials: RealTrials, search: Search) -> None:
        self._case, self.trials, self._search = case, trials, search
        # A failure or a collapse hits some starts, where any other loss shifts a metric's level.
        self.rate = search.signal if isinstance(search.signal, Rate) else None
        self.good, self.bad = self.add(case.good), self.add(case.bad)
        if not isinstance(self.rate, CollapseRate):
            trials.most_pairs = search.most_pairs = min(search.most_pairs, _MOST_PAIRS)
        verdict, self.ends = search.compare(ENDS, self.good, self.bad)
        if verdict is not Verdict.WORSE:
            why = next(iter(trials.state.skipped.values()), "the versions were not shown to differ")
            raise FabdiffError(f"it did not repeat: {why}")

    def add(self, version: Version, change: Change | None = None) -> str:
        side, versions = self._case.side(version, change)
        self.trials.add_side(side.label, side, versions)
        return side.label

    def pairs(self, purpose: str, base: str, new: str, count: int) -> Sample | None:
        """Give fresh pairs, or None if a side cannot run. Only that trial's side is given up."""
        sample = self.trials.measure(purpose, base, new, count)
        self.good, self.bad = self.add(self._case.good), self.add(self._case.bad)
        return sample

    def has_failed(self, side: str) -> bool:
        """Say whether a side has failed in any way, and not only in the finding's."""
        own = (run for key, run in self.trials.runs.items() if key[2] == side)
        return any(sides_of(run)[1].failures for run in own)

    def shrinks_a_scenario(self, change: Change) -> bool:
        """A scenario fits itself to the provider's limits, so lower ones make another program."""
        case, testbed = self._case, self.trials.testbed
        if change.provider or not (case.lead.is_scenario and case.provider):
            return False
        endpoint = f"FI_EP_{str(case.cell.values['endpoint']).upper()}"
        hints = {"modes": "usual", "fabric_attr.prov_name": case.provider, "ep_attr.type": endpoint}
        before, after = (
            testbed.first_answers(version.name, [hints])[0].limits
            for version in (case.bad, change.applied_to(case.bad))
        )
        return any(after.get(name, 0) < limit for name, limit in before.items())

    def gap(self, sample: Sample) -> float:
        """Give what the second side costs more, in starts that are hit or in the metric's unit."""
        if self.rate:
            base, new = self.rate.hits(sample)
            return float(np.mean(new - base))
        metric = self.trials.metric
        base, new = (np.maximum(side, metric.resolution) for side in (sample.base, sample.new))
        return float(np.median(1 / new - 1 / base if metric.more_is_better else new - base))

    def recovered(self, sample: Sample | None) -> float:
        """Give the share of the loss that is gone, from pairs of the good side and another."""
        if not sample:
            return 0
        if self.rate:  # Noise makes a few starts collapse on the good side too.
            return float(self.rate.hits(sample)[1].sum() <= self.rate.hits(self.ends)[0].sum())
        return 1 - self.gap(sample) / self.gap(self.ends)

    def share_gone(self, base: str, new: str) -> float | None:
        """Measure what share of the loss is gone between two sides. None if one cannot run."""
        if not self.rate:
            sample = self.pairs(CONFIRM, base, new, _PAIRS_FOR_A_SHARE)
            return self.recovered(sample) if sample else None
        tolerated, so_far = self.rate.hits(self.ends)[0].sum(), EMPTY
        while len(so_far) * self.gap(self.ends) < _HITS_TO_BE_MISSED + 2 * tolerated:
            if not (sample := self.pairs(CONFIRM, base, new, _PAIRS_AT_ONCE)):
                return None
            if not self.recovered(so_far := so_far + sample):
                return 0
        return 1

    def _gains(self, base: str, new: str) -> Floats | None:
        sample = self.pairs(CONFIRM, base, new, PAIRS_AT_ONCE)
        return signed_logs(self.trials.metric, sample.base, sample.new).gains if sample else None

    def is_rid_of_it(self, version: Version, name: str) -> bool:
        """Say whether another version is nearer to the good one than to the bad.

        It is paired with both in turn, since a loss's size drifts with the state of the machine.
        Raise FabdiffError if that cannot be told.
        """
        side, cannot = self.add(version), FabdiffError(f"{name} cannot run it")
        if self.rate:
            if (share := self.share_gone(self.good, side)) is None:
                raise cannot
            return share >= MOST_OF_IT
        nearer = np.empty(0)
        while len(nearer) < _MOST_PAIRS:
            on_good, on_bad = self._gains(self.good, side), self._gains(self.bad, side)
            if on_good is None or on_bad is None:
                raise cannot
            count = min(len(on_good), len(on_bad))
            bets = Bets(nearer := np.append(nearer, on_good[:count] + on_bad[:count]))
            if max(bets.above(0), bets.below(0)) > _LOG_OF_THE_ODDS:
                return bets.above(0) > bets.below(0)
        raise FabdiffError(f"{name} lies about halfway between")

    def is_better(self, side: str) -> bool:
        return self._search.compare(CONFIRM, self.bad, side)[0] is Verdict.BETTER


@contextmanager
def repeating(case: Case, work: Work, seconds: float = math.inf) -> Iterator[Repeater]:
    """Show within some seconds that a finding repeats, and keep its nodes for more.

    Raise FabdiffError if it does not.
    """
    candidates, sitting = Listed([case.good, case.bad]), work.sitting(case)
    with opened(candidates, case.settings, work.directory, sitting) as (trials, search, *_):
        whole, trials.budget = trials.budget, min(trials.budget, trials.elapsed() + seconds)
        repeater = Repeater(case, trials, search)
        trials.budget = whole
        yield repeater


def search_through(candidates: Candidates, case: Case, work: Work) -> BisectResult:
    found = run_bisect(candidates, case.settings, work.directory, work.sitting(case))
    if not found.range:
        work.require_time()
    return found
