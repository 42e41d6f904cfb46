"""`fabdiff hunt`, on planted collapses."""

import json
import math
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path
from statistics import median

import msgspec
import pytest

from fabdiff.commands.hunt.result import Evidence
from fabdiff.commands.hunt.signatures import signatures_of
from fabdiff.drivers.native import perf
from support.made_up import BASE, header_of, trial_of, write_run
from support.running import trials_in, wait_for

pytestmark = pytest.mark.charts
needs_perf = pytest.mark.skipif(
    not shutil.which("perf") or os.geteuid() != 0, reason="needs perf and root"
)

# Far below a tenth of any machine's rate, in about one start in four.
COLLAPSE = {"delay_ns": 2_000_000, "percent": 25}


@pytest.fixture(scope="module")
def hunted(fabdiff, plain, meddled, tmp_path_factory):
    run = tmp_path_factory.mktemp("hunt") / "run"
    flags = ("--starts=40", "--factor=10", "--warmup=5ms", "--out", run)
    return run, fabdiff.json("hunt", plain, meddled(**COLLAPSE), *flags, expect=1)


def test_planted_collapses_are_counted_with_an_exact_interval(hunted):
    run, result = hunted
    clean, faulty = result["versions"]
    # A shared machine can pause for most of a window, which is a collapse on either version.
    for version in (clean, faulty):
        slow = [rate for rate in version["values"] if 10 * rate < median(version["values"])]
        assert (version["starts"], version["collapsed"]) == (40, len(slow))
    trials = [trial for trial in trials_in(run) if trial["side"] == faulty["name"]]
    planted = {trial["round"] for trial in trials if trial["server"]["messages"] < 100}
    found = {one["evidence"]["start"] for one in faulty["incidents"] if one["kind"] == "collapse"}
    assert set() < planted <= found
    assert faulty["low"] < faulty["collapsed"] / 40 < faulty["high"]
    assert faulty["signature"] == "unknown"
    # Fisher's test by hand: with equal numbers of starts, twice the hypergeometric tail.
    fewer, more = sorted((clean["collapsed"], faulty["collapsed"]))
    tail = sum(math.comb(40, k) * math.comb(40, fewer + more - k) for k in range(fewer + 1))
    assert result["p_value"] == pytest.approx(min(1, 2 * tail / math.comb(80, fewer + more)))


def test_each_collapse_keeps_its_evidence_beside_a_healthy_start(fabdiff, hunted):
    run, result = hunted
    faulty = result["versions"][1]
    collapses = [one["evidence"] for one in faulty["incidents"] if one["kind"] == "collapse"]
    assert len(collapses) == faulty["collapsed"]
    for start in collapses:
        assert start["series"]
        assert start["syscalls"]["sendto"] < faulty["healthy"]["syscalls"]["sendto"]
    assert json.loads(fabdiff("report", run, "--format=json").stdout) == result
    assert "rate over time" in fabdiff("report", run).stdout
    assert f",40,{faulty['collapsed']}," in fabdiff("report", run, "--format=csv").stdout


def test_a_hunt_is_charted_and_mailed_with_its_evidence(fabdiff, hunted, tmp_path):
    run, _ = hunted
    assert "Time since the window began" in next(run.glob("charts/collapse-*.svg")).read_text()
    result = json.loads(fabdiff("report", run, "--format=json", "--anonymize").stdout)
    fabdiff("report", run, "--format=mail", "--out", mail := tmp_path / "mail")
    assert json.loads(fabdiff("report", mail, "--format=json").stdout) == result
    assert "a is collapse" in fabdiff("report", run, "--format=mail", "--text-only").stdout


def test_a_clean_hunt_exits_0_says_what_it_could_miss_and_resumes(fabdiff, plain, out):
    flags = ("--factor=100", "--out", out, "--resume")
    fabdiff("hunt", plain, "--starts=5", *flags)
    text = fabdiff("hunt", plain, "--starts=10", *flags).stdout
    assert "0 of 10 starts collapsed (95% interval 0.0% to 30.8%)" in text
    assert "fewer than 25.9% of starts could be missed" in text
    assert [trial["round"] for trial in trials_in(out)] == list(range(10))


def made_up_hunt(fabdiff, out, slow, command=()):
    """120 starts, of which six get the figures `slow`."""
    dice, header = random.Random(1), header_of([{}], mode="hunt", trials=120)
    header["command"] += command
    figures = [{"rate": 1e5, "queued": 0} | (slow if n % 20 == 7 else {}) for n in range(120)]
    trials = [
        trial_of({}, BASE, n, rate=one["rate"] * dice.lognormvariate(0, 0.05), queued=one["queued"])
        for n, one in enumerate(figures)
    ]
    write_run(out, header, trials)
    (version,) = json.loads(fabdiff("report", out, "--format=json").stdout)["versions"]
    return version, " ".join(fabdiff("report", out).stdout.split())


def test_a_smaller_mail_keeps_less_of_a_hunt_and_the_same_result(fabdiff, out, tmp_path):
    made_up_hunt(fabdiff, out, {"rate": 5e3})
    result = fabdiff("report", out, "--format=json", "--anonymize").stdout
    for size, holds in (("16k", "every start, and"), ("13k", "all results, but no trials")):
        fabdiff(
            "report", out, "--format=mail", "--max-size", size, "--out", mail := tmp_path / size
        )
        assert holds in mail.read_text()
        assert fabdiff("report", mail, "--format=json").stdout == result


@pytest.mark.parametrize("factor", [8.5, 2.1])
def test_a_distinct_slow_group_has_collapsed_from_a_factor_of_2(fabdiff, out, factor):
    version, text = made_up_hunt(fabdiff, out, {"rate": 1e5 / factor})
    assert version["collapsed"] == 6
    assert version["slow_group"]["factor"] == pytest.approx(factor, rel=0.1)
    assert "6 starts form a distinct group" in text


@pytest.mark.parametrize(("robbed", "set_aside", "collapsed"), [(3, 3, 1), (20, 0, 3)])
def test_starts_that_the_hypervisor_robbed_are_set_aside(
    fabdiff, out, robbed, set_aside, collapsed
):
    trials = [trial_of({}, BASE, n, rate=5e3 if n in (0, 2, 15) else 1e5) for n in range(20)]
    for trial in trials[:robbed]:
        counts = trial["client"]["meters"]["host"]["counts"]
        counts["steal_ns"] = sum(counts.values())
    write_run(out, header_of([{}], mode="hunt", trials=20), trials)
    (version,) = json.loads(fabdiff("report", out, "--format=json").stdout)["versions"]
    assert (version["set_aside"], version["collapsed"]) == (set_aside, collapsed)
    assert ("3 starts could not be judged" in fabdiff("report", out).stdout) == bool(set_aside)


def test_a_long_pause_in_a_start_that_did_not_collapse_is_a_stall(fabdiff, out):
    trials = [trial_of({}, BASE, number) for number in range(20)]
    trials[7]["server"]["longest_stall_ns"] = 40 * 10**6
    write_run(out, header_of([{}], mode="hunt", trials=20), trials)
    (version,) = json.loads(fabdiff("report", out, "--format=json").stdout)["versions"]
    assert (version["collapsed"], version["stalled"]) == (0, 1)
    assert version["incidents"][0]["evidence"]["longest_stall_ms"] == 40


def test_a_given_factor_is_the_only_rule_and_the_worst_start_is_still_told(fabdiff, out):
    version, text = made_up_hunt(fabdiff, out, {"rate": 1e5 / 8.5}, ["--factor=10"])
    assert (version["collapsed"], version["slow_group"]) == (0, None)
    assert "The worst start was" in text


def test_a_slow_group_that_ran_beside_other_load_is_no_collapse(fabdiff, out):
    version, text = made_up_hunt(fabdiff, out, {"rate": 4e4, "queued": 0.6})
    assert (version["collapsed"], version["slow_group"]["under_load"]) == (0, True)
    assert "the version is not blamed" in text


@pytest.mark.full
def test_a_stall_within_a_start_is_found(fabdiff, meddled, out):
    stalling = meddled(stall_at=200, stall_ms=200, percent=25)
    flags = ("--starts=40", "--warmup=0", "--duration=300ms", "--factor=8", "--counting=off")
    (version,) = fabdiff.json("hunt", stalling, *flags, "--out", out, expect=(0, 1))["versions"]
    assert any(
        one["kind"] == "stall" and one["evidence"]["longest_stall_ms"] >= 200
        for one in version["incidents"]
    )


@needs_perf
def test_profiles_show_where_a_start_spent_its_time(fabdiff, meddled, out):
    fabdiff("hunt", meddled(delay_ns=2_000_000), "--starts=3", "--profile", "--out", out)
    stacks = trials_in(out)[0]["stacks"]["client"]
    assert "clock_gettime" in " ".join(stacks) or "meddled_send" in " ".join(stacks)


@needs_perf
def test_a_profiled_start_that_is_killed_leaves_no_files():
    def scratch():
        return set(Path("/dev/shm").glob("fabdiff.??????"))

    before = scratch()
    argv, _ = perf.wrap_whole(["sh", "-c", "echo running; sleep 100"], {}, None)
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as start:
        first_line = start.stdout.readline()
        os.killpg(start.pid, signal.SIGKILL)
    assert first_line == b"running\n"
    # Another test's profile may have such a directory for a moment.
    wait_for(lambda: scratch() <= before)


def test_a_version_that_cannot_start_is_given_up_on(fabdiff, plain, out):
    (version,) = fabdiff.json("hunt", plain, "--provider=nosuch", "--out", out, expect=3)[
        "versions"
    ]
    assert (version["starts"], version["low"]) == (0, None)
    assert "no provider nosuch" in version["reason"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--wait=spin,epoll"], "one cell"), (["--factor=1"], "above 1"), (["a", "b"], "or two")],
)
def test_bad_hunts_are_refused(fabdiff, plain, flags, words):
    assert words in fabdiff.refuses("hunt", plain, *flags)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rnr_naks": 1, "rnr_timer_ms": 655.36}, ["receiver-not-ready stall"]),
        (
            {"rnr_naks": None, "rnr_timer_ms": 655.36, "longest_stall_ms": 650},
            ["receiver-not-ready stall"],
        ),
        ({"rnr_naks": 1, "rnr_timer_ms": 0.64}, ["unknown"]),
        (
            {"rnr_naks": 1, "rnr_timer_ms": 655.36, "empty_wakeups": 90_000},
            ["receiver-not-ready stall", "descriptor spin"],
        ),
        ({"lost_wakeups": 9, "overslept_ms": 873}, ["lost wake-up"]),
        ({"share_a_core": True, "queued_cores": 0.9}, ["peers sharing a core"]),
        ({"syscalls": {"futex": 5000}}, ["lock contention"]),
    ],
)
def test_each_signature_is_named_from_its_evidence(hunted, changes, expected):
    healthy = msgspec.convert(hunted[1]["versions"][0]["healthy"], Evidence)
    start = msgspec.structs.replace(
        healthy, **{"seconds": 1, "messages": 20, "empty_wakeups": 0} | changes
    )
    assert signatures_of(start, healthy) == expected
