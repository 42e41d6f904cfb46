"""Verdicts that can be left to gate a nightly run."""

import os

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import false_alarms
from fabdiff.stats.bimodality import slow_group, split_in_two
from fabdiff.stats.verdicts import pairs_to_show, smallest_shown
from made_up import header_of, pairs_of, write_run
from support import BRIEF, ENDLESS, trials_in

PINGPONG = ("--workload=pingpong", "--wait=spin", *BRIEF)


@pytest.mark.parametrize("condition", false_alarms.CONDITIONS)
def test_unchanged_runs_seldom_raise_an_alarm(condition):
    with_margin, without = false_alarms.alarmed_runs(condition, 200, (0.05, 0))
    assert with_margin <= 2
    # With no margin the bound of 1% is nearly tight, so leave room for chance.
    assert without <= binom.ppf(0.999, 200, 0.01)


def test_the_budget_ends_a_run(fabdiff, plain, out):
    fabdiff("compare", plain, plain, *BRIEF, *ENDLESS, "--budget=3s", "--out", out, expect=(0, 4))
    *earlier, _, _ = trials_in(out)  # The last two took turns, and so began together.
    assert 0 < sum(trial["seconds"] for trial in earlier) < 3


def test_an_undecided_cell_says_what_could_hide(fabdiff, out):
    cell = {"wait": "spin"}
    trials = pairs_of(cell, 8, new=lambda number: {"rate": 1.2e5 if number % 2 else 8e4})
    text = fabdiff("report", write_run(out, header_of([cell]), trials)).stdout
    assert "At worst, msgs_per_s -20% could hide here." in text
    assert "needs" not in text


def test_a_version_against_itself_calibrates_the_machine(fabdiff, plain, meddled, out):
    flags = (*PINGPONG, "--trials=5", "--counting=off")
    alike, unlike = fabdiff.brief_result(plain, plain, meddled(delay_ns=0), *flags, "--out", out)[
        "cells"
    ]
    reach = alike["metrics"]["latency_p50_us"]["calibration"]["detectable"]
    assert reach["60"] > reach["600"] > 0.05
    assert unlike["metrics"]["latency_p50_us"]["calibration"] is None
    assert f"calibration on {plain}#2: latency_p50_us varies" in fabdiff("report", out).stdout


def test_the_smallest_change_shown_is_the_one_that_takes_those_pairs():
    assert pairs_to_show(smallest_shown(50, 0.2, 0.01), 0.2, 0.01) == pytest.approx(50)
    assert smallest_shown(5, 0.2, 0.01) is None


def test_disturbed_trials_are_noted_and_kept(fabdiff, plain, out):
    cpu = min(os.sched_getaffinity(0))
    flags = (*PINGPONG, f"--cpus={cpu}:{cpu}", "--trials=2", "--counting=off", "--out", out)
    (cell,) = fabdiff.brief_result(plain, plain, *flags)["cells"]
    assert "4 had both peers on one core" in cell["notes"][-1]
    assert "had other load on a peer's core" in cell["notes"][-1]
    assert cell["metrics"]["latency_p50_us"]["pairs"] == 2


def test_wide_noise_is_one_hump_and_a_gap_makes_two():
    wide = np.exp(np.random.default_rng(1).normal(0, 0.3, 40))
    assert split_in_two(wide) is None
    count, factor = split_in_two(np.append(wide, [0.02, 0.025]))
    assert (count, factor) == (2, pytest.approx(45, rel=0.2))


ONE_HUMP = {
    "wide": lambda dice: dice.normal(0, 0.6, 200),
    "a long tail": lambda dice: -dice.exponential(0.4, 200),
    "heavy tails": lambda dice: 0.1 * dice.standard_t(2, 200),
    "flat": lambda dice: dice.uniform(0, 2, 200),
    "one burst of load": lambda dice: dice.normal(0, 0.05, 200) - (abs(np.arange(200) - 90) < 9),
}


@pytest.mark.parametrize("logs", ONE_HUMP.values(), ids=ONE_HUMP)
def test_no_slow_group_is_invented_in_a_single_hump(logs):
    dice = np.random.default_rng(1)
    assert sum(bool(slow_group(np.exp(logs(dice)))) for _ in range(200)) <= 4


@pytest.mark.parametrize(("factor", "share"), [(2, 0.1), (2.5, 0.05), (8.5, 0.05), (3, 0.4)])
def test_a_slow_group_is_found_among_noise_and_stragglers(factor, share):
    dice, found = np.random.default_rng(1), 0
    for _ in range(100):
        speeds = dice.lognormal(0, 0.07, 200) / np.where(dice.random(200) < share, factor, 1)
        speeds[:2] /= dice.uniform(1, 3, 2)
        found += bool(slow_group(speeds))
    assert found >= 85


def test_a_budget_that_cannot_rule_out_a_loss_gets_a_warning(fabdiff, plain):
    short, ample = (
        fabdiff("compare", plain, plain, "--dry-run", f"--budget={budget}").stderr
        for budget in ("1s", "1m")
    )
    assert "may leave cells open" in short
    assert "warning" not in ample
