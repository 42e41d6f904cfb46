"""Choosing the few cells that cover what a patch changes, on one provider and type of endpoint."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field

from fabdiff.model.cells import Cell
from fabdiff.planning.patch.changes import NEW, SIDES, Changes, Line, Visit
from fabdiff.planning.patch.pool import Pool
from fabdiff.planning.patch.scouting import Scout, Scouted

_MOST_FOR_BRANCHES, _MOST_FOR_A_WAIT, _MOST_WAYS_OF_FAILING = 3, 2, 3
# No count shows what one of these costs.
_BARRIER_OR_WAIT = re.compile(
    r"\b(ofi_)?[rw]?mb\(|fence|barrier|memory_order|ofi_atomic_(?!op|hdr|[a-z]*_handler)|__atomic|"
    r"__sync_|volatile|prefetch|yield|sleep|pause|futex|cond_(timed)?wait|poll(_wait|fds_wait)?\("
)


@dataclass
class Choice:
    scouted: dict[str, Scouted] = field(default_factory=dict)  # by cell's id
    for_memory: list[Cell] = field(default_factory=list)
    timed: list[Cell] = field(default_factory=list)
    mended: list[Scouted] = field(default_factory=list)  # these have nothing to be compared with

    def add(self, some: Iterable[Scouted]) -> None:
        self.scouted |= {one.cell.id: one for one in some}

    @property
    def lines(self) -> set[Line]:
        return {
            visit.line for one in (*self.scouted.values(), *self.mended) for visit in one.visits
        }


def cover(
    candidates: Sequence[Scouted],
    marks_of: Callable[[Scouted], Set[object]],
    taken: Iterable[Scouted] = (),
) -> Iterator[Scouted]:
    """Yield the cell that adds the most marks, and the earliest of equals, until none adds any."""
    covered = set[object]().union(*map(marks_of, taken))
    marks = [marks_of(one) for one in candidates]
    while any(gains := [len(own - covered) for own in marks]):
        best = gains.index(max(gains))
        covered |= marks[best]
        yield candidates[best]


def _failing(scouted: Iterable[Scouted]) -> list[Scouted]:
    """Pick the first cell of each way in which only the new version fails."""
    ways: dict[object, Scouted] = {}
    for one in (one for one in scouted if one.failure):
        ways.setdefault(one.failure, one)
    return list(ways.values())[:_MOST_WAYS_OF_FAILING]


def _touches_a_wait(changes: Changes) -> bool:
    diffs = changes.diffs.values()
    texts = (text for diff in diffs for side in SIDES for text in diff.changed_texts(side))
    return any(map(_BARRIER_OR_WAIT.search, texts))


@dataclass(frozen=True)
class Chooser:
    changes: Changes
    scout: Scout
    first_seed: int
    moves_a_structure: bool

    def _changed_visits(self, one: Scouted) -> set[Visit]:
        return {visit for visit in one.visits if visit.line in self.changes.changed_statements}

    def _changed_code(self, one: Scouted) -> set[object]:
        """Mark the new version's changed statements that ran, and its changed functions."""
        lines = {visit.line for visit in one.visits if visit.line.side == NEW}
        functions = {(line.file, self.changes.function_at(line)) for line in lines}
        return {*(lines & self.changes.changed_statements), *functions}

    def _effects(self, one: Scouted) -> set[object]:
        """Also mark where in a trial the changes ran, and where the versions took other paths."""
        counterparts = self.changes.counterparts
        on_one_side = {
            ("only", line)
            for line, is_in_traffic in one.visits
            if is_in_traffic and line in counterparts
            if Visit(counterparts[line], is_in_traffic) not in one.visits
        }
        return {*self._changed_code(one), *self._changed_visits(one), *on_one_side}

    def _is_hot(self, one: Scouted) -> bool:
        return any(visit.is_in_traffic for visit in self._changed_visits(one))

    def _around(self, pool: Pool, sound: Sequence[Scouted], taken: list[Scouted]) -> list[Scouted]:
        """Add each size of a workload that runs a change for every message, and other branches."""
        hot = {one.cell.id: one for one in sound if self._is_hot(one)}
        ladders = ([hot[cell.id] for cell in ladder if cell.id in hot] for ladder in pool.ladders)
        sizes = next(filter(None, ladders), [])
        near = [one for one in sound if self._changed_visits(one)]
        branches = cover(near, lambda one: {visit.line for visit in one.visits}, [*taken, *sizes])
        return [*sizes, *itertools.islice(branches, _MOST_FOR_BRANCHES)]

    def _lacks_code(self, scouted: Collection[Scouted], files: Collection[str]) -> bool:
        ran = {visit.line for one in scouted for visit in one.visits}
        own = (one for one in self.changes.functions(ran) if one.file in files)
        return any(one.lines or not one.ran for one in own)

    def _timed(self, pool: Pool, by_id: dict[str, Scouted], covering: list[Scouted]) -> list[Cell]:
        plainest = [cell for cell in pool.plainest if cell.id in by_id]
        if not _touches_a_wait(self.changes):
            return plainest if self.moves_a_structure or not pool.countable else []
        with_a_speed = [one.cell for one in covering if one.cell.workload.speed]
        return [*plainest, *with_a_speed[:_MOST_FOR_A_WAIT]]

    def choose(self, pool: Pool, files: Collection[str], *, changes_all: bool) -> Choice:
        """Cover the changes in `files`. One outside any function `changes_all` of the code."""
        counted = self.scout.on_both(pool.countable or pool.usual, pool.usual)
        others = self.scout.on_new(pool.others) if self._lacks_code(counted, files) else []
        for search in pool.searches:
            others += self.scout.seeds(search, self.first_seed, changes_all=changes_all)
        sound = [one for one in counted if not (one.failure or one.is_mended)]
        other_sound = [one for one in others if not one.failure]
        by_id = {one.cell.id: one for one in sound}
        covering = list(cover(sound, self._effects))
        covering += list(cover(other_sound, self._changed_code, covering))
        choice = Choice(mended=[one for one in counted if one.is_mended])
        choice.add(_failing([*counted, *others]))
        if not (covering or changes_all):
            return choice
        usual = [by_id[cell.id] for cell in pool.usual if cell.id in by_id]
        choice.timed = self._timed(pool, by_id, covering)
        choice.add([*covering, *self._around(pool, sound, covering)])
        # Some cell must be counted, for the set-up and for the mixed pairs.
        is_counted = any(one.cell.id in by_id for one in covering)
        choice.add(usual if changes_all else [] if is_counted else usual[:1])
        choice.add(by_id[cell.id] for cell in choice.timed if cell.id in by_id)
        ends = [cell for cell in pool.ladders[0] if cell.id in by_id] if changes_all else []
        choice.for_memory = [*(one.cell for one in covering), *ends[:1], *ends[-1:]]
        return choice
