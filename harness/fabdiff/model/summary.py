"""`summary.json`: the few figures of a run that a history needs, so that trials are read once."""

from typing import Annotated

import msgspec

from fabdiff.model.catalogue import Positive
from fabdiff.model.metrics import Metric
from fabdiff.model.privacy import Identity, Public

SUMMARY_FORMAT = 2
# With a workload's name, this is the key in `method` of the digest of that workload's own code.
WORKLOAD_FACT = "workload "


class Judged(msgspec.Struct, array_like=True, gc=False):
    """A gate as its run reported it."""

    standing: Public  # its verdict, or "suspect" or "not worse"
    base: float
    new: float  # the base's figure with the change applied
    ratio: float | None
    low: float | None
    high: float | None
    pairs: int


class Figure(msgspec.Struct, array_like=True, gc=False):
    """A gate on the run's own pairs alone, so that one night does not echo the last."""

    base: Positive
    ratio: Positive  # with both sides raised to the metric's resolution
    margin: Annotated[float, msgspec.Meta(ge=0)]
    raw: float | None = None  # if the run had a floor
    window_seconds: Positive | None = None  # format 1 did not keep it
    judged: Judged | None = None  # nor this

    @property
    def reported_ratio(self) -> float:
        """Give the ratio that the run printed, which earlier nights' pairs may have moved."""
        return (self.judged and self.judged.ratio) or self.ratio


class Summary(msgspec.Struct, kw_only=True):
    format: int = SUMMARY_FORMAT
    trials_bytes: int  # the summary is stale if the trials have grown since
    created: Public
    emulated: bool
    baseline: Identity  # the base's identity; ratios compare only among runs that share it
    version: Identity
    commit: Public | None = None  # the version's, if it was built from one
    machine: Annotated[dict[str, str], "facts"]
    # What measured it, such as the digest of the benchmark's shared code.
    method: Annotated[dict[str, str], "facts"] = {}
    cells: dict[Public, dict[Public, Figure]]  # by the cell's id, and then by gate
    labels: dict[Public, Public] = {}  # by the cell's id
    # By id, the standings of the cells that are neither passed nor worse. 0.1.0 kept none.
    unsettled: dict[Public, Public] | None = None
    metrics: list[Metric] = []  # those of the gates

    @property
    def is_exact(self) -> bool:
        return "exact" in self.method
