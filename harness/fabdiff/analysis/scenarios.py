"""What a search through seeds has shown, and which of its failures are still to be settled.

A search only points at seeds. Each way of failing that the new version alone shows, and shows
again, gets a cell of its own. That cell is judged as any other, on starts of its own.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from fabdiff.analysis.failures import REFUSAL, FailureVerdict, family_of, is_suspiciously_more
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.analysis.scenario_result import Fault, SearchResult
from fabdiff.analysis.standing import Standing
from fabdiff.model.cells import Cell
from fabdiff.model.scenario import FEWEST_SEEDS, WHOLE, Attempt
from fabdiff.model.trial import Trial, crashed_in

# A seed gets a cell after this many failures in a row, and after more if the base has failures of
# that kind. One that has passed too needs the last number, while the base has none.
_FAILURES_FOR_A_CELL, _FAILURES_IF_FAMILIAR, _FAILURES_IF_UNSTEADY = 2, 4, 6
# A rare failure is run again so often or so long, to show on the base too if it is no new one.
_RUNS_TO_RECUR, _SECONDS_TO_RECUR = 300, 3
_SEEDS_FOR_A_WAY = 3
# A cure is told once the base has failed so many seeds, or one seed so many times out of as many.
_SEEDS_FOR_A_CURE, _FAILURES_FOR_A_CURE = 6, 3
_SEEDS_TO_GIVE_UP, _SEEDS_TO_GIVE_UP_IF_NONE_PASS = 4 * FEWEST_SEEDS, 12
_NUMBER = re.compile(r"\b(0x[0-9a-f]+|[0-9]+)\b")


class Way(NamedTuple):
    """Failures of one way are taken for one fault."""

    failure: str
    what: str


def way_of(trial: Trial) -> Way:
    """Tell a crash by its innermost function, and any other failure but a hang by its words."""
    family, reason = family_of(trial), trial.reason or ""
    if family == "hang":
        return Way(family, "")
    if family == "crash":
        return Way(family, crashed_in(trial.backtraces))
    words = reason if family == REFUSAL else reason.partition(" failed: ")[2]
    return Way(family, _NUMBER.sub("N", words))


def _failed(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.status != "ok"]


def _parts(trials: Sequence[Trial]) -> set[int]:
    return {part for trial in trials[:1] if trial.listing for part in trial.listing.parts}


@dataclass(frozen=True)
class Tally:
    """The trials of one program in a search, on both versions."""

    attempt: Attempt
    base: Sequence[Trial]
    new: Sequence[Trial]


class Topic(Enum):
    """What a lead is about. Each trial of a hang takes a timeout, and a cure fails no run."""

    QUICK_FAILURE = auto()
    HANG = auto()
    CURE = auto()


@dataclass(frozen=True)
class Lead:
    """What is to be done next for a program: run it again, or else give it a cell."""

    attempt: Attempt
    needs_a_cell: bool = False


def _is_steady_on_base(tally: Tally) -> bool:
    return len(_failed(tally.base)) == len(tally.base)


def _show_a_cure(tallies: Sequence[Tally]) -> bool:
    """A rare failure of both versions may strike only the base, and more than once."""
    runs = (min(len(one.base), len(one.new)) for one in tallies if _is_steady_on_base(one))
    return len(tallies) >= _SEEDS_FOR_A_CURE or max(runs, default=0) >= _FAILURES_FOR_A_CURE


def _seed_cells_of(run: RunSamples, search: Cell) -> list[Cell]:
    return [c for c in run.cells.values() if c.attempt and search.running(c.attempt).id == c.id]


def _fault(way: Way, tallies: Sequence[Tally]) -> Fault:
    return Fault(
        failure=way.failure, what=way.what, seeds=len(tallies), seed=tallies[0].attempt.seed
    )


class Search:
    """One cell's search, as it stands between two sides."""

    def __init__(self, judge: Judge, cell: Cell, base: Samples, new: Samples) -> None:
        self._run, self._cell = (run := judge.run), cell
        self._of_base, self._of_new = base.attempts, new.attempts
        tallies = [self._tally(one) for one in self._of_base if one in self._of_new]
        tallies = [tally for tally in tallies if tally.attempt.keep == WHOLE]
        self._tried = len(tallies)
        self._usable = sum(tally.base[0].status == "ok" for tally in tallies)
        self.seeds = sum(tally.base[0].status != "unsupported" for tally in tallies)
        self._on_base: dict[Way, list[Tally]] = defaultdict(list)
        self._on_new: dict[Way, list[Tally]] = defaultdict(list)
        for tally in (tally for tally in tallies if tally.base[0].status != "unsupported"):
            for ways, trials in ((self._on_base, tally.base), (self._on_new, tally.new)):
                for way in dict.fromkeys(map(way_of, _failed(trials))):
                    ways[way].append(tally)
        self._base_kinds = {way.failure for way in self._on_base}
        self._found: dict[Way, str] = {}  # the cells in which a failure counts against new
        for own in _seed_cells_of(run, cell):
            of_base = run.of(own.id, base.side)
            self._base_kinds |= {way_of(trial).failure for trial in of_base.failures.values()}
            failure = judge.failures.gravest(of_base, run.of(own.id, new.side))
            if failure and not failure.is_of_base and failure.verdict < FailureVerdict.SHARED:
                self._found.setdefault(way_of(failure.trial), own.id)
        self._drop_side_effects()

    def _drop_side_effects(self) -> None:
        """A seed that shows a finding may fail otherwise too, as when a peer reports first."""
        explained = {tally.attempt for way in self._found for tally in self._on_new.get(way, ())}
        for way in self._on_new.keys() - self._found.keys():
            self._on_new[way] = [one for one in self._on_new[way] if one.attempt not in explained]
            if not self._on_new[way]:
                del self._on_new[way]

    def _tally(self, attempt: Attempt) -> Tally:
        return Tally(attempt, self._of_base.get(attempt, ()), self._of_new.get(attempt, ()))

    @property
    def is_unusable(self) -> bool:
        """Say whether the base passes too few seeds for a fault of the new version to show."""
        most = _SEEDS_TO_GIVE_UP if self._usable else _SEEDS_TO_GIVE_UP_IF_NONE_PASS
        return self._tried >= most and not self.has_enough_seeds

    @property
    def has_enough_seeds(self) -> bool:
        return self._tried >= FEWEST_SEEDS and 2 * self._usable >= FEWEST_SEEDS

    def _suspects(self, way: Way) -> Iterator[Tally]:
        """List the programs that only the new version fails so, less what the base lacks."""
        for whole in self._on_new[way]:
            has_more = _parts(whole.new) - _parts(whole.base)
            tally = self._tally(whole.attempt.only(_parts(whole.base))) if has_more else whole
            is_in_the_rest = has_more and tally.new and not _failed(tally.new)
            if not (_failed(whole.base) or _failed(tally.base) or is_in_the_rest):
                yield tally

    def _lead(self, way: Way, tally: Tally) -> Lead | None:
        runs, failures = min(len(tally.base), len(tally.new)), len(_failed(tally.new))
        is_steady = failures == len(tally.new)
        needed = _FAILURES_IF_FAMILIAR if way.failure in self._base_kinds else _FAILURES_FOR_A_CELL
        if min(runs, failures) >= (needed if is_steady else _FAILURES_IF_UNSTEADY):
            has_a_cell = self._cell.running(tally.attempt).id in self._run.cells
            return None if has_a_cell else Lead(tally.attempt, needs_a_cell=True)
        # The base has such failures too, so one that does not come every time is likely its kin.
        is_usual = not is_suspiciously_more(len(self._on_new[way]), len(self._on_base.get(way, ())))
        is_spent = runs >= _RUNS_TO_RECUR or (
            runs >= _FAILURES_IF_UNSTEADY
            and sum(trial.seconds for trial in tally.base) > _SECONDS_TO_RECUR
        )
        return None if is_spent or (is_usual and not is_steady) else Lead(tally.attempt)

    def _leads_of(self, way: Way) -> list[Lead]:
        suspects = [] if way in self._found else list(self._suspects(way))
        # Where the base fails so too, any one of the seeds may be a new fault.
        fresh = (tally for tally in suspects[_SEEDS_FOR_A_WAY:] if way in self._on_base)
        steady = (tally for tally in fresh if len(_failed(tally.new)) == len(tally.new))
        tallies = (*suspects[:_SEEDS_FOR_A_WAY], *steady)
        return [lead for tally in tallies if (lead := self._lead(way, tally))]

    def _mended(self) -> dict[Way, list[Tally]]:
        """Find the ways that the new version never shows, in programs that it ran in full."""
        found = {
            way: [t for t in tallies if not _failed(t.new) and _parts(t.base) <= _parts(t.new)]
            for way, tallies in self._on_base.items()
            if way not in self._on_new
        }
        return {way: tallies for way, tallies in found.items() if tallies}

    def leads(self, topic: Topic) -> Iterator[Lead]:
        """Yield the work that is due."""
        if topic is Topic.CURE:
            for tallies in itertools.filterfalse(_show_a_cure, self._mended().values()):
                yield from (Lead(one.attempt) for one in tallies if _is_steady_on_base(one))
            return
        for way in self._on_new:
            if (way.failure == "hang") == (topic is Topic.HANG):
                yield from self._leads_of(way)[:1]

    def _doubts(self) -> list[Fault]:
        """List what only the new version showed, unless the base failed in that kind of way."""
        return [
            _fault(way, suspects)
            for way in self._on_new
            if way not in self._found and (suspects := list(self._suspects(way)))
            if way.failure not in self._base_kinds or self._leads_of(way)
        ]

    def standing(self) -> Standing:
        """A finding does not fail the search, since its own cell does that."""
        if self.is_unusable:
            return Standing.UNSUPPORTED
        if self._doubts():
            return Standing.SUSPECT
        if not self.has_enough_seeds:
            return Standing.PARTLY_MEASURED if self._tried else Standing.NOT_MEASURED
        return Standing.SAME

    def why_unusable(self) -> str | None:
        reasons = (trials[0].reason for trials in self._of_base.values())
        return next(filter(None, reasons), None) if self.is_unusable else None

    def seeds_like(self, trial: Trial) -> int:
        return max(1, len(self._on_new.get(way_of(trial), ())))

    def result(self) -> SearchResult:
        doubts = self._doubts()
        told = {*self._found, *(Way(fault.failure, fault.what) for fault in doubts)}
        rest = {way: _fault(way, own) for way, own in self._on_new.items() if way not in told}
        return SearchResult(
            seeds=self.seeds,
            found=list(self._found.values()),
            doubts=doubts,
            shared=[fault for way, fault in rest.items() if way in self._on_base],
            excused=[fault for way, fault in rest.items() if way not in self._on_base],
            mended=[
                _fault(way, tallies)
                for way, tallies in self._mended().items()
                if _show_a_cure(tallies)
            ],
        )
