"""`fabdiff bisect`, with real builds and real trials."""

import email
import email.policy
import json
import os
import shlex

import pytest

from support.history import BUILD
from support.programs import pingpong
from support.running import BRIEF, descendants, is_running, parts_of_mail, wait_for

pytestmark = pytest.mark.charts

PINGPONG = ("--workload=pingpong", *BRIEF)
SYSCALLS = (*PINGPONG, "--gate=syscalls_per_msg")


@pytest.mark.heavy
def test_a_planted_syscall_change_is_found_past_commits_that_cannot_be_used(fabdiff, history, out):
    history.commits(2)
    culprit = history.commit(getppids=3)
    history.commits(1)
    history.commit(hang_at=3)
    history.commit(hang_at=0, exit_status=1)
    history.commit(exit_status=125)
    history.commit(no_provider=1)
    history.commit(no_provider=0)
    history.commits(3)
    (history.path / "src/getppids").write_text("uncommitted")
    before = history.git("status", "--porcelain"), history.git("worktree", "list")
    result = fabdiff.json("bisect", *history.flags(), *SYSCALLS, "--timeout=3s", "--out", out)
    assert result["culprit"] == result["range"][1] == culprit
    assert result["confidence"] >= 0.95
    assert result["skipped"]
    assert result["builds"] >= 4 + len(result["skipped"])
    (step,) = result["steps"]
    assert step["change"]["new"] - step["change"]["base"] == pytest.approx(3, abs=0.3)
    assert "getppid 3, was 0" in step["why"][0]["text"]
    assert (out / "charts/bisect.png").stat().st_size
    assert f"Culprit: {culprit}" in fabdiff("report", out).stdout
    assert "1 worse" in fabdiff("report", out / step["run"]).stdout
    fabdiff("report", out, "--format=mail", "--anonymize", "--out", mail := out / "a.eml")
    assert f"Subject: libfabric is worse since {culprit[:12]}" in mail.read_text()
    sent = email.message_from_bytes(mail.read_bytes(), policy=email.policy.default)
    assert sent["Subject"].endswith("likely cause: more getppid calls")
    assert f"git:YOUR_CLONE@{culprit}" in parts_of_mail(sent)[0]
    assert "my repo" not in fabdiff("report", mail, "--format=json").stdout
    assert f"Culprit: {culprit}" in fabdiff("report", mail, "--format=html").stdout
    assert (history.git("status", "--porcelain"), history.git("worktree", "list")) == before


@pytest.mark.full
def test_a_planted_25_percent_slowdown_is_found_after_a_kill(fabdiff, history, out):
    history.commits(4)
    culprit = history.commit(slower_percent=25)
    history.commits(3)
    flags = (
        *history.flags(),
        *PINGPONG,
        "--wait=spin",
        "--gate=latency_p50_us",
        "--trials=400",
        "--out",
        out,
    )
    with fabdiff.start("bisect", *flags) as first:
        wait_for(lambda: list(out.glob("probe-*/trials.jsonl")) or first.poll() is not None, 300)
        first.kill()
    (ends,) = out.glob("ends-*/trials.jsonl")
    measured = ends.read_text()
    assert "--resume" in fabdiff.refuses("report", out)
    result = fabdiff.json("bisect", *flags, "--resume")
    assert result["culprit"] == culprit
    added = ends.read_text().removeprefix(measured).splitlines()
    assert all(json.loads(line)["kind"] == "counting" for line in added)
    change = next(step["change"] for step in result["steps"] if step["range"][1] == culprit)
    assert 1 < change["low"] < change["high"]


def test_no_commit_is_named_when_nothing_changed(fabdiff, history, out):
    history.commits(4)
    result = fabdiff.json(
        "bisect", *history.flags(), *SYSCALLS, "--margin=10%", "--out", out, expect=4
    )
    assert (result["culprit"], result["range"], result["builds"]) == (None, None, 2)
    assert "the two ends" in result["reason"]


@pytest.mark.full
def test_a_commit_that_was_skipped_is_tried_again_on_resuming(fabdiff, history, out, tmp_path):
    culprit, _ = history.commit(getppids=3), history.commit()
    build = (
        f'--build=[ -e {tmp_path}/mended ] || [ "$(git rev-parse HEAD)" != {culprit} ] && {BUILD}'
    )
    command = ("bisect", *history.flags(), build, *SYSCALLS, "--out", out, "--resume")
    assert list(fabdiff.json(*command)["skipped"]) == [culprit]
    (tmp_path / "mended").touch()
    result = fabdiff.json(*command)
    assert (result["culprit"], result["skipped"]) == (culprit, {})


@pytest.mark.heavy
@pytest.mark.full
def test_a_change_among_commits_that_do_not_build_gives_a_range(fabdiff, history, out):
    broken = [history.commit(exit_status=125), history.commit(getppids=3, exit_status=2)]
    fixed = history.commit()
    result = fabdiff.json("bisect", *history.flags(), *SYSCALLS, "--out", out)
    assert (result["culprit"], result["range"]) == (None, [history.first, fixed])
    assert [suspect["id"] for suspect in result["steps"][0]["suspects"]] == [*broken, fixed]
    assert "exited with status 2" in result["skipped"][broken[1]]


@pytest.mark.full
def test_installed_versions_show_what_fixed_it_and_the_printed_command_repeats_it(
    fabdiff, plain, meddled, out
):
    names = [meddled(getppids=3), meddled(getppids=3, writes=0), plain, meddled(delay_ns=0)]
    result = fabdiff.json("bisect", f"--versions={','.join(names)}", *SYSCALLS, "--out", out)
    assert (result["culprit"], result["builds"]) == (plain, 0)
    assert result["steps"][0]["change"]["verdict"] == "better"
    again = fabdiff.json(*shlex.split(result["command"])[1:], "--out", out.with_name("again"))
    assert (again["culprit"], again["command"]) == (plain, result["command"])


def test_a_count_that_shows_the_change_is_suggested(fabdiff, meddled, out):
    # The message that ends a window adds up to 8 calls a message, if a pause leaves few others.
    names = f"--versions={meddled(getppids=0)},{meddled(getppids=12)}"
    flags = (*PINGPONG, "--gate=connect_us", "--margin=20%", "--trials=8", "--out", out)
    assert fabdiff.json("bisect", names, *flags, expect=4)["quietest_metric"] == "syscalls_per_msg"


@pytest.mark.heavy
@pytest.mark.full
def test_from_takes_the_cell_metric_and_commits_of_the_worst_regression(fabdiff, history, out):
    culprit = history.commit(getppids=3)
    history.commit()
    old = fabdiff.version("git-old", f"git:{history.path}@{history.first}", "--build", BUILD)
    new = fabdiff.version("git-new", f"git:{history.path}@main", "--build", BUILD)
    fabdiff(
        "compare",
        old,
        new,
        *SYSCALLS,
        "--size=1,128",
        "--margin=10%",
        "--trials=12",
        "--out",
        out,
        expect=1,
    )
    result = fabdiff.json(
        "bisect", "--from", out, "--build", BUILD, "--out", out.with_name("bisect")
    )
    assert (result["culprit"], result["cell"]["size"], result["metric"]) == (
        culprit,
        128,
        "syscalls_per_msg",
    )


@pytest.mark.full
def test_a_change_in_the_collapse_rate_is_found(fabdiff, history, out):
    history.commit()
    culprit = history.commit(delay_ns=2_000_000, percent=30)
    history.commit()
    result = fabdiff.json("bisect", *history.flags(), "--gate=collapse_rate", "--out", out)
    assert result["culprit"] == culprit
    assert 0.1 < result["steps"][0]["change"]["new"] < 0.6


@pytest.mark.full
def test_a_crash_of_most_starts_is_found_and_shown_in_every_format(fabdiff, history, out):
    history.commit()
    culprit = history.commit(crash_at=3, percent=70)
    history.commit()
    flags = (*history.flags(), *PINGPONG, "--gate=failure_rate", "--out", out)
    result = fabdiff.json("bisect", *flags)
    assert (result["culprit"], result["ends"]["base"]) == (culprit, 0)
    assert result["failure"]["kind"] == "crash"
    assert (out / "charts/bisect.png").stat().st_size
    text = fabdiff("report", out).stdout
    assert "SIGSEGV" in text
    assert "meddle: crashing as asked" in text
    fabdiff("report", out, "--format=mail", "--anonymize", "--out", mail := out / "a.eml")
    sent = email.message_from_bytes(mail.read_bytes(), policy=email.policy.default)
    assert sent["Subject"].startswith(f"libfabric is worse since {culprit[:12]}")
    body = parts_of_mail(sent)[0]
    assert "SIGSEGV" in body
    assert "fabdiff compare" in body
    assert "crashing as asked" not in body + fabdiff("report", mail, "--format=json").stdout


@pytest.mark.full
def test_the_version_that_mended_a_programs_crash_is_found(fabdiff, plain, meddled, out):
    names = f"--versions={meddled(crash_at=3)},{plain}"
    result = fabdiff.json("bisect", names, *pingpong(), "--gate=failure_rate", "--out", out)
    assert (result["culprit"], result["ends"]["verdict"]) == (plain, "better")


def test_a_killed_bisect_leaves_no_build_running(fabdiff, history, out):
    history.commit()
    with fabdiff.start(
        "bisect", *history.flags(), "--build=sleep 500; true", *SYSCALLS, "--out", out
    ) as harness:
        try:
            children = wait_for(
                lambda: "sleep" in (found := descendants(harness.pid)).values() and found
            )
        finally:
            harness.kill()
    wait_for(lambda: not any(map(is_running, children)))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--good=nosuch"], '"nosuch" is not a commit'),
        (["--good=main"], "the same commit"),
        ([f"--repo={os.devnull}"], "not a directory"),
        (["--wait=spin,epoll"], "one cell"),
        (["--gate=msgs_per_s"], "one --gate"),
        (["--versions=a,b"], "takes the place of"),
        (["--build=echo no autoconf; false"], "no autoconf"),
        (["--build=true"], "installed no libfabric.so.1"),
        (["--build=sleep 500", "--build-timeout=1s"], "still running after 1 s"),
    ],
)
def test_bad_bisects_exit_2_with_the_cause(fabdiff, history, out, flags, words):
    history.commit()
    assert words in fabdiff.refuses("bisect", *history.flags(), *SYSCALLS, *flags, "--out", out)
