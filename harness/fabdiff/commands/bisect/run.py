"""Carrying out a bisect."""

import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff.analysis.gates import margin_of
from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.metrics.metric import Metric
from fabdiff.base.errors import FabdiffError, UsageError, located
from fabdiff.commands.bisect import directory, findings
from fabdiff.commands.bisect.measuring import BudgetSpentError, RealBench
from fabdiff.commands.bisect.result import BisectResult, Revision
from fabdiff.commands.bisect.search import CONFIRM, ENDS, Search
from fabdiff.commands.bisect.signals import CollapseRate, Level, Signal
from fabdiff.commands.bisect.subjects import Subject
from fabdiff.commands.hunt.judging import hunted_metric
from fabdiff.commands.hunt.run import brief_window
from fabdiff.model.flags import as_flags
from fabdiff.model.settings import COLLAPSE_RATE, LIMITS, Settings
from fabdiff.nodes.testbed import open_testbeds
from fabdiff.runner.plan import Plan, make_plan, only_cell
from fabdiff.stats.verdicts import Verdict

_NO_CHANGE = {
    Verdict.SAME: "the two ends are the same to within the margin",
    Verdict.INCONCLUSIVE: "the two ends were not shown to differ; try more --trials",
}
# A config may set these, which bisect ignores and has no flags for.
_NOT_FLAGS = ("stop_early", "floor", "retries")
_SPENT = "the budget ran out; --resume with a larger one goes on"
_NO_STEP = (
    "the ends differ, but no one step was confirmed; the change may be spread over many commits"
)


def _plan(settings: Settings) -> tuple[Plan, Metric, Signal]:
    if len(settings.gates) != 1:
        raise UsageError(f"bisect needs one --gate: a metric, or {COLLAPSE_RATE}.")
    plan = make_plan([], msgspec.structs.replace(settings, gates=[], retries=0))
    cell = only_cell(plan, "bisect")
    if settings.gates == [COLLAPSE_RATE]:
        metric = hunted_metric(cell)
        duration = settings.duration or brief_window(plan)
        plan = plan.with_settings(gates=[metric.name], duration=duration)
        return plan, metric, CollapseRate(metric, settings.factor)
    settings.check()
    metric = settings.metrics()[settings.gates[0]]
    if metric.counting and not settings.counting:
        raise UsageError(f"{metric.name} comes from counting trials. Leave out --counting off.")
    margin = margin_of(settings, metric, emulated=plan.site.emulated)
    return plan.with_settings(gates=[metric.name]), metric, Level(metric, margin)


def _search(bench: RealBench, search: Search) -> tuple[Verdict, str | None]:
    """How the ends differ, and anything that cut the search short."""
    line = bench.subject.line
    ends = line.start, line.at(len(line.steps))
    try:
        for end in ends:
            bench.state.skipped.pop(end, None)
            with located(bench.subject.name(end)):
                bench.add(end)
        verdict = search.run(line)
    except BudgetSpentError:
        return search.found[0].verdict if search.found else Verdict.INCONCLUSIVE, _SPENT
    if verdict is Verdict.FAILED:
        end = next(end for end in ends if end in bench.state.skipped)
        raise FabdiffError(
            f"{bench.subject.name(end)} cannot be measured: {bench.state.skipped[end]}"
        )
    with suppress(BudgetSpentError):
        for key in (
            (ENDS, *ends),
            *((CONFIRM, found.before, found.after) for found in search.found),
        ):
            bench.add_other_kind(key)
    return verdict, None if search.found else _NO_CHANGE.get(verdict, _NO_STEP)


def _result(bench: RealBench, search: Search, gate: str, command: str) -> BisectResult:
    verdict, reason = _search(bench, search)
    subject, plan, metric = bench.subject, bench.plan, bench.metric
    good, bad = subject.line.start, subject.line.at(len(subject.line.steps))
    points = findings.points(bench, search)
    order = {point.id: index for index, point in enumerate(points)}
    found = sorted(search.found, key=lambda one: order.get(one.after, len(order)))
    result = BisectResult(
        builds=bench.builds,
        reason=reason,
        on=plan.settings.on,
        emulated=plan.site.emulated and not metric.is_count,
        hosts=bench.testbed.hosts(),
        cell=plan.cells[0].values,
        label=plan.cells[0].label(),
        metric=gate,
        unit="share of starts" if gate == COLLAPSE_RATE else metric.unit,
        modelled=metric.modelled,
        good=Revision(good, subject.title(good)),
        bad=Revision(bad, subject.title(bad)),
        ends=None,
        quietest_metric=None,
        steps=[findings.describe_step(bench, search, one) for one in found],
        skipped=bench.state.skipped,
        points=points,
        seconds=round(time.monotonic() - bench.began, 1),
        command=command,
    )
    if run := bench.runs.get((ENDS, good, bad)):
        (cell,) = judge_run(run).cells
        result.ends = findings.size_of(search, run, cell, metric.name, verdict)
        result.quietest_metric = findings.quietest_metric(run, cell, gate)
    if main := findings.main_step(result.steps, verdict):
        result.culprit = main.culprit.id if main.culprit else None
        result.range, result.confidence = main.range, main.confidence
    return result


def run_bisect(
    subject: Subject,
    settings: Settings,
    out: Path,
    *,
    resume: bool = False,
    tell: Callable[[str, str], None] = lambda doing, state: None,
) -> BisectResult:
    """`tell` hears what is being done, and how the search stands."""
    plan, metric, signal = _plan(settings)
    question = [*subject.flags, *as_flags(settings, plan.cells[0], without=[*LIMITS, *_NOT_FLAGS])]
    command = shlex.join(
        [
            "fabdiff",
            "bisect",
            *subject.flags,
            *as_flags(settings, plan.cells[0], without=["budget", *_NOT_FLAGS]),
        ]
    )
    standing = ["comparing the ends"]
    with directory.hold(out, question, resume=resume) as state:
        began = time.monotonic() - state.seconds
        with open_testbeds(plan.site, [], plan.settings, most=1) as ((testbed,), queued):
            began += queued
            bench = RealBench(
                subject,
                plan,
                metric,
                testbed,
                out,
                state,
                began,
                lambda doing: tell(doing, standing[-1]),
            )
            search = Search(
                bench, signal, settings.trials or signal.most_pairs, subject.open, standing.append
            )
            state.result = _result(bench, search, settings.gates[0], command)
        directory.save_state(out, state)
        return state.result
