"""Every provider that needs no NIC, and peers on different versions."""

from pathlib import Path

import pytest

from support.running import BRIEF, ON_RDM, TIMED_WORKLOADS, did_work, trials_in

ONCE = ("--trials=1", "--counting=off", *BRIEF)


@pytest.mark.parametrize("provider", ["tcp", "sockets", "shm", "tcp+rxm"])
def test_every_workload_runs(fabdiff, plain, out, provider):
    # These run in test_thread_and_connection_workloads.py and test_rdm_workloads.py.
    elsewhere = ("contend", "fanin", "connect", "failover", *ON_RDM)
    workloads = [name for name in TIMED_WORKLOADS if name not in elsewhere]
    flags = (f"--provider={provider}", f"--workload={','.join(workloads)}", "--set=cq_data=off,on")
    fabdiff.compare_briefly(
        plain, fabdiff.version("2.6.0"), *flags, "--wait=yield", *ONCE, "--out", out
    )
    trials = trials_in(out)
    assert [trial["status"] for trial in trials] == ["ok"] * 2 * (len(workloads) + 1)
    assert all(did_work(trial) for trial in trials)


@pytest.mark.parametrize(
    ("axis", "share"),
    [("batch=16", 1), ("inject=on", 0), ("completion=selective", 1 / 16), ("cq=split", 1)],
)
def test_send_modes_change_how_many_sends_complete(fabdiff, plain, out, axis, share):
    # Each turn would add the completions of the messages that end it.
    flags = ("--workload=pingpong", f"--set={axis}", "--turns=off", *ONCE)
    fabdiff.compare_briefly(plain, plain, *flags, "--out", out)
    client = trials_in(out)[0]["client"]
    send_completions = client["queues"]["completions"] - client["messages"]
    assert send_completions == pytest.approx(share * client["sent"], abs=3)


def test_a_batch_of_one_reads_one_entry_at_a_time(fabdiff, plain, out):
    fabdiff.compare_briefly(plain, plain, "--set=batch=1", *ONCE, "--out", out)
    queues = trials_in(out)[0]["server"]["queues"]
    assert queues["cq_reads"] - queues["cq_empty_reads"] == queues["completions"]


def test_the_pause_caps_what_an_overrun_receiver_takes(fabdiff, plain, out):
    flags = ("--workload=overrun", "--set=pause=0,10ms", *ONCE, "--duration=100ms", "--out", out)
    fabdiff.compare_briefly(plain, plain, *flags)
    taken = {trial["cell"]: trial["server"]["messages"] for trial in trials_in(out)}
    assert taken["pause=10ms,workload=overrun"] <= 11 * (32 + 8) < taken["pause=0,workload=overrun"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--provider=shm", "--wait=epoll"], "can sleep on"),
        (["--provider=shm", "--endpoint=msg"], "no msg endpoint"),
        (["--provider=verbs"], "no device"),
        (["--workload=connect", "--endpoint=rdm"], "needs msg endpoints"),
        (["--set=inject=on", "--size=1m"], "fi_inject takes at most"),
        (["--wait=sread", "--set=cq=split"], "only one CQ"),
    ],
)
def test_a_gap_is_unsupported_with_its_reason(fabdiff, plain, out, flags, words):
    if "--provider=verbs" in flags and list(Path("/sys/class/infiniband").glob("*")):
        pytest.skip("this machine has an RDMA device")
    (cell,) = fabdiff.json("compare", plain, plain, *flags, "--out", out, expect=3)["cells"]
    assert cell["verdict"] == "unsupported"
    assert words in cell["reason"]


def test_with_no_wait_given_each_provider_gets_one_that_it_has(fabdiff, plain, out):
    flags = ("--provider=shm,sm2,tcp", *ONCE, "--out", out)
    cells = fabdiff.brief_result(plain, plain, *flags)["cells"]
    assert [cell["id"] for cell in cells] == [
        "endpoint=rdm,provider=shm,wait=spin",
        "endpoint=rdm,provider=sm2,wait=spin",
        "default",
    ]
    assert {trial["status"] for trial in trials_in(out)} == {"ok"}


def test_a_provider_that_differs_between_versions_is_named(fabdiff, plain, out):
    flags = ("--workload=tagged", "--wait=spin", *ONCE, "--out", out)
    (cell,) = fabdiff.brief_result(fabdiff.version("1.15.2"), plain, *flags)["cells"]
    assert "1.15.2 has tcp;ofi_rxm" in cell["notes"][0]


def test_mixed_peers_run_when_asked_for(fabdiff, plain, out):
    mixed = f"{plain}:{fabdiff.version('2.6.0')}"
    fabdiff.compare_briefly(plain, mixed, *ONCE, "--out", out)
    trial = next(trial for trial in trials_in(out) if trial["side"] == mixed)
    assert [trial[role]["library"]["release"] for role in ("client", "server")] == [
        "1.22.0",
        "2.6.0",
    ]


def test_mixed_peers_that_hang_fail_and_the_run_ends(fabdiff, plain, meddled, out):
    mixed = f"{plain}:{meddled(hang_at=3)}"
    flags = ("--workload=pingpong", "--timeout=1s", *BRIEF, "--out", out)
    (cell,) = fabdiff.json("compare", plain, mixed, *flags, expect=3)["cells"]
    assert (cell["verdict"], cell["new"]) == ("failed", mixed)
    assert "hung" in cell["reason"]
