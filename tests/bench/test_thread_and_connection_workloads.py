"""contend, overlap, fanin, connect and failover: that they measure what they say."""

import os
from pathlib import Path

import pytest

from fabdiff.model.cells import Cell, expand
from support.made_up import NEW, header_of, samples_of, trial_of
from support.running import CMAKE_UNOPTIMISED, cmake_build, run_two_ranks, trials_in

ONCE = ("--trials=1", "--counting=off")


@pytest.fixture
def measure(fabdiff, plain, out):
    """Each cell's figures, in the order of the axes' values."""

    def run(*flags):
        cells = fabdiff.brief_result(plain, plain, *ONCE, *flags, "--out", out)["cells"]
        return [{name: m["new"] for name, m in cell["metrics"].items()} for cell in cells]

    return run


def test_a_suspension_inside_the_call_shows_in_the_tail(measure, out):
    (figures,) = measure("--workload=contend", "--threads=2", "--set=suspend=50ms")
    assert figures["poll_max_us"] >= 50_000
    assert {trial["server"]["figures"]["suspensions"] for trial in trials_in(out)} == {1}


def test_every_policy_moves_messages_and_does_work(measure, out):
    axes = ("--set=policy=all,trylock,one,own", "--set=threading=safe,domain", "--duration=50ms")
    cells = measure("--workload=contend", "--threads=3", *axes)
    assert len(cells) == 8
    assert all(figures["msgs_per_s"] > 0 and figures["work_per_s"] > 0 for figures in cells)
    for trial in trials_in(out):
        server = trial["server"]
        assert server["info"]["threading"].endswith(
            "DOMAIN" if "domain" in trial["cell"] else "SAFE"
        )
        if "policy=own" in trial["cell"]:
            assert server["latency"]["count"] == server["figures"]["work_units"]


@pytest.mark.full
def test_contend_is_clean_under_thread_sanitizer(tmp_path):
    flags = ("-DCMAKE_C_FLAGS=-fsanitize=thread", CMAKE_UNOPTIMISED)
    bench = cmake_build("tsan", *flags, target="fabdiff-bench")
    # libfabric is not instrumented, so what it does inside, or as it unloads, is not ours to judge.
    (suppressions := tmp_path / "tsan.supp").write_text(
        "called_from_lib:libfabric.so.1\nmutex:_dl_call_fini\n"
    )
    launcher = tmp_path / "bench"
    # This compiler's runtime cannot cope with the address randomisation of newer kernels.
    launcher.write_text(f'#!/bin/sh\nexec setarch -R "{bench}" "$@"\n')
    launcher.chmod(0o755)
    for options in (["--policy=all"], ["--policy=trylock", "--threading=domain"], ["--policy=own"]):
        ends = run_two_ranks(
            launcher,
            "--workload=contend",
            *options,
            env={"TSAN_OPTIONS": f"suppressions={suppressions}"},
        )
        assert [(end.returncode, end.stderr) for end in ends] == [(0, ""), (0, "")]


def test_a_long_computation_leaves_little_to_wait_for(measure, out):
    none, long = measure(
        "--workload=overlap", "--wait=notify", "--set=compute=0,20ms", "--duration=200ms"
    )
    assert none["waiting_share"] > 0.9 > 0.5 > long["waiting_share"]
    assert trials_in(out)[0]["client"]["meters"]["threads"]["counts"]["threads"] == 2


def test_fanin_counts_only_its_active_connections_and_their_memory(measure, out):
    axes = ("--set=active=2", "--set=cq=shared,own", "--set=idle_fds=1500")
    shared, own = measure("--workload=fanin", "--connections=50", *axes)
    assert own["bytes_per_connection"] > shared["bytes_per_connection"]
    for client in (trial["client"] for trial in trials_in(out)):
        assert client["figures"]["active"] == 2
        assert client["figures"]["sum_of_squares"] < client["messages"] ** 2, "both had a share"


def figure_of(workload, name, **figures):
    """From a trial of 10,000 messages in which the client recorded these figures."""
    cell = {"workload": workload}
    trial = trial_of(cell, NEW, 0)
    trial["client"]["figures"] = figures
    return samples_of(header_of([cell]), [trial]).of(Cell(cell).id, NEW).values(name)[0]


@pytest.mark.parametrize(("together", "share"), [(100, 1), (120, 0.5), (140, 0), (150, 0)])
def test_overlap_is_the_share_of_the_shorter_that_was_hidden(together, share):
    times = {"plain_ns": 40, "computing_ns": 100, "overlapped_ns": together}
    assert figure_of("overlap", "overlap_share", **times) == share


def test_work_hides_a_slow_answer(bench, meddle):
    """The server takes 10 ms to answer, and the client works for 20 ms meanwhile."""
    env = {"LD_PRELOAD": str(meddle), "MEDDLE_DELAY_NS": "10000000"}
    options = ("--workload=overlap", "--compute=20ms", "--duration=1s")
    client, _ = run_two_ranks(bench, *options, env=env, client_prefix=["env", "-u", "LD_PRELOAD"])
    rounds, plain, computing, together = client.record["figures"].values()
    assert (plain >= 10e6 * rounds, computing >= 20e6 * rounds) == (True, True)
    # A pause can lengthen any sum. But without overlap, no wait after the work is under 10 ms.
    waits = client.record["latency"]["buckets"]
    assert min(edge for edge, _ in waits) < 5e6
    assert computing + sum(edge * count for edge, count in waits) < together
    assert plain + together <= client.record["window_ns"]


@pytest.mark.parametrize(
    ("each", "index"), [((5000, 5000), 1), ((10_000, 0), 0.5), ((7500, 2500), 0.8)]
)
def test_fairness_is_jains_index(each, index):
    squares = sum(count**2 for count in each)
    assert figure_of("fanin", "fairness", active=2, sum_of_squares=squares) == index


def test_fanins_windows_past_its_limit_make_one_cell():
    cells = expand({"workload": ["fanin"], "window": [1, 4, 8, 32]})
    assert [cell.values["window"] for cell in cells] == [1, 4]


def test_contends_workers_are_seen_by_the_threads_meter(fabdiff, plain, out):
    flags = (
        "--workload=contend",
        "--threads=8",
        "--out",
        out,
        f"--cpus={min(os.sched_getaffinity(0))}:{max(os.sched_getaffinity(0))}",
    )
    (cell,) = fabdiff.brief_result(plain, plain, *ONCE, *flags)["cells"]
    assert {t["server"]["meters"]["threads"]["counts"]["threads"] for t in trials_in(out)} == {8}
    assert "2 had more busy threads than cores" in cell["notes"][-1]


def test_contends_server_reads_as_many_entries_as_batch_says(bench):
    client, server = run_two_ranks(bench, "--workload=contend", "--threads=1", "--batch=1")
    # A message takes two entries: its receive, and the send that answers it.
    assert server.record["latency"]["count"] >= 2 * client.record["messages"] - 64


def test_connect_sees_each_connections_events_under_each_wait(measure, out):
    cells = measure("--workload=connect", "--eq=epoll,spin", "--set=traffic=off,on")
    assert all(figures["first_completion_us"] and figures["cpu_us_per_event"] for figures in cells)
    for trial in trials_in(out):
        client, server = trial["client"], trial["server"]
        assert server["figures"]["events"] >= 2 * client["messages"] > 0
        assert (client["sent"] > 0) == ("traffic=on" in trial["cell"])


def test_a_peer_that_dies_or_closes_is_noticed_and_a_frozen_one_is_not(fabdiff, measure, out):
    killed, closed, frozen = measure(
        "--workload=failover", "--eq=epoll", "--set=fault=kill,close,freeze"
    )
    for figures in (killed, closed):
        assert figures["noticed_by_shutdown"] + figures["noticed_by_cq_error"] == pytest.approx(1)
        assert figures["notice_us"] > 0
        assert figures["leaked_descriptors"] == 0
    assert (frozen["noticed_share"], frozen["notice_us"]) == (0, None)
    assert "the survivor did not notice" in fabdiff("report", out).stdout


@pytest.mark.skipif(
    os.geteuid() != 0 or not Path("/sys/kernel/tracing/events").is_dir(), reason="needs perf"
)
def test_futex_calls_are_counted_where_threads_share_a_lock(measure):
    crowded, alone = measure(
        "--workload=contend", "--threads=8,1", "--set=threading=domain", "--counting=on"
    )
    assert crowded["futex_per_msg"] > alone["futex_per_msg"]
