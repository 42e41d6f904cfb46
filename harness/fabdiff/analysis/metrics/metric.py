"""What is declared of each metric."""

from collections.abc import Callable
from dataclasses import dataclass

from fabdiff.analysis.counts import Reading
from fabdiff.model.trial import Kind

Read = Callable[[Reading], float]


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    read: Read
    more_is_better: bool = False
    counting: bool = False  # comes from counting trials; all others come from timing trials
    is_count: bool = False  # counts events rather than time, so emulation does not void it
    modelled: bool = False
    workload: str | None = None  # if only one has it
    floor: float = 1e-6  # values below this are all alike, which gives zero a logarithm

    @property
    def direction(self) -> str:
        return "more" if self.more_is_better else "less"

    @property
    def kind(self) -> Kind:
        return "counting" if self.counting else "timing"
