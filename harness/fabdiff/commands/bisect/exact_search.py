"""The search for an exact count. With no noise, one trial of a revision tells all there is.

It always halves the stretch with the largest change, so the first step that it reaches is the
largest, unless a larger one is undone again within a stretch that was never opened.
"""

import heapq
import itertools
import math
from dataclasses import dataclass, field

from fabdiff.commands.bisect.measuring import RealTrials
from fabdiff.commands.bisect.revisions import Line
from fabdiff.commands.bisect.search import CONFIRM, ENDS, PROBE, Boundary, Search
from fabdiff.commands.bisect.signals import ExactLevel
from fabdiff.stats.verdicts import Verdict


@dataclass(frozen=True)
class _Stretch:
    line: Line
    gain: float


@dataclass
class ExactSearch(Search):
    trials: RealTrials
    signal: ExactLevel
    _origin: str = ""
    _gains: dict[str, float] = field(default_factory=dict)  # of each revision over the origin
    _queue: list[tuple[float, int, _Stretch]] = field(default_factory=list)
    _order: "itertools.count[int]" = field(default_factory=itertools.count)

    def _measure(self, line: Line, position: int, purpose: str = PROBE) -> bool:
        revision = line.at(position)
        is_due = revision not in self._gains and self.trials.prepare(revision)
        if is_due and (sample := self.trials.measure(purpose, self._origin, revision, 1)):
            self._gains[revision] = self.signal.gain(sample)
            self.measured[revision] = line.place_of(position), purpose, self._origin
        return revision in self._gains

    def _add(self, line: Line) -> None:
        gain = self._gains[line.at(len(line.steps))] - self._gains[line.start]
        heapq.heappush(self._queue, (-abs(gain), next(self._order), _Stretch(line, gain)))

    def _halve(self, line: Line) -> bool:
        """Revisions that do not build come in runs, so each next try is twice as far out."""
        count = len(line.steps)
        far = [count // 2 + sign * 2**n for n in range(count.bit_length()) for sign in (1, -1)]
        for position in dict.fromkeys([count // 2, *far, *range(count)]):
            if 0 < position < count and self._measure(line, position):
                self._add(line.part(0, position))
                self._add(line.part(position, count))
                return True
        return False

    def _open(self, stretch: _Stretch) -> bool:
        """Go on in a merge's own branch, if that holds most of the change."""
        merged = self.open_merge(stretch.line, 0)
        if not merged or not (own := [s for s in merged.steps if s.commit and not s.opened]):
            return False
        branch = Line(own[0].before, own, merged.place)
        if not (self._measure(branch, 0) and self._measure(branch, len(own))):
            return False
        if (self._gains[own[-1].after] - self._gains[branch.start]) / stretch.gain < 0.5:
            return False
        self._add(branch)
        return True

    def _confirm(self, found: Boundary) -> bool:
        if not (self.trials.prepare(found.before) and self.trials.prepare(found.after)):
            return False
        confirmed = self.trials.exact_verdict(CONFIRM, found.before, found.after) is found.verdict
        self.found += [found] if confirmed else []
        return confirmed

    def _attribute(self, stretch: _Stretch) -> None:
        line, step = stretch.line, stretch.line.steps[0]
        verdict = Verdict.BETTER if stretch.gain > 0 else Verdict.WORSE
        if not line.steps[1:] and step.commit:
            if self._open(stretch) or self._confirm(
                Boundary(step.before, step.after, step.commit, verdict, 1)
            ):
                return
            if step.before == line.start:
                return
        self._confirm(Boundary(line.start, line.at(len(line.steps)), None, verdict, 1))

    def run(self, line: Line, share: float = 1) -> Verdict:
        self._origin, self._gains[line.start] = line.start, 0
        if not self._measure(line, len(line.steps), ENDS):
            return Verdict.FAILED
        verdict = self.trials.exact_verdict(ENDS, line.start, line.at(len(line.steps)))
        if verdict not in (Verdict.WORSE, Verdict.BETTER):
            return verdict
        self._add(line)
        while self._queue and not (self.wants_one_step and self.found):
            stretch = heapq.heappop(self._queue)[2]
            steps = (found for found in self.found if found.verdict is verdict)
            sizes = (abs(self._gains[one.after] - self._gains[one.before]) for one in steps)
            if abs(stretch.gain) <= max([self.signal.margin, *sizes]):
                self.is_spread = True
                break
            self.tell(f"{math.expm1(abs(stretch.gain)):.1%} in {len(stretch.line.steps)} steps")
            if not self._halve(stretch.line):
                self._attribute(stretch)
        return verdict
