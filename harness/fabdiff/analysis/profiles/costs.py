"""One trial's profile as costs per message, and several trials of two versions side by side."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fabdiff.analysis.counts import TrialCounts
from fabdiff.model.profile import UNNAMED, Function, Profile
from fabdiff.stats.betting import Floats

Stack = tuple[Function, ...]  # the outermost frame is first


@dataclass(frozen=True)
class Costs:
    by_stack: dict[Stack, float]
    unit: str
    per_count: float  # what one sample, or one instruction, adds to a cost
    cq_reads: float  # per message
    syscalls: float | None  # per message, if callgrind counted them
    lacks_kernel: bool
    cpu_ns: float | None  # per message, the benchmark's own included, if perf sampled it

    @classmethod
    def of(cls, profile: Profile, trial: TrialCounts) -> "Costs":
        per_count = trial.per_unit(profile.ns_per_sample or 1)
        what = "ns" if profile.ns_per_sample else "instructions"
        windows = trial.tallies.windows if trial.tallies else ()
        syscalls = sum(sum(window.syscalls.values()) for window in windows)
        return cls(
            by_stack={
                tuple(profile.functions[index] for index in stack): count * per_count
                for stack, count in profile.stacks
            },
            unit=f"{what}/{'message' if trial.cell.workload.speed else 's'}",
            per_count=per_count,
            cq_reads=trial.per_unit(trial.queue("cq_reads")),
            syscalls=syscalls * per_count if windows else None,
            lacks_kernel=profile.lacks_kernel,
            cpu_ns=trial.per_unit(trial.count("cpu", "total_ns"))
            if profile.ns_per_sample
            else None,
        )

    def scaled_to(self, cpu_ns: float) -> "Costs":
        """Keep each stack's share, but take the whole from trials that no profiler slowed."""
        factor = cpu_ns / self.cpu_ns if self.cpu_ns else 1
        by_stack = {stack: cost * factor for stack, cost in self.by_stack.items()}
        return dataclasses.replace(self, by_stack=by_stack, per_count=self.per_count * factor)


def innermost_in_library(stack: Stack) -> Function | None:
    return next((frame for frame in reversed(stack) if frame.owner == "library"), None)


def stripped_objects(runs: Sequence[Costs]) -> set[str]:
    """Name the objects in which most of the cost is in functions that have no symbol."""
    total, unnamed = Counter[str](), Counter[str]()
    for costs in runs:
        for stack, cost in costs.by_stack.items():
            if frame := innermost_in_library(stack):
                total[frame.object] += round(cost / costs.per_count)
                unnamed[frame.object] += round(cost / costs.per_count) * (frame.name == UNNAMED)
    return {name for name in total if 2 * unnamed[name] > total[name]}


class Comparison:
    """Two versions' profiles of one kind. Each cost has an entry for each run, the base's first.

    Frames are matched by name alone, since a function's line moves and its object may too.
    """

    def __init__(self, base: Sequence[Costs], new: Sequence[Costs]) -> None:
        self.base, self.new = base, new
        self.unit = new[0].unit
        self.is_exact = self.unit.startswith("instructions")
        self.stripped = stripped_objects(base), stripped_objects(new)
        self._described: dict[tuple[str, str], Function] = {}
        self.by_stack: dict[Stack, Floats] = defaultdict(self.zeros)
        # The newest run goes first, so that it gives each function's file and line.
        for index, costs in reversed(list(enumerate([*base, *new]))):
            for stack, cost in costs.by_stack.items():
                self.by_stack[self._matched(stack)][index] += cost

    def zeros(self) -> Floats:
        return np.zeros(len(self.base) + len(self.new))

    def _matched(self, stack: Stack) -> Stack:
        """An object that either version has stripped becomes one frame, for its total."""
        frames: list[Function] = []
        for frame in stack:
            if any(frame.object in objects for objects in self.stripped):
                frame = Function(f"(all of {frame.object})", frame.object, frame.owner)
            frame = self._described.setdefault((frame.name, frame.owner), frame)
            frames += [] if frames and frames[-1] is frame else [frame]
        return tuple(frames)

    def split(self, cost: Floats) -> tuple[Floats, Floats]:
        return cost[: len(self.base)], cost[len(self.base) :]

    def means(self, cost: Floats) -> tuple[float, float]:
        base, new = self.split(cost)
        return float(base.mean()), float(new.mean())

    def change(self, cost: Floats) -> float:
        base, new = self.means(cost)
        return new - base

    def total(self) -> Floats:
        return sum(self.by_stack.values(), self.zeros())
