"""Bets, intervals and verdicts, on made-up figures."""

import dataclasses
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fabdiff.analysis.gates import signed_logs
from fabdiff.model.metrics import METRICS
from fabdiff.stats.betting import Bets, fewest_pairs
from fabdiff.stats.cycles import typical_turns
from fabdiff.stats.intervals import median_with_interval
from fabdiff.stats.verdicts import (
    Pairs,
    Rule,
    Verdict,
    combine,
    judge,
    rules_out_order,
    steady_pairs_needed,
)

RULE = Rule(math.log(1.05), 0.01)
COUNT_RULE = Rule(math.log(1.05), 0.01, is_count=True)


def gains(values):
    return Pairs(np.zeros(len(values)), np.array(values, dtype=float))


@given(st.lists(st.floats(0, 10), min_size=1, max_size=8))
def test_the_bets_are_fair_over_every_order_in_which_the_pairs_could_have_run(sizes):
    signs = itertools.product((-1, 1), repeat=len(sizes))
    wealth = [math.exp(Bets(np.multiply(sizes, flips)).above(0)) for flips in signs]
    assert np.mean(wealth) == pytest.approx(1)


@pytest.mark.parametrize("noise", [stats.norm(), stats.cauchy()], ids=["normal", "cauchy"])
def test_the_interval_covers_the_truth_at_every_look(noise):
    samples = 0.2 + 0.1 * noise.rvs((200, 40), random_state=1)
    intervals = [[Bets(run[:n]).interval(0.05) for n in range(8, 41, 4)] for run in samples]
    missed = sum(any(not low <= 0.2 <= high for low, high in looks) for looks in intervals)
    assert missed <= 0.05 * len(samples)


def test_too_few_pairs_decide_nothing_and_just_enough_do():
    needed = fewest_pairs(RULE.alpha)
    values = np.linspace(-3, -2, needed)
    assert judge(gains(values[:4]), RULE) is Verdict.INCONCLUSIVE
    assert judge(gains(values), RULE) is Verdict.WORSE
    assert judge(gains(-values), RULE) is Verdict.BETTER
    assert Bets(values[:4]).interval(0.05) == (-math.inf, math.inf)


def test_same_must_be_shown_and_noise_alone_does_not_show_it():
    draws = np.random.default_rng(1).normal(size=20)
    assert judge(gains(0.01 * draws), RULE) is Verdict.SAME
    assert judge(gains(0.5 * draws), RULE) is Verdict.INCONCLUSIVE


def test_steady_counts_are_decided_in_five_pairs_and_unsteady_ones_are_not():
    metric, base = METRICS["syscalls_per_msg"], np.array([4, 4.01, 4, 4, 3.99])
    more = signed_logs(metric, base, base + 1)
    assert judge(dataclasses.replace(more, in_rarer_order=1), COUNT_RULE) is Verdict.WORSE
    assert judge(more, COUNT_RULE) is Verdict.INCONCLUSIVE, "one version always went first"
    assert judge(signed_logs(metric, base, base), COUNT_RULE) is Verdict.SAME
    unsteady = base + np.array([1, 2, 1, 3, 1])
    assert judge(signed_logs(metric, base, unsteady), COUNT_RULE) is Verdict.INCONCLUSIVE


@pytest.mark.parametrize("gates", [1, 4, 10, 80, 1000, 40_000])
def test_a_count_that_depends_on_going_first_keeps_to_the_bound_on_false_alarms(gates):
    alpha = 0.01 / gates
    # A start has the higher count with this chance if it goes first, and else with the rest.
    for high_if_first in np.linspace(0.5, 1, 51):
        faked = high_if_first**2 / 2, (1 - high_if_first) ** 2 / 2
        alarm = 0
        alive = np.ones(1)  # the chance that all pairs so far look worse, by how many went first
        for count in range(1, 30):
            alive = np.convolve(alive, faked)
            for first in range(count + 1) if count >= steady_pairs_needed(alpha) else ():
                if rules_out_order(count, min(first, count - first), alpha):
                    alarm, alive[first] = alarm + alive[first], 0
        assert alarm <= alpha / 2


def test_a_baseline_of_zero_can_stay_the_same_or_get_worse():
    metric, zeros = METRICS["empty_wakeups_per_s"], np.zeros(12)
    assert judge(signed_logs(metric, zeros, zeros), COUNT_RULE) is Verdict.SAME
    spinning = np.linspace(1e5, 3e5, 12)
    assert judge(signed_logs(metric, zeros, spinning), COUNT_RULE) is Verdict.WORSE


def test_one_worse_gate_makes_the_cell_worse():
    assert combine([Verdict.BETTER, Verdict.WORSE, Verdict.SAME]) is Verdict.WORSE
    assert combine([Verdict.SAME, Verdict.INCONCLUSIVE]) is Verdict.INCONCLUSIVE
    assert combine([Verdict.SAME, Verdict.UNSUPPORTED]) is Verdict.SAME


@pytest.mark.parametrize("count", [6, 9, 20, 101])
def test_the_medians_interval_matches_scipys(count):
    values = np.random.default_rng(count).normal(size=count)
    expected = stats.quantile_test(values).confidence_interval(0.95)
    assert median_with_interval(values)[1:] == tuple(expected)


def test_the_ratio_of_two_typical_turns_is_the_median_of_their_cycles_ratios():
    machine = np.array([1, 3, 1.5, 2, 9, 4, 1.0])
    ratios = np.array([1.1, 1.1, 50, 0.7, 1.2])
    base, new = typical_turns([machine, machine[:5] * ratios])
    assert new / base == pytest.approx(1.1)
    assert typical_turns([machine]) == [pytest.approx(2)]


def test_a_trial_that_leaves_early_does_not_move_the_others_ratio():
    machine = np.random.default_rng(1).lognormal(0, 0.3, 40)
    base, slower, collapsed = typical_turns([machine, 2 * machine, 100 * machine[:3]])
    assert slower / base == pytest.approx(2)
    assert collapsed / base == pytest.approx(100, rel=0.2)
