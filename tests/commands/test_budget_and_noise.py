"""A run keeps to its budget, and says what the machine's noise could hide."""

import os

import pytest

from fabdiff.stats.verdicts import pairs_to_show, smallest_shown
from support.made_up import header_of, pairs_of, write_run
from support.running import BRIEF, ENDLESS, trials_in

PINGPONG = ("--workload=pingpong", "--wait=spin", *BRIEF)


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


def test_a_budget_that_cannot_rule_out_a_loss_gets_a_warning(fabdiff, plain):
    short, ample = (
        fabdiff("compare", plain, plain, "--dry-run", f"--budget={budget}").stderr
        for budget in ("1s", "1m")
    )
    assert "may leave cells open" in short
    assert "warning" not in ample
