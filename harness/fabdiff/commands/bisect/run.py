"""Carrying out a bisect."""

import dataclasses
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fabdiff.analysis.gates import margin_of
from fabdiff.analysis.judging import judge_run
from fabdiff.base.errors import FabdiffError, UsageError, located
from fabdiff.commands.bisect import directory, findings
from fabdiff.commands.bisect.document import headline
from fabdiff.commands.bisect.exact_search import ExactSearch
from fabdiff.commands.bisect.measuring import BudgetSpentError, RealTrials
from fabdiff.commands.bisect.result import BisectResult, Revision
from fabdiff.commands.bisect.search import CONFIRM, ENDS, Search
from fabdiff.commands.bisect.signals import CollapseRate, ExactLevel, Level, Signal
from fabdiff.commands.bisect.subjects import Kept, Subject
from fabdiff.commands.hunt.judging import hunted_metric
from fabdiff.commands.hunt.run import brief_window
from fabdiff.model.flags import as_flags
from fabdiff.model.metrics import COLLAPSE_RATE, LIB_INSTRUCTIONS, Metric
from fabdiff.model.run import Side
from fabdiff.model.settings import RESUMABLE, Settings
from fabdiff.runner.plan import Plan, check_gates, make_plan, only_cell
from fabdiff.stats.verdicts import Verdict

_NO_CHANGE = {
    Verdict.SAME: "the two ends are the same to within the margin",
    Verdict.INCONCLUSIVE: "the two ends were not shown to differ; try more --trials",
}
_SPENT = "the budget ran out; --resume with a larger one goes on"
_NO_STEP = (
    "the ends differ, but no one step was confirmed; the change may be spread over many commits"
)
_SPREAD = (
    "the change is spread over several steps, of which none was shown to be past the margin; "
    "a smaller --margin finds them"
)
_AT_THE_MARGIN = (
    "the one step that was found was not shown to be past the margin; try a smaller --margin"
)


def _asked_of_the_good_end(plan: Plan, subject: Subject) -> Plan:
    """Learn a program's cells, or a provider's defaults."""
    version = subject.version(subject.line.start)[0]
    side = Side(version.name, version.name, version.name)
    gates = [gate for gate in plan.settings.gates if gate != COLLAPSE_RATE]
    asked = dataclasses.replace(
        plan.with_settings(gates=gates), sides=[side], versions=[version]
    ).asked()
    has_figures = not plan.has_programs or (asked.rows and asked.rows.metrics)
    if not has_figures and set(gates) - asked.metrics.keys():
        raise FabdiffError(
            f"the program gave no {gates[0]} on {version.name}. `fabdiff compare` shows why."
        )
    return dataclasses.replace(plan, cells=asked.cells, rows=asked.rows, is_fitted=True)


def _plan(settings: Settings, subject: Subject) -> tuple[Plan, Metric, Signal]:
    has_programs = bool(settings.run or settings.programs)
    if len(settings.gates) > 1 or not (settings.gates or has_programs):
        raise UsageError(f"bisect needs one --gate: a metric, or {COLLAPSE_RATE}.")
    plan = make_plan([], settings.replace(gates=[], retries=0))
    plan = dataclasses.replace(plan, long_cells=())  # A search follows its one gate.
    if has_programs or plan.providers_to_fit:
        plan = _asked_of_the_good_end(plan.with_settings(gates=settings.gates), subject)
    cell = only_cell(plan, "bisect")
    settings = settings.replace(gates=settings.gates or plan.method.gates[cell.id][:1])
    if settings.exact and (reason := cell.why_not_exact()):
        raise UsageError(f"{cell.label()}: {reason}.")
    if settings.gates == [COLLAPSE_RATE] and not settings.exact:
        metric = hunted_metric(cell, plan.metrics)
        duration = settings.duration or brief_window(plan)
        plan = plan.with_settings(gates=[metric.name], duration=duration, turns=False)
        return plan, metric, CollapseRate(metric, settings.factor)
    check_gates(settings)
    metric = plan.metrics[settings.gates[0]]
    if metric.counting and not settings.counting:
        raise UsageError(f"{metric.name} comes from counting trials. Leave out --counting off.")
    margin = margin_of(settings, metric, emulated=plan.launcher.emulated)
    return (
        plan.with_settings(gates=[metric.name]),
        metric,
        (ExactLevel if metric.exact else Level)(metric, margin),
    )


def _why_no_step(search: Search, ends: Verdict) -> str | None:
    """Give the reason, unless a step past the margin leads the way that the ends differ."""
    if any(found.verdict is ends for found in search.found):
        return None
    if ends in _NO_CHANGE:
        return _NO_CHANGE[ends]
    verdicts = [step.verdict for step in search.smaller]
    if search.is_spread or verdicts[1:] or Verdict.SAME in verdicts:
        return _SPREAD
    return _AT_THE_MARGIN if verdicts else _NO_STEP


def _search(trials: RealTrials, search: Search) -> tuple[Verdict, str | None]:
    """Run the search. Return how the ends differ, and the reason if it was cut short."""
    line = trials.subject.line
    ends = line.start, line.at(len(line.steps))
    try:
        trials.add_kept()
        for end in ends:
            trials.state.skipped.pop(end, None)
            with located(trials.subject.name(end)):
                trials.add(end)
        verdict = search.run(line)
    except BudgetSpentError:
        return search.found[0].verdict if search.found else Verdict.INCONCLUSIVE, _SPENT
    if verdict is Verdict.FAILED:
        end = next(end for end in ends if end in trials.state.skipped)
        raise FabdiffError(
            f"{trials.subject.name(end)} cannot be measured: {trials.state.skipped[end]}"
        )
    with suppress(BudgetSpentError):
        for key in (
            (ENDS, *ends),
            *((CONFIRM, found.before, found.after) for found in search.found),
        ):
            trials.add_other_kind(key)
        for found in () if isinstance(search.signal, CollapseRate) else search.found:
            trials.add_profiles((CONFIRM, found.before, found.after))
    return verdict, _why_no_step(search, verdict)


def _result(trials: RealTrials, search: Search, gate: str, command: str) -> BisectResult:
    verdict, reason = _search(trials, search)
    subject, plan, metric = trials.subject, trials.plan, trials.metric
    good, bad = subject.line.start, subject.line.at(len(subject.line.steps))
    points = findings.points(trials, search)
    order = {point.id: index for index, point in enumerate(points)}
    found = sorted(search.found, key=lambda one: order.get(one.after, len(order)))
    result = BisectResult(
        builds=trials.builds,
        reason=reason,
        on=plan.settings.on,
        emulated=plan.launcher.emulated and not metric.is_count,
        hosts=trials.testbed.hosts(),
        cell=plan.cells[0].values,
        label=plan.cells[0].label(),
        metric=gate,
        unit="share of starts" if gate == COLLAPSE_RATE else metric.unit,
        modelled=metric.modelled,
        exact=metric.exact,
        good=Revision(good, subject.title(good)),
        bad=Revision(bad, subject.title(bad)),
        ends=None,
        quietest_metric=None,
        steps=[findings.describe_step(trials, search, one) for one in found],
        smaller_steps=[findings.describe_step(trials, search, step) for step in search.smaller],
        skipped=trials.state.skipped,
        points=points,
        seconds=round(trials.elapsed(), 1),
        command=command,
    )
    if run := trials.runs.get((ENDS, good, bad)):
        (cell,) = judge_run(run).cells
        result.ends = findings.size_of(search, run, cell, metric.name, verdict)
        result.quietest_metric = None if metric.exact else findings.quietest_metric(run, cell, gate)
    if main := findings.main_step(result.steps, verdict):
        result.culprit = main.culprit.id if main.culprit else None
        result.range, result.confidence = main.range, main.confidence
    return result


def run_bisect(
    subject: Subject,
    settings: Settings,
    out: Path,
    *,
    kept: Kept | None = None,
    resume: bool = False,
    tell: Callable[[str, str], None] = lambda doing, state: None,
) -> BisectResult:
    """Run a bisect. `tell` is called with what is being done, and how the search stands."""
    if settings.exact and not settings.gates:
        settings = settings.replace(gates=[LIB_INSTRUCTIONS])
    plan, metric, signal = _plan(settings, subject)
    settings = settings.replace(gates=settings.gates or [metric.name])
    subject_flags = [*subject.flags, *([kept.flag] if kept else [])]
    question = [*subject_flags, *as_flags("bisect", settings, plan.cells[0], without=RESUMABLE)]
    flags = as_flags("bisect", settings, plan.cells[0], without=["budget"])
    command = shlex.join(["fabdiff", "bisect", *subject_flags, *flags])
    standing = ["comparing the ends"]
    with directory.hold(out, question, resume=resume) as state:
        with plan.driver.connect(plan.request()) as connection:
            so_far = dataclasses.replace(connection, began=connection.began - state.seconds)
            trials = RealTrials(
                subject,
                plan,
                metric,
                so_far,
                out,
                state,
                lambda doing: tell(doing, standing[-1]),
                kept,
            )
            rest = settings.trials or signal.most_pairs, subject.open, standing.append
            search = (
                ExactSearch(trials, signal, *rest)
                if isinstance(signal, ExactLevel)
                else Search(trials, signal, *rest, has_firm_limit=bool(settings.trials))
            )
            state.result = _result(trials, search, settings.gates[0], command)
            state.result.headline = headline(state.result)
        directory.save_state(out, state)
        return state.result
