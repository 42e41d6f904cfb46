"""A judged history. These structs are the JSON of `history --json`."""

from typing import Annotated

import msgspec

from fabdiff.analysis.standing import Standing
from fabdiff.commands.bisect.result import Revision
from fabdiff.model.privacy import Clause, Headline, Identity, Name, Public
from fabdiff.report.series import Point
from fabdiff.stats.verdicts import Verdict


class Night(msgspec.Struct):
    run: Name
    created: Public
    baseline: Identity
    version: Identity
    commit: Public | None = None


class Loss(msgspec.Struct, kw_only=True):
    """A gate that is worse than the baseline, as it was last measured."""

    id: Public
    cell: Public  # the cell's label
    metric: Public
    ratio: float
    low: float | None
    high: float | None
    proven: bool  # false if it only looks worse
    since: Name  # the first run that has it
    version: Identity  # that run's
    commit: Public | None
    last_good: Identity  # the version before that, or else the baseline
    culprit: Revision | None  # if a night bisected this cell


class UnsettledCell(msgspec.Struct):
    """A cell that the last run neither passed nor showed to be worse."""

    id: Public
    cell: Public  # the cell's label
    standing: Standing


class Mark(msgspec.Struct):
    """A run whose baseline or machine differs from the last's, whether or not a figure moved."""

    run: Name
    kind: Public  # "baseline" or "machine"
    changed: Annotated[dict[str, tuple[str | None, str | None]], "facts"]


class Effect(msgspec.Struct):
    cell: Public  # the cell's label
    metric: Public
    ratio: float  # after over before
    verdict: Verdict
    raw_ratio: float | None = None  # the same ratio for the floor, if the runs had one
    id: Public = ""  # the cell's id


class Event(msgspec.Struct, kw_only=True):
    """One change, and every cell in which it shows."""

    kind: Public  # "step" or "drift"
    cause: Public  # "libfabric", "machine", or "method" for fabdiff's own way of measuring
    first: Name  # the first run that has the change
    last: Name  # the run in which a drift ends; for a step, the same as `first`
    # What was recorded as differing.
    changed: Annotated[dict[str, tuple[str | None, str | None]], "facts"]
    effects: list[Effect]


class MethodChange(msgspec.Struct):
    run: Name  # the first that was measured in the new way
    changed: Annotated[dict[str, tuple[str | None, str | None]], "facts"]


class HistoryResult(msgspec.Struct, kw_only=True):
    format: int = 1
    headline: Headline = ""  # the answer in one sentence
    emulated: bool
    exact: bool = False
    runs: list[Night]
    cells: int
    events: list[Event]
    method_changes: list[MethodChange] = []
    notes: list[Clause]
    worse: list[Loss] = []
    unsettled: list[UnsettledCell] = []
    marks: list[Mark] = []
    figures: list[Point] = []  # with --cell
