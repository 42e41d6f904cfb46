"""The C program alone, on real libfabric."""

import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from fabdiff.model.catalogue import WAITS, WORKLOADS
from support.running import (
    DATA,
    TIMED_WORKLOADS,
    cmake_build,
    compile_c,
    finish,
    ranks_did_work,
    run_two_ranks,
    start_rank,
    start_server,
)

needs_tracepoints = pytest.mark.skipif(
    os.geteuid() != 0 or not Path("/sys/kernel/tracing/events/syscalls").is_dir(),
    reason="needs root and a mounted tracefs",
)


def measured(bench, *options, **keywords):
    client, server = run_two_ranks(bench, *options, **keywords)
    assert (client.returncode, server.returncode) == (0, 0), client.stderr + server.stderr
    return client.record, server.record


@pytest.fixture(scope="module")
def sanitized():
    return cmake_build(
        "checks", "-DFABDIFF_TESTS=ON", "-DFABDIFF_WERROR=ON", "-DFABDIFF_SANITIZE=ON"
    )


def test_the_unit_tests_pass_under_asan_and_ubsan(sanitized):
    done = subprocess.run(
        ["ctest", "--output-on-failure"], cwd=sanitized.parent, capture_output=True, text=True
    )
    assert "100% tests passed" in done.stdout, done.stdout


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize("eq", ["off", "epoll", "spin"])
def test_every_wait_delivers_all_that_was_sent(bench, wait, eq):
    client, server = measured(bench, f"--wait={wait}", f"--eq={eq}")
    assert client["sent"] == server["messages"] == server["series"][-1][1] > 0
    assert server["bytes"] == 64 * server["messages"]
    queues = server["queues"]
    if eq == "spin":
        assert queues["eq_reads"] >= queues["cq_reads"] - queues["wakeups"] - queues["timeouts"]
    elif eq == "off":
        assert queues["eq_reads"] == 0


@pytest.mark.parametrize("wait", ["spin", "yield", "epoll", "poll", "sread"])
def test_only_sleeping_waits_wake_up(bench, wait):
    _, server = measured(bench, "--workload=paced", "--rate=500", f"--wait={wait}")
    assert (server["queues"]["wakeups"] > 0) == WAITS[wait].sleeps


def test_paced_offers_its_rate_and_times_every_message(bench):
    client, server = measured(bench, "--workload=paced", "--rate=1000", "--duration=200ms")
    assert 150 <= server["messages"] <= 200
    assert client["latency"]["count"] == server["messages"]
    assert sum(count for _, count in client["latency"]["buckets"]) == server["messages"]


def test_paced_charges_a_stall_to_every_message_that_it_held_up(bench, meddle):
    env = {"LD_PRELOAD": str(meddle), "MEDDLE_STALL_AT": "10", "MEDDLE_STALL_MS": "150"}
    options = ("--workload=paced", "--rate=1000", "--duration=200ms", "--warmup=0")
    client, _ = measured(bench, *options, env=env)
    assert client["latency"]["p50_ns"] > 20e6


def test_idle_under_epoll_hardly_reads_and_under_spin_never_stops(bench):
    reads = {
        wait: measured(bench, "--workload=idle", f"--wait={wait}")[1]["queues"]["cq_reads"]
        for wait in ("epoll", "spin")
    }
    assert reads["epoll"] < 20 < 1000 < reads["spin"]


@pytest.mark.alone
def test_a_longer_stream_allocates_no_more_and_reads_no_clock_per_message(bench, tmp_path):
    env = {"LD_PRELOAD": str(compile_c("census", tmp_path, "-shared", "-fPIC"))}
    seen = []
    for duration in ("10ms", "400ms"):
        client, _ = run_two_ranks(
            bench, "--wait=spin", "--warmup=0", f"--duration={duration}", env=env
        )
        seen.append([client.record["sent"], *map(int, client.stderr.split()[-2:])])
    messages, allocations, clock_reads = (long - short for short, long in zip(*seen, strict=True))
    assert allocations < 10 < messages / 100
    assert 0 < clock_reads < messages / 4


@needs_tracepoints
@pytest.mark.full
@pytest.mark.parametrize("method", ["perf", "libc"])
def test_syscall_counts_agree_with_perf_stat_on_the_same_window(bench, tmp_path, method):
    fifos = [tmp_path / "control", tmp_path / "ack"]
    for fifo in fifos:
        os.mkfifo(fifo)
    pair, table = ",".join(map(str, fifos)), tmp_path / "perf.csv"
    perf = ["perf", "stat", "-x,", "-o", table, "-D", "-1", f"--control=fifo:{pair}"]
    perf += [
        "-e",
        "syscalls:sys_enter_*",
        "--",
        "env",
        f"LD_PRELOAD={bench.parent}/libfabdiff-tap.so",
    ]
    # perf also sees the meters read their counters, which only enough messages make negligible.
    for duration in ("500ms", "3s", "20s"):
        client, _ = measured(
            bench,
            "--workload=pingpong",
            f"--duration={duration}",
            "--timeout=60s",  # perf can take long to open and close 360 tracepoints
            client_prefix=perf,
            client_options=["--counting", f"--syscalls={method}", f"--perf-control={pair}"],
        )
        if client["sent"] > 3000:
            break
    ours = client["meters"]["syscalls"]
    theirs = re.findall(r"^(\d+),,syscalls:sys_enter_(\w+)", table.read_text(), re.M)
    frequent = {name: int(count) for count, name in theirs if int(count) > 100}
    assert ours["method"] == method
    assert len(frequent) >= 3
    assert ours["counts"] == pytest.approx(frequent, rel=0.02)


def test_a_meter_that_cannot_count_is_null_with_a_reason(bench):
    client, _ = measured(bench, "--counting", "--syscalls=libc")
    assert client["meters"]["syscalls"]["counts"] is None
    assert "LD_PRELOAD" in client["meters"]["syscalls"]["reason"]


def test_replies_that_only_the_server_corrupts_fail_a_timing_trial(bench, meddle):
    env = {"LD_PRELOAD": str(meddle), "MEDDLE_ZERO_AT": "1", "MEDDLE_ZERO_UNTIL": str(10**9)}
    spared = ("env", "-u", "LD_PRELOAD")
    client, _ = run_two_ranks(bench, "--workload=pingpong", env=env, client_prefix=spared)
    assert client.record.get("failure") == "corrupt_payload"


def test_a_corrupted_payload_fails_the_trial(bench, meddle):
    _, server = run_two_ranks(bench, env={"LD_PRELOAD": str(meddle), "MEDDLE_CORRUPT": "1"})
    assert server.returncode == 3
    assert "corrupted at byte 63" in server.record["reason"]


@pytest.mark.parametrize("option", ["--eq=off", "--eq=spin", "--raw"])
def test_a_client_that_hears_late_of_the_end_does_not_see_the_server_close(bench, spy, option):
    late = ("env", f"LD_PRELOAD={spy}", "SPY_HIDES_CONTROL=1")
    ends = run_two_ranks(bench, option, "--duration=5ms", "--warmup=0", client_prefix=late)
    assert [end.record.get("reason") or end.record["status"] for end in ends] == ["ok", "ok"]


def test_peers_with_different_options_refuse_each_other(bench):
    client, _ = run_two_ranks(bench, client_options=["--size=128"])
    assert "size=128 and the other size=64" in client.record["reason"]


def test_the_server_admits_only_the_peer_with_its_token(bench):
    env = {"FABDIFF_TOKEN": "right"}
    server, address = start_server(bench, "--duration=10ms", env=env)
    host, port = address.split(":")
    argv = [bench, f"--connect={address}", "--duration=10ms"]
    with socket.create_connection((host, int(port))):  # says nothing, and must hold up no one
        assert finish(start_rank(argv, {"FABDIFF_TOKEN": "wrong"})).returncode == 3
        assert finish(start_rank(argv, env)).returncode == 0
    assert finish(server).returncode == 0


def test_a_server_that_no_one_calls_gives_up(bench):
    ended = finish(start_server(bench, "--duration=1ms", "--timeout=500ms")[0])
    assert ended.returncode == 3
    assert "waiting for the peer" in ended.record["reason"]


@pytest.mark.parametrize("option", ["--size=4x", "--wait=epol", "--nonsense", "--cpus=a", "--eq"])
def test_bad_options_exit_2_and_name_the_option(bench, option):
    ended = finish(start_rank([bench, "--listen=127.0.0.1:0", option]))
    assert ended.returncode == 2
    assert option.split("=")[0] in ended.stderr


@pytest.mark.parametrize("workload", TIMED_WORKLOADS)
def test_every_workload_is_clean_under_asan_and_ubsan(sanitized, workload):
    leaks = DATA / "lsan.supp"
    env = {"LSAN_OPTIONS": f"suppressions={leaks}:print_suppressions=0"}
    endpoint = "--endpoint=rdm" if WORKLOADS[workload].prefers_rdm else "--eq=epoll"
    client, server = measured(
        sanitized, f"--workload={workload}", endpoint, "--counting", "--ranks=2", env=env
    )
    assert ranks_did_work(client, server, workload)


@pytest.mark.parametrize("seed", [1, 3, 7])
def test_scenarios_are_clean_under_asan_and_ubsan(sanitized, seed):
    env = {
        "LSAN_OPTIONS": f"suppressions={DATA / 'lsan.supp'}:print_suppressions=0",
        # What is in quarantine would count as a leak.
        "ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0",
    }
    records = measured(sanitized, "--workload=scenario", f"--seed={seed}", "--ranks=2", env=env)
    assert [record["status"] for record in records] == ["ok", "ok"]
