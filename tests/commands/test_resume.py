"""A run survives whatever ends it, and leaves no process behind."""

import os
import signal
import subprocess

import pytest

from support.running import (
    BRIEF,
    ENDLESS,
    TOO_FEW_PAIRS,
    count_trials,
    descendants,
    is_running,
    judged_trials_in,
    trials_in,
    wait_for,
)
from support.soak import run_soak

ROUNDS = 12


@pytest.fixture
def command(plain, out):
    flags = (f"--trials={ROUNDS}", *ENDLESS)
    return ("compare", plain, plain, *BRIEF, *flags, "--out", out)


def resume_and_check(fabdiff, command, out):
    whole = (out / "trials.jsonl").read_bytes().rpartition(b"\n")[0]
    fabdiff(*command, "--resume")
    assert (out / "trials.jsonl").read_bytes().startswith(whole)
    done = [(trial["side"], trial["round"]) for trial in trials_in(out) if trial["status"] == "ok"]
    assert len(done) == len(set(done)) == 2 * ROUNDS


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_resumes_without_repeating_trials(fabdiff, command, out, how):
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    with fabdiff.start(
        *command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as harness:
        wait_for(lambda: count_trials(out) >= 3)
        children = descendants(harness.pid)
        harness.send_signal(how)
        _, err = harness.communicate()
    assert "fabdiff-bench" in children.values()
    wait_for(lambda: not any(map(is_running, children)))
    if how != signal.SIGKILL:
        assert harness.returncode == 130
        assert "--resume" in err
    resume_and_check(fabdiff, command, out)


def test_a_killed_agent_takes_its_peers_along_and_the_run_resumes(fabdiff, command, out):
    with fabdiff.start(*command) as harness:
        wait_for(lambda: count_trials(out) >= 3)
        children = descendants(harness.pid)
        os.kill(next(p for p, name in children.items() if name == "fabdiff-agent"), signal.SIGKILL)
        _, err = harness.communicate()
    assert harness.returncode == 3
    assert "was lost" in err
    wait_for(lambda: not any(map(is_running, children)))
    resume_and_check(fabdiff, command, out)


def test_peers_killed_at_random_lose_no_trial_and_leave_nothing(fabdiff, plain, tmp_path):
    flags = ("--workload=stream", "--size=64", "--wait=spin", *BRIEF)
    # A budget could end between a kill and its retry; a number of trials cannot.
    flags += ("--trials=6", "--budget=10m")
    # A pause of the machine can make a speed a suspect, but not memory.
    flags += ("--gate=rss_bytes",)
    soak = run_soak(fabdiff, plain, tmp_path, 600, *flags, every=0.1, most_kills=6)
    assert any(trial["status"] == "failed" for trial in soak.trials)
    assert (soak.lost_trials(), soak.leaked_processes(), soak.leaked_files()) == (0, [], [])
    assert soak.exit_code == 0
    assert "was repeated" in " ".join(soak.report.split())


def test_retries_run_out_and_never_hide_a_crash(fabdiff, plain, meddled, out):
    flags = (*BRIEF, "--timeout=1s", "--retries=1", "--trials=1", "--counting=off", "--out")
    for name, faulty, tries in (("a", meddled(crash_at=5), 1), ("b", meddled(hang_at=3), 2)):
        fabdiff("compare", plain, faulty, *flags, out / name, expect=3)
        rounds = [t["round"] for t in judged_trials_in(out / name) if t["side"] == faulty]
        assert rounds == [0] * tries


def test_a_torn_last_line_loses_only_that_trial(fabdiff, command, out):
    fabdiff(*command)
    trials = out / "trials.jsonl"
    trials.write_bytes(trials.read_bytes()[:-200])
    assert f"{2 * ROUNDS - 1} trials" in fabdiff("report", out).stdout
    resume_and_check(fabdiff, command, out)


def test_a_damaged_line_in_the_middle_is_named(fabdiff, command, out):
    fabdiff(*command, "--trials=2", expect=TOO_FEW_PAIRS)
    trials = out / "trials.jsonl"
    trials.write_text("oops\n" + trials.read_text())
    assert "line 1 is damaged" in fabdiff.refuses("report", out)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_full_disk_stops_the_run_and_it_resumes(fabdiff, command, out):
    out.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=60k", "tmpfs", out], check=True)
    try:
        assert "No space left" in fabdiff(*command, expect=3).stderr
        assert 0 < count_trials(out) < 2 * ROUNDS
        subprocess.run(["mount", "-o", "remount,size=10m", out], check=True)
        resume_and_check(fabdiff, command, out)
    finally:
        subprocess.run(["umount", out], check=True)


def test_a_directory_with_another_run_is_refused_and_untouched(fabdiff, command, out):
    fabdiff(*command, "--trials=1", expect=TOO_FEW_PAIRS)
    before = (out / "trials.jsonl").read_bytes()
    assert "already holds a run" in fabdiff.refuses(*command)
    assert "differs in: cells" in fabdiff.refuses(*command, "--resume", "--size=128")
    assert (out / "trials.jsonl").read_bytes() == before


def test_two_runs_cannot_share_a_directory(fabdiff, command, out):
    with fabdiff.start(*command, "--trials=10000") as first:
        try:
            wait_for(lambda: count_trials(out))
            assert "another fabdiff is writing" in fabdiff.refuses(*command, "--resume")
        finally:
            first.terminate()


def test_a_second_run_waits_for_the_machine(fabdiff, command, out):
    other = out.with_name("other")
    with fabdiff.start(*command, "--trials=10000") as first:
        try:
            wait_for(lambda: count_trials(out))
            assert (
                "still measuring"
                in fabdiff(*command, "--out", other, "--queue=1s", expect=3).stderr
            )
            fabdiff("survey", *command[1:3], "--provider=shm", "--dry-run", "--queue=1s")
            with fabdiff.start(*command, "--out", other, "--trials=1") as second:
                assert any("waiting for another fabdiff" in line for line in second.stderr)
                assert not count_trials(other)
                first.terminate()
                second.communicate()
        finally:
            first.terminate()
    assert trials_in(other)[0]["started"] > trials_in(out)[-1]["started"]


def test_a_crash_is_not_forgotten_by_resuming(fabdiff, plain, meddled, out):
    command = ("compare", plain, meddled(crash_at=5), *BRIEF, "--out", out, "--resume")
    fabdiff(*command, expect=3)
    before = trials_in(out)
    fabdiff(*command, expect=3)
    assert trials_in(out) == before
