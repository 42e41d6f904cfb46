"""Putting a whole run's result together."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fabdiff.analysis import (
    calibration,
    earlier,
    floor,
    notes,
    oversleeping,
    profile_notes,
    route_notes,
    survey_headline,
    surveying,
    usage,
    waits,
)
from fabdiff.analysis.completion import Completion, Failures, telling_failure
from fabdiff.analysis.explain import explain, verbs
from fabdiff.analysis.explain.cell_data import CellData, VersionData
from fabdiff.analysis.findings import REFUSAL
from fabdiff.analysis.gates import Judge, pair_seconds, paired_values
from fabdiff.analysis.headline import headline
from fabdiff.analysis.result import BusLoad, Cause, CellResult, MetricResult, Result
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.base.text import plural
from fabdiff.model.cells import Cell
from fabdiff.model.metrics import Metric
from fabdiff.model.run import Side, comparisons, judged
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


def _fill_ratio(result: MetricResult, base: Floats, new: Floats, rule: Rule, doubt: float) -> None:
    """Fill in the ratio from the values as measured; the resolution affects only the verdict."""
    if not (base.all() and new.all()):
        result.ratio = result.new / result.base if result.base and result.new is not None else None
        result.reason = "some values are zero, which has no ratio"
        return
    pairs = Pairs(np.log(base), np.log(new), doubt=doubt)
    low, high = gain_interval(pairs, rule)
    result.ratio = math.exp(min(max(float(np.median(pairs.gains)), low), high))
    if math.isinf(low):
        result.reason = f"an interval needs {fewest_pairs(INTERVAL_ALPHA / 2)} pairs"
    else:
        result.low, result.high = math.exp(low), math.exp(high)


def judge_metric(
    judge: Judge, metric: Metric, base: Samples, new: Samples, gate: bool
) -> MetricResult:
    base_values, new_values = paired_values(base, new, metric.name)
    logs, rule = judge.pairs(metric, base, new), judge.rule(metric)
    gap = judge.gap(metric, base, new)
    if gap and (gate or not len(base_values)):
        verdict = gap.verdict if gate else Verdict.UNSUPPORTED
    else:
        verdict = verdicts.judge(logs, rule)
    result = MetricResult(
        verdict=verdict,
        unit=metric.unit,
        gate=gate,
        margin=judge.margin(metric),
        pairs=len(logs.base),
        earlier_pairs=len(logs.base) - len(base_values),
        more_is_better=metric.more_is_better,
        emulated=judge.is_emulated(metric),
        modelled=metric.modelled,
        exact=metric.exact,
    )
    if not result.pairs:
        result.reason = gap.reason if gap else NO_TRIALS
        result.missing = gate and (not gap or gap.applies)
        return result
    result.base, result.new = float(np.median(base_values)), float(np.median(new_values))
    _fill_ratio(result, *judge.values(metric, base, new), rule, logs.doubt)
    result.not_worse = gate and verdict in (Verdict.SAME, Verdict.BETTER)
    if gate and gap:
        result.reason = gap.reason
    elif gate and result.verdict is Verdict.INCONCLUSIVE:
        result.not_worse = verdicts.is_not_worse(logs, rule)
        result.suspect = verdicts.is_suspect(logs, rule) and not judge.is_imported
        needed = pairs_to_decide(logs, rule)
        seconds = (needed - result.pairs) * pair_seconds(base, new)
        result.seconds_to_decide = None if metric.exact or judge.is_imported else seconds
    return result


def _fill_failure(result: CellResult, base: Samples, new: Samples) -> None:
    """Record a cell's failure. A crash comes first; lacking what the base supports fails too."""
    failures = [
        (label, trial)
        for label, samples in ((result.base, base), (result.new, new))
        if (trial := samples.failure or samples.lost)
    ]
    if not failures:
        return
    label, trial = min(failures, key=lambda failure: failure[1].status == "unsupported")
    result.reason, result.output = f"{label}: {trial.reason}", trial.output
    result.files = trial.files
    if trial.status == "unsupported" and (base.failure or not base.series):
        result.verdict, result.failure = Verdict.UNSUPPORTED, None
    else:
        result.failure = trial.failure or ("lost_node" if trial.status == "lost" else "error")
        result.verdict = Verdict.WORSE if result.verdict is Verdict.WORSE else Verdict.FAILED
    for metric in result.metrics.values():
        if not metric.pairs:
            metric.verdict, metric.reason = result.verdict, result.reason
            metric.missing &= result.verdict is not Verdict.UNSUPPORTED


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
    setups = run.header.versions
    base, new = (
        VersionData(s.label, run.of(cell.id, s.label), setups[s.client], setups[s.server])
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


def _cell_verdict(judge: Judge, gates: dict[Metric, MetricResult]) -> Verdict:
    """Combine the gates. A missing gate rules out `same`; a suspect also rules out `better`."""
    verdict = combine(judge.deciding({m: gate.verdict for m, gate in gates.items()}).values())
    if verdict in (Verdict.SAME, Verdict.BETTER) and any(gate.suspect for gate in gates.values()):
        return Verdict.INCONCLUSIVE
    if verdict is Verdict.SAME and any(gate.missing for gate in gates.values()):
        return Verdict.INCONCLUSIVE
    return verdict


def _fill_failed_gate(result: CellResult, base: Samples, new: Samples) -> None:
    for name, gate in result.gates().items():
        if gate.verdict is Verdict.FAILED:
            label = result.base if name in base.broken and name not in new.broken else result.new
            result.failure, result.reason = (
                "gate",
                f"{label}: {name} was not measured: {gate.reason}",
            )
            return


def _drop_if_overslept(result: CellResult, run: RunSamples, base: Samples, new: Samples) -> None:
    """If only one version oversleeps, or one oversleeps more, that is a finding and stands."""
    shares = [samples.series.get(oversleeping.EVIDENCE) for samples in (base, new)]
    if not all(series and oversleeping.is_most(series.values) for series in shares):
        return
    if result.verdict in (Verdict.WORSE, Verdict.FAILED) or oversleeping.GATE in result.gates():
        result.notes.append("On both versions, most of each window went to lost wake-ups.")
        return
    result.verdict, result.reason = Verdict.UNSUPPORTED, f"on both versions, {oversleeping.REASON}"
    result.why, result.functions, result.floor, result.pcie = [], [], None, []
    result.ruled_out = False
    for name, old in result.metrics.items():
        if name != oversleeping.GATE and (old.gate or run.metrics[name].kind == "timing"):
            result.metrics[name] = MetricResult(
                verdict=Verdict.UNSUPPORTED,
                unit=old.unit,
                gate=old.gate,
                margin=old.margin,
                more_is_better=old.more_is_better,
                reason=result.reason,
            )


def _fill_completion(result: CellResult, judge: Judge, base: Samples, new: Samples) -> None:
    """Judge a survey's failed trials, which are findings only if the new version has more."""
    failures = Failures.of(base, new)
    completion = failures.judge(judge.alpha)
    if not failures.old and not failures.new:
        return
    is_olds = completion in (Completion.UNUSABLE, Completion.SOUND)
    trial = telling_failure(failures.old if is_olds else failures.new)
    counts = (
        f"Of {plural(failures.rounds, 'round')}, {result.base} failed {len(failures.old)} and "
        f"{result.new} {len(failures.new)}."
    )
    reason = f"{result.base if is_olds else result.new}: {trial.reason}"
    if completion is Completion.SOUND:
        result.notes.append(f"{counts} {reason}.")
        return
    result.reason, result.output, result.files = reason, trial.output, trial.files
    result.notes += [counts] if trial.status == "failed" else []
    if completion in (Completion.LOST, Completion.BROKEN):
        result.failure = trial.failure or REFUSAL
    result.unsteady = completion in (Completion.UNSTEADY, Completion.SUSPECT)
    result.suspect = completion is Completion.SUSPECT
    if result.verdict is not Verdict.WORSE:
        otherwise = Verdict.FAILED if result.failure else Verdict.INCONCLUSIVE
        result.verdict = Verdict.UNSUPPORTED if is_olds else otherwise
    for metric in result.metrics.values():
        if not metric.pairs or result.verdict is Verdict.UNSUPPORTED:
            metric.verdict, metric.reason = result.verdict, reason
            metric.missing = metric.suspect = False


def _fill_survey(
    result: CellResult, run: RunSamples, judge: Judge, base: Samples, new: Samples
) -> None:
    _fill_completion(result, judge, base, new)
    result.ruled_out = (
        result.verdict is not Verdict.UNSUPPORTED
        and result.has_pairs()
        and not (result.failure or result.unsteady or result.lacks_a_gate())
        and all(
            judge.rules_out_large_loss(run.metrics[name], base, new)
            for name, gate in result.gates().items()
            if gate.pairs
        )
    )


def judge_cell(
    run: RunSamples, judge: Judge, cell: Cell, side: Side, old: Side | None = None
) -> CellResult:
    """Judge a side against `old`, or else against the base."""
    old = old or run.header.sides[0]
    base_label = old.label
    base, new = run.of(cell.id, base_label), run.of(cell.id, side.label)
    gates = run.header.gates_of(cell)
    metrics = {
        name: judge_metric(judge, metric, base, new, name in gates)
        for name, metric in run.metrics.items()
        if name in gates or metric.applies_to(cell.workload)
    }
    data = data_of(run, cell, side, old)
    moved = {name: metrics[name] for name in gates if metrics[name].looks_changed()}
    result = CellResult(
        cell=cell.values,
        id=cell.id,
        label=cell.label(),
        base=base_label,
        new=side.label,
        verdict=_cell_verdict(judge, {run.metrics[gate]: metrics[gate] for gate in gates}),
        turns=0 < new.trials_in_turns == len(new.done["timing"]) - new.failed("timing"),
        domains=route_notes.domains(new),
        metrics=metrics,
        syscalls=_syscalls(base, new),
        floor=floor.of_cell(run, cell, side),
        pcie=list(_bus_loads(run, base, new)),
        why=[] if judge.is_imported else explain(data, moved),
        functions=data.all_functions(),
        profile_was_asked=run.header.config.profile,
        exact=run.header.config.exact,
        notes=[
            *notes.cell_notes(run, cell, {base_label: base, side.label: new}),
            *profile_notes.of_cell(data, metrics),
        ],
    )
    if not any(metrics[gate].pairs for gate in gates):
        result.reason = f"{gates[0]}: {metrics[gates[0]].reason}"
    _fill_failed_gate(result, base, new)
    if judge.is_survey and not (base.lost or new.lost):
        _fill_survey(result, run, judge, base, new)
    else:
        _fill_failure(result, base, new)
    _drop_if_overslept(result, run, base, new)
    result.mark()
    result.notes += usage.contradictions(result)
    can_calibrate = not (judge.is_survey or judge.is_imported or result.exact)
    if can_calibrate and calibration.is_same_version(run.header, old, side):
        for gate in gates:
            metrics[gate].calibration = calibration.calibrate(judge, run.metrics[gate], base, new)
    return result


def judge_run(run: RunSamples) -> Result:
    header, judge = run.header, Judge(run)
    result = Result(
        on=header.on,
        emulated=header.emulated,
        exact=header.config.exact,
        hosts=header.all_hosts(),
        versions={side.label: notes.describe_side(header, side) for side in header.sides},
        trials=run.trials,
        unread_trials=run.unread_trials,
        seconds=round(run.seconds, 1),
        notes=[*profile_notes.of_run(run), *notes.run_notes(run), *route_notes.of_run(run)],
        causes=_causes(run),
        advice=list(waits.advise(run)),
        cells=[
            judge_cell(run, judge, cell, side)
            for side in judged(header.sides)
            for cell in run.cells.values()
        ],
    )
    if header.method.driver == "program":
        ranked = sorted(result.cells, key=CellResult.rank)
        result.programs = list(usage.of_run(run, [cell.id for cell in ranked]))
    if method := header.method.survey:
        result.steps = [
            judge_cell(run, judge, cell, new, old)
            for old, new in comparisons(header.sides, header.method)
            for cell in run.cells.values()
            if old != header.sides[0]
        ]
        result.survey = surveying.conclude(run, method, result)
    result.notes += earlier.notes(header, result)
    result.headline = _headline(result)
    return result


def _headline(result: Result) -> str:
    return survey_headline.headline(result, result.survey) if result.survey else headline(result)


def _marked(result: Result) -> Result:
    """Derive from the figures what older stored results lack."""
    for cell in result.cells:
        for gate in cell.gates().values():
            if gate.verdict is Verdict.INCONCLUSIVE:
                gate.missing |= not gate.pairs
                gate.suspect |= (gate.harm() or (1, 1))[0] > 1 + gate.margin
                gate.not_worse |= (gate.harm() or (1, math.inf))[1] <= 1 + gate.margin
            gate.not_worse |= gate.verdict in (Verdict.SAME, Verdict.BETTER)
        cell.mark()
    result.headline = _headline(result)
    return result


def result_of(directory: Path, run: RunSamples) -> Result:
    """Return the stored result of an archive that lacks trials, or else judge the run again."""
    stored = excerpt.read(directory, Result, run.trials)
    return _marked(stored) if stored else judge_run(run)
