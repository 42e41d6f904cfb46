"""How long an experiment should take, and when its policy must stop."""

import math
from dataclasses import dataclass

from fabdiff.analysis.gates import gate_alpha
from fabdiff.model.experiment import Experiment
from fabdiff.nodes.launchers.launcher import Launcher
from fabdiff.planning.recipe import LONGEST_LONG_WINDOW
from fabdiff.stats.betting import fewest_pairs
from fabdiff.stats.verdicts import INTERVAL_ALPHA

# With no budget given, cells that pass are refined for this long, or for what a verdict in each
# takes. Those that do not pass yet get this many times as long.
_USUAL_SECONDS, _LONGER_WHILE_OPEN = 60, 3
# With no budget given, a survey refines an answer that it has only until the second of these.
_SURVEY_SECONDS, _SURVEY_REFINING_SECONDS = 300, 120
# The share of its budget by which a run may overrun it, to settle suspects and to profile.
OVERTIME = 0.25
_SURVEY_OVERTIME, _SURVEY_JUDGING = 0.02, 0.04
# With its hand-overs, a trial in turns takes this many times its timed part.
_COST_OF_TURNS = 2
_SECONDS_FOR_AN_EXACT_TRIAL, _EXACT_SLOWNESS_OF_EMULATION = 1.25, 12
MOST_EXACT_ROUNDS = 3
ROUNDS_FOR_AN_INTERVAL = fewest_pairs(INTERVAL_ALPHA / 2)


@dataclass(frozen=True)
class Deadlines:
    """The seconds of a run at which each kind of work ends."""

    budget: float = math.inf
    optional: float = math.inf  # refining cells that pass already
    usual: float = math.inf
    suspects: float = math.inf  # settling suspects, and profiling


def deadlines(experiment: Experiment, budget: float, until: float) -> Deadlines:
    """Give the deadlines of cells that have `budget` seconds, which end at `until`."""
    if not math.isfinite(budget):
        return Deadlines()
    latest = until + OVERTIME * budget
    if experiment.method.survey:
        # A survey ends within its budget, so its overtime and its judging come out of that.
        latest = until - _SURVEY_JUDGING * budget
        until = latest - _SURVEY_OVERTIME * budget
        optional = until if experiment.config.budget else _SURVEY_REFINING_SECONDS
        return Deadlines(budget, optional, until, latest)
    spared = 0 if experiment.config.budget else budget * (1 - 1 / _LONGER_WHILE_OPEN)
    return Deadlines(budget, until - spared, until, latest)


def rounds_for_a_verdict(experiment: Experiment) -> int:
    """Return the fewest rounds in which a change in a time can be called, however large."""
    return fewest_pairs(gate_alpha(experiment))


def seconds_for(experiment: Experiment, launcher: Launcher, rounds: int) -> float:
    """Estimate the time of this many rounds of every cell."""
    method, sides = experiment.method, len(experiment.sides)
    if not experiment.is_timed:
        trials = rounds * sides * sum(not cell.why_not_exact() for cell in experiment.matrix())
        slowness = _EXACT_SLOWNESS_OF_EMULATION if launcher.emulated else 1
        return trials * _SECONDS_FOR_AN_EXACT_TRIAL * slowness
    seconds = 0.0
    for cell in {cell.start: cell for cell in experiment.matrix()}.values():
        gated = any(experiment.metric_by_name[gate].counting for gate in method.gates[cell.id])
        counting = experiment.config.counting * (rounds if gated else 1)
        trial = method.windows[cell.id] + method.warmup
        if cell.workload.is_program:
            trial = cell.workload.seconds
        elif in_turns := method.turns.get(cell.id):
            trial = _COST_OF_TURNS * in_turns + method.warmup_in_turns
        overhead = launcher.trial_overhead * cell.ranks / 2
        seconds += (rounds + counting) * (trial + overhead)
        if cell.id in method.watched:
            seconds += LONGEST_LONG_WINDOW + overhead
    return seconds * sides


def budget_of(experiment: Experiment, launcher: Launcher) -> float:
    """Return the budget. The default leaves even a noisy cell the time to pass."""
    settings = experiment.config
    if settings.budget:
        return settings.budget
    if settings.survey and not settings.exact:
        return _SURVEY_SECONDS
    if settings.trials or settings.exact:
        return math.inf
    needed = seconds_for(experiment, launcher, rounds_for_a_verdict(experiment))
    return _LONGER_WHILE_OPEN * max(_USUAL_SECONDS, 1.5 * needed)


def expected_seconds(experiment: Experiment, launcher: Launcher) -> float:
    """Return the longest that the run should take; it ends once every cell is decided."""
    settings, budget = experiment.config, budget_of(experiment, launcher)
    rounds = settings.trials
    if settings.exact:
        rounds = 1 if settings.stop_early else rounds or MOST_EXACT_ROUNDS
    if not experiment.cells:  # A survey has yet to ask for them.
        return budget if math.isfinite(budget) else _SURVEY_SECONDS
    return min(budget, seconds_for(experiment, launcher, rounds)) if rounds else budget
