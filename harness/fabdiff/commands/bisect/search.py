"""The search itself. It knows nothing of git, builds or trials, so it can be simulated."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from fabdiff.commands.bisect.belief import Belief
from fabdiff.commands.bisect.revisions import Line, Opener
from fabdiff.commands.bisect.signals import EMPTY, Change, Sample, Signal
from fabdiff.stats.verdicts import Verdict

CONFIDENCE = 0.95
ENDS, PROBE, CONFIRM = "ends", "probe", "confirm"
PAIRS_AT_ONCE = 4
_ATTEMPTS = 3
# The line on either side of a found step gets this share of the pairs, to look for another.
_SHARE_FOR_THE_REST = 0.3
# A change past this share of the margin is real, even if it is not past the margin itself.
_SHARE_OF_A_REAL_CHANGE = 0.5
# A real change that lies near the margin gets this many times the pairs, to show on which side.
_PATIENCE = 4
_CHANGED = (Verdict.WORSE, Verdict.BETTER)


class Trials(Protocol):
    def prepare(self, revision: str) -> bool:
        """Build a revision if need be. Return False if it cannot be used."""

    def is_ready(self, revision: str) -> bool: ...

    def measure(self, purpose: str, base: str, new: str, pairs: int) -> Sample | None:
        """Return pairs that no earlier call gave, or None if a revision cannot run the cell."""

    def build_cost(self) -> float:
        """Return the time of a build, in units of the time of a pair."""


@dataclass(frozen=True)
class Boundary:
    """Two revisions between which the change was confirmed."""

    before: str
    after: str
    commit: str | None  # None if several commits lie between them
    verdict: Verdict
    confidence: float


@dataclass
class Search:
    trials: Trials
    signal: Signal
    most_pairs: int
    open_merge: Opener = lambda line, position: None
    tell: Callable[[str], None] = lambda news: None
    has_firm_limit: bool = False  # the user set `most_pairs`, so nothing gets more
    wants_one_step: bool = False  # it ends at the first that is confirmed
    found: list[Boundary] = field(default_factory=list)
    smaller: list[Boundary] = field(default_factory=list)  # real, but not shown to pass the margin
    is_spread: bool = False  # some revision was seen to have only a part of a change
    # For each revision that was measured: its place in history, and the one it was paired with.
    measured: dict[str, tuple[tuple[int, ...], str, str]] = field(default_factory=dict)

    def _needs_more(self, purpose: str, sample: Sample, share: float) -> bool:
        verdict = self.signal.verdict(sample)
        at_half = self.signal.verdict(sample, _SHARE_OF_A_REAL_CHANGE)
        if verdict is Verdict.INCONCLUSIVE and at_half in _CHANGED:
            return len(sample) < self.most_pairs * (1 if self.has_firm_limit else _PATIENCE)
        may_be_smaller = purpose == CONFIRM and at_half is Verdict.INCONCLUSIVE
        is_open = verdict is Verdict.INCONCLUSIVE or (verdict is Verdict.SAME and may_be_smaller)
        return is_open and len(sample) < share * self.most_pairs

    def compare(
        self, purpose: str, base: str, new: str, share: float = 1
    ) -> tuple[Verdict, Sample]:
        sample = EMPTY
        while not sample or self._needs_more(purpose, sample, share):
            more = self.trials.measure(purpose, base, new, PAIRS_AT_ONCE)
            if more is None:
                return Verdict.FAILED, sample
            sample += more
        return self.signal.verdict(sample), sample

    def run(self, line: Line, share: float = 1) -> Verdict:
        """Find every step on the line, if its ends differ. Return the verdict on the ends."""
        last = len(line.steps)
        verdict, sample = self.compare(ENDS, line.start, line.at(last), share)
        self.measured.setdefault(line.at(last), (line.place_of(last), ENDS, line.start))
        if verdict in _CHANGED:
            self._explore(line, self.signal.change(sample, verdict), 1)
        return verdict

    def _look_beside(self, line: Line, first: int, last: int, share: float) -> None:
        for rest in (line.part(0, first), line.part(last, len(line.steps))):
            if rest.steps and not (self.wants_one_step and self.found):
                self.tell("looking for further steps")
                self.run(rest, share)

    def _explore(self, line: Line, change: Change, prior: float) -> None:
        belief, samples = Belief(len(line.steps)), dict[int, Sample]()
        for _ in range(_ATTEMPTS):
            if (halfway := self._narrow(line, change, belief, samples)) is not None:
                self.is_spread = True
                self._look_beside(line, halfway, halfway, 1)
                return
            first, last, mass = belief.likeliest()
            if mass < CONFIDENCE:
                break
            if self._settle(line, first, last, change, prior * mass):
                self._look_beside(line, first, last, _SHARE_FOR_THE_REST)
                return
            belief.weaken(first, last, math.log(100 / (1.001 - mass)))
        first, last, mass = belief.enclosing(CONFIDENCE, [0, *samples, len(line.steps)])
        if last - first < len(line.steps):
            self._confirm(
                Boundary(line.at(first), line.at(last), None, change.verdict, prior * mass)
            )

    def _narrow(
        self, line: Line, change: Change, belief: Belief, samples: dict[int, Sample]
    ) -> int | None:
        """Measure until one place stands out, or return a position with half of the change."""
        pairs = min(PAIRS_AT_ONCE, max(2, math.ceil(1 / change.bits_per_pair)))
        while (likeliest := belief.likeliest())[2] < CONFIDENCE:
            ready = [p for p in range(len(line.steps)) if self.trials.is_ready(line.at(p))]
            position = belief.next_probe(ready, self.trials.build_cost() * change.bits_per_pair)
            if position is None:
                break
            revision = line.at(position)
            self.tell(f"{len(line.steps)} steps, the likeliest at {likeliest[2]:.0%}")
            more = self.trials.prepare(revision) and self.trials.measure(
                PROBE, line.start, revision, pairs
            )
            if not more:
                belief.skip(position)
                samples.pop(position, None)
                continue
            self.measured.setdefault(revision, (line.place_of(position), PROBE, line.start))
            earlier = samples.get(position)
            samples[position] = sample = (earlier or EMPTY) + more
            belief.observe(
                position, change.evidence(sample) - (change.evidence(earlier) if earlier else 0)
            )
            if change.is_halfway(sample):
                return position
            if len(sample) >= self.most_pairs:
                belief.exhaust(position)
        return None

    def _confirm(self, found: Boundary) -> bool:
        """Measure a step afresh, and keep it if it is real. Only one past the margin is `found`."""
        if not (self.trials.prepare(found.before) and self.trials.prepare(found.after)):
            return False
        self.tell("confirming on fresh trials")
        verdict, sample = self.compare(CONFIRM, found.before, found.after)
        if verdict is found.verdict:
            self.found.append(found)
            return True
        is_smaller = verdict in (Verdict.SAME, Verdict.INCONCLUSIVE) and (
            self.signal.verdict(sample, _SHARE_OF_A_REAL_CHANGE) is found.verdict
        )
        if is_smaller:
            self.smaller.append(dataclasses.replace(found, verdict=verdict))
        return is_smaller

    def _settle(self, line: Line, first: int, last: int, change: Change, mass: float) -> bool:
        """Attribute the change between two positions to a commit, or else to the range."""
        step = line.steps[first]
        if last == first + 1 and step.commit:
            known = len(self.found)
            if branch := self.open_merge(line, first):
                self._explore(branch, change, mass)
                if len(self.found) > known:
                    return True
            elif self._confirm(
                Boundary(step.before, step.after, step.commit, change.verdict, mass)
            ):
                return True
            elif step.before == line.at(first):
                return False
        return self._confirm(Boundary(line.at(first), line.at(last), None, change.verdict, mass))
