"""Versions that take turns: what each trial counts, what must not hide, and who gets the blame."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from fabdiff.model.trial import TROUBLE
from support.running import ENDLESS, ranks_of, start_rank, trials_in

PINGPONG = ("--workload=pingpong", "--counting=off")


def next_message(rank):
    return json.loads(next(filter(str.strip, rank.stdout)))


def test_all_versions_take_turns_and_each_start_is_one_trial(fabdiff, plain, out):
    flags = ("--workload=pingpong", "--size=8,1m", "--trials=2", *ENDLESS, "--out", out)
    result = fabdiff.brief_result(plain, plain, fabdiff.version("2.6.0"), *flags)
    assert [(c["turns"], c["metrics"]["msgs_per_s"]["pairs"]) for c in result["cells"]] == [
        (True, 2)
    ] * 4
    for trial in trials_in(out):
        client, server = trial["client"], trial["server"]
        assert client["turns"]["count"] == server["turns"]["count"] >= 1
        assert client["sent"] == server["messages"] >= client["turns"]["count"]
        assert client["turns"]["waited_ns"] > 0


@pytest.mark.parametrize("workload", ["tagged", "tagged-pingpong"])
def test_no_turn_is_timed_while_a_control_message_is_on_its_way(bench, spy, workload):
    env = {"LD_PRELOAD": str(spy), "SPY_SLOWS_CONTROL": "1"}
    options = ("--protocol=2", "--turns", "--provider=shm", "--endpoint=rdm", "--wait=yield")
    options += (f"--workload={workload}", "--duration=2ms", "--warmup=0")
    server = start_rank([bench, "--listen=127.0.0.1:0", *options], env)
    address = f"127.0.0.1:{next_message(server)['port']}"
    client = start_rank([bench, f"--connect={address}", *options], env, stdin=subprocess.PIPE)
    logs = [client.communicate(f"secret 1 {next_message(client)['slot']}\n")[1]]
    logs.append(server.communicate()[1])
    assert (client.returncode, server.returncode) == (0, 0), logs

    def times(log, name):
        return [call["ns"] for call in map(json.loads, log.splitlines()) if call["call"] == name]

    for own, other in (logs, reversed(logs)):
        marks = times(own, "meter")
        turns = list(zip(marks[::2], marks[1::2], strict=True))
        arrivals = times(other, "control")
        assert len(arrivals) > len(turns) > 0
        assert not [ns for ns in arrivals for start, end in turns if start < ns < end]


def test_the_report_says_which_way_each_cell_was_measured(fabdiff, plain, out):
    flags = ("--workload=stream,idle,overrun", "--duration=20ms", "--trials=1", *ENDLESS)
    text = fabdiff.compare_briefly(plain, plain, *flags, "--out", out).stdout
    ways = {
        line.partition(",")[0]: line.rpartition("(")[2]
        for line in text.splitlines()
        if " B" in line
    }
    assert ways.items() >= {"stream": "in turns)", "idle": "separate starts)"}.items()
    assert ways["overrun"] == "separate starts)"


def test_turns_can_be_switched_off(fabdiff, plain, out):
    result = fabdiff.brief_result(plain, plain, "--turns=OFF", "--trials=1", "--out", out)
    assert not result["cells"][0]["turns"]
    assert "overall_msgs_per_s" not in result["cells"][0]["metrics"]
    assert not any("turns" in trial["client"] for trial in trials_in(out))


@pytest.mark.skipif(
    os.geteuid() != 0 or not Path("/sys/kernel/tracing/events").is_dir(), reason="needs tracefs"
)
def test_a_meter_counts_only_its_own_versions_timed_turns(fabdiff, meddled, out):
    event = "syscalls:sys_enter_getppid"
    versions = {meddled(getppids=1): 1, meddled(getppids=3): 3}
    fabdiff.compare_briefly(*versions, *PINGPONG, f"--event={event}", "--trials=1", "--out", out)
    for trial in trials_in(out):
        client = trial["client"]
        count, *_ = client["meters"]["process_events"]["events"][event]["window"]
        assert count == versions[trial["side"]] * client["sent"] > 0


@pytest.mark.alone
def test_a_library_that_stalls_is_worse_though_its_median_is_perfect(fabdiff, meddled, out):
    versions = meddled(delay_ns=0), meddled(stall_every=400, stall_ms=20)
    flags = (*PINGPONG, "--wait=spin", "--margin=50%", "--out", out)
    result = fabdiff.json("compare", *versions, *flags, expect=1)
    (cell,) = result["cells"]
    assert cell["turns"]
    assert cell["metrics"]["latency_p50_us"]["verdict"] != "worse"
    assert cell["metrics"]["overall_msgs_per_s"]["verdict"] == "worse"
    assert cell["why"][0]["kind"] == "stalls"
    assert "the largest loss is overall_msgs_per_s" in result["headline"]


@pytest.mark.alone
@pytest.mark.parametrize("wait", ["spin", "epoll"])
def test_a_version_whose_thread_spins_gets_separate_starts_and_is_worse(
    fabdiff, meddled, out, wait
):
    versions = meddled(delay_ns=0), meddled(spinning_thread=1)
    flags = (*PINGPONG, f"--wait={wait}", "--duration=50ms", "--out", out)
    (cell,) = fabdiff.json("compare", *versions, *flags, expect=1)["cells"]
    assert not cell["turns"]
    assert any(f"because {versions[1]}'s threads used" in note for note in cell["notes"])
    assert not any("turns" in trial["client"] for trial in trials_in(out))


def test_a_delay_between_two_clocks_is_not_taken_for_a_threads_work(fabdiff, plain, spy, out):
    delayed = fabdiff.version("delayed-clock", plain, LD_PRELOAD=spy, SPY_DELAYS_CLOCK=1)
    flags = (*PINGPONG, "--provider=shm", "--wait=spin", "--trials=1", "--out", out)
    (cell,) = fabdiff.brief_result(plain, delayed, *flags)["cells"]
    assert cell["turns"]
    for trial in trials_in(out):
        assert [rank["turns"]["helpers_waiting_ns"] for rank in ranks_of(trial)] == [0, 0]


@pytest.mark.parametrize("turns", ["on", "off"])
def test_a_long_trial_gives_the_rate_of_its_end(fabdiff, meddled, out, turns):
    versions = meddled(delay_ns=0), meddled(healthy_sends=2000, delay_ns=1_000_000)
    flags = ("--gate=late_msgs_per_s", f"--turns={turns}", "--set=window=1", "--counting=off")
    flags += ("--duration=20ms", "--trials=1", "--out", out)
    (cell,) = fabdiff.brief_result(*versions, *flags)["cells"]
    # Each late send takes a millisecond, and the early ones would lift the whole above that.
    assert 0 < cell["metrics"]["late_msgs_per_s"]["new"] <= 1010


def test_extra_syscalls_in_a_ping_pong_are_worse_by_default(fabdiff, meddled, out):
    versions = meddled(delay_ns=0), meddled(getppids=3)
    flags = ("--workload=pingpong", "--long=off", "--out", out)
    (cell,) = fabdiff.json("compare", *versions, *flags, expect=1)["cells"]
    assert cell["metrics"]["syscalls_per_msg"]["verdict"] == "worse"


@pytest.mark.parametrize(("fault", "failure"), [("crash_at", "crash"), ("hang_at", "hang")])
def test_a_fault_in_a_turn_fails_that_version_alone(fabdiff, plain, meddled, out, fault, failure):
    flags = (*PINGPONG, "--warmup=0", "--duration=200ms", "--timeout=1s", "--trials=2")
    versions = plain, meddled(**{fault: 40}), plain
    broken, spared = fabdiff.json("compare", *versions, *flags, "--out", out, expect=3)["cells"]
    assert (broken["verdict"], broken["failure"]) == ("failed", failure)
    assert (spared["failure"], spared["metrics"]["latency_p50_us"]["pairs"]) == (None, 2)
    assert spared["turns"]


def test_only_counters_of_trouble_stand_in_the_way_of_turns():
    labels = ["hw:ack_deferred", "hw:rcvd_rnr_err", "port:port_rcv_errors", "hw:sent_pkts"]
    assert list(filter(TROUBLE.search, labels)) == ["hw:rcvd_rnr_err", "port:port_rcv_errors"]
