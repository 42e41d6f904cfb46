"""Judging one metric of one cell. The policies and the reports both go through here."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from fabdiff.analysis import mixing
from fabdiff.analysis.failures import Failure, FailureJudge, is_suspiciously_more
from fabdiff.analysis.metrics.exact import UNEVENNESS
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.analysis.standing import Standing
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Experiment
from fabdiff.model.metrics import LEAST_MARGINS, WORKS, Metric
from fabdiff.model.settings import JudgingSettings
from fabdiff.model.sweeps import CONFIRMING_PAIRS
from fabdiff.model.trial import Kind
from fabdiff.stats.betting import Floats
from fabdiff.stats.verdicts import (
    FEWEST_PAIRS_TO_PASS,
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
# This is the chance that a run wrongly proves a version to fail more often, in one kind of trial.
_FAILURE_ALPHA = 0.001
# Starts have collapsed if so many pairs lie this factor below the typical one. In a brief
# window, one pause of the machine could cost a factor of ten.
_COLLAPSES, _COLLAPSES_IF_BRIEF = ((1, 10), (3, 2)), ((2, 10), (3, 2))
# A gate's figure may be lacking in this share of the trials without raising a doubt.
_LACKING_BY_CHANCE = 0.1
_MOST_PAIRS_WHOSE_ORDER_MATTERS = 64
# Runs of an exact count agree to within this share.
EXACT_TOLERANCE = 0.001
# Two or three values understate how far a count can stray.
_UNCERTAINTY_IN_SPREADS = 3


class Starts(StrEnum):
    """The two ways in which a cell gets a pair."""

    OWN = "own"
    SHARED = "shared"  # after other cells, in a sweep


def _rounds_on(starts: Starts, base: Samples, new: Samples) -> list[int]:
    swept = base.swept | new.swept
    return sorted(swept if starts is Starts.SHARED else new.done["timing"].keys() - swept)


def values_on(
    starts: Starts | None, metric: Metric, base: Samples, new: Samples
) -> tuple[Floats, Floats]:
    rounds = _rounds_on(starts, base, new) if starts else None
    return paired_values(base, new, metric.name, rounds)


def gate_alpha(experiment: Experiment) -> float:
    """Give each gate an equal share of the run's chance of a false alarm."""
    tests = experiment.method.rules.tests or len(experiment.method.tested())
    if experiment.method.swept:  # A gate may be judged by all pairs, or by those of either Starts.
        tests *= len(Starts) + 1
    return RUN_ALPHA / max(1, len(experiment.comparisons()) * tests)


def margin_of(settings: JudgingSettings, metric: Metric, *, emulated: bool) -> float:
    name = metric.twin_of or metric.name
    margin = settings.margins.get(name, max(settings.margin, LEAST_MARGINS.get(name, 0)))
    margin = settings.margins.get(metric.name, margin)
    return max(margin, EMULATED_MARGIN) if emulated and not metric.is_count else margin


def paired_values(
    base: Samples, new: Samples, name: str, within: Sequence[int] | None = None
) -> tuple[Floats, Floats]:
    if name not in base.series or name not in new.series:
        return np.empty(0), np.empty(0)
    return base.series[name].paired_with(new.series[name], within)


def pair_seconds(base: Samples, new: Samples, kind: Kind) -> float:
    return base.trial_seconds(kind) + new.trial_seconds(kind)


def signed_logs(metric: Metric, base: Floats, new: Floats) -> Pairs:
    sign = 1 if metric.more_is_better else -1
    before, after = (sign * np.log(np.maximum(values, metric.resolution)) for values in (base, new))
    return Pairs(before, after)


def _in_rarer_order(metric: Metric, base: Samples, new: Samples) -> int:
    places = base.done[metric.kind], new.done[metric.kind]
    rounds = base.series[metric.name].shared_rounds(new.series[metric.name])
    new_first = sum(places[1][number] < places[0][number] for number in rounds)
    return min(new_first, len(rounds) - new_first)


def count_spread(metric: Metric, samples: Samples) -> float:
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
    uncertainty = _UNCERTAINTY_IN_SPREADS * (count_spread(metric, base) + count_spread(metric, new))
    if np.abs(after - before).max() + uncertainty < metric.resolution:
        return signed_logs(metric, before, before)
    level = max(metric.resolution, min(float(np.median(before)), float(np.median(after))))
    logs = signed_logs(metric, before, after)
    return dataclasses.replace(logs, uncertainty=math.log1p(uncertainty / level))


def _rounded_pairs(metric: Metric, base: Samples, new: Samples) -> Pairs:
    """Doubt a printed figure by its last digit. A printed zero may be anything below half of it."""
    floored, uncertainty = [], 0.0
    for values, samples in zip(paired_values(base, new, metric.name), (base, new), strict=True):
        rounding = statistics.median(samples.rounding[metric.name])
        level = float(np.median(values)) if len(values) else 0
        floored.append(np.maximum(values, rounding) if level <= rounding else values)
        uncertainty -= math.log1p(-rounding / level) if level > rounding else 0
    return dataclasses.replace(signed_logs(metric, *floored), uncertainty=uncertainty)


def pairs_of(metric: Metric, base: Samples, new: Samples) -> Pairs:
    if metric.exact:
        return _exact_pairs(metric, base, new)
    if metric.name in base.rounding and metric.name in new.rounding:
        return _rounded_pairs(metric, base, new)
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
    standing: Standing = Standing.NOT_MEASURED


def _has_collapses(gains: Floats, fewest: int, factor: float) -> bool:
    """Say whether starts of the new version collapsed, which a median would pass over."""
    apart, far = gains - np.median(gains), math.log(factor)
    of_new = int(np.sum((apart < -far) & (gains < -far / 2)))
    return of_new >= fewest and is_suspiciously_more(of_new, int(np.sum(apart > far)))


def _lacks_figures(gate: Metric, base: Samples, new: Samples) -> bool:
    """Say whether the new version's trials often lack the gate, since those may be its worst."""
    of_base, of_new = (
        len(side.done[gate.kind]) - side.failed(gate.kind) - len(side.values(gate.name))
        for side in (base, new)
    )
    is_often = of_new > _LACKING_BY_CHANCE * len(new.done[gate.kind])
    return is_often and is_suspiciously_more(of_new, of_base)


def _has_worked(gate: Metric, base: Samples, new: Samples) -> bool:
    """Say whether a gate that asks only for a sound pair has one. Failures are judged apart."""
    return gate.name == WORKS and len(paired_values(base, new, WORKS)[0]) > 0


class Judge:
    def __init__(self, run: RunSamples) -> None:
        header = run.header
        self.run = run
        self._settings = header.config
        self._emulated = header.emulated
        self.rules = header.method.rules
        self._ceilings = header.method.ceilings
        self._margins = header.method.margins
        self._metrics = run.metrics
        self.alpha = gate_alpha(header)
        cells = self.rules.planned_cells or len(header.cells)
        tests = max(1, cells) * max(1, len(header.comparisons()))
        self.failures = FailureJudge(_FAILURE_ALPHA / tests, self.rules)

    def is_emulated(self, metric: Metric) -> bool:
        return self._emulated and not metric.is_count

    def margin(self, metric: Metric) -> float:
        return self._margins.get(metric.name, self._settings.margin)

    def bound(self, gate: Metric) -> float:
        """Give the loss that must be ruled out for a pass, where the margin itself is not.

        A change that lies at the margin would otherwise stay open for ever.
        """
        margin = self.margin(gate)
        return 2 * margin if self.rules.bound is None else max(self.rules.bound, margin)

    def rule(self, metric: Metric) -> Rule:
        return Rule(math.log1p(self.margin(metric)), self.alpha, metric.is_count, metric.exact)

    def _pooled(self, metric: Metric, base: Samples, new: Samples, own: Pairs) -> Pairs | None:
        """Put earlier nights' pairs before the run's own, unless the run's own contradict them."""
        if not (len(own.base) and metric.name in base.earlier and metric.name in new.earlier):
            return None
        logs, rule = signed_logs(metric, *_with_earlier(metric, base, new)), self.rule(metric)
        pooled = dataclasses.replace(
            logs, in_rarer_order=own.in_rarer_order, uncertainty=own.uncertainty
        )
        differs = is_not_worse(own, rule) if is_suspect(pooled, rule) else is_suspect(own, rule)
        return None if differs else pooled

    def only_on(self, metric: Metric, base: Samples, new: Samples) -> Starts | None:
        """Name the starts that look worse, if the others do not. Only their pairs then count."""
        if metric.kind != "timing" or not 0 < len(new.swept) < len(new.done["timing"]):
            return None
        rule = self.rule(metric)
        own, shared = (signed_logs(metric, *values_on(s, metric, base, new)) for s in Starts)
        if not (len(own.base) and len(shared.base)):
            return None
        of_own, of_shared = (statistics.median(pairs.gains) for pairs in (own, shared))
        starts, pairs = (Starts.OWN, own) if of_own < of_shared else (Starts.SHARED, shared)
        lower, higher = sorted((of_own, of_shared))
        differ = lower < -rule.margin and higher > max(-rule.margin, lower / 2)
        return starts if differ and is_suspect(pairs, rule) else None

    def pairs_to_confirm(self, gate: Metric, base: Samples, new: Samples) -> int:
        """Count the starts of its own that a cell lacks, before a loss in it can be called."""
        if gate.kind != "timing" or not new.swept:
            return 0
        most = self._settings.trials
        wanted = min(CONFIRMING_PAIRS, most // 2) if most else CONFIRMING_PAIRS
        return max(0, wanted - len(_rounds_on(Starts.OWN, base, new)))

    def needs_other_traffic(self, gate: Metric, base: Samples, new: Samples) -> bool:
        """Say whether only further sweeps can settle a suspect, since its own starts are done."""
        is_swept = self.only_on(gate, base, new) is Starts.SHARED
        return is_swept and not self.pairs_to_confirm(gate, base, new)

    def pairs(self, metric: Metric, base: Samples, new: Samples) -> Pairs:
        if starts := self.only_on(metric, base, new):
            return signed_logs(metric, *values_on(starts, metric, base, new))
        own = pairs_of(metric, base, new)
        return self._pooled(metric, base, new, own) or own

    def values(self, metric: Metric, base: Samples, new: Samples) -> tuple[Floats, Floats]:
        """Return the values that pairs() is made of."""
        starts = self.only_on(metric, base, new)
        may_pool = new.earlier and not starts
        if may_pool and self._pooled(metric, base, new, pairs_of(metric, base, new)):
            return _with_earlier(metric, base, new)
        return values_on(starts, metric, base, new)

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
            return Gap(reason, Standing.FAILED)
        for samples in (base, new):
            if name in samples.reasons and name not in samples.series:
                if name in base.series:
                    # Among many brief pairs, some lack a figure by chance.
                    rounds = len(new.done[metric.kind])
                    is_early = self.rules.is_brief and rounds < steady_pairs_needed(self.alpha)
                    standing = Standing.NOT_MEASURED if is_early else Standing.FAILED
                elif name in samples.inapplicable:
                    standing = Standing.UNSUPPORTED
                else:
                    standing = Standing.NOT_MEASURED
                return Gap(samples.reasons[name], standing)
        return None

    def verdict(self, gate: Metric, base: Samples, new: Samples) -> Verdict:
        if _has_worked(gate, base, new):
            return Verdict.SAME
        if gap := self.gap(gate, base, new):
            is_hopeless = gap.standing is Standing.NOT_MEASURED and gate.name not in base.series
            return Verdict.UNSUPPORTED if is_hopeless else gap.standing.verdict
        verdict = judge(self.pairs(gate, base, new), self.rule(gate))
        is_unconfirmed = verdict is Verdict.WORSE and self.pairs_to_confirm(gate, base, new)
        return Verdict.INCONCLUSIVE if is_unconfirmed else verdict

    def _standing_of(self, gate: Metric, pairs: Pairs) -> Standing:
        rule = self.rule(gate)
        if (verdict := judge(pairs, rule)) is not Verdict.INCONCLUSIVE:
            return Standing(verdict)
        if is_suspect(pairs, rule) and self.rules.is_paired:
            return Standing.SUSPECT
        if is_not_worse(pairs, rule):
            return Standing.NOT_WORSE
        wider = dataclasses.replace(rule, margin=math.log1p(self.bound(gate)))
        return Standing.BOUNDED if is_not_worse(pairs, wider) else Standing.OPEN

    def why_unsure(self, cell: Cell, gate: Metric, base: Samples, new: Samples) -> str | None:
        """Say why a gate's median cannot speak for all of the new version's starts."""
        if not self.rules.is_paired:
            return None
        if _lacks_figures(gate, base, new):
            return "the new version's trials often lack it"
        if gate.name != cell.workload.speed:
            return None
        gains = pairs_of(gate, base, new).gains
        rules = _COLLAPSES_IF_BRIEF if self.rules.is_brief else _COLLAPSES
        if len(gains) and any(_has_collapses(gains, *rule) for rule in rules):
            return "some starts of the new version collapsed; `fabdiff hunt` counts how many"
        return None

    def limit(self, cell: Cell, gate: Metric, base: Samples, new: Samples) -> str | None:
        """Say why no number of pairs could rule out a loss in a figure that a program prints."""
        if gate.name not in cell.workload.printed:
            return None
        pairs = pairs_of(gate, base, new)
        if len(pairs.base) < FEWEST_PAIRS_TO_PASS:
            return None
        if cell.workload.layout.may_hide_its_result and all(
            np.ptp(np.append(base.values(name), new.values(name))) == 0
            for name in self.run.header.gates_of(cell)
            if name in cell.workload.printed and name in base.series
        ):
            return "it never changes, so it may be a setting, and other numbers are not judged"
        margin, gain = self.rule(gate).margin, float(np.median(pairs.gains))
        hidden = pairs.uncertainty
        if hidden > margin and -margin - hidden <= gain < hidden - math.log1p(self.bound(gate)):
            return f"its printed digits could hide a change of {math.expm1(hidden):.0%}"
        return None

    def standing(self, cell: Cell, gate: Metric, base: Samples, new: Samples) -> Standing:
        if _has_worked(gate, base, new):
            return Standing.SAME
        if gap := self.gap(gate, base, new):
            return gap.standing
        if not len((pairs := self.pairs(gate, base, new)).base):
            return Standing.NOT_MEASURED
        standing = self._standing_of(gate, pairs)
        if standing is Standing.WORSE and self.pairs_to_confirm(gate, base, new):
            return Standing.SUSPECT
        if standing.passes and self.limit(cell, gate, base, new):
            standing = Standing.OPEN
        is_unsure = standing is not Standing.WORSE and self.why_unsure(cell, gate, base, new)
        return Standing.SUSPECT if is_unsure else standing

    def rules_out(self, loss: float, gate: Metric, base: Samples, new: Samples) -> bool:
        """Say whether this loss is ruled out, or the gate's margin if that is wider."""
        rule = self.rule(gate)
        rule = dataclasses.replace(rule, margin=max(rule.margin, math.log1p(loss)))
        return is_not_worse(self.pairs(gate, base, new), rule)

    def is_excused(self, cell: Cell, failure: Failure) -> bool:
        return mixing.is_excused(self.run, cell, failure)

    def is_of_a_lacking_provider(self, cell: Cell) -> bool:
        """Say whether the base ran other providers, and was refused in every cell of this one."""
        base, provider = self.run.header.sides[0].label, cell.values.get("provider")
        own: list[Samples] = []
        others: list[Samples] = []
        for key, other in self.run.cells.items():
            is_own = other.values.get("provider") == provider
            (own if is_own else others).append(self.run.of(key, base))
        is_lacking = all(samples.failure and not samples.series for samples in own)
        return is_lacking and any(samples.series for samples in others)

    def _changes_as_it_runs(self, watched: Metric, base: Samples, new: Samples) -> bool:
        """Say whether the long pairs show a loss that the short ones do not, or are lacking."""
        if not len(gains := pairs_of(watched, base, new).gains):
            gap = self.gap(watched, base, new)
            return not gap or gap.standing is not Standing.UNSUPPORTED
        # The short trials of separate starts have no overall rate, since their rate is that.
        twin = self._metrics.get(watched.twin_of or "") or self._metrics.get("msgs_per_s")
        known = 0.0
        # What needs its own start is watched only where it is no gate, so nothing is known of it.
        if twin and not twin.needs_own_start and len((short := self.pairs(twin, base, new)).base):
            looks_worse = is_suspect(short, self.rule(twin))
            known = float(np.median(short.gains)) if looks_worse else 0
        allowed = math.log1p(max(self.margin(watched), self.bound(watched) / 2))
        return float(np.median(gains)) < known - allowed

    def gates(self, cell: Cell, base: Samples, new: Samples) -> list[Metric]:
        """List a cell's gates. A figure of its long pair is one only if it needs more pairs."""
        method, held = self.run.header.method, self._ceilings.get(cell.id, {})
        watched = (self._metrics[name] for name in method.watched.get(cell.id, ()))
        return [
            *(self._metrics[name] for name in method.gates[cell.id]),
            *(m for m in watched if m.name in held or self._changes_as_it_runs(m, base, new)),
        ]
