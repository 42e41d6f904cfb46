"""A judged run. These structs are the JSON of `compare --json` and `report --format json`."""

import math
from collections import Counter
from typing import Annotated

import msgspec

from fabdiff.analysis.survey_result import Answer, SurveyResult
from fabdiff.base.errors import ExitCode
from fabdiff.model.catalogue import Value
from fabdiff.model.hosts import Host
from fabdiff.model.metrics import OVERALL
from fabdiff.model.privacy import Headline, HostName, Message, Name, Printed, Public, Text, Where
from fabdiff.model.trial import Usage
from fabdiff.stats.verdicts import Verdict

FORMAT = 1
WORST_FIRST = (
    Verdict.WORSE,
    Verdict.FAILED,
    Verdict.BETTER,
    Verdict.INCONCLUSIVE,
    Verdict.SAME,
    Verdict.UNSUPPORTED,
)


SUSPECT, PARTLY_MEASURED, NOT_MEASURED = "suspect", "partly measured", "not measured"
NOT_WORSE = "not worse"
# A cell's standing is its verdict, or one of the four above where the verdict would mislead.
STANDINGS = (
    Verdict.WORSE,
    Verdict.FAILED,
    SUSPECT,
    Verdict.BETTER,
    PARTLY_MEASURED,
    Verdict.INCONCLUSIVE,
    NOT_MEASURED,
    NOT_WORSE,
    Verdict.SAME,
    Verdict.UNSUPPORTED,
)


class Calibration(msgspec.Struct, kw_only=True):
    """A gate's noise and sensitivity, from a comparison of a version with itself."""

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
    unit: Public
    gate: bool
    margin: float
    pairs: int = 0
    more_is_better: bool = False
    emulated: bool = False
    modelled: bool = False
    reason: Message | None = None  # why a figure is null
    seconds_to_decide: float | None = None
    calibration: Calibration | None = None
    suspect: bool = False  # an undecided gate that looks worse
    missing: bool = False  # a gate that applies to its cell, and has no pair
    not_worse: bool = False  # a gate that is shown not to be worse by the margin
    exact: bool = False  # `low` and `high` then bound how the count varied, and are no 95% interval
    earlier_pairs: int = 0  # those of `pairs` that the nights before measured

    def standing(self) -> str:
        is_open_one_way = self.not_worse and self.verdict is Verdict.INCONCLUSIVE
        return SUSPECT if self.suspect else NOT_WORSE if is_open_one_way else self.verdict

    def harm(self) -> tuple[float, float] | None:
        """Return the interval as factors by which the metric got worse."""
        if not self.low or not self.high:
            return None
        return (1 / self.high, 1 / self.low) if self.more_is_better else (self.low, self.high)

    def severity(self) -> float:
        """Return the factor of the change, which is infinite for a change to or from zero."""
        if self.ratio:
            return max(self.ratio, 1 / self.ratio)
        return 1 if self.base == self.new else math.inf

    def looks_changed(self) -> bool:
        """Say whether the verdict, or failing that the 95% interval, shows a change."""
        if self.verdict is not Verdict.INCONCLUSIVE:
            return self.verdict in (Verdict.WORSE, Verdict.BETTER)
        least, most = self.harm() or (1, 1)
        return max(least, 1 / most) > 1 + self.margin


class Why(msgspec.Struct):
    kind: Public
    text: Text
    brief: Text | None = None  # the cause in a few words, if this accounts for much of the change


class FunctionCost(msgspec.Struct, kw_only=True):
    """A function's own cost, with that of its calls into libc and the kernel."""

    name: Public
    object: Name
    base: float
    new: float
    unit: Public  # instructions by callgrind or ns by perf, per message
    changed: bool  # the change is a finding, and neither noise nor code that only moved
    file: Name | None = None
    line: int | None = None
    # Its old name, and functions that were inlined in it or split from it.
    includes: list[Public] = []
    callees: dict[Public, float] = {}  # the largest parts of the change, in libc and the kernel


class BusLoad(msgspec.Struct, kw_only=True):
    """Measured traffic on one NIC's link in one direction, for "base" and "new"."""

    host: HostName
    role: Public
    direction: Public
    pcie_bytes_per_s: dict[Public, float]
    pcie_link_share: dict[Public, float] | None  # null if sysfs gives no link speed


class OverRaw(msgspec.Struct):
    """One metric with no libfabric. Each ratio is a version's over raw, as the median of pairs."""

    raw: float
    base_ratio: float | None
    new_ratio: float | None
    pairs: int


class Floor(msgspec.Struct):
    metrics: dict[Public, OverRaw] = {}
    reason: Message | None = None  # why there are no metrics


class Cause(msgspec.Struct):
    """A setting that differs from the base's, and can matter under some load."""

    new: Name
    kind: Public
    text: Text


class Advice(msgspec.Struct):
    """Which wait to use, from cells of `paced` at several rates."""

    version: Name
    cells: Public
    rate: int | None  # the rate at which busy-polling starts to pay; null if it never did
    text: Public


class ProgramUse(msgspec.Struct, kw_only=True):
    """A user's program on one version. Only a counting trial gives the fields from `usage` on."""

    program: Public  # its name and parameters
    version: Name
    medians: dict[Public, float]  # of wall_s, cpu_s and rss_bytes
    usage: Usage | None = None
    wait: Public | None = None  # the built-in wait that is most like its own
    text: Public | None = None
    like: Public | None = None  # the flags of the built-in cell that is most like it
    warnings: list[Public] = []


class CellResult(msgspec.Struct, kw_only=True):
    cell: Annotated[dict[str, Value], "cell"]
    id: Public
    label: Public
    base: Name
    new: Name
    verdict: Verdict
    suspect: bool = False  # the cell is inconclusive, and a gate looks worse
    not_worse: bool = False  # every gate that decides is shown not to be worse by the margin
    # The next two are for a survey. The first says that a loss of 25% is ruled out in every gate.
    ruled_out: bool = False
    unsteady: bool = False  # the new version failed more often than the base, but without a proof
    turns: bool = False  # the versions took turns, and had no separate starts for timing
    measured: bool = True  # some gate applies, and each that does has a pair of trials
    failure: Public | None = None  # the kind of failure of a trial or gate, even in a worse cell
    reason: Message | None = None
    output: Printed | None = None
    # What the failed trial kept, relative to the run's directory.
    files: Annotated[list[str], "left out"] = []
    # By role, the libfabric domain that the new version really used.
    domains: dict[Public, Text] = {}
    metrics: dict[Public, MetricResult] = {}
    # For each syscall's name, the base's and the new version's calls per message.
    syscalls: dict[Public, dict[Public, float]] = {}
    pcie: list[BusLoad] = []
    floor: Floor | None = None  # if the run had raw
    why: Annotated[list[Why], "reasons"] = []
    functions: list[FunctionCost] = []  # the sampled ones first, and the largest change first
    profile_was_asked: bool = False
    exact: bool = False
    notes: list[Message] = []

    def gates(self) -> dict[str, MetricResult]:
        return {name: metric for name, metric in self.metrics.items() if metric.gate}

    def has_pairs(self) -> bool:
        return any(gate.pairs for gate in self.gates().values())

    def deciding_gates(self) -> dict[str, MetricResult]:
        """Leave out gates that do not apply, and undecided emulated times beside a count."""
        gates = {n: g for n, g in self.gates().items() if g.verdict is not Verdict.UNSUPPORTED}
        has_count = any(not gate.emulated for gate in gates.values())
        return {
            name: gate
            for name, gate in gates.items()
            if not (has_count and gate.emulated and gate.verdict is Verdict.INCONCLUSIVE)
        }

    def mark(self) -> None:
        """Set `suspect`, `measured` and `not_worse` from the gates."""
        gates = self.gates().values()
        looks_worse = (self.unsteady and self.suspect) or any(g.suspect for g in gates)
        self.suspect = self.verdict is Verdict.INCONCLUSIVE and looks_worse
        self.measured = self.has_pairs() and not any(gate.missing for gate in gates)
        has_doubts = (
            self.suspect or self.failure or self.unsteady or self.verdict is Verdict.UNSUPPORTED
        )
        self.not_worse = (
            self.measured
            and not has_doubts
            and all(gate.not_worse for gate in self.deciding_gates().values())
        )

    def lacks_a_gate(self) -> bool:
        """Say whether the cell's verdict would pass although a gate went unmeasured."""
        is_missing = any(gate.missing for gate in self.gates().values())
        return is_missing and self.verdict not in (Verdict.WORSE, Verdict.FAILED)

    def is_undecided(self) -> bool:
        """Say whether the cell could still be worse, as a better one can on another gate."""
        if self.ruled_out and not self.suspect:
            return False
        if self.not_worse or self.verdict is not Verdict.BETTER:
            return self.verdict is Verdict.INCONCLUSIVE and not self.not_worse
        return any(gate.verdict is Verdict.INCONCLUSIVE for gate in self.deciding_gates().values())

    def standing(self) -> str:
        if self.suspect:
            return SUSPECT
        if self.lacks_a_gate():
            return PARTLY_MEASURED if self.has_pairs() else NOT_MEASURED
        is_open_one_way = self.not_worse and self.verdict is Verdict.INCONCLUSIVE
        return NOT_WORSE if is_open_one_way else self.verdict

    def is_echo(self, name: str) -> bool:
        """Say whether this is a total over all turns that shows no more than another gate does."""
        total = self.metrics[name]
        others = (gate for key, gate in self.gates().items() if key not in OVERALL.values())
        if name not in OVERALL.values() or total.verdict not in (Verdict.WORSE, Verdict.BETTER):
            return name in OVERALL.values() and total.not_worse
        return any(
            g.verdict is total.verdict and g.severity() ** 2 >= total.severity() for g in others
        )

    def telling_gate(self) -> str | None:
        """Name the gate that moved most, among those that gave the cell its verdict."""
        gates = {name: gate for name, gate in self.gates().items() if gate.pairs}
        return max(
            gates,
            key=lambda name: (
                gates[name].verdict is self.verdict,
                gates[name].suspect,
                not self.is_echo(name),
                gates[name].severity(),
            ),
            default=None,
        )

    def rank(self) -> tuple[int, float]:
        """Return a sort key that puts the worst change first."""
        gate = self.telling_gate()
        return STANDINGS.index(self.standing()), -self.metrics[gate].severity() if gate else 0


class Result(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    headline: Headline = ""  # the answer in one sentence
    on: Where
    emulated: bool
    exact: bool = False
    hosts: list[Host]
    versions: dict[Name, Annotated[str, "description"]]  # each side's label, and what it is
    trials: int
    seconds: float
    notes: list[Message]
    causes: list[Cause]
    advice: list[Advice]
    cells: list[CellResult]
    programs: list[ProgramUse] = []
    unread_trials: int = 0  # trials that were cut short on disk, and left out
    survey: SurveyResult | None = None
    steps: list[CellResult] = []  # a survey's cells against the release before, if not the base

    def tally(self) -> Counter[str]:
        """Count the cells of each standing."""
        return Counter(cell.standing() for cell in self.cells)

    def is_broken(self) -> bool:
        """Say whether something failed, or most of the cells that could run have no pair."""
        tally = self.tally()
        could_run = len(self.cells) - tally[Verdict.UNSUPPORTED]
        has_failed = tally[Verdict.FAILED] or any(cell.failure for cell in self.cells)
        return bool(has_failed) or not could_run or 2 * tally[NOT_MEASURED] > could_run

    def exit_code(self, *, strict: bool = False) -> ExitCode:
        if self.tally()[Verdict.WORSE]:
            return ExitCode.REGRESSION
        if self.is_broken():
            return ExitCode.FAILED
        is_open = any(c.lacks_a_gate() or (strict and c.is_undecided()) for c in self.cells)
        if self.survey and self.survey.answer is Answer.OPEN:
            is_open |= strict or not self.survey.suspects
        return ExitCode.INCONCLUSIVE if is_open else ExitCode.OK
