"""Finding the collapses and stalls among a hunt's starts."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from fabdiff.analysis import lost_wakeups
from fabdiff.analysis.evidence import LOAD, disturbances, stolen_share
from fabdiff.analysis.metrics import reader_of
from fabdiff.analysis.notes import describe_side
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.errors import NotMeasuredError, UsageError
from fabdiff.commands.hunt.evidence import gather
from fabdiff.commands.hunt.result import Evidence, HuntResult, Incident, SlowGroup, VersionResult
from fabdiff.commands.hunt.signatures import signatures_of
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.metrics import Metric
from fabdiff.model.run import Header
from fabdiff.model.trial import Trial
from fabdiff.stats.bimodality import slow_group
from fabdiff.stats.intervals import CONFIDENCE, p_of_equal_rates, rarest_seen, rate_interval

# A pause is a stall if it is `factor` times the usual longest pause, and also reaches both limits
# below. Any scheduler causes shorter pauses.
_LEAST_STALL_MS = 20
_LEAST_STALL_SHARE = 0.25
# Ranks wait for each other, so a hypervisor that takes this much can slow a start twentyfold.
_MOST_STOLEN_SHARE = 0.25


def hunted_metric(cell: Cell, metrics: Mapping[str, Metric]) -> Metric:
    """Pick the rate, unless the workload fixes it or has none. A median latency hides stalls."""
    name = "latency_p50_us" if "rate" in cell.values else "msgs_per_s"
    name = str(cell.workload.speed) if cell.workload.is_program else name
    if (name := name if cell.workload.speed else "cpu_cores") not in metrics:
        raise UsageError(f"the run does not describe {name}. Restore its run.json from a copy.")
    return metrics[name]


def times_worse(metric: Metric, value: float, median: float) -> float:
    if metric.more_is_better:
        return median / value if value else math.inf
    return value / max(median, metric.resolution)


@dataclass(frozen=True)
class _Start:
    number: int
    value: float
    stall_ms: float
    window_ms: float
    under_load: bool
    stolen_share: float
    lost_wakeup_share: float


class _Hunt:
    def __init__(self, header: Header, trials: Callable[[], Iterable[Trial]]) -> None:
        self._header = header
        self._trials = trials  # read twice, so that only a few starts are ever held whole
        self._run = RunSamples(header)
        (self.cell,) = self._run.cells.values()
        self.metric = hunted_metric(self.cell, self._run.metrics)
        self._read = reader_of(self.metric, self.cell.workload)

    def _start(self, trial: Trial) -> _Start:
        if not (counts := self._run.counts_of(trial)):
            raise NotMeasuredError(trial.reason)
        return _Start(
            number=trial.round,
            value=self._read(counts),
            stall_ms=counts.longest_stall_ms,
            window_ms=1e3 / counts.per_second(1),
            under_load=bool(LOAD & disturbances(counts)),
            stolen_share=stolen_share(counts),
            lost_wakeup_share=lost_wakeups.share(counts),
        )

    def _survey(self, result: VersionResult) -> list[_Start]:
        starts = []
        for trial in self._trials():
            try:
                with self._run.checking(trial):
                    if trial.side == result.name and trial.status != "lost":
                        starts.append(self._start(trial))
            except NotMeasuredError as gap:
                result.failed += 1
                result.reason = result.reason or str(gap)
        return starts

    def _fit_to_judge(self, starts: list[_Start]) -> list[_Start]:
        """Leave out starts with much steal time, unless they are the norm or --factor is given."""
        fit = [start for start in starts if start.stolen_share <= _MOST_STOLEN_SHARE]
        return starts if self._header.config.factor_is_given or 2 * len(fit) <= len(starts) else fit

    def _slow_group(self, starts: list[_Start]) -> tuple[SlowGroup | None, set[int]]:
        """Return any distinct slow group, and the numbers of its starts that count as collapses."""
        values = np.maximum([start.value for start in starts], self.metric.resolution)
        speeds = values if self.metric.more_is_better else 1 / values
        if self._header.config.factor_is_given or not (found := slow_group(speeds)):
            return None, set()
        members = [starts[index] for index in np.argsort(speeds)[: found[0]]]
        under_load = 2 * sum(start.under_load for start in members) > len(members)
        group = SlowGroup(starts=len(members), factor=found[1], under_load=under_load)
        return group, set() if under_load else {start.number for start in members}

    def _sort_out(self, starts: list[_Start], median: float, slow: set[int]) -> dict[int, str]:
        factor = self._header.config.factor
        usual_stall = float(np.median([start.stall_ms for start in starts]))
        kinds = {}
        for start in starts:
            least = max(factor * usual_stall, _LEAST_STALL_MS, _LEAST_STALL_SHARE * start.window_ms)
            if start.number in slow or times_worse(self.metric, start.value, median) > factor:
                kinds[start.number] = "collapse"
            elif start.stall_ms > least:
                kinds[start.number] = "stall"
        return kinds

    def _evidence(self, name: str, values: dict[int, float]) -> dict[int, Evidence]:
        return {
            trial.round: gather(trial, counts, values[trial.round])
            for trial in self._trials()
            if trial.side == name
            and trial.round in values
            and (counts := self._run.counts_of(trial))
        }

    def judge(self, side: Side) -> VersionResult:
        result = VersionResult(name=side.label, description=describe_side(self._header, side))
        if not (starts := self._survey(result)):
            return result
        if lost_wakeups.dominate([start.lost_wakeup_share for start in starts]):
            result.failed, result.reason = result.failed + len(starts), lost_wakeups.REASON
            return result
        result.values = [start.value for start in starts]
        median = result.median = float(np.median(result.values))
        slowest = max(times_worse(self.metric, value, median) for value in result.values)
        result.slowest = slowest if math.isfinite(slowest) else None
        starts = self._fit_to_judge(starts)
        result.starts, result.set_aside = len(result.values), len(result.values) - len(starts)
        result.slow_group, slow = self._slow_group(starts)
        kinds = self._sort_out(starts, median, slow)
        typical = min(starts, key=lambda start: (start.number in kinds, abs(start.value - median)))
        kept = {s.number: s.value for s in starts if s.number in kinds or s is typical}
        evidence = self._evidence(side.label, kept)
        healthy = result.healthy = evidence[typical.number]
        factors = {number: times_worse(self.metric, kept[number], median) for number in kinds}
        result.incidents = [
            Incident(
                kind=kinds[number],
                factor=factor if math.isfinite(factor) else None,
                signatures=signatures_of(evidence[number], healthy),
                evidence=evidence[number],
            )
            for number, factor in sorted(factors.items(), key=lambda item: -item[1])
        ]
        _add_totals(result, len(starts))
        return result


def _add_totals(result: VersionResult, starts: int) -> None:
    collapses = [incident for incident in result.incidents if incident.kind == "collapse"]
    result.collapsed = len(collapses)
    result.stalled = len(result.incidents) - len(collapses)
    result.low, result.high = rate_interval(result.collapsed, starts)
    result.could_miss = rarest_seen(starts)
    if causes := Counter(incident.signatures[0] for incident in collapses or result.incidents):
        result.signature = causes.most_common(1)[0][0]


def judge_hunt(header: Header, trials: Callable[[], Iterable[Trial]]) -> HuntResult:
    hunt = _Hunt(header, trials)
    result = HuntResult(
        on=header.on,
        emulated=header.emulated,
        hosts=header.hosts,
        cell=hunt.cell.values,
        label=hunt.cell.label(),
        metric=hunt.metric.name,
        factor=header.config.factor,
        finds_groups=not header.config.factor_is_given,
        counting=header.config.counting,
        seconds=round(sum(trial.seconds for trial in trials()), 1),
        versions=[hunt.judge(side) for side in header.sides],
    )
    if len(result.versions) == 2 and all(version.starts for version in result.versions):
        result.p_value = p_of_equal_rates(
            *((v.collapsed, v.starts - v.set_aside) for v in result.versions)
        )
        result.differ = result.p_value < 1 - CONFIDENCE
    return result
