"""A judged history. These structs are the JSON of `history --json`."""

import msgspec

from fabdiff.commands.bisect.result import Revision
from fabdiff.report.series import Point
from fabdiff.stats.verdicts import Verdict


class Night(msgspec.Struct):
    run: str
    created: str
    baseline: str
    version: str
    commit: str | None = None


class Loss(msgspec.Struct, kw_only=True):
    """A gate that is worse than the baseline, as it was last measured."""

    id: str
    cell: str  # the cell's label
    metric: str
    ratio: float
    low: float | None
    high: float | None
    proven: bool  # false if it only looks worse
    since: str  # the first run that has it
    version: str  # that run's
    commit: str | None
    last_good: str  # the version before that, or else the baseline
    culprit: Revision | None  # if a night bisected this cell


class Mark(msgspec.Struct):
    """A run whose baseline or machine differs from the last's, whether or not a figure moved."""

    run: str
    kind: str  # "baseline" or "machine"
    changed: dict[str, tuple[str | None, str | None]]


class Effect(msgspec.Struct):
    cell: str  # the cell's label
    metric: str
    ratio: float  # after over before
    verdict: Verdict
    raw_ratio: float | None = None  # the same ratio for the floor, if the runs had one
    id: str = ""  # the cell's id


class Event(msgspec.Struct, kw_only=True):
    """One change, and every cell in which it shows."""

    kind: str  # "step" or "drift"
    cause: str  # "libfabric", "machine", or "method" for fabdiff's own way of measuring
    first: str  # the first run that has the change
    last: str  # the run in which a drift ends; for a step, the same as `first`
    changed: dict[str, tuple[str | None, str | None]]  # what was recorded as differing
    effects: list[Effect]


class MethodChange(msgspec.Struct):
    run: str  # the first that was measured in the new way
    changed: dict[str, tuple[str | None, str | None]]


class HistoryResult(msgspec.Struct, kw_only=True):
    format: int = 1
    headline: str = ""  # the answer in one sentence
    emulated: bool
    exact: bool = False
    runs: list[Night]
    cells: int
    events: list[Event]
    method_changes: list[MethodChange] = []
    notes: list[str]
    worse: list[Loss] = []
    marks: list[Mark] = []
    figures: list[Point] = []  # with --cell
