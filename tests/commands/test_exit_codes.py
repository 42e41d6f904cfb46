"""Exit 1 means a regression and nothing else, and no accident loses a run or a file."""

import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from support.running import (
    BRIEF,
    ENDLESS,
    EXAMPLE,
    TOO_FEW_PAIRS,
    Fabdiff,
    altered_example,
    count_trials,
    descendants,
    is_running,
    wait_for,
)


@pytest.fixture
def command(plain, out):
    return ("compare", plain, plain, *BRIEF, *ENDLESS, "--trials=3", "--out", out)


def test_a_closed_pipe_does_not_stop_a_run(fabdiff, command, out):
    reader, writer = os.pipe()
    os.close(reader)
    argv = [*fabdiff.program, *command]
    done = subprocess.run(argv, stdout=writer, stderr=writer, env=fabdiff.env)
    os.close(writer)
    assert (done.returncode, count_trials(out)) == (TOO_FEW_PAIRS, 6)


def test_closed_standard_streams_do_not_stop_a_run(fabdiff, command, out):
    shell = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *fabdiff.program]
    Fabdiff(fabdiff.home, shell)(*command, expect=TOO_FEW_PAIRS)
    assert count_trials(out) == 6


def test_a_result_that_cannot_be_written_is_an_error_but_no_regression(fabdiff):
    shell = ["sh", "-c", 'exec "$@" >/dev/full', "sh", *fabdiff.program]
    assert "standard output: No space" in Fabdiff(fabdiff.home, shell).refuses("report", EXAMPLE)


@pytest.mark.parametrize("setting", [{"margin": -1}, {"max_payload": 0}, {"factor": 0}])
def test_a_stored_setting_that_is_out_of_range_is_named(fabdiff, tmp_path, setting):
    run = altered_example(tmp_path, lambda header: header["config"].update(setting))
    assert f"config.{next(iter(setting))}" in fabdiff.refuses("report", run)


@pytest.mark.parametrize("megabytes", [60, 110, 150, 200])
def test_too_little_memory_is_never_a_regression(fabdiff, megabytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * 2**20,) * 2)

    done = fabdiff("report", EXAMPLE, preexec_fn=limit, expect=(0, 3))
    assert "1 better" in done.stdout or (done.returncode == 3 and done.stderr)


@pytest.mark.parametrize("fault", ["1 / 0", "sys.exit(1)"])
def test_an_internal_error_is_one_message_and_exit_3(fabdiff, fault):
    script = (
        "import sys, fabdiff.cli, fabdiff.commands.report.load as load\n"
        f"load.load = lambda directory: {fault}\n"
        "fabdiff.cli.main()"
    )
    done = Fabdiff(fabdiff.home, [sys.executable, "-c", script])("report", EXAMPLE, expect=3)
    assert done.stderr.startswith("fabdiff: internal error")


def test_a_run_whose_directory_is_deleted_stops_and_says_so(fabdiff, command, out):
    with fabdiff.start(*command, "--trials=200") as harness:
        try:
            wait_for(lambda: count_trials(out))
            shutil.rmtree(out)
            _, err = harness.communicate()
        finally:
            harness.kill()
    assert harness.returncode == 3
    assert "was deleted or moved during the run" in err


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_report_that_does_not_fit_on_the_disk_leaves_the_old_one(fabdiff, out):
    out.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", out], check=True)
    try:
        (report := out / "report.json").write_text("last week's")
        message = fabdiff.refuses("report", EXAMPLE, "--format=json", "--out", report)
        assert (report.read_text(), list(out.iterdir())) == ("last week's", [report])
        assert f"{report}: No space left" in message
    finally:
        subprocess.run(["umount", out], check=True)


def test_a_report_can_still_go_to_a_descriptor(fabdiff):
    with fabdiff.start("report", EXAMPLE, "--out=/dev/stdout") as piped:
        assert "1 better" in piped.communicate()[0]


@pytest.mark.parametrize("victim", ["fabdiff-agent", "fabdiff-guard"])
def test_the_children_of_the_users_check_end_with_a_killed_agent(fabdiff, command, victim):
    # timeout leaves the check's process group, and setsid its session too.
    check = "--alongside=sleep 500 & timeout 500 sleep 500 & setsid sleep 500 & wait"
    with fabdiff.start(*command, check, "--timeout=5m") as harness:
        try:
            children = wait_for(
                lambda: (
                    [*(found := descendants(harness.pid)).values()].count("sleep") == 3 and found
                )
            )
            os.kill(next(pid for pid, name in children.items() if name == victim), signal.SIGKILL)
            wait_for(lambda: not any(map(is_running, children)), 20)
            assert harness.wait() == 3
        finally:
            harness.kill()
