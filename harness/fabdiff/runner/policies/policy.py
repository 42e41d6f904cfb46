"""What the loop asks of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from fabdiff.analysis.samples import RunSamples
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.planning.timing import Deadlines
from fabdiff.runner.jobs import Batch


@dataclass(frozen=True)
class Assignment:
    """The work of one policy, which has one testbed."""

    run: RunSamples
    cells: list[Cell]
    deadlines: Deadlines = field(default_factory=Deadlines)
    elapsed: Callable[[], float] = lambda: 0
    # This puts cells in the run, and returns those that were new and had room for their tests.
    add_cells: Callable[[Iterable[Cell]], list[Cell]] = lambda cells: []
    announce: Callable[[str], None] = lambda finding: None  # it tells the user at once
    # This gives the time to leave for the scenarios that follow, by whether a yes can spare it.
    seconds_owed: Callable[[bool], float] = lambda can_spare_time: 0


class Policy(ABC):
    """Only batches() is required. An experiment names a policy by its class's `name=`."""

    name: ClassVar[str]
    by_name: ClassVar[dict[str, type["Policy"]]] = {}

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            cls.name, Policy.by_name[name] = name, cls

    def __init__(self, work: Assignment) -> None:
        self.work, self.run = work, work.run
        self.open_cells = 0  # those that still need trials, for the display of progress

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Yield batches. The loop adds each one's trials to the samples before the next."""

    def has_time_for(self, batch: Batch) -> bool:
        ends = self.work.deadlines
        end = ends.optional if batch.is_optional else ends.usual
        return self.work.elapsed() < (ends.suspects if batch.settles_a_suspect else end)

    def wants_rest_of(self, batch: Batch) -> bool:
        """Say, as each trial of a batch ends, whether to go on with it."""
        return self.has_time_for(batch)

    def jobs_after(self, batch: Batch) -> list[Job]:
        """List jobs of this batch's kind that are likely to follow it, for a driver to prepare."""
        return []

    def describe(self, batch: Batch) -> str:
        if len(cells := batch.cells) > 1:
            return f"a sweep of {len(cells)} cells on {cells[0].values['provider']}"
        return batch.jobs[0].cell.label() + (" (a suspect)" if batch.settles_a_suspect else "")

    def seconds_left(self) -> float | None:
        """Estimate the time that is left, if the policy knows better than the planner."""
        return None

    def successor(self) -> "Policy | None":
        """Give the policy that takes over once this one has ended."""
        return None
