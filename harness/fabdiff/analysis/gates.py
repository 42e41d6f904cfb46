"""Judging one metric of one cell. The scheduler and the reports both go through here."""

import math

import numpy as np

from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.matrix.cells import Cell
from fabdiff.matrix.settings import Settings
from fabdiff.metrics import Metric
from fabdiff.stats.betting import Floats
from fabdiff.stats.verdicts import RUN_ALPHA, Pairs, Rule, Verdict, judge
from fabdiff.store.header import Side, judged

# Under emulation, a time counts only when it differs threefold.
EMULATED_MARGIN = 2.0


def gate_alpha(settings: Settings, cells: list[Cell], sides: list[Side]) -> float:
    """Each gate's equal share of the run's chance of a false alarm."""
    return RUN_ALPHA / max(
        1, len(judged(sides)) * sum(len(settings.gates_of(cell)) for cell in cells)
    )


def margin_of(settings: Settings, metric: Metric, *, emulated: bool) -> float:
    margin = settings.margins.get(metric.name, settings.margin)
    return max(margin, EMULATED_MARGIN) if emulated and not metric.is_count else margin


def paired_values(
    base: Samples, new: Samples, name: str, within: range | None = None
) -> tuple[Floats, Floats]:
    if name not in base.series or name not in new.series:
        return np.empty(0), np.empty(0)
    return base.series[name].paired_with(new.series[name], within)


def pair_seconds(base: Samples, new: Samples) -> float:
    return base.seconds / base.trials + new.seconds / new.trials


def signed_logs(metric: Metric, base: Floats, new: Floats) -> Pairs:
    sign = 1 if metric.more_is_better else -1
    return Pairs(*(sign * np.log(np.maximum(values, metric.floor)) for values in (base, new)))


class Judge:
    def __init__(self, run: RunSamples) -> None:
        self._settings = run.header.config
        self._emulated = run.header.emulated
        self.alpha = gate_alpha(self._settings, list(run.cells.values()), run.header.sides)

    def is_emulated(self, metric: Metric) -> bool:
        return self._emulated and not metric.is_count

    def margin(self, metric: Metric) -> float:
        return margin_of(self._settings, metric, emulated=self._emulated)

    def rule(self, metric: Metric) -> Rule:
        return Rule(math.log1p(self.margin(metric)), self.alpha, metric.is_count)

    def gap(self, metric: Metric, base: Samples, new: Samples) -> str | None:
        """Why this metric cannot be compared, if that is known."""
        if metric.counting and not self._settings.counting:
            return "counting trials were turned off"
        for samples in (base, new):
            if metric.name in samples.reasons and metric.name not in samples.series:
                return samples.reasons[metric.name]
        return None

    def verdict(self, metric: Metric, base: Samples, new: Samples) -> Verdict:
        if self.gap(metric, base, new):
            return Verdict.UNSUPPORTED
        return judge(signed_logs(metric, *paired_values(base, new, metric.name)), self.rule(metric))

    def deciding(self, gates: dict[Metric, Verdict]) -> dict[Metric, Verdict]:
        """Where counts are judged too, an emulated time that is undecided holds nothing up."""
        if not any(m.is_count and v is not Verdict.UNSUPPORTED for m, v in gates.items()):
            return gates
        return {
            metric: verdict
            for metric, verdict in gates.items()
            if verdict is not Verdict.INCONCLUSIVE or not self.is_emulated(metric)
        }
