"""Learning which cells and seeds run the changed code, by brief trials with breakpoints in it."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from fabdiff.analysis.scenarios import way_of
from fabdiff.drivers.driver import DrivenTestbed, Finished, Job, Times
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.scenario import FEWEST_SEEDS, Attempt
from fabdiff.planning.patch.changes import BASE, NEW, Changes, Visit
from fabdiff.planning.survey.recipe import BRIEF_WARMUP, brief_window

# A patch that breaks everything would otherwise cost a timeout in every cell.
_MOST_FAILURES = 6
# Past those that a search needs, seeds that meet the changed code go on for this long.
_SECONDS_FOR_SEEDS, _MOST_SEEDS = 6, 400
_JOBS_AHEAD = 12


@dataclass(frozen=True)
class Scouted:
    """A cell that the base was not seen to fail."""

    cell: Cell
    visits: set[Visit]
    failure: object = None  # the way in which the new version failed it


@dataclass(frozen=True)
class Scout:
    testbed: DrivenTestbed
    sides: Sequence[Side]
    changes: Changes
    slowness: float

    def _job(self, cell: Cell, side: int) -> Job:
        times = Times(brief_window(cell, self.slowness), BRIEF_WARMUP)
        return Job(cell, self.sides[side], "reach", 0, times, points=self.changes.points[side])

    def _run(self, jobs: Sequence[Job], upcoming: Sequence[Job]) -> list[Finished]:
        with closing(self.testbed.run(jobs, upcoming[:_JOBS_AHEAD])) as finished:
            return list(finished)

    def _each(self, cells: Sequence[Cell], sides: Sequence[int]) -> Iterator[Scouted | None]:
        """Try each cell on these sides, and on the base too if the new version fails it."""
        jobs, failures = [self._job(cell, side) for cell in cells for side in sides], 0
        for cell in cells:
            own, jobs = jobs[: len(sides)], jobs[len(sides) :]
            done = dict(zip(sides, self._run(own, jobs), strict=True))
            has_failed = done[NEW].trial.status != "ok"
            if has_failed and BASE not in done:
                (done[BASE],) = self._run([self._job(cell, BASE)], jobs)
            if BASE in done and done[BASE].trial.status != "ok":
                yield None
                continue
            visits = (self.changes.visits(side, done[side].hits) for side in sides)
            yield Scouted(
                cell, set().union(*visits), way_of(done[NEW].trial) if has_failed else None
            )
            if (failures := failures + has_failed) == _MOST_FAILURES:
                return

    def on_both(self, cells: Sequence[Cell]) -> list[Scouted]:
        return list(filter(None, self._each(cells, (BASE, NEW))))

    def on_new(self, cells: Sequence[Cell]) -> list[Scouted]:
        return list(filter(None, self._each(cells, (NEW,))))

    def seeds(self, search: Cell, first: int, *, changes_all: bool) -> list[Scouted]:
        cells = [search.running(Attempt(first + number)) for number in range(_MOST_SEEDS)]
        end, each = time.monotonic() + _SECONDS_FOR_SEEDS, self._each(cells, (NEW,))
        found = list(filter(None, itertools.islice(each, FEWEST_SEEDS)))
        if (found and changes_all) or any(one.visits for one in found):
            found += filter(None, itertools.takewhile(lambda _: time.monotonic() < end, each))
        return found
