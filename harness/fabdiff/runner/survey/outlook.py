"""What more pairs could show in one cell of a survey, and how many that should take.

These are only guesses for spending time well. Verdicts never rest on them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fabdiff.analysis.completion import Completion, Failures
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.analysis.survey_result import Aspect, aspect_of
from fabdiff.model.cells import Cell
from fabdiff.model.metrics import Metric
from fabdiff.model.run import Side, comparisons
from fabdiff.model.survey import LARGE_LOSS
from fabdiff.stats.betting import Floats
from fabdiff.stats.verdicts import INTERVAL_ALPHA, Verdict, pairs_to_show, steady_pairs_needed

# A pair is taken to have this noise until there are enough to tell. The guess weighs as two.
_NOISE_IN_TURNS, _NOISE_APART, _NOISE_WITH_THREADS = 0.04, 0.1, 0.3
_PAIRS_OF_THE_GUESS = 2
# A change is followed up once it is past the margin by this many standard errors.
_LEAST_SIGNAL = 1
# So many pairs that all agree rule a loss out.
_FEWEST_TO_RULE_OUT = 6
# A version that has failed a cell once gets this many rounds in which to fail again.
_ROUNDS_FOR_A_RARE_FAILURE = 16

# A change is one aspect of a cell getting worse or better, from one version to another.
Change = tuple[str, str, Aspect, Verdict]


@dataclass
class Outlook:
    sides: list[Side] = field(default_factory=list)  # those that can still be compared
    proven: set[Change] = field(default_factory=set)
    suspects: set[Change] = field(default_factory=set)
    leads: dict[Change, float] = field(default_factory=dict)  # the further pairs for a proof
    # The further pairs that would rule out a large loss in every gate, for one more version.
    to_rule_out: float = 0
    has_open_ceiling: bool = False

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
    labels: tuple[str, str],
    pair: tuple[Samples, Samples],
    guess: float,
) -> float:
    """Add what the gate shows. Return the further pairs that would rule out a large loss in it."""
    pairs, rule = judge.pairs(gate, *pair), judge.rule(gate)
    if not (count := len(pairs.gains)):
        return pair[0].trials if gate.name in pair[0].series or not pair[0].series else 0
    gain = float(np.median(pairs.gains))
    noise = _noise(pairs.gains, _NOISE_IN_TURNS if gate.is_count else guess)
    change = (*labels, aspect_of(gate.name), Verdict.WORSE if gain < 0 else Verdict.BETTER)
    if abs(gain) > rule.margin:
        if judge.verdict(gate, *pair) in (Verdict.WORSE, Verdict.BETTER):
            outlook.proven.add(change)
        elif (abs(gain) - rule.margin) * math.sqrt(count) >= _LEAST_SIGNAL * noise and (
            gain < 0 or gain > math.log1p(LARGE_LOSS)
        ):
            needed = pairs_to_show(abs(gain) - rule.margin, noise, rule.alpha)
            outlook.add_lead(change, needed - count)
        if change not in outlook.proven and judge.suspects(gate, *pair):
            outlook.suspects.add(change)
    if judge.rules_out_large_loss(gate, *pair):
        return 0
    room = gain + judge.large_loss(gate)
    # A few pairs can look worse than they are, so the cell is not given up on their word.
    needed = pairs_to_show(max(0, room + noise / count), noise, INTERVAL_ALPHA / 2)
    needed = _FEWEST_TO_RULE_OUT if room > 3 * noise else needed
    return max(needed - count, 1 + count / 8)


def _failure_leads(completion: Completion, failures: Failures, alpha: float) -> Iterator[float]:
    if completion is Completion.SUSPECT:
        if len(failures.new) == failures.rounds:
            yield steady_pairs_needed(alpha) - failures.rounds
        else:
            needed = math.log(2 / alpha, 1.9) * failures.rounds / len(failures.new)
            yield needed - failures.rounds
    elif completion is Completion.UNSTEADY and failures.rounds < _ROUNDS_FOR_A_RARE_FAILURE:
        yield _ROUNDS_FOR_A_RARE_FAILURE * failures.rounds
    # With a failure in each of its rounds, a cell still lacks the one pair that a yes needs.
    spoiled = len(failures.old.keys() | failures.new.keys())
    if completion is Completion.SOUND and 0 < spoiled == failures.rounds:
        yield spoiled


def outlook_of(run: RunSamples, judge: Judge, cell: Cell) -> Outlook:
    outlook, able, to_rule_out = Outlook(), set(), []
    guess = _NOISE_WITH_THREADS if cell.has_threads else _NOISE_APART
    guess = _NOISE_IN_TURNS if run.takes_turns(cell) else guess
    for old, new in comparisons(run.header.sides, run.header.method):
        labels = old.label, new.label
        pair = run.of(cell.id, old.label), run.of(cell.id, new.label)
        failures = Failures.of(*pair)
        completion = failures.judge(judge.alpha)
        if completion in (Completion.BROKEN, Completion.LOST):
            aspect = Aspect.LOST if completion is Completion.LOST else Aspect.FAILURE
            outlook.proven.add((*labels, aspect, Verdict.WORSE))
        elif completion is not Completion.UNUSABLE:
            able |= {old, new}
            outlook.has_open_ceiling |= bool(judge.open_ceilings(cell.id, *pair))
            for pairs in _failure_leads(completion, failures, judge.alpha):
                outlook.add_lead((*labels, Aspect.FAILURE, Verdict.WORSE), pairs)
            if completion is Completion.SUSPECT:
                outlook.suspects.add((*labels, Aspect.FAILURE, Verdict.WORSE))
                continue
            gates = (run.metrics[name] for name in run.header.gates_of(cell))
            needs = [_look_at_gate(outlook, judge, gate, labels, pair, guess) for gate in gates]
            to_rule_out.append(max(needs, default=0))
    outlook.to_rule_out = min(filter(None, to_rule_out), default=0)
    outlook.sides = [side for side in run.header.sides if side in able]
    return outlook
