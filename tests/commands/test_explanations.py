"""Explanations of planted faults. Those on verbs are in test_lab.py."""

import subprocess

import pytest

from support.running import BRIEF

PINGPONG = ("--workload=pingpong", *BRIEF)


def test_added_syscalls_are_named_first_and_the_variable_after(fabdiff, plain, meddled, out):
    flags = (*PINGPONG, "--gate=syscalls_per_msg", "--out", out)
    (cell,) = fabdiff.json("compare", plain, meddled(getppids=3), *flags, expect=1)["cells"]
    assert cell["why"][0]["kind"] == "syscalls"
    assert "getppid 3, was 0" in cell["why"][0]["text"]
    assert "MEDDLE_GETPPIDS 3, was unset" in cell["why"][-1]["text"]


def test_a_slowdown_that_nothing_counted_explains_says_so(fabdiff, meddled, out):
    slow = fabdiff.version("slow-small-queue", meddled(delay_ns=200_000), FI_TCP_TX_SIZE=100)
    flags = (*PINGPONG, "--wait=spin", "--out", out)
    (cell,) = fabdiff.json("compare", meddled(delay_ns=0), slow, *flags, expect=1)["cells"]
    assert [why["kind"] for why in cell["why"]] == ["unexplained", "environment", "attributes"]
    assert "tx_size 100, was 256." in cell["why"][2]["text"]
    assert "To test whether that matters, set FI_TCP_TX_SIZE=256" in cell["why"][2]["text"]


def test_a_cell_that_does_not_differ_gets_no_why(fabdiff, plain, out):
    flags = (*PINGPONG, "--gate=syscalls_per_msg", "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *flags, "--margin=20%")["cells"]
    assert (cell["verdict"], cell["why"]) == ("same", [])


def test_a_planted_delay_is_named_unasked_by_both_profiles(fabdiff, meddled, out):
    if subprocess.run(["sh", "-c", "perf record -q -e cpu-clock -o /dev/null true"]).returncode:
        pytest.skip("perf is missing, or may not record")
    names = meddled(delay_ns=0), meddled(delay_ns=200_000)
    flags = (*PINGPONG, "--gate=cpu_us_per_msg", "--out", out)
    result = fabdiff.json("compare", *names, *flags, env={"FABDIFF_PROFILE": "on"}, expect=1)
    (cell,) = result["cells"]
    assert {row["unit"]: row["name"] for row in reversed(cell["functions"])} == {
        "ns/message": "spin_for",
        "instructions/message": "spin_for",
    }
    assert cell["functions"][0]["file"] == "meddle.c"
    # A busy machine makes other functions slower too, which then follow the first in its sentence.
    assert "more time in spin_for" in [why["brief"] for why in cell["why"][:2]]
    assert any("are in spin_for (counted by callgrind)" in why["text"] for why in cell["why"])
