"""Learning which cells and seeds run the changed code, by brief trials with breakpoints in it."""

import itertools
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from fabdiff.analysis.scenarios import way_of
from fabdiff.drivers.driver import DrivenTestbed, Finished, Job, Times
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.scenario import FEWEST_SEEDS, Attempt
from fabdiff.model.trial import HANGS
from fabdiff.planning.patch.changes import BASE, NEW, Changes, Visit
from fabdiff.planning.survey.recipe import BRIEF_WARMUP, brief_window

# A patch that breaks everything would otherwise cost a timeout in every cell.
_MOST_FAILURES = 6
# Past those that a search needs, seeds that meet the changed code go on for this long.
_SECONDS_FOR_SEEDS, _MOST_SEEDS = 3, 400
_JOBS_AT_ONCE, _JOBS_AHEAD = 2, 12
_PATIENCE = 4


@dataclass(frozen=True)
class Scouted:
    """A cell that one version at least can run."""

    cell: Cell
    visits: set[Visit]
    failure: object = None  # the way in which the new version failed it
    is_mended: bool = False  # the base failed it


@dataclass(frozen=True)
class Scout:
    testbed: DrivenTestbed
    sides: Sequence[Side]
    changes: Changes
    slowness: float

    def _job(self, cell: Cell, side: int) -> Job:
        times = Times(brief_window(cell, self.slowness), BRIEF_WARMUP)
        return Job(cell, self.sides[side], "reach", 0, times, points=self.changes.points[side])

    def _run(self, cells: Sequence[Cell], side: int) -> Iterator[Finished]:
        jobs = [self._job(cell, side) for cell in cells]
        for first in range(0, len(jobs), _JOBS_AT_ONCE):
            own, later = jobs[first : first + _JOBS_AT_ONCE], jobs[first + _JOBS_AT_ONCE :]
            yield from list(self.testbed.run(own, later[:_JOBS_AHEAD]))

    def _confirmed(self, cell: Cell, side: int, done: Finished) -> Finished:
        """Repeat with more patience a hang that only this side had: the machine may be busy."""
        if done.trial.failure not in HANGS:
            return done
        (again,) = self.testbed.run([replace(self._job(cell, side), timeout_factor=_PATIENCE)])
        return again

    def _works_on_base(self, cell: Cell) -> bool:
        return next(self._run([cell], BASE)).trial.status == "ok"

    def _each(self, cells: Sequence[Cell]) -> Iterator[Scouted | None]:
        """Try each cell on the new version. None stands for one that both versions fail."""
        failures = 0
        for cell, done in zip(cells, self._run(cells, NEW), strict=True):
            if done.trial.status != "ok" and not self._works_on_base(cell):
                yield None
                continue
            last = done if failures else self._confirmed(cell, NEW, done)
            failure = None if last.trial.status == "ok" else way_of(last.trial)
            yield Scouted(cell, self.changes.visits(NEW, last.hits), failure)
            if (failures := failures + bool(failure)) == _MOST_FAILURES:
                return

    def on_new(self, cells: Sequence[Cell]) -> list[Scouted]:
        return list(filter(None, self._each(cells)))

    def on_both(self, cells: Sequence[Cell], usual: Collection[Cell]) -> list[Scouted]:
        """Try cells on the new version, and those that could be chosen on the base too."""
        found = {one.cell.id: one for one in self.on_new(cells)}
        wanted, seen = [], [set[Visit]()]
        for one in (one for one in found.values() if not one.failure):
            is_hot = not one.cell.sleeps and any(visit.is_in_traffic for visit in one.visits)
            if is_hot or one.cell in usual or one.visits not in seen:
                wanted.append(one)
                seen.append(one.visits)
        for one, first in zip(wanted, self._run([one.cell for one in wanted], BASE), strict=True):
            done = self._confirmed(one.cell, BASE, first)
            visits = one.visits | self.changes.visits(BASE, done.hits)
            found[one.cell.id] = Scouted(one.cell, visits, is_mended=done.trial.status != "ok")
        return list(found.values())

    def seeds(self, search: Cell, first: int, *, changes_all: bool) -> list[Scouted]:
        cells = [search.running(Attempt(first + number)) for number in range(_MOST_SEEDS)]
        end, each = time.monotonic() + _SECONDS_FOR_SEEDS, self._each(cells)
        found = list(filter(None, itertools.islice(each, FEWEST_SEEDS)))
        if (found and changes_all) or any(one.visits for one in found):
            found += filter(None, itertools.takewhile(lambda _: time.monotonic() < end, each))
        return found
