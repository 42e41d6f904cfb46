"""History laid out as a line of revisions to search along."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fabdiff.base.errors import UsageError
from fabdiff.versions.git import UNSHALLOW, Repository


@dataclass(frozen=True)
class Step:
    """A move between two revisions that applies `commit`, or undoes it if that is `before`."""

    before: str
    after: str
    commit: str | None  # None for a stretch of commits that a filter left out
    opened: bool = False  # whether this is a merge whose branch has been laid out already

    def reversed(self) -> "Step":
        return dataclasses.replace(self, before=self.after, after=self.before)


@dataclass(frozen=True)
class Line:
    """A row of revisions: position 0 is `start`, and position n is the one after n steps."""

    start: str
    steps: Sequence[Step]
    place: tuple[int, ...] = (0,)  # the sort key of position 0, in history order

    def at(self, position: int) -> str:
        return self.steps[position - 1].after if position else self.start

    def place_of(self, position: int) -> tuple[int, ...]:
        return (*self.place[:-1], self.place[-1] + position)

    def part(self, first: int, last: int) -> "Line":
        return Line(self.at(first), self.steps[first:last], self.place_of(first))


# An opener returns the line through a merge's own branch, or None if the step is no merge.
Opener = Callable[[Line, int], Line | None]


def line_of_names(names: Sequence[str]) -> Line:
    return Line(
        names[0], [Step(before, after, after) for before, after in itertools.pairwise(names)]
    )


class GitHistory:
    def __init__(self, repository: Repository, paths: Sequence[str] = ()) -> None:
        self._repository = repository
        self._paths = paths

    def _climb(self, tip: str, known: str) -> list[Step]:
        """List the first-parent steps up to `tip`, from the last commit that `known` has too."""
        commits = self._repository.parents("--first-parent", tip, f"^{known}")
        if not all(commits.values()):
            raise UsageError(f"{known[:12]} and {tip[:12]} share no history. Name two that do.")
        return [Step(parents[0], commit, commit) for commit, parents in reversed(commits.items())]

    def _descend(self, tip: str, ancestor: str) -> list[Step]:
        commits = self._repository.parents("--ancestry-path", tip, f"^{ancestor}")
        steps = []
        while tip != ancestor:
            parent = next(p for p in commits[tip] if p == ancestor or p in commits)
            steps.append(Step(tip, parent, tip))
            tip = parent
        return steps

    def _touching_paths(self, steps: list[Step]) -> list[Step]:
        if not self._paths:
            return steps
        requests = "".join(
            f"{s.commit} {s.before if s.commit == s.after else s.after}\n" for s in steps
        )
        listed = self._repository.git(
            "diff-tree", "--stdin", "-r", "--raw", "--", *self._paths, stdin=requests
        )
        touching = set(listed.splitlines())
        return [step for step in steps if step.commit in touching]

    def _line(self, start: str, steps: list[Step], end: str, place: tuple[int, ...]) -> Line:
        kept = self._touching_paths(steps)
        last = kept[-1].after if kept else start
        return Line(start, kept if last == end else [*kept, Step(last, end, None)], place)

    def _require_history(self, good: str, bad: str) -> None:
        """Refuse a range that is cut off. A merge would take the blame for its absent branch."""
        repository = self._repository
        if repository.is_shallow() and repository.parents("--max-parents=0", f"{good}...{bad}"):
            raise UsageError(
                f"{repository.path} is a shallow clone, and lacks history between {good[:12]} "
                f"and {bad[:12]}. {UNSHALLOW}"
            )

    def between(self, good: str, bad: str) -> Line:
        """Lay out the line from good to bad. If good is on a stable branch, go down that first."""
        self._require_history(good, bad)
        up = self._climb(bad, good)
        line = self._line(good, [*self._descend(good, up[0].before if up else bad), *up], bad, (0,))
        if not any(step.commit for step in line.steps):
            raise UsageError(
                f"no commit between the two touches --path {' '.join(self._paths)}. Check it."
            )
        return line

    def open(self, line: Line, position: int) -> Line | None:
        step = line.steps[position]
        if step.commit is None or step.opened:
            return None
        forward = step.commit == step.after
        mainline = step.before if forward else step.after
        parents = self._repository.parents("-1", step.commit)[step.commit]
        try:
            branches = [s for tip in parents if tip != mainline for s in self._climb(tip, mainline)]
        except UsageError:
            return None  # The merge imported another project, whose commits hold no libfabric.
        if not branches:
            return None
        steps = [*branches, Step(branches[-1].after, step.commit, step.commit, opened=True)]
        steps = steps if forward else [one.reversed() for one in reversed(steps)]
        return self._line(line.at(position), steps, step.after, (*line.place_of(position), 0))
