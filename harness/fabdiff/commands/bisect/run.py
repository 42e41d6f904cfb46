"""Carrying out a bisect."""

import dataclasses
import math
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fabdiff.analysis.gates import margin_of
from fabdiff.analysis.judging import judge_run
from fabdiff.base.errors import FabdiffError, UsageError, located
from fabdiff.commands.bisect import directory, failing, steps
from fabdiff.commands.bisect.candidates import Candidates, Kept
from fabdiff.commands.bisect.document import headline
from fabdiff.commands.bisect.exact_search import ExactSearch
from fabdiff.commands.bisect.measuring import BudgetSpentError, RealTrials
from fabdiff.commands.bisect.result import BisectResult, Revision
from fabdiff.commands.bisect.search import CONFIRM, ENDS, Search
from fabdiff.commands.bisect.signals import (
    CollapseRate,
    ExactLevel,
    FailureRate,
    Level,
    Rate,
    Signal,
)
from fabdiff.commands.hunt.judging import hunted_metric
from fabdiff.commands.hunt.run import SHARE_OF_WINDOW
from fabdiff.model.catalogue import WORKLOADS
from fabdiff.model.experiment import Experiment, Side
from fabdiff.model.flags import as_flags
from fabdiff.model.metrics import COLLAPSE_RATE, FAILURE_RATE, LIB_INSTRUCTIONS, Metric
from fabdiff.model.program_cells import programs_of
from fabdiff.model.settings import RESUMABLE, Settings
from fabdiff.planning.checks import require_one_cell
from fabdiff.planning.planner import Planner, plan
from fabdiff.planning.recipe import Purpose, Recipe
from fabdiff.stats.verdicts import Verdict

# A search follows its one gate, so it needs no long pairs.
_PURPOSE = Purpose(command="bisect", takes_one_cell=True, has_long_pairs=False)
_NO_CHANGE = {
    Verdict.SAME: "the two ends are the same to within the margin",
    Verdict.INCONCLUSIVE: "the two ends were not shown to differ; try more --trials",
}
_NO_FAILURE = "neither end failed; a rarer failure needs more --trials, a later one more --duration"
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


def _recipe(planner: Planner, candidates: Candidates) -> Recipe:
    """Ask the good end for a program's cells, or for a provider's defaults."""
    if planner.knows_its_cells and not planner.providers_to_ask:
        return planner.asked()
    version = candidates.version(candidates.line.start)[0]
    side = Side(version.name, version.name, version.name)
    recipe = dataclasses.replace(planner, sides=[side], versions=[version]).asked()
    if lacking := set(planner.settings.gates) - recipe.metrics.keys():
        raise FabdiffError(
            f"the program gave no {lacking.pop()} on {version.name}. `fabdiff compare` shows why."
        )
    return recipe


def _plan_failures(
    settings: Settings, candidates: Candidates, purpose: Purpose
) -> tuple[Planner, Experiment]:
    """Give each trial a start of its own. A program is not asked for rows, since a start fails."""
    purpose = dataclasses.replace(purpose, takes_turns=False, repeats_failures=False)
    planner = plan([], settings.replace(gates=[]), purpose)
    recipe = planner.recipe(None) if programs_of(settings) else _recipe(planner, candidates)
    require_one_cell(recipe.cells, purpose.command)
    return planner, planner.experiment(recipe)


def _default_gates(settings: Settings) -> list[str]:
    if settings.exact:
        return [LIB_INSTRUCTIONS]
    workloads = [WORKLOADS[str(name)] for name in settings.axes.get("workload", ())]
    only_fail = workloads and all(workload.has_seeds for workload in workloads)
    return [FAILURE_RATE] if only_fail else []


def _plan(
    settings: Settings, candidates: Candidates, purpose: Purpose
) -> tuple[Planner, Experiment, Metric, Signal]:
    if len(settings.gates) > 1 or not (settings.gates or programs_of(settings)):
        raise UsageError(f"bisect needs one --gate: a metric, {FAILURE_RATE} or {COLLAPSE_RATE}.")
    if settings.gates == [FAILURE_RATE] and not settings.exact:
        return *_plan_failures(settings, candidates, purpose), failing.METRIC, FailureRate()
    if any(WORKLOADS[str(name)].has_seeds for name in settings.axes.get("workload", ())):
        raise UsageError(f"a scenario is not measured. Gate on {FAILURE_RATE}, without --exact.")
    hunts = settings.gates == [COLLAPSE_RATE] and not settings.exact
    planner = plan([], settings.replace(gates=[] if hunts else settings.gates, retries=0), purpose)
    recipe = _recipe(planner, candidates)
    (cell,), settings = recipe.cells, recipe.settings
    if settings.exact and (reason := cell.why_not_exact()):
        raise UsageError(f"{cell.label()}: {reason}.")
    signal: Signal
    if hunts:
        metric = hunted_metric(cell, recipe.metrics)
        brief = dataclasses.replace(recipe, purpose=Purpose(share_of_window=SHARE_OF_WINDOW))
        settings = settings.replace(duration=settings.duration or brief.window(cell), turns=False)
        signal = CollapseRate(metric, settings.factor)
    else:
        metric = recipe.metrics[(settings.gates or recipe.gates(cell))[0]]
        if metric.counting and not settings.counting:
            raise UsageError(f"{metric.name} comes from counting trials. Leave out --counting off.")
        margin = margin_of(settings, metric, emulated=planner.launcher.emulated)
        signal = (ExactLevel if metric.exact else Level)(metric, margin)
    recipe = dataclasses.replace(recipe, settings=settings.replace(gates=[metric.name]))
    return planner, planner.experiment(recipe), metric, signal


def _why_no_step(search: Search, ends: Verdict) -> str | None:
    """Give the reason, unless a step past the margin leads the way that the ends differ."""
    if any(found.verdict is ends for found in search.found):
        return None
    if ends is Verdict.SAME and isinstance(search.signal, FailureRate):
        return "both ends fail in every start; check the cell, or try an older --good"
    if ends in _NO_CHANGE:
        return _NO_CHANGE[ends]
    verdicts = [step.verdict for step in search.smaller]
    if search.is_spread or verdicts[1:] or Verdict.SAME in verdicts:
        return _SPREAD
    return _AT_THE_MARGIN if verdicts else _NO_STEP


def _add_explanations(trials: RealTrials, search: Search, ends: tuple[str, str]) -> None:
    confirmed = [(CONFIRM, found.before, found.after) for found in search.found]
    for key in ((ENDS, *ends), *confirmed):
        trials.add_other_kind(key)
    if not isinstance(search.signal, Rate):
        for key in confirmed:
            trials.add_profiles(key)


def _search(trials: RealTrials, search: Search) -> tuple[Verdict, str | None]:
    """Run the search. Return how the ends differ, and the reason if it was cut short."""
    line = trials.candidates.line
    ends = line.start, line.at(len(line.steps))
    try:
        trials.add_kept()
        for end in ends:
            trials.state.skipped.pop(end, None)
            with located(trials.candidates.name(end)):
                trials.add(end)
        verdict = search.run(line)
    except BudgetSpentError:
        return search.found[0].verdict if search.found else Verdict.INCONCLUSIVE, _SPENT
    if verdict is Verdict.FAILED:
        end = next(end for end in ends if end in trials.state.skipped)
        raise FabdiffError(
            f"{trials.candidates.name(end)} cannot be measured: {trials.state.skipped[end]}"
        )
    if not (isinstance(search.signal, FailureRate) or search.wants_one_step):
        with suppress(BudgetSpentError):
            _add_explanations(trials, search, ends)
    return verdict, _why_no_step(search, verdict)


def _result(trials: RealTrials, search: Search, gate: str, command: str) -> BisectResult:
    verdict, reason = _search(trials, search)
    candidates, experiment, metric = trials.candidates, trials.experiment, trials.metric
    good, bad = candidates.line.start, candidates.line.at(len(candidates.line.steps))
    points = steps.points(trials, search)
    order = {point.id: index for index, point in enumerate(points)}
    found = sorted(search.found, key=lambda one: order.get(one.after, len(order)))
    result = BisectResult(
        builds=trials.builds,
        reason=reason,
        on=experiment.config.on,
        emulated=experiment.emulated and not metric.is_count,
        hosts=trials.testbed.hosts(),
        cell=trials.cell.values,
        label=trials.cell.label(),
        metric=gate,
        unit="share of starts" if gate == COLLAPSE_RATE else metric.unit,
        modelled=metric.modelled,
        exact=metric.exact,
        good=Revision(good, candidates.title(good)),
        bad=Revision(bad, candidates.title(bad)),
        ends=None,
        quietest_metric=None,
        steps=[steps.describe_step(trials, search, one) for one in found],
        smaller_steps=[steps.describe_step(trials, search, step) for step in search.smaller],
        skipped=trials.state.skipped,
        points=points,
        seconds=round(trials.elapsed(), 1),
        command=command,
    )
    if run := trials.runs.get((ENDS, good, bad)):
        (cell,) = judge_run(run).cells
        result.ends = steps.size_of(trials, search, run, cell, verdict)
        if isinstance(trials, failing.FailureTrials):
            result.failure = trials.symptom(run)
            if not result.failure and reason != _SPENT:
                result.reason = _NO_FAILURE
        elif not metric.exact:
            result.quietest_metric = steps.quietest_metric(run, cell, gate)
    if main := steps.main_step(result.steps, verdict):
        result.culprit = main.culprit.id if main.culprit else None
        result.range, result.confidence = main.range, main.confidence
    return result


@dataclass(frozen=True, kw_only=True)
class Sitting:
    kept: Kept | None = None
    resume: bool = False
    # It is called with what is being done, and how the search stands.
    tell: Callable[[str, str], None] = lambda doing, state: None
    seconds: float | None = None  # for this sitting, in place of a budget for all
    expects_hangs: bool = False
    wants_one_step: bool = False  # the first that is confirmed, with no explanation


class Opened(NamedTuple):
    trials: RealTrials
    search: Search
    gate: str
    command: str


@contextmanager
def opened(
    candidates: Candidates, settings: Settings, out: Path, sitting: Sitting
) -> Iterator[Opened]:
    """Get the nodes and the directory for a search."""
    settings = settings.replace(gates=settings.gates or _default_gates(settings))
    purpose = dataclasses.replace(_PURPOSE, expects_hangs=sitting.expects_hangs)
    planner, experiment, metric, signal = _plan(settings, candidates, purpose)
    (cell,), kept = experiment.matrix(), sitting.kept
    settings = settings.replace(gates=settings.gates or [metric.name])
    candidates_flags = [*candidates.flags, *([kept.flag] if kept else [])]
    question = [*candidates_flags, *as_flags("bisect", settings, cell, without=RESUMABLE)]
    flags = as_flags("bisect", settings, cell, without=["budget"])
    command = shlex.join(["fabdiff", "bisect", *candidates_flags, *flags])
    most_pairs = settings.trials or signal.most_pairs
    standing = ["comparing the ends"]
    with (
        directory.hold(out, question, resume=sitting.resume) as state,
        planner.connect() as connection,
    ):
        trials = (failing.FailureTrials if isinstance(signal, FailureRate) else RealTrials)(
            candidates,
            experiment,
            metric,
            dataclasses.replace(connection, began=connection.began - state.seconds),
            out,
            state,
            lambda doing: sitting.tell(doing, standing[-1]),
            most_pairs,
            kept,
            state.seconds + sitting.seconds if sitting.seconds else settings.budget or math.inf,
        )
        rest = most_pairs, candidates.open, standing.append
        search = (
            ExactSearch(trials, signal, *rest)
            if isinstance(signal, ExactLevel)
            else Search(trials, signal, *rest, has_firm_limit=bool(settings.trials))
        )
        search.wants_one_step = sitting.wants_one_step
        yield Opened(trials, search, settings.gates[0], command)


def run_bisect(
    candidates: Candidates, settings: Settings, out: Path, sitting: Sitting | None = None
) -> BisectResult:
    with opened(candidates, settings, out, sitting or Sitting()) as search:
        state = search.trials.state
        state.result = _result(*search)
        state.result.headline = headline(state.result)
        directory.save_state(out, state)
        return state.result
