"""All that the runner knows of how a trial is run."""

import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.hosts import Host
from fabdiff.model.outputs.reader import Output
from fabdiff.model.run import Benchmark, Setup
from fabdiff.model.scenario import Attempt
from fabdiff.model.survey import FirstAnswer, Offer
from fabdiff.model.testbed import TestbedSpec
from fabdiff.model.trial import MEMORY_CHECKS, Kind, Status, Trial
from fabdiff.model.version import Version
from fabdiff.nodes.launchers.launcher import Launcher

HOW_TO_INSTALL_VALGRIND = "Install it: `apt install valgrind`, or `dnf install valgrind`."


@dataclass(frozen=True)
class Times:
    window: float
    warmup: float


@dataclass(frozen=True)
class TurnTaking:
    """The jobs of one round that have this are to take turns with each other."""

    times: Times
    seed: int  # for the order of the turns


class Point(NamedTuple):
    """An instruction of libfabric, or of one of its plug-ins."""

    object: str  # the file's name, with no directory
    offset: int


class Hit(NamedTuple):
    point: Point
    is_in_traffic: bool  # it ran in a window of a trial in lockstep


MOST_POINTS = 60_000


@dataclass(frozen=True)
class Job:
    """A job is a trial that has yet to run."""

    cell: Cell
    side: Side
    kind: Kind
    round: int
    separate_times: Times
    turns: TurnTaking | None = None
    start: int | None = None  # in a sweep, a version's jobs with one number share their processes
    needs_new_endpoint: bool = False  # in a sweep, it takes none from the job before
    keeps_stacks: bool = False  # perf samples this very trial, although that slows it
    timeout_factor: float = 1  # the repeat of a trial that hung waits longer
    attempt: Attempt | None = None  # for a scenario, in place of its cell's own program
    place: int = 0  # of a trial in lockstep, among those that the driver runs at once
    keeps_lines: bool = False  # an exact trial also gives each line's instructions
    # A trial of the kind "reach" says which of these ran.
    points: tuple[Point, ...] = field(default=(), compare=False)
    # For a program, each cell that the trial fills, and the figures that it must print for that.
    expected: tuple[tuple[Cell, tuple[str, ...]], ...] = ()

    @property
    def times(self) -> Times:
        return self.turns.times if self.turns else self.separate_times

    @property
    def is_in_lockstep(self) -> bool:
        is_if_able = self.kind in ("reach", *MEMORY_CHECKS)
        return self.kind == "exact" or (is_if_able and not self.cell.why_not_exact())

    @property
    def is_under_valgrind(self) -> bool:
        return self.kind in ("exact", "memcheck", "mapped")

    def new_trial(self, status: Status, reason: str | None = None) -> Trial:
        return Trial(
            cell=self.cell.id,
            side=self.side.label,
            kind=self.kind,
            round=self.round,
            status=status,
            reason=reason,
            started=round(time.time(), 3),
            seconds=0,
            attempt=self.attempt,
        )


@dataclass(frozen=True)
class Finished:
    trial: Trial
    files: Mapping[str, bytes] = field(default_factory=dict)  # to keep beside it, by plain name
    output: Output | None = None  # what a program printed, if it worked
    hits: frozenset[Hit] = frozenset()  # among the job's points


class DrivenTestbed(Protocol):
    """A driven testbed runs one trial at a time."""

    def add(self, version: Version) -> None:
        """Make a version ready to run, or raise UsageError."""

    def setup_of(self, version: Version) -> Setup: ...

    def parameter_types(self, version: str) -> dict[str, str]:
        """Say of each variable that a version declares whether it is a bool, a number or text."""

    def offers(self, version: str, providers: Sequence[str]) -> list[Offer]:
        """Ask a version, by name, what it has of these providers."""

    def first_answers(
        self, version: str, questions: Sequence[Mapping[str, str]]
    ) -> list[FirstAnswer]:
        """Ask a version, by name, what fi_getinfo gives for each of these sets of hints."""

    def hosts(self) -> list[Host]: ...

    def run(
        self, jobs: Sequence[Job], upcoming: Sequence[Job] = ()
    ) -> Generator[Finished, None, None]:
        """Run a sweep, or jobs of one cell and kind, in order. Closing this drops the rest.

        `upcoming` jobs, of the same kind, are likely to be next, so a driver may prepare them.
        A driver that finds turns unsound uses separate starts, and says why in `no_turns`.
        A lost node yields a "lost" trial, and then raises NodeLostError.
        """

    def check_nodes(self) -> None:
        """Raise NodeLostError if a node is about to be lost."""


@dataclass(frozen=True)
class TestbedRequest:
    """A request says what a run needs of its testbeds."""

    launcher: Launcher
    spec: TestbedSpec
    versions: Sequence[Version]
    ranks: int = 2  # of the largest trial
    most_testbeds: int = 1
    # By flag, the kinds of profiled trial of which the nodes must be able to run one.
    profilers: Mapping[str, Sequence[Kind]] = field(default_factory=dict)
    needs_all_nodes: bool = False


@dataclass(frozen=True)
class Connection:
    testbeds: Sequence[DrivenTestbed]
    began: float  # on the driver's clock, and moved past any compiling and queueing


class Driver(Protocol):
    def digest(self) -> Benchmark:
        """Identify the code that measures. No pair mixes two digests."""

    def clock(self) -> float:
        """Tell the seconds by which a budget is spent."""

    def connect(self, request: TestbedRequest) -> AbstractContextManager[Connection]: ...
