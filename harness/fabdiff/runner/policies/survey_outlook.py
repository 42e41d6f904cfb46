"""What more pairs could show in one cell of a survey, and how many that should take.

These are only guesses for spending time well. Verdicts never rest on them.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from fabdiff.analysis.assessment import Assessment, assess
from fabdiff.analysis.failures import Failure, FailureVerdict
from fabdiff.analysis.finding import Aspect, Change, aspect_of
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.analysis.standing import Standing
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.metrics import Metric
from fabdiff.model.survey import LARGE_LOSS
from fabdiff.model.trial import Kind
from fabdiff.stats.betting import Floats
from fabdiff.stats.verdicts import FEWEST_PAIRS_TO_PASS, INTERVAL_ALPHA, Verdict, pairs_to_show

# A pair is taken to have this noise until there are enough to tell. The guess weighs as two.
_NOISE_IN_TURNS, _NOISE_APART, _NOISE_WITH_THREADS = 0.04, 0.1, 0.3
_PAIRS_OF_THE_GUESS = 2
# A change is followed up once it is past the margin by this many standard errors.
_LEAST_SIGNAL = 1
# A figure of the long pair gets this many rounds, while it has this standing.
_LONG_ROUNDS = {Standing.NOT_MEASURED: 3, Standing.OPEN: 16, Standing.SUSPECT: 32}


@dataclass
class Outlook:
    sides: list[Side] = field(default_factory=list)  # those that can still be compared
    proven: set[Change] = field(default_factory=set)
    suspects: set[Change] = field(default_factory=set)
    leads: dict[Change, float] = field(default_factory=dict)  # the further pairs for a proof
    # The further pairs that would rule out a large loss in every gate, for one more version.
    to_rule_out: float = 0
    open_ceilings: set[Kind] = field(default_factory=set)
    # The kinds of trial besides timing that need a further pair, each with any suspected change.
    other_kinds: dict[Kind, Change | None] = field(default_factory=dict)

    def add_lead(self, change: Change, pairs: float) -> None:
        self.leads[change] = min(max(1, pairs), self.leads.get(change, math.inf))


def _noise(gains: Floats, guess: float) -> float:
    spread = 1.48 * float(np.median(np.abs(gains - np.median(gains))))
    known = len(gains) - 1
    return math.sqrt(
        (known * spread**2 + _PAIRS_OF_THE_GUESS * guess**2) / (known + _PAIRS_OF_THE_GUESS)
    )


def _look_at_gate(
    outlook: Outlook,
    judge: Judge,
    gate: Metric,
    standing: Standing,
    labels: tuple[str, str],
    pair: tuple[Samples, Samples],
    guess: float,
) -> float:
    """Add what the gate shows. Return the further pairs that would rule out a large loss in it."""
    pairs, rule = judge.pairs(gate, *pair), judge.rule(gate)
    if not (count := len(pairs.gains)):
        can_be_measured = judge.verdict(gate, *pair) is Verdict.INCONCLUSIVE
        return len(pair[0].done["timing"]) if can_be_measured else 0
    gain = float(np.median(pairs.gains))
    noise = _noise(pairs.gains, _NOISE_IN_TURNS if gate.is_count else guess)
    change = Change(*labels, aspect_of(gate.name), Verdict.WORSE if gain < 0 else Verdict.BETTER)
    if abs(gain) > rule.margin:
        if standing in (Standing.WORSE, Standing.BETTER):
            outlook.proven.add(change)
        elif (abs(gain) - rule.margin) * math.sqrt(count) >= _LEAST_SIGNAL * noise and (
            gain < 0 or gain > math.log1p(LARGE_LOSS)
        ):
            needed = pairs_to_show(abs(gain) - rule.margin, noise, rule.alpha)
            outlook.add_lead(change, needed - count)
        if change not in outlook.proven and standing is Standing.SUSPECT:
            outlook.suspects.add(change)
    if standing.passes:
        return 0
    room = gain + math.log1p(judge.bound(gate))
    # A few pairs can look worse than they are, so the cell is not given up on their word.
    needed = pairs_to_show(max(0, room + noise / count), noise, INTERVAL_ALPHA / 2)
    needed = FEWEST_PAIRS_TO_PASS if room > 3 * noise else needed
    return max(needed - count, 1 + count / 8)


def _look_at_long_pairs(
    outlook: Outlook, assessed: Assessment, labels: tuple[str, str], rounds: int
) -> None:
    for gate, standing in assessed.gates.items():
        if gate.kind != "long":
            continue
        change = Change(*labels, aspect_of(gate.name), Verdict.WORSE)
        if standing is Standing.WORSE:
            outlook.proven.add(change)
        elif rounds < _LONG_ROUNDS.get(standing, 0) and not outlook.other_kinds.get("long"):
            outlook.other_kinds["long"] = change if standing is Standing.SUSPECT else None


def _look_at_failure(outlook: Outlook, failure: Failure, labels: tuple[str, str]) -> bool:
    """Add what a suspected failure needs. Return whether it spoils most of the cell's rounds."""
    change, counts = Change(*labels, Aspect.FAILURE, Verdict.WORSE), failure.counts
    if not failure.rounds_wanted or not counts:
        return False
    if failure.trial.kind != "timing":
        outlook.other_kinds[failure.trial.kind] = change
        return False
    outlook.add_lead(change, failure.rounds_wanted)
    if is_frequent := 2 * len(counts.new) > counts.rounds:
        outlook.suspects.add(change)
    return is_frequent


def outlook_of(run: RunSamples, judge: Judge, cell: Cell) -> Outlook:
    outlook, able, to_rule_out = Outlook(), set(), []
    guess = _NOISE_WITH_THREADS if cell.has_threads else _NOISE_APART
    guess = _NOISE_IN_TURNS if run.takes_turns(cell) else guess
    for old, new in run.header.comparisons():
        labels = old.label, new.label
        pair = run.of(cell.id, old.label), run.of(cell.id, new.label)
        assessed = assess(judge, cell, *pair)
        failure = assessed.failure
        if failure and not assessed.can_be_measured and failure.trial.status != "lost":
            if not failure.is_of_base:
                is_refusal = failure.verdict is FailureVerdict.REFUSED
                aspect = Aspect.LOST if is_refusal else Aspect.FAILURE
                outlook.proven.add(Change(*labels, aspect, Verdict.WORSE))
            continue
        able |= {old, new}
        outlook.open_ceilings |= {gate.kind for gate in judge.open_ceilings(cell.id, *pair)}
        if failure and _look_at_failure(outlook, failure, labels):
            continue
        # Only counting trials check every payload, so the cells with a long pair get one first.
        is_watched = cell.id in run.header.method.watched and run.header.config.counting
        if is_watched and not all(samples.done["counting"] for samples in pair):
            outlook.other_kinds.setdefault("counting", None)
        _look_at_long_pairs(outlook, assessed, labels, len(pair[1].done["long"]))
        needs = [
            _look_at_gate(outlook, judge, gate, standing, labels, pair, guess)
            for gate, standing in assessed.gates.items()
            if gate.kind != "long"
        ]
        to_rule_out.append(max(needs, default=0))
    outlook.to_rule_out = min(filter(None, to_rule_out), default=0)
    outlook.sides = [side for side in run.header.sides if side in able]
    return outlook
