"""The floor: plain TCP under the same workloads and waits. test_lab.py has plain verbs."""

import json

import pytest

from fabdiff.model.catalogue import WAITS
from support.running import BRIEF, compile_c, ranks_did_work, run_two_ranks, trials_in

pytestmark = pytest.mark.charts

CELLS = [
    *([f"--wait={wait}", "--size=4m"] for wait in WAITS if wait != "epoll-naive"),
    *([f"--workload={name}"] for name in ("pingpong", "paced", "idle", "overrun", "overlap")),
    ["--workload=tagged", "--endpoint=rdm", "--provider=tcp;ofi_rxm", "--completion=selective"],
    ["--size=1", "--inject=on", "--window=1000"],
    ["--size=16380", "--batch=1"],
]


@pytest.fixture(scope="module")
def no_timeouts(public_dir):
    return compile_c("no_timeouts", public_dir, "-shared", "-fPIC")


@pytest.mark.parametrize("options", CELLS, ids=" ".join)
def test_plain_tcp_delivers_every_payload_intact_and_loses_no_wakeup(bench, no_timeouts, options):
    env = {"FI_PROVIDER": "none", "LD_PRELOAD": str(no_timeouts)}
    client, server = run_two_ranks(bench, "--raw", "--counting", *options, env=env)
    assert (client.returncode, server.returncode) == (0, 0), client.stderr + server.stderr
    assert ranks_did_work(client.record, server.record, " ".join(options))
    assert client.record["info"] == {"provider": "plain TCP"}


def test_the_floor_is_shown_beside_both_versions_and_never_judged(fabdiff, plain, meddled, out):
    slow = meddled(getppids=3)
    flags = ("--workload=pingpong,fanin", "--gate=syscalls_per_msg", "--trials=1", *BRIEF)
    result = fabdiff.brief_result(plain, slow, "--floor=on", *flags, "--out", out)
    assert [cell["new"] for cell in result["cells"]] == [slow, slow]
    pingpong, fanin = (cell["floor"] for cell in result["cells"])
    calls = pingpong["metrics"]["syscalls_per_msg"]
    assert 2 <= calls["raw"] <= 5
    own = result["cells"][0]["metrics"]["syscalls_per_msg"]
    for side in ("base", "new"):
        assert calls[f"{side}_ratio"] * calls["raw"] == pytest.approx(own[side])
    assert "raw has one connection" in fanin["reason"]
    assert "floor: with no libfabric, syscalls_per_msg" in fabdiff("report", out).stdout
    assert "raw" in (out / "charts/versions-pingpong-tcp-epoll-64b.svg").read_text()
    assert (
        json.loads((out / "summary.json").read_text())["cells"]["workload=pingpong"][
            "syscalls_per_msg"
        ][3]
        == calls["raw"]
    )


def test_beside_one_version_raw_is_judged(fabdiff, plain, out):
    flags = ("--workload=pingpong", "--gate=syscalls_per_msg", *BRIEF, "--out", out)
    (cell,) = fabdiff.json("compare", "raw", plain, *flags, expect=1)["cells"]
    assert (cell["base"], cell["verdict"]) == ("raw", "worse")
    assert "can talk only to raw" in fabdiff.refuses("compare", plain, f"raw:{plain}")


def test_a_version_that_is_named_raw_keeps_its_name(fabdiff, plain, out):
    fabdiff("versions", "add", "raw", plain)
    try:
        fabdiff.compare_briefly(plain, "raw", "--trials=1", *BRIEF, "--out", out)
        assert "Rename" in fabdiff.refuses("compare", plain, plain, "--floor=on")
    finally:
        fabdiff("versions", "remove", "raw")
    assert {trial["client"]["info"]["provider"] for trial in trials_in(out)} == {"tcp"}


def test_charts_are_drawn_though_one_version_measured_nothing(fabdiff, plain, out):
    lacking = fabdiff.version("no-tcp", plain, FI_PROVIDER="^tcp")
    flags = ("--workload=stream,paced", "--rate=5k,10k", "--size=64,4k", "--trials=1", *BRIEF)
    assert (
        " charts in " in fabdiff("compare", plain, lacking, *flags, "--out", out, expect=3).stderr
    )
