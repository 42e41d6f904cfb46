"""`pytest --fabdiff`, run as a user would run it."""

import sys
from xml.etree import ElementTree

import pytest

from support.running import Fabdiff, trials_in

CONFIG = """
duration = "20ms"
long = false
gates = ["syscalls_per_msg"]
margin = "10%"
[versions]
base = "{base}"
new = "{new}"
[axes]
workload = "pingpong"
provider = ["tcp", "nosuch"]
size = [1, 64, 128]   # the fault spares one-byte payloads
[[exclude]]
provider = "nosuch"
size = [64, 128]
[[expect]]
size = 128
reason = "reported upstream"
"""
TOO_FEW_TRIALS = """
trials = 1
[axes]
provider = "shm"
wait = ["spin", "epoll"]   # shm has no descriptor to sleep on
"""
OWN_TEST = """
def test_my_own_limit(fabdiff_run):
    cell = fabdiff_run.cell(provider="tcp", size="1 B")
    assert 0 < cell.metrics["syscalls_per_msg"].new < 100
"""


@pytest.fixture
def run_pytest(fabdiff, plain, meddled, tmp_path):
    (tmp_path / "my matrix.toml").write_text(CONFIG.format(base=plain, new=meddled(getppids=3)))
    (tmp_path / "test_own.py").write_text(OWN_TEST)
    return Fabdiff(fabdiff.home, [sys.executable, "-m", "pytest", "-rA"], cwd=tmp_path)


def test_cells_pass_fail_and_fail_as_expected(run_pytest, tmp_path):
    output = run_pytest("--fabdiff", "my matrix.toml", "--junitxml=junit.xml", expect=1).stdout
    assert "2 failed, 1 passed, 1 xfailed" in output
    assert "no provider nosuch" in output
    assert "reported upstream" in output
    failure = ElementTree.parse(tmp_path / "junit.xml").find(
        ".//testcase[@name='pingpong-tcp-epoll-64B-new']/failure"
    )
    assert "95% interval" in failure.text
    assert "why: Syscalls per message: getppid 3, was 0" in failure.text
    assert "fabdiff-tests-" not in (tmp_path / "junit.xml").read_text(), "the preload's path"

    again = run_pytest(
        "--fabdiff", "my matrix.toml", "--lf", "--fabdiff-out=again", expect=1
    ).stdout
    assert "2 failed, 2 deselected" in again
    assert {trial["cell"] for trial in trials_in(tmp_path / "again")} == {
        "workload=pingpong",
        "provider=nosuch,size=1,workload=pingpong",
    }


def test_an_open_cell_fails_and_one_that_the_base_cannot_run_is_skipped(
    run_pytest, plain, tmp_path
):
    (tmp_path / "few.toml").write_text(TOO_FEW_TRIALS)
    flags = ("--fabdiff=few.toml", f"--fabdiff-versions={plain},{plain}")
    assert "1 failed, 1 skipped" in run_pytest(*flags, expect=1).stdout


def test_k_and_x_measure_only_what_they_must(run_pytest, tmp_path):
    run_pytest("--fabdiff=my matrix.toml", "-k", "not 1B", "-x", "--fabdiff-out=run", expect=1)
    assert {trial["cell"] for trial in trials_in(tmp_path / "run")} == {"workload=pingpong"}


def test_a_users_own_test_gets_the_figures_or_is_skipped(run_pytest):
    assert (
        "1 passed"
        in run_pytest("test_own.py", "--fabdiff=my matrix.toml", "-k", "own_limit").stdout
    )
    assert "1 skipped" in run_pytest("test_own.py").stdout


def test_a_bundled_config_is_collected_and_bad_input_is_a_usage_error(run_pytest, plain):
    flags = ("--fabdiff=configs/nightly-roce.toml", "--fabdiff-on=local", "--collect-only", "-q")
    assert (
        "overrun-verbs-spin-8KiB-"
        in run_pytest(*flags, f"--fabdiff-versions={plain},{plain}").stdout
    )
    assert "--fabdiff-versions" in run_pytest(*flags, expect=4).stderr
