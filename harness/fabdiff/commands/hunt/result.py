"""A judged hunt. These structs are the JSON of `hunt --json`."""

from typing import Annotated

import msgspec
import numpy as np

from fabdiff.base.errors import ExitCode
from fabdiff.model.catalogue import Value
from fabdiff.model.hosts import Host
from fabdiff.model.privacy import Headline, Message, Name, Public, Where


class Evidence(msgspec.Struct, kw_only=True):
    """The evidence from one start. Counts add all ranks; what was not counted is None."""

    start: int
    value: float  # the value of the hunt's metric
    messages: int
    seconds: float
    series: list[tuple[int, int]]  # the client's: microseconds, payloads so far; a program has none
    longest_stall_ms: float
    user_cores: float | None
    system_cores: float | None
    queued_cores: float | None
    wakeups: int
    empty_wakeups: int
    lost_wakeups: int | None
    overslept_ms: int | None = None  # the most time that the lost wake-ups can have cost
    cpus: dict[Public, int | None]  # where each rank ended
    share_a_core: bool
    syscalls: dict[Public, int] | None
    nic: dict[Public, int] | None
    rnr_naks: int | None
    rnr_timer_ms: float | None
    disturbances: list[Public]
    stacks: dict[Public, dict[Public, int]] | None  # by rank, samples of each stack

    def rates_over_time(self, slices: int) -> list[tuple[float, float]]:
        """Return each equal slice of the window as its middle in ms, and messages a second."""
        times, totals = zip((0, 0), *self.series, strict=True)
        edges = np.linspace(0, max(times[-1], 1), slices + 1)
        rates = 1e6 * np.diff(np.interp(edges, times, totals)) / np.diff(edges)
        return list(zip(((edges[1:] + edges[:-1]) / 2e3).tolist(), rates.tolist(), strict=True))


class Incident(msgspec.Struct, kw_only=True):
    kind: Public  # "collapse" or "stall"
    factor: float | None  # how much worse than the median; None if nothing at all arrived
    signatures: list[Public]  # the likeliest cause first
    evidence: Evidence


class SlowGroup(msgspec.Struct, kw_only=True):
    """Starts that stand apart from the rest. They have collapsed, unless load is to blame."""

    starts: int
    factor: float
    under_load: bool  # most of them ran beside other work


class VersionResult(msgspec.Struct, kw_only=True):
    name: Name
    description: Annotated[str, "description"]
    starts: int = 0
    collapsed: int = 0
    low: float | None = None  # the exact 95% interval of the collapse rate
    high: float | None = None
    signature: Public | None = None  # the commonest signature of the collapses, or else the stalls
    stalled: int = 0
    failed: int = 0
    reason: Message | None = None  # why the first failed start failed
    median: float | None = None
    could_miss: float | None = None  # a collapse rarer than this may not have shown
    healthy: Evidence | None = None
    incidents: list[Incident] = []
    values: list[float] = []  # the metric in every start, in order
    set_aside: int = 0  # starts with too much steal time, which the rates leave out
    slow_group: SlowGroup | None = None
    slowest: float | None = None  # how many times worse than the median the worst start was


class HuntResult(msgspec.Struct, kw_only=True):
    format: int = 1
    headline: Headline = ""  # the answer in one sentence
    on: Where
    emulated: bool
    hosts: list[Host]
    cell: Annotated[dict[str, Value], "cell"]
    label: Public
    metric: Public
    factor: float
    finds_groups: bool = False  # whether a distinct slow group also counts as collapsed
    counting: bool  # whether the starts carried meters that slow them
    seconds: float
    versions: list[VersionResult]
    differ: bool | None = None  # whether two versions' collapse rates differ, at 5%
    p_value: float | None = None

    def exit_code(self) -> ExitCode:
        if any(version.collapsed for version in self.versions):
            return ExitCode.REGRESSION
        broken = any(version.failed or not version.starts for version in self.versions)
        return ExitCode.FAILED if broken else ExitCode.OK
