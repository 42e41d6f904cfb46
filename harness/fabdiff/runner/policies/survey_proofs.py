"""The changes that a survey has proven, which make further proofs of their like worth less."""

import math
from collections import Counter

from fabdiff.analysis.finding import OF_THE_PROVIDER, Aspect, Change
from fabdiff.model.cells import Cell
from fabdiff.stats.verdicts import Verdict

# A gain is worth this much less time than a loss.
_COST_OF_A_GAIN = 10
# A change is likely one that is known already if another workload of the provider has it.
_COST_OF_A_REPEAT, _COST_OF_A_REPEATED_FAILURE = 4, 2


def _family(cell: Cell, change: Change) -> tuple[object, ...]:
    aspect = Aspect.SPEED if change.aspect is Aspect.CPU and cell.workload.speed else change.aspect
    return change.base, change.new, cell.values["provider"], aspect, change.verdict


class Proofs:
    def __init__(self) -> None:
        self._counts: Counter[tuple[object, ...]] = Counter()  # of workloads, by family
        self._workloads: set[tuple[object, ...]] = set()  # a family, and a workload

    @property
    def show_a_loss(self) -> bool:
        return any(Verdict.WORSE in family for family in self._counts)

    def add(self, cell: Cell, change: Change) -> int | None:
        """Give the proof's number in its family, unless its workload had one already."""
        family = _family(cell, change)
        if (key := (*family, cell.workload.name)) in self._workloads:
            return None
        self._workloads.add(key)
        self._counts[family] += 1
        return self._counts[family]

    def cover(self, cell: Cell, change: Change) -> bool:
        """Say whether a proof of this change would add nothing to what is proven already."""
        family = _family(cell, change)
        is_wide = change.aspect in OF_THE_PROVIDER or change.verdict is Verdict.BETTER
        return (*family, cell.workload.name) in self._workloads or (
            is_wide and family in self._counts
        )

    def cost(self, cell: Cell, change: Change, seconds: float) -> float:
        """Weigh the time of a proof by how little it would tell."""
        if self.cover(cell, change):
            return math.inf
        is_failure = change.aspect is Aspect.FAILURE
        factor = _COST_OF_A_REPEATED_FAILURE if is_failure else _COST_OF_A_REPEAT
        cost = seconds * math.pow(factor, self._counts[_family(cell, change)])
        # Of cells that cost about as much, the plainest tells a reader most.
        cost *= 1 + len(cell.changed) / 10
        return cost * (_COST_OF_A_GAIN if change.verdict is Verdict.BETTER else 1)
