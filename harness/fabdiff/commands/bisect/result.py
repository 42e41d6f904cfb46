"""A finished bisect. These structs are the JSON of `bisect --json`."""

from typing import Annotated

import msgspec

from fabdiff.analysis.result import FunctionCost, Why
from fabdiff.base.errors import ExitCode
from fabdiff.model.catalogue import Value
from fabdiff.model.hosts import Host
from fabdiff.model.privacy import Clause, Headline, Message, Name, Printed, Public, Text, Where
from fabdiff.stats.verdicts import Verdict


class Size(msgspec.Struct, kw_only=True):
    """A change between two revisions. For a rate, `base` and `new` are shares of the starts."""

    verdict: Verdict
    base: float | None
    new: float | None
    ratio: float | None
    low: float | None
    high: float | None
    pairs: int


class Revision(msgspec.Struct):
    id: Name  # a full hash, or a version's name
    title: Text


class StepResult(msgspec.Struct, kw_only=True):
    culprit: Revision | None
    undone: bool  # the culprit is on good's own branch, and bad lacks it
    range: tuple[Name, Name]  # the revision without the change, and the one with it
    suspects: list[Revision]  # the first hundred commits in the range
    suspect_count: int
    confidence: float
    change: Size
    why: Annotated[list[Why], "reasons"]
    run: Name  # the directory of the trials that confirmed it
    functions: list[FunctionCost] = []
    # Those of the changed functions whose source the step touched; null with no repository.
    touched: list[Public] | None = None


class Point(msgspec.Struct, kw_only=True):
    """A measured revision. Its value is scaled by its pairs, which removes the machine's drift."""

    id: Name
    value: float
    low: float
    high: float


class Symptom(msgspec.Struct):
    """The failure that a search followed, as one trial of an end showed it."""

    kind: Public
    version: Name
    reason: Message
    output: Printed | None


class BisectResult(msgspec.Struct, kw_only=True):
    format: int = 1
    headline: Headline = ""  # the answer in one sentence
    # The next three describe the largest step in the direction in which the ends differ.
    culprit: Name | None = None
    range: tuple[Name, Name] | None = None
    confidence: float | None = None
    builds: int
    reason: Message | None = None  # why there is no culprit or range, or why there may be more
    on: Where
    emulated: bool
    hosts: list[Host]
    cell: Annotated[dict[str, Value], "cell"]
    label: Public
    metric: Public
    unit: Public
    modelled: bool
    exact: bool = False
    good: Revision
    bad: Revision
    ends: Size | None
    failure: Symptom | None = None
    quietest_metric: Public | None  # the metric that shows the change best, if not the bisected one
    steps: list[StepResult]  # those that are past the margin
    smaller_steps: list[StepResult] = []  # real changes that were not shown to be past it
    skipped: dict[Name, Clause]
    points: list[Point]
    seconds: float
    command: Annotated[str, "command line"]

    def exit_code(self) -> ExitCode:
        return ExitCode.OK if self.range else ExitCode.INCONCLUSIVE
