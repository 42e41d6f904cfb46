"""A judged run. These structs are the JSON of `compare --json` and `report --format json`."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Annotated

import msgspec

from fabdiff.analysis.finding import Aspect, aspect_of
from fabdiff.analysis.patch_result import LineCost, PatchResult
from fabdiff.analysis.scenario_result import Program, SearchResult
from fabdiff.analysis.standing import Standing, worst
from fabdiff.analysis.survey_result import SurveyResult
from fabdiff.base.errors import ExitCode
from fabdiff.model.catalogue import Value
from fabdiff.model.cells import MIXED_AXIS
from fabdiff.model.hosts import Host
from fabdiff.model.metrics import TAIL, WORKS
from fabdiff.model.privacy import Headline, HostName, Message, Name, Printed, Public, Text, Where
from fabdiff.model.trial import Frame, Usage
from fabdiff.stats.verdicts import Verdict

FORMAT = 1
# A survey says yes only if a large loss is ruled out in this share of the cells that can run.
LEAST_SHARE_FOR_A_YES = 0.95
_NARROWEST_MARGIN = 0.01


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
    suspect: bool = False  # this and the next two follow from the standing
    missing: bool = False
    not_worse: bool = False
    exact: bool = False  # `low` and `high` then bound how the count varied, and are no 95% interval
    earlier_pairs: int = 0  # those of `pairs` that the nights before measured
    standing: Standing | None = None  # null if it is no gate
    only_after_other_traffic: bool = False  # its figures are then those of the swept pairs alone
    bound: float | None = None  # the loss that is ruled out, if it stands as `bounded`
    secondary: bool = False  # it mostly moves with another gate, and is shown if it tells more

    def __post_init__(self) -> None:
        self.suspect = self.standing is Standing.SUSPECT
        self.missing = self.standing is Standing.NOT_MEASURED
        self.not_worse = bool(self.standing and self.standing.is_within_margin)

    @property
    def is_in_doubt(self) -> bool:
        """Say whether more pairs would not settle it, for the reason that it gives."""
        is_open = self.suspect or (self.standing is Standing.OPEN and self.low is not None)
        return is_open and bool(self.reason) and not self.seconds_to_decide and not self.exact

    def harm(self) -> tuple[float, float] | None:
        """Return the interval as factors by which the metric got worse."""
        if not self.low or not self.high:
            return None
        return (1 / self.high, 1 / self.low) if self.more_is_better else (self.low, self.high)

    @property
    def has_gained(self) -> bool:
        """Say whether the change, proven or not, is for the better."""
        rose = self.ratio > 1 if self.ratio else (self.new or 0) > (self.base or 0)
        return rose == self.more_is_better

    def severity(self) -> float:
        """Return the factor of the change, which is infinite for a change to or from zero."""
        if self.ratio:
            return max(self.ratio, 1 / self.ratio)
        return 1 if self.base == self.new else math.inf

    def margins_moved(self) -> float:
        """Return the size of the change in its own margins, by which gates can be compared."""
        return math.log(self.severity()) / math.log1p(max(self.margin, _NARROWEST_MARGIN))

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
    hosts: list[HostName] = []  # those on which it opened an endpoint, in any start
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
    standing: Standing = Standing.OPEN
    suspect: bool = False  # this and the next three follow from the standing
    not_worse: bool = False
    ruled_out: bool = False
    measured: bool = True
    unsteady: bool = False  # its failure is only suspected to be more frequent than the base's
    turns: bool = False  # the versions took turns, and had no separate starts for timing
    swept_pairs: int = 0  # the timing pairs that followed other cells in their starts
    only_after_other_traffic: bool = False  # starts of its own do not show its loss or failure
    small_loss_ruled_out: bool = False  # it passes, and a loss of 10% is ruled out too
    failure: Public | None = None  # the kind of failure of a trial or gate, even in a worse cell
    reason: Message | None = None
    output: Printed | None = None
    # After a crash or a hang, each rank's functions, the innermost first; and the same in full.
    stacks: dict[Public, list[Public]] = {}
    frames: dict[Public, list[Frame]] = {}
    log: Printed | None = None  # the warnings of libfabric that only the new version prints
    program: Program | None = None  # of a scenario that failed
    search: SearchResult | None = None  # of a scenario with no seed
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
    lines: list[LineCost] = []  # in a patch check, those that gained most of a count that is worse
    profile_was_asked: bool = False
    exact: bool = False
    notes: list[Message] = []

    def __post_init__(self) -> None:
        self.suspect = self.standing is Standing.SUSPECT
        self.not_worse = self.standing.is_within_margin
        self.ruled_out = self.not_worse or self.standing is Standing.BOUNDED
        self.measured = self.has_pairs() and not any(
            not gate.pairs and gate.standing is not Standing.UNSUPPORTED
            for gate in self.gates().values()
        )

    @property
    def is_scenario(self) -> bool:
        return "keep" in self.cell and WORKS in self.metrics

    def gates(self) -> dict[str, MetricResult]:
        return {name: metric for name, metric in self.metrics.items() if metric.gate}

    def has_pairs(self) -> bool:
        return any(gate.pairs for gate in self.gates().values())

    def has_failed(self) -> bool:
        """Say whether a failure is established, as it may be in a cell that is worse too."""
        return bool(self.failure) and not self.unsteady

    def repeats_another_gate(self, name: str) -> bool:
        """Say whether a secondary gate shows no more than the cell's speed or CPU does."""
        own = self.metrics[name]
        if not own.secondary or own.verdict not in (Verdict.WORSE, Verdict.BETTER):
            return own.secondary and own.not_worse
        return any(
            gate.verdict is own.verdict and gate.severity() ** 2 >= own.severity()
            for key, gate in self.gates().items()
            if not gate.secondary and key != TAIL and aspect_of(key) in (Aspect.SPEED, Aspect.CPU)
        )

    def telling_gate(self) -> str | None:
        """Name the gate that moved most, of those that gave the cell its standing."""
        gates = {name: gate for name, gate in self.gates().items() if gate.pairs}
        return max(
            gates,
            key=lambda name: (
                gates[name].verdict is self.verdict is not Verdict.INCONCLUSIVE,
                gates[name].standing is self.standing,
                not self.repeats_another_gate(name),
                gates[name].margins_moved(),
            ),
            default=None,
        )

    def rank(self) -> tuple[int, float]:
        """Return a sort key that puts the worst change first."""
        gate = self.telling_gate()
        return self.standing.rank, -self.metrics[gate].margins_moved() if gate else 0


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
    patch: PatchResult | None = None
    steps: list[CellResult] = []  # a survey's cells against the release before, if not the base

    def tally(self) -> Counter[Standing]:
        """Count the cells of each standing."""
        return Counter(cell.standing for cell in self.cells)

    def exit_code(self, *, strict: bool = False) -> ExitCode:
        standings = [cell.standing for cell in self.cells]
        if self.patch:
            standings.append(Standing.SAME if self.patch.is_complete else Standing.NOT_MEASURED)
        if all(cell.standing is Standing.UNSUPPORTED for cell in self.cells):
            return ExitCode.FAILED if self.cells or not self.patch else standings[0].exit_code()
        if not self.survey:
            return worst(standings).exit_code(strict=strict)
        share = 1 if strict else LEAST_SHARE_FOR_A_YES
        standing = survey_standing(self.cells, self.survey.added, share)
        if standing is Standing.UNSUPPORTED or self.survey.refusals():
            standing = worst([standing, Standing.FAILED])
        return standing.exit_code()


def survey_standing(
    cells: Sequence[CellResult],
    added: Collection[str],
    least_share: float = LEAST_SHARE_FOR_A_YES,
) -> Standing:
    """Give the standing of a whole survey, which may leave a few of its cells open.

    The cells that it `added` around a finding count only if they look worse, and mixed ones only
    if they do not pass. A cell that only has to work is no part of the share.
    """
    found, by_version = Standing.UNSUPPORTED, dict[str, list[Standing]]()
    for cell in cells:
        standing = cell.standing
        is_asked = cell.id not in added or standing.rank <= Standing.SUSPECT.rank
        if is_asked and not (MIXED_AXIS in cell.cell and standing.passes):
            found = worst([found, standing])
        if is_asked and standing is not Standing.UNSUPPORTED and [*cell.gates()] != [WORKS]:
            by_version.setdefault(cell.new, []).append(standing)
    is_thorough = all(
        sum(standing.passes for standing in standings) >= least_share * len(standings)
        for standings in by_version.values()
    )
    return Standing.BOUNDED if found is Standing.OPEN and is_thorough else found
