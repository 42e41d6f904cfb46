"""A judged run. These structs are the JSON of `compare --json` and `report --format json`."""

import math
from collections import Counter

import msgspec

from fabdiff.errors import ExitCode
from fabdiff.matrix.axes import Value
from fabdiff.stats.verdicts import Verdict
from fabdiff.store.hosts import Host

FORMAT = 1
WORST_FIRST = (
    Verdict.WORSE,
    Verdict.FAILED,
    Verdict.BETTER,
    Verdict.INCONCLUSIVE,
    Verdict.SAME,
    Verdict.UNSUPPORTED,
)


class Calibration(msgspec.Struct, kw_only=True):
    """From a version compared with itself."""

    noise: float  # between starts, as a share
    # By seconds spent on this gate, the smallest change that would likely be called.
    detectable: dict[int, float | None]


class MetricResult(msgspec.Struct, kw_only=True):
    base: float | None = None  # the median
    new: float | None = None
    ratio: float | None = None  # new over base: the median over the pairs
    low: float | None = None  # the 95% interval of the ratio
    high: float | None = None
    verdict: Verdict
    unit: str
    gate: bool
    margin: float
    pairs: int = 0
    more_is_better: bool = False
    emulated: bool = False
    modelled: bool = False
    reason: str | None = None  # for any figure that is null
    seconds_to_decide: float | None = None
    calibration: Calibration | None = None

    def harm(self) -> tuple[float, float] | None:
        """The interval as factors by which the metric got worse."""
        if not self.low or not self.high:
            return None
        return (1 / self.high, 1 / self.low) if self.more_is_better else (self.low, self.high)

    def severity(self) -> float:
        """The factor by which it changed. To or from zero has none, and outranks any that has."""
        if self.ratio:
            return max(self.ratio, 1 / self.ratio)
        return 1 if self.base == self.new else math.inf

    def looks_changed(self) -> bool:
        """Its verdict says so, or its interval does and the run's stricter level is not yet met."""
        if self.verdict is not Verdict.INCONCLUSIVE:
            return self.verdict in (Verdict.WORSE, Verdict.BETTER)
        least, most = self.harm() or (1, 1)
        return max(least, 1 / most) > 1 + self.margin


class Why(msgspec.Struct):
    kind: str
    text: str


class BusLoad(msgspec.Struct, kw_only=True):
    """Measured traffic on one NIC's link in one direction, for "base" and "new"."""

    host: str
    role: str
    direction: str
    pcie_bytes_per_s: dict[str, float]
    pcie_link_share: dict[str, float] | None  # null if sysfs gives no link speed


class OverRaw(msgspec.Struct):
    """One metric with no libfabric. Each ratio is a version's over raw, as the median of pairs."""

    raw: float
    base_ratio: float | None
    new_ratio: float | None
    pairs: int


class Floor(msgspec.Struct):
    metrics: dict[str, OverRaw] = {}
    reason: str | None = None  # if there are none


class Cause(msgspec.Struct):
    """A setting that differs from the base's, and can matter under some load."""

    new: str
    kind: str
    text: str


class Advice(msgspec.Struct):
    """Which wait to use, from cells of `paced` at several rates."""

    version: str
    cells: str
    rate: int | None  # at which busy-polling starts to pay; null if it never did
    text: str


class CellResult(msgspec.Struct, kw_only=True):
    cell: dict[str, Value]
    id: str
    label: str
    base: str
    new: str
    verdict: Verdict
    reason: str | None = None
    output: str | None = None
    metrics: dict[str, MetricResult] = {}
    # For each syscall's name, the base's and the new version's calls per message.
    syscalls: dict[str, dict[str, float]] = {}
    pcie: list[BusLoad] = []
    floor: Floor | None = None  # if the run had raw
    why: list[Why] = []
    notes: list[str] = []

    def gates(self) -> dict[str, MetricResult]:
        return {name: metric for name, metric in self.metrics.items() if metric.gate}

    def telling_gate(self) -> str | None:
        """Of the gates that gave the cell its verdict, the one that moved most."""
        gates = {name: gate for name, gate in self.gates().items() if gate.pairs}
        return max(
            gates,
            key=lambda name: (gates[name].verdict is self.verdict, gates[name].severity()),
            default=None,
        )

    def rank(self) -> tuple[int, float]:
        """Sorts the worst change first."""
        gate = self.telling_gate()
        return WORST_FIRST.index(self.verdict), -self.metrics[gate].severity() if gate else 0


class Result(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    on: str
    emulated: bool
    hosts: list[Host]
    versions: dict[str, str]  # each side's label, and what it is
    trials: int
    seconds: float
    notes: list[str]
    causes: list[Cause]
    advice: list[Advice]
    cells: list[CellResult]

    def tally(self) -> Counter[Verdict]:
        return Counter(cell.verdict for cell in self.cells)

    def exit_code(self, *, strict: bool = False) -> ExitCode:
        tally = self.tally()
        measured = any(gate.pairs for cell in self.cells for gate in cell.gates().values())
        if tally[Verdict.WORSE]:
            return ExitCode.REGRESSION
        if tally[Verdict.FAILED] or not measured:
            return ExitCode.FAILED
        return ExitCode.INCONCLUSIVE if strict and tally[Verdict.INCONCLUSIVE] else ExitCode.OK
