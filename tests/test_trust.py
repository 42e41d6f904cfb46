"""Verdicts that can be left to gate a nightly run."""

import os

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import false_alarms
from fabdiff.stats.humps import split_in_two
from fabdiff.stats.verdicts import pairs_to_show, smallest_shown
from support import BRIEF, trials_in

PINGPONG = ("--workload=pingpong", "--wait=spin", *BRIEF)


@pytest.mark.parametrize("condition", false_alarms.CONDITIONS)
def test_unchanged_runs_seldom_raise_an_alarm(condition):
    with_margin, without = false_alarms.alarmed_runs(condition, 200, (0.05, 0))
    assert with_margin <= 2
    # With no margin the bound of 1% is nearly tight, so leave room for chance.
    assert without <= binom.ppf(0.999, 200, 0.01)


def test_time_goes_to_the_undecided_cells(fabdiff, plain, meddled, out):
    # The fault spares payloads of one byte, and with no margin an unchanged cell is never decided.
    flags = (*PINGPONG, "--size=1,64", "--margin=0%", "--trials=30", "--counting=off", "--out", out)
    spared, slowed = fabdiff.json(
        "compare", meddled(delay_ns=0), meddled(delay_ns=200_000), *flags, expect=1
    )["cells"]
    pairs = [cell["metrics"]["latency_p50_us"]["pairs"] for cell in (spared, slowed)]
    assert slowed["verdict"] == "worse"
    assert pairs[1] < pairs[0]


def test_the_budget_ends_a_run_and_an_undecided_cell_says_what_could_hide(fabdiff, plain, out):
    flags = (*PINGPONG, "--margin=0%", "--counting=off", "--budget=6s", "--out", out)
    text = fabdiff("compare", plain, plain, *flags, expect=(0, 1)).stdout
    assert sum(trial["seconds"] for trial in trials_in(out)[:-1]) < 6
    assert "Deciding needs about" in text or "inconclusive" not in text or "looks worse" in text


def test_a_version_against_itself_calibrates_the_machine(fabdiff, plain, meddled, out):
    flags = (*PINGPONG, "--trials=8", "--counting=off")
    alike, unlike = fabdiff.json(
        "compare", plain, plain, meddled(delay_ns=0), *flags, "--out", out
    )["cells"]
    reach = alike["metrics"]["latency_p50_us"]["calibration"]["detectable"]
    assert reach["60"] > reach["600"] > 0.05
    assert unlike["metrics"]["latency_p50_us"]["calibration"] is None
    assert "calibration: latency_p50_us varies" in fabdiff("report", out).stdout


def test_the_smallest_change_shown_is_the_one_that_takes_those_pairs():
    assert pairs_to_show(smallest_shown(50, 0.2, 0.01), 0.2, 0.01) == pytest.approx(50)
    assert smallest_shown(5, 0.2, 0.01) is None


def test_disturbed_trials_are_noted_and_kept(fabdiff, plain, out):
    cpu = min(os.sched_getaffinity(0))
    flags = (*PINGPONG, f"--cpus={cpu}:{cpu}", "--trials=2", "--counting=off", "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *flags)["cells"]
    assert "4 had both peers on one core" in cell["notes"][-1]
    assert "had other load on a peer's core" in cell["notes"][-1]
    assert cell["metrics"]["latency_p50_us"]["pairs"] == 2


def test_wide_noise_is_one_hump_and_a_gap_makes_two():
    wide = np.exp(np.random.default_rng(1).normal(0, 0.3, 40))
    assert split_in_two(wide) is None
    count, factor = split_in_two(np.append(wide, [0.02, 0.025]))
    assert (count, factor) == (2, pytest.approx(45, rel=0.2))
