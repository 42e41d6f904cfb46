"""Judging one metric of one cell. The scheduler and the reports both go through here."""

import dataclasses
import math
from enum import StrEnum

import numpy as np

from fabdiff.analysis.metrics.exact import UNEVENNESS
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.model.metrics import FOOTPRINT_MARGINS, Metric
from fabdiff.model.run import Method, Side, comparisons
from fabdiff.model.settings import JudgingSettings
from fabdiff.model.survey import LARGE_LOSS
from fabdiff.stats.betting import Floats
from fabdiff.stats.verdicts import (
    RUN_ALPHA,
    Pairs,
    Rule,
    Verdict,
    is_not_worse,
    is_suspect,
    judge,
    steady_pairs_needed,
)

# Under emulation, a time counts only when it differs threefold.
EMULATED_MARGIN = 2.0
# A total over all turns is several times noisier than a typical turn.
OVERALL_MARGIN = 0.1
_MOST_PAIRS_WHOSE_ORDER_MATTERS = 64
# Runs of an exact count agree to within this share.
EXACT_TOLERANCE = 0.001
# Two or three values understate how far a count can stray.
_DOUBT_FOR_A_WOBBLE = 3


def gate_alpha(method: Method, sides: list[Side]) -> float:
    """Give each gate an equal share of the run's chance of a false alarm."""
    tests = method.survey.tests if method.survey else sum(map(len, method.gates.values()))
    return RUN_ALPHA / max(1, len(comparisons(sides, method)) * tests)


def margin_of(settings: JudgingSettings, metric: Metric, *, emulated: bool) -> float:
    least = OVERALL_MARGIN if metric.is_overall else FOOTPRINT_MARGINS.get(metric.name, 0)
    margin = settings.margins.get(metric.name, max(settings.margin, least))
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
    before, after = (sign * np.log(np.maximum(values, metric.resolution)) for values in (base, new))
    return Pairs(before, after)


def _in_rarer_order(metric: Metric, base: Samples, new: Samples) -> int:
    places = base.done[metric.kind], new.done[metric.kind]
    rounds = base.series[metric.name].shared_rounds(new.series[metric.name])
    new_first = sum(places[1][number] < places[0][number] for number in rounds)
    return min(new_first, len(rounds) - new_first)


def wobble_of(metric: Metric, samples: Samples) -> float:
    """Give the amount by which an exact count varies: between runs, or else within one.

    Runs that agree prove it exact, even if a periodic chore makes a run's two windows differ.
    """
    values = samples.values(metric.name)
    between = float(np.ptp(values))
    if len(values) > 1 and between <= EXACT_TOLERANCE * values.min():
        return between
    return max([between, *samples.values(UNEVENNESS + metric.name).tolist()])


def _exact_pairs(metric: Metric, base: Samples, new: Samples) -> Pairs:
    """A change below the resolution is none, since a rare event can cross a window's edge."""
    before, after = paired_values(base, new, metric.name)
    if not len(before):
        return Pairs(before, after)
    doubt = _DOUBT_FOR_A_WOBBLE * (wobble_of(metric, base) + wobble_of(metric, new))
    if np.abs(after - before).max() + doubt < metric.resolution:
        return signed_logs(metric, before, before)
    level = max(metric.resolution, min(float(np.median(before)), float(np.median(after))))
    return dataclasses.replace(signed_logs(metric, before, after), doubt=math.log1p(doubt / level))


def pairs_of(metric: Metric, base: Samples, new: Samples) -> Pairs:
    if metric.exact:
        return _exact_pairs(metric, base, new)
    pairs = signed_logs(metric, *paired_values(base, new, metric.name))
    if not metric.is_count or not 0 < len(pairs.base) <= _MOST_PAIRS_WHOSE_ORDER_MATTERS:
        return pairs
    return dataclasses.replace(pairs, in_rarer_order=_in_rarer_order(metric, base, new))


def _with_earlier(metric: Metric, base: Samples, new: Samples) -> tuple[Floats, Floats]:
    before, after = paired_values(base, new, metric.name)
    return np.append(base.earlier[metric.name], before), np.append(new.earlier[metric.name], after)


class Ceiling(StrEnum):
    """Where a gate's loss lies, against the most that was accepted."""

    WITHIN = "within"
    OPEN = "open"
    SUSPECT = "suspect"
    PAST = "past"


@dataclasses.dataclass(frozen=True)
class Gap:
    """Why a metric cannot be compared, and what that makes of a gate on it."""

    reason: str
    verdict: Verdict = Verdict.UNSUPPORTED
    applies: bool = True


class Judge:
    def __init__(self, run: RunSamples) -> None:
        self._settings = run.header.config
        self._emulated = run.header.emulated
        self.is_imported = run.header.is_imported
        self.is_survey = run.header.method.survey is not None
        self._ceilings = run.header.method.ceilings
        self._metrics = run.metrics
        self.alpha = gate_alpha(run.header.method, run.header.sides)

    def is_emulated(self, metric: Metric) -> bool:
        return self._emulated and not metric.is_count

    def margin(self, metric: Metric) -> float:
        return margin_of(self._settings, metric, emulated=self._emulated)

    def rule(self, metric: Metric) -> Rule:
        return Rule(math.log1p(self.margin(metric)), self.alpha, metric.is_count, metric.exact)

    def _pooled(self, metric: Metric, base: Samples, new: Samples, own: Pairs) -> Pairs | None:
        """Put earlier nights' pairs before the run's own, unless the run's own contradict them."""
        if not (len(own.base) and metric.name in base.earlier and metric.name in new.earlier):
            return None
        logs, rule = signed_logs(metric, *_with_earlier(metric, base, new)), self.rule(metric)
        pooled = dataclasses.replace(logs, in_rarer_order=own.in_rarer_order)
        differs = is_not_worse(own, rule) if is_suspect(pooled, rule) else is_suspect(own, rule)
        return None if differs else pooled

    def pairs(self, metric: Metric, base: Samples, new: Samples) -> Pairs:
        own = pairs_of(metric, base, new)
        return self._pooled(metric, base, new, own) or own

    def values(self, metric: Metric, base: Samples, new: Samples) -> tuple[Floats, Floats]:
        """Return the values that pairs() is made of."""
        if new.earlier and self._pooled(metric, base, new, pairs_of(metric, base, new)):
            return _with_earlier(metric, base, new)
        return paired_values(base, new, metric.name)

    def against_ceiling(self, gate: Metric, base: Samples, new: Samples, factor: float) -> Ceiling:
        """This needs no share of alpha, since a gate that is past its ceiling is also worse."""
        pairs, rule = self.pairs(gate, base, new), self.rule(gate)
        rule = dataclasses.replace(rule, margin=max(rule.margin, math.log(factor)))
        if judge(pairs, rule) is Verdict.WORSE:
            return Ceiling.PAST
        if is_suspect(pairs, rule):
            return Ceiling.SUSPECT
        return Ceiling.WITHIN if is_not_worse(pairs, rule) else Ceiling.OPEN

    def open_ceilings(self, cell_id: str, base: Samples, new: Samples) -> dict[Metric, Ceiling]:
        """List a cell's gates that more pairs could still put past their ceilings."""
        found = {
            gate: self.against_ceiling(gate, base, new, factor)
            for name, factor in self._ceilings.get(cell_id, {}).items()
            if (gate := self._metrics.get(name)) and not self.gap(gate, base, new)
        }
        return {g: at for g, at in found.items() if at in (Ceiling.OPEN, Ceiling.SUSPECT)}

    def gap(self, metric: Metric, base: Samples, new: Samples) -> Gap | None:
        """Say why a metric cannot be compared. A version that makes it unmeasurable fails."""
        name = metric.name
        if metric.counting and not self._settings.counting:
            return Gap("counting trials were turned off")
        if reason := new.broken.get(name) or base.broken.get(name):
            return Gap(reason, Verdict.FAILED)
        for samples in (base, new):
            if name in samples.reasons and name not in samples.series:
                if name in base.series:
                    # Among a survey's many single pairs, some lack a figure by chance.
                    is_early = self.is_survey and new.trials < steady_pairs_needed(self.alpha)
                    verdict = Verdict.INCONCLUSIVE if is_early else Verdict.FAILED
                    return Gap(samples.reasons[name], verdict)
                return Gap(samples.reasons[name], applies=name not in samples.inapplicable)
        return None

    def verdict(self, gate: Metric, base: Samples, new: Samples) -> Verdict:
        if gap := self.gap(gate, base, new):
            return gap.verdict
        return judge(self.pairs(gate, base, new), self.rule(gate))

    def suspects(self, gate: Metric, base: Samples, new: Samples) -> bool:
        """Say whether an undecided gate looks worse."""
        return is_suspect(self.pairs(gate, base, new), self.rule(gate))

    def is_not_worse(self, gate: Metric, base: Samples, new: Samples) -> bool:
        return is_not_worse(self.pairs(gate, base, new), self.rule(gate))

    def large_loss(self, gate: Metric) -> float:
        """Give the log ratio that a survey sets out to rule out."""
        return math.log1p(max(0 if gate.exact else LARGE_LOSS, self.margin(gate)))

    def rules_out_large_loss(self, gate: Metric, base: Samples, new: Samples) -> bool:
        rule = dataclasses.replace(self.rule(gate), margin=self.large_loss(gate))
        return is_not_worse(self.pairs(gate, base, new), rule)

    def deciding(self, gates: dict[Metric, Verdict]) -> dict[Metric, Verdict]:
        """Leave out undecided gates on emulated times, if the cell has a count to judge by."""
        if not any(m.is_count and v is not Verdict.UNSUPPORTED for m, v in gates.items()):
            return gates
        return {
            metric: verdict
            for metric, verdict in gates.items()
            if verdict is not Verdict.INCONCLUSIVE or not self.is_emulated(metric)
        }
