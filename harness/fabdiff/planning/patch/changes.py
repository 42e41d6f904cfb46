"""A patch as two built libraries have it: the changed statements, and where their code lies."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from fabdiff.base.errors import UsageError
from fabdiff.drivers.driver import MOST_POINTS, Hit, Point
from fabdiff.model.patch import ChangedFunction, moved_line
from fabdiff.model.version import Version
from fabdiff.planning.patch import folders
from fabdiff.versions import debug_info, patches
from fabdiff.versions.diffs import C_SUFFIXES, FileDiff, Function

BASE, NEW = SIDES = (0, 1)
_NO_LINES = "the library has no table of lines; build it with -g, and do not strip it"
NOT_BUILT = "this build leaves it out"
NOT_REACHED = "no cell or scenario reaches it"


class Line(NamedTuple):
    side: int
    file: str
    number: int


class Visit(NamedTuple):
    line: Line
    is_in_traffic: bool


class Changes:
    def __init__(self, base: Version, new: Version, files: Collection[str]) -> None:
        self.versions = base, new
        sources = sorted(name for name in files if name.endswith(C_SUFFIXES))
        diffs = patches.diffs_of(base, new, sources)
        self.diffs = {diff.name: diff for diff in diffs if any(diff.changed)}
        is_one_library = base.identity == new.identity
        # A change to any of these could alter the code of any function that is built with them.
        self.declaring_files = [
            *(name for name, diff in self.diffs.items() if diff.changes_declarations),
            *sorted(name for name in files if name not in sources and not is_one_library),
        ]
        self.files = list(dict.fromkeys([*self.diffs, *self.declaring_files]))
        self.has_lines = all(map(debug_info.has_debug_info, self.versions))
        self._lines_at = [self._points_of(side) for side in SIDES]

    def _points_of(self, side: int) -> dict[Point, set[Line]]:
        """Find the code of every statement of the changed functions."""
        wanted = {
            Line(side, name, number)
            for name, diff in self.diffs.items()
            for function in diff.functions[side]
            for number in function.lines
        }
        found = defaultdict(set)
        for one in debug_info.statements_of(self.versions[side], self.diffs) if wanted else ():
            if (line := Line(side, one.file, one.line)) in wanted:
                found[Point(one.object, one.offset)].add(line)
        if len(found) > MOST_POINTS:
            raise UsageError(
                f"the changed functions have {len(found):,} statements, and a patch check follows "
                f"{MOST_POINTS:,}. Check fewer commits at a time, or use `fabdiff survey --exact`."
            )
        return found

    @cached_property
    def points(self) -> list[tuple[Point, ...]]:
        return [tuple(sorted(lines_at)) for lines_at in self._lines_at]

    def visits(self, side: int, hits: Iterable[Hit]) -> set[Visit]:
        lines_at = self._lines_at[side]
        return {Visit(line, hit.is_in_traffic) for hit in hits for line in lines_at[hit.point]}

    @cached_property
    def statements(self) -> set[Line]:
        """List the lines of the changed functions that have code of their own."""
        return {line for lines_at in self._lines_at for own in lines_at.values() for line in own}

    def _changed_statements_of(self, diff: FileDiff, side: int) -> Iterator[Line]:
        """A statement of several lines may have its code on the first alone."""
        for number in diff.changed[side]:
            lines = (Line(side, diff.name, n) for n in diff.sources[side].statement_up_to(number))
            if statement := next((line for line in lines if line in self.statements), None):
                yield statement

    @cached_property
    def changed_statements(self) -> set[Line]:
        return {
            line
            for diff in self.diffs.values()
            for side in SIDES
            for line in self._changed_statements_of(diff, side)
        }

    @cached_property
    def counterparts(self) -> dict[Line, Line]:
        """Pair each statement that the patch leaves as it is with the same on the other side."""
        kept, pairs = self.statements - self.changed_statements, dict[Line, Line]()
        for old in (line for line in kept if line.side == BASE):
            new = Line(NEW, old.file, moved_line(self.diffs[old.file].hunks, old.number))
            if new in kept:
                pairs |= {old: new, new: old}
        return pairs

    def function_at(self, line: Line) -> Function | None:
        return self.diffs[line.file].sources[line.side].function_at(line.number)

    def _describe(self, file: str, function: Function, ran: Collection[Line]) -> ChangedFunction:
        own = self.statements.intersection(Line(NEW, file, number) for number in function.lines)
        changed, has_run = own & self.changed_statements, not own.isdisjoint(ran)
        reason = NOT_REACHED if own else NOT_BUILT if self.has_lines else _NO_LINES
        return ChangedFunction(
            name=function.name,
            file=file,
            line=function.lines[0],
            ran=has_run if self.has_lines else None,
            reason=None if has_run else reason,
            statements=len(changed),
            lines=sorted(line.number for line in changed if line not in ran),
        )

    def functions(self, ran: Collection[Line]) -> list[ChangedFunction]:
        return [
            self._describe(name, function, ran)
            for name, diff in self.diffs.items()
            for function in diff.functions[NEW]
        ]

    def removed_functions(self) -> list[str]:
        of_base, of_new = (
            {function.name for diff in self.diffs.values() for function in diff.functions[side]}
            for side in SIDES
        )
        return sorted(of_base - of_new)

    @cached_property
    def _includes(self) -> dict[str, set[str]]:
        return patches.includers_by_header(*self.versions)

    def providers_of(self, name: str) -> list[str]:
        """Name the providers that check a file. A shared header goes by the files that use it."""
        users = {name}
        if name.endswith(".h") and not folders.provider_folder(name):
            pending = [name]
            while pending:
                found = self._includes.get(posixpath.basename(pending.pop()), set()) - users
                users |= found
                pending += found
        sources = sorted(one for one in users if one.endswith(".c") and folders.is_library(one))
        return list(
            dict.fromkeys(p for one in sources or [name] for p in folders.providers_of(one))
        )

    def declares_for(self, provider: str, *, was_named: bool) -> bool:
        """Say whether a change outside functions could alter this provider's code."""
        return any(
            provider in self.providers_of(name) or (was_named and not folders.provider_folder(name))
            for name in self.declaring_files
            if not folders.is_of_another_system(name)
        )
