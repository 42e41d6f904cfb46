"""Putting a whole run's result together."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from fabdiff.analysis import (
    calibration,
    earlier,
    floor,
    lost_wakeups,
    notes,
    patching,
    profile_notes,
    route_notes,
    survey_headline,
    surveying,
    usage,
    waits,
)
from fabdiff.analysis.assessment import Assessment, assess, short_gates
from fabdiff.analysis.explain import explain, verbs
from fabdiff.analysis.explain.cell_data import CellData, VersionData
from fabdiff.analysis.failures import Failure, FailureVerdict
from fabdiff.analysis.gates import Judge, Starts, pair_seconds, values_on
from fabdiff.analysis.headline import headline
from fabdiff.analysis.result import BusLoad, Cause, CellResult, MetricResult, Result
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.analysis.scenarios import Search
from fabdiff.analysis.shrinking import Shrinking
from fabdiff.analysis.standing import Standing
from fabdiff.base.text import plural
from fabdiff.model import log_lines
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side, judged
from fabdiff.model.metrics import OVERALL, Metric
from fabdiff.model.profile import UNNAMED
from fabdiff.model.scenario import FEWEST_SEEDS, Attempt
from fabdiff.model.survey import SMALL_LOSS
from fabdiff.stats import verdicts
from fabdiff.stats.betting import Floats, fewest_pairs
from fabdiff.stats.verdicts import (
    INTERVAL_ALPHA,
    Pairs,
    Rule,
    Verdict,
    combine,
    gain_interval,
    pairs_to_decide,
)
from fabdiff.store import excerpt

NO_TRIALS = "no pair of trials was measured; give the run a larger --budget, or --resume it"
AFTER_OTHER_TRAFFIC = (
    "This shows only after other traffic in the same process. Starts of the cell's own do not "
    "show it, so it takes the whole run to repeat it."
)
_MOST_LOG_LINES = 8


def _fill_ratio(
    result: MetricResult, base: Floats, new: Floats, rule: Rule, uncertainty: float
) -> None:
    """Fill in the ratio from the values as measured; the resolution affects only the verdict."""
    if not (base.all() and new.all()):
        result.ratio = result.new / result.base if result.base and result.new is not None else None
        result.reason = "some values are zero, which has no ratio"
        return
    pairs = Pairs(np.log(base), np.log(new), uncertainty=uncertainty)
    low, high = gain_interval(pairs, rule)
    result.ratio = math.exp(min(max(float(np.median(pairs.gains)), low), high))
    if math.isinf(low):
        result.reason = f"an interval needs {fewest_pairs(INTERVAL_ALPHA / 2)} pairs"
    else:
        result.low, result.high = math.exp(low), math.exp(high)


def judge_metric(
    judge: Judge, metric: Metric, base: Samples, new: Samples, standing: Standing | None = None
) -> MetricResult:
    """Give a metric's figures. It has a `standing` if it is a gate."""
    only_on = judge.only_on(metric, base, new)
    base_values, new_values = values_on(only_on, metric, base, new)
    logs, rule = judge.pairs(metric, base, new), judge.rule(metric)
    gap = judge.gap(metric, base, new)
    if standing:
        verdict = judge.verdict(metric, base, new)
    else:
        verdict = (
            Verdict.UNSUPPORTED if gap and not len(base_values) else verdicts.judge(logs, rule)
        )
    result = MetricResult(
        verdict=verdict,
        unit=metric.unit,
        gate=standing is not None,
        standing=standing,
        margin=judge.margin(metric),
        bound=judge.bound(metric) if standing is Standing.BOUNDED else None,
        pairs=len(logs.base),
        only_after_other_traffic=only_on is Starts.SHARED,
        earlier_pairs=len(logs.base) - len(base_values),
        more_is_better=metric.more_is_better,
        emulated=judge.is_emulated(metric),
        modelled=metric.modelled,
        exact=metric.exact,
    )
    if not result.pairs:
        result.reason = gap.reason if gap else NO_TRIALS
        return result
    result.base, result.new = float(np.median(base_values)), float(np.median(new_values))
    _fill_ratio(result, *judge.values(metric, base, new), rule, logs.uncertainty)
    if standing and gap:
        result.reason = gap.reason
    elif (
        standing and verdict is Verdict.INCONCLUSIVE and judge.rules.is_paired and not metric.exact
    ):
        further = pairs_to_decide(logs, rule) - result.pairs
        result.seconds_to_decide = further * pair_seconds(base, new, metric.kind)
    return result


def _no_figure(metric: Metric, judge: Judge, assessed: Assessment, reason: str) -> MetricResult:
    """Stand in for a metric of a cell that failed, or that cannot be compared."""
    is_gate = metric in assessed.gates
    standing = Standing.FAILED if assessed.standing is Standing.WORSE else assessed.standing
    if assessed.has_unusable_base:
        standing = Standing.UNSUPPORTED
    return MetricResult(
        verdict=standing.verdict,
        unit=metric.unit,
        gate=is_gate,
        standing=standing if is_gate else None,
        margin=judge.margin(metric),
        more_is_better=metric.more_is_better,
        emulated=judge.is_emulated(metric),
        modelled=metric.modelled,
        exact=metric.exact,
        reason=reason,
    )


def _is_secondary(cell: Cell, metric: Metric) -> bool:
    """A total follows the typical figure, and a rank that spins takes as much CPU as time."""
    name = metric.twin_of or metric.name
    return name in OVERALL.values() or (name == "cpu_us_per_msg" and not cell.sleeps)


def _metrics(
    run: RunSamples, judge: Judge, cell: Cell, assessed: Assessment, base: Samples, new: Samples
) -> dict[str, MetricResult]:
    watched, named = run.header.method.watched.get(cell.id, ()), run.header.config.gates
    found = {}
    for name, metric in run.metrics.items():
        standing = assessed.gates.get(metric)
        if standing or name in watched or (metric.applies_to(cell.workload) and not metric.twin_of):
            found[name] = result = judge_metric(judge, metric, base, new, standing)
            result.secondary = bool(standing) and name not in named and _is_secondary(cell, metric)
            if (
                result.suspect
                and result.pairs
                and (reason := judge.why_unsure(cell, metric, base, new))
            ):
                result.reason, result.seconds_to_decide = reason, None
            elif standing is Standing.OPEN and (limit := judge.limit(cell, metric, base, new)):
                result.reason, result.seconds_to_decide = limit, None
                result.verdict = Verdict.INCONCLUSIVE
    return found


def _syscalls(base: Samples, new: Samples) -> dict[str, dict[str, float]]:
    """Return each syscall's mean count, since means add up. A missing name counts as zero."""
    counted = {"base": base, "new": new}
    if not all(samples.facts.get("syscalls:method") for samples in counted.values()):
        return {}
    names = sorted(name for name in {*base.series, *new.series} if name.startswith("syscall:"))
    return {
        name.removeprefix("syscall:"): {
            which: float(samples.values(name).mean()) for which, samples in counted.items()
        }
        for name in names
    }


def _bus_loads(run: RunSamples, base: Samples, new: Samples) -> Iterator[BusLoad]:
    for name in sorted(n for n in base.series if n.startswith("bus:") and n in new.series):
        _, role, direction = name.split(":")
        host = next(host for host in run.header.host_sets()[base.hosts] if role in host.peer_nics)
        card = host.peer_nics[role].card
        rates = {
            "base": float(np.median(base.values(name))),
            "new": float(np.median(new.values(name))),
        }
        link = card.link if card else None
        yield BusLoad(
            host=host.name,
            role=role,
            direction=direction,
            pcie_bytes_per_s=rates,
            pcie_link_share={k: link.share(rate) for k, rate in rates.items()} if link else None,
        )


def data_of(run: RunSamples, cell: Cell, side: Side, old: Side | None = None) -> CellData:
    base, new = (
        VersionData(s.label, run.of(cell.id, s.label), *run.header.setups_of(s))
        for s in (old or run.header.sides[0], side)
    )
    return CellData(cell, base, new)


def _causes(run: RunSamples) -> list[Cause]:
    found = dict.fromkeys(
        (side.label, clue.kind, clue.text)
        for side in judged(run.header.sides)
        for cell in run.cells.values()
        for clue in verbs.latent_causes(data_of(run, cell, side))
    )
    return [Cause(*fields) for fields in found]


def _cell_verdict(assessed: Assessment, metrics: dict[str, MetricResult]) -> Verdict:
    """Give the verdict that goes with a standing. A gain stands beside a gate that is open."""
    standing = assessed.standing
    if standing.verdict not in (Verdict.SAME, Verdict.INCONCLUSIVE) or standing is Standing.SAME:
        return standing.verdict
    if assessed.has_unusable_base:
        return Verdict.SAME if standing is Standing.NOT_WORSE else Verdict.UNSUPPORTED
    found = combine(metrics[gate.name].verdict for gate in assessed.deciding)
    is_told = found in (Verdict.BETTER, Verdict.UNSUPPORTED) and standing is not Standing.SUSPECT
    return found if is_told else Verdict.INCONCLUSIVE


def _counts_of_failures(failure: Failure, base: str, new: str) -> list[str]:
    if not (counts := failure.counts) or not counts.rounds:
        return []
    rounds = plural(counts.rounds, "round")
    return [f"Of {rounds}, {base} failed {len(counts.old)} and {new} {len(counts.new)}."]


def _tell_evidence(result: CellResult, failure: Failure, base: Samples, new: Samples) -> None:
    result.frames = failure.trial.backtraces
    for rank, frames in result.frames.items():
        result.stacks[rank] = [frame.function or UNNAMED for frame in frames]
    if new.log and base.log is not None and not failure.is_of_base:
        result.log = "\n".join(log_lines.only_in(new.log, base.log)[-_MOST_LOG_LINES:]) or None


def _tell_failure(result: CellResult, failure: Failure, base: Samples, new: Samples) -> None:
    trial = failure.trial
    reason = f"{result.base if failure.is_of_base else result.new}: {trial.reason}"
    counts = _counts_of_failures(failure, result.base, result.new)
    if failure.verdict is FailureVerdict.SHARED:
        result.notes.append(" ".join([*counts, f"{reason}."]))
        return
    result.reason, result.output, result.files = reason, trial.output, trial.files
    _tell_evidence(result, failure, base, new)
    result.notes += counts
    is_shared = any(one.failure == trial.failure for one in base.failures.values())
    if trial.failure and is_shared and not (counts or failure.is_of_base):
        result.notes.append(f"{result.base} fails in the same way, so this is no new fault.")
    result.unsteady = failure.verdict is FailureVerdict.SUSPECT
    is_only_unusable = failure.is_of_base and result.standing is not Standing.FAILED
    result.failure = None if is_only_unusable else failure.kind


def _tell_failed_gate(result: CellResult, base: Samples, new: Samples) -> None:
    for name, gate in result.gates().items():
        if gate.standing is Standing.FAILED:
            label = result.base if name in base.broken and name not in new.broken else result.new
            result.failure, result.unsteady = "gate", False
            result.reason = f"{label}: {name} was not measured: {gate.reason}"
            return


def _tell_search(result: CellResult, search: Search) -> None:
    """Give a search's seeds as the pairs of its gate."""
    result.search, reason = search.result(), search.why_unusable()
    (gate,) = result.gates().values()
    gate.pairs, gate.verdict = search.seeds, result.standing.verdict
    result.verdict, result.measured = gate.verdict, not result.standing.is_unmeasured
    result.reason = gate.reason = f"{result.base}: {reason}" if reason else None
    if result.standing is Standing.NOT_MEASURED:
        result.reason = gate.reason = NO_TRIALS
    elif result.standing is Standing.PARTLY_MEASURED:
        result.reason = (
            f"a pass needs {FEWEST_SEEDS} seeds, and the base must pass {FEWEST_SEEDS // 2}; "
            "give a larger --budget or --trials"
        )
    elif result.suspect:
        result.reason = f"only {result.new} failed in some seeds, and too seldom for a proof"


def _tell_program(
    result: CellResult, judge: Judge, cell: Cell, failure: Failure, new: Samples
) -> Failure:
    """Give a scenario's smallest program, and return the failure as that program showed it."""
    failed = new.failure if failure.is_of_base else failure.trial
    if not (cell.attempt and failed and failed.listing):
        return failure
    search, shrinking = cell.running(Attempt(0)), Shrinking(cell.attempt, failed, new)
    of_search = (judge.run.of(search.id, label) for label in (result.base, result.new))
    result.program = shrinking.program(Search(judge, search, *of_search).seeds_like(failed))
    return failure if failure.is_of_base else dataclasses.replace(failure, trial=shrinking.trial)


def _explain_lost_wakeups(result: CellResult) -> None:
    if result.standing is Standing.UNSUPPORTED:
        result.reason = f"on both versions, {lost_wakeups.REASON}"
        result.why, result.functions, result.floor, result.pcie = [], [], None, []
    else:
        result.notes.append("On both versions, most of each window went to lost wake-ups.")


def _with_void_figures_blanked(
    result: CellResult, run: RunSamples, judge: Judge, assessed: Assessment
) -> CellResult:
    """Give the cell's reason to the metrics that a failure left without a figure, or a true one."""
    is_void = result.standing is Standing.UNSUPPORTED
    if not result.reason or (assessed.can_be_measured and not is_void):
        return result
    metrics = dict(result.metrics)
    for name, figure in result.metrics.items():
        metric = run.metrics[name]
        is_untrue = is_void and (figure.gate or metric.kind != "counting")
        if not figure.pairs or (is_untrue and name != lost_wakeups.GATE):
            metrics[name] = _no_figure(metric, judge, assessed, result.reason)
    return msgspec.structs.replace(result, metrics=metrics)


def judge_cell(
    run: RunSamples, judge: Judge, cell: Cell, side: Side, old: Side | None = None
) -> CellResult:
    """Judge a side against `old`, or else against the base."""
    old = old or run.header.sides[0]
    base, new = run.of(cell.id, old.label), run.of(cell.id, side.label)
    assessed = assess(judge, cell, base, new)
    metrics = _metrics(run, judge, cell, assessed, base, new)
    gates = [gate.name for gate in assessed.gates]
    data = data_of(run, cell, side, old)
    moved = {name: metrics[name] for name in gates if metrics[name].looks_changed()}
    result = CellResult(
        cell=cell.values,
        id=cell.id,
        label=cell.label(),
        base=old.label,
        new=side.label,
        standing=assessed.standing,
        verdict=_cell_verdict(assessed, metrics),
        turns=0 < new.trials_in_turns == len(new.done["timing"]) - new.failed("timing"),
        swept_pairs=len(new.swept),
        small_loss_ruled_out=assessed.standing.passes
        and all(judge.rules_out(SMALL_LOSS, g, base, new) for g in short_gates(assessed)),
        domains=route_notes.domains(new),
        metrics=metrics,
        syscalls=_syscalls(base, new),
        floor=None if cell.only_has_to_work else floor.of_cell(run, cell, side),
        pcie=list(_bus_loads(run, base, new)),
        why=explain(data, moved) if judge.rules.is_paired else [],
        functions=data.all_functions(),
        profile_was_asked=run.header.config.profile,
        exact=not run.header.is_timed,
        notes=[
            *notes.cell_notes(run, cell, {old.label: base, side.label: new}),
            *profile_notes.of_cell(data, metrics),
        ],
    )
    if not result.has_pairs():
        result.reason = f"{gates[0]}: {metrics[gates[0]].reason}"
    result.reason = result.reason or assessed.why_unchecked
    if assessed.loses_wakeups:
        _explain_lost_wakeups(result)
    if assessed.failure:
        failure = _tell_program(result, judge, cell, assessed.failure, new)
        _tell_failure(result, failure, base, new)
    if cell.is_search:
        _tell_search(result, Search(judge, cell, base, new))
    if not result.has_failed():
        _tell_failed_gate(result, base, new)
    if any(gate.only_after_other_traffic for gate in result.gates().values()) or (
        assessed.failure and assessed.failure.only_after_other_traffic
    ):
        result.only_after_other_traffic = True
        result.notes.append(AFTER_OTHER_TRAFFIC)
    result.notes += usage.contradictions(result)
    can_calibrate = run.header.is_timed and judge.rules.is_paired and not judge.rules.is_brief
    if (
        can_calibrate
        and not cell.only_has_to_work
        and calibration.is_same_version(run.header, old, side)
    ):
        for gate in assessed.gates:
            metrics[gate.name].calibration = calibration.calibrate(judge, gate, base, new)
    return _with_void_figures_blanked(result, run, judge, assessed)


def judge_run(run: RunSamples) -> Result:
    header, judge = run.header, Judge(run)
    cells = [
        judge_cell(run, judge, cell, new, old)
        for old, new in header.comparisons()
        for cell in run.cells.values()
    ]
    result = Result(
        on=header.on,
        emulated=header.emulated,
        exact=not header.is_timed,
        hosts=header.all_hosts(),
        versions={side.label: notes.describe_side(header, side) for side in header.sides},
        trials=run.trials,
        unread_trials=run.unread_trials,
        seconds=round(run.seconds, 1),
        notes=[*profile_notes.of_run(run), *notes.run_notes(run), *route_notes.of_run(run)],
        causes=_causes(run),
        advice=list(waits.advise(run)),
        cells=[cell for cell in cells if cell.base == header.sides[0].label],
        steps=[cell for cell in cells if cell.base != header.sides[0].label],
    )
    result.programs = list(usage.of_run(run, result.cells))
    result.notes += earlier.notes(header, result)
    return _with_answer(run, result)


def _with_answer(run: RunSamples, result: Result) -> Result:
    if method := run.header.method.survey:
        result.survey = surveying.conclude(run, method, result)
        result.headline = survey_headline.headline(result, result.survey)
    elif patch := run.header.method.patch:
        patching.conclude(run, patch, result)
    else:
        result.headline = headline(result)
    return result


def result_of(directory: Path, run: RunSamples) -> Result:
    """Return the stored result of an archive that lacks trials, or else judge the run again."""
    stored = excerpt.read(directory, Result, run.trials)
    return _with_answer(run, stored) if stored else judge_run(run)
