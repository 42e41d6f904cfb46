"""What more pairs could show in one cell of a survey, and how many that should take.

These are only guesses for spending time well. Verdicts never rest on them.
"""

import math
import statistics
from dataclasses import dataclass, field

from fabdiff.analysis.assessment import Assessment, assess
from fabdiff.analysis.failures import Failure, FailureVerdict
from fabdiff.analysis.finding import Aspect, Change, aspect_of
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.analysis.standing import Standing
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.metrics import Metric
from fabdiff.model.survey import LARGE_LOSS, SMALL_LOSS
from fabdiff.model.trial import Kind
from fabdiff.stats.verdicts import (
    FEWEST_PAIRS_TO_PASS,
    INTERVAL_ALPHA,
    Rule,
    Verdict,
    pairs_to_show,
)

# A pair is taken to have this noise until there are enough to tell. The guess weighs as two.
_NOISE_IN_TURNS, _NOISE_APART, _NOISE_WITH_THREADS = 0.04, 0.1, 0.3
_PAIRS_OF_THE_GUESS = 2
_PAIRS_TO_TELL_IF_WILD = 4
# A change that is past the margin by so many standard errors stays in the sweeps, or gets starts
# of its own.
_SIGNAL_TO_WATCH, _SIGNAL_TO_FOLLOW = 2, 4
# A figure of the long pair gets this many rounds, while it has this standing.
_LONG_ROUNDS = {Standing.NOT_MEASURED: 3, Standing.OPEN: 16, Standing.SUSPECT: 32}


@dataclass
class Outlook:
    sides: list[Side] = field(default_factory=list)  # those that can still be compared
    proven: set[Change] = field(default_factory=set)
    suspects: set[Change] = field(default_factory=set)
    leads: dict[Change, float] = field(default_factory=dict)  # the further pairs for a proof
    after_other_traffic: set[Change] = field(default_factory=set)  # leads that need sweeps
    hints: dict[Change, float] = field(default_factory=dict)  # as leads, but too faint to follow
    # The further pairs that would rule out a large loss in every gate, for one more version.
    to_rule_out: float = 0
    to_rule_out_small: float = 0  # the same for a small loss, where a large one is ruled out
    open_ceilings: set[Kind] = field(default_factory=set)
    # The kinds of trial besides timing that need a further pair, each with any suspected change.
    other_kinds: dict[Kind, Change | None] = field(default_factory=dict)

    def add_lead(self, change: Change, pairs: float) -> None:
        self.leads[change] = min(max(1, pairs), self.leads.get(change, math.inf))


def _noise(gains: list[float], guess: float) -> float:
    middle = statistics.median(gains)
    # The upper quartile passes over one stall, and still sees starts that fall in two groups.
    spread = sorted(abs(gain - middle) for gain in gains)[3 * (len(gains) - 1) // 4] / 1.15
    known = len(gains) - 1
    return math.sqrt(
        (known * spread**2 + _PAIRS_OF_THE_GUESS * guess**2) / (known + _PAIRS_OF_THE_GUESS)
    )


@dataclass(frozen=True)
class _Look:
    """A gate's pairs so far."""

    count: int
    gain: float
    noise: float
    guess: float  # the noise that such cells usually have
    is_telling: bool  # they are enough to be worth starts of the cell's own

    def pairs_to_rule_out(self, loss: float) -> float:
        room = self.gain + math.log1p(loss)
        # A few pairs can look worse than they are, so the cell is not given up on their word.
        distance = max(0, room + self.noise / self.count)
        needed = pairs_to_show(distance, self.noise, INTERVAL_ALPHA / 2)
        needed = FEWEST_PAIRS_TO_PASS if room > 3 * self.noise else needed
        if self.count < _PAIRS_TO_TELL_IF_WILD and self.guess < _NOISE_WITH_THREADS:
            needed = min(needed, 2 * FEWEST_PAIRS_TO_PASS)
        return max(needed - self.count, 1 + self.count / 8)


def _look_at_change(
    outlook: Outlook, change: Change, look: _Look, standing: Standing, rule: Rule
) -> None:
    if standing in (Standing.WORSE, Standing.BETTER):
        outlook.proven.add(change)
        return
    excess = max(0, abs(look.gain) - rule.margin)
    signal = excess * math.sqrt(look.count) / look.noise
    pairs = max(1, pairs_to_show(excess, look.noise, rule.alpha) - look.count)
    is_suspect = standing is Standing.SUSPECT
    if is_suspect:
        outlook.suspects.add(change)
    if look.is_telling and (is_suspect or (signal >= _SIGNAL_TO_FOLLOW and look.gain < 0)):
        outlook.add_lead(change, pairs)
    elif signal >= _SIGNAL_TO_WATCH and not 0 < look.gain < math.log1p(LARGE_LOSS):
        outlook.hints[change] = min(pairs, outlook.hints.get(change, math.inf))


def _look_at_gate(
    outlook: Outlook,
    judge: Judge,
    gate: Metric,
    standing: Standing,
    labels: tuple[str, str],
    pair: tuple[Samples, Samples],
    guess: float,
    *,
    is_swept: bool,
) -> tuple[float, float]:
    """Add what the gate shows. Return the further pairs to rule out a large and a small loss."""
    gains, rule = judge.pairs(gate, *pair).gains.tolist(), judge.rule(gate)
    rounds = len(pair[0].done["timing"])
    if not gains:
        can_be_measured = judge.verdict(gate, *pair) is Verdict.INCONCLUSIVE
        return rounds if can_be_measured else 0, 0
    noise = _noise(gains, _NOISE_IN_TURNS if gate.is_count else guess)
    # Separate windows and the growth of pools give many a wild pair, which the next sweeps clear.
    is_like_a_leak = len(gains) > 1 and max(gains) < -rule.margin
    may_be_a_pool = aspect_of(gate.name) is Aspect.GROWTH and not is_like_a_leak
    is_wild = guess > _NOISE_IN_TURNS or may_be_a_pool
    is_telling = not (is_wild and is_swept) or rounds >= _PAIRS_TO_TELL_IF_WILD
    look = _Look(len(gains), statistics.median(gains), noise, guess, is_telling)
    if abs(look.gain) > rule.margin or standing is Standing.SUSPECT:
        is_loss = look.gain < 0 or standing is Standing.SUSPECT
        verdict = Verdict.WORSE if is_loss else Verdict.BETTER
        change = Change(*labels, aspect_of(gate.name), verdict)
        _look_at_change(outlook, change, look, standing, rule)
        if judge.needs_other_traffic(gate, *pair):
            outlook.after_other_traffic.add(change)
    if not standing.passes:
        return look.pairs_to_rule_out(judge.bound(gate)), 0
    if standing is not Standing.BOUNDED or judge.rules_out(SMALL_LOSS, gate, *pair):
        return 0, 0
    return 0, look.pairs_to_rule_out(SMALL_LOSS)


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
    if failure.only_after_other_traffic:
        outlook.after_other_traffic.add(change)
        outlook.suspects.add(change)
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
            _look_at_gate(
                outlook, judge, gate, standing, labels, pair, guess, is_swept=run.may_follow(cell)
            )
            for gate, standing in assessed.gates.items()
            if gate.kind != "long"
        ]
        large, small = map(max, zip((0, 0), *needs, strict=True))
        to_rule_out.append(large)
        outlook.to_rule_out_small = max(outlook.to_rule_out_small, 0 if large else small)
    outlook.suspects -= outlook.proven
    outlook.to_rule_out = min(filter(None, to_rule_out), default=0)
    outlook.sides = [side for side in run.header.sides if side in able]
    return outlook
