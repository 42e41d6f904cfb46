"""Matching, many peers and the rest of the API: that each workload measures what it says."""

import json
import os
from pathlib import Path

import pytest

from support.running import (
    BRIEF,
    DATA,
    LEAVE_A_REGION,
    ON_RDM,
    did_work,
    ranks_of,
    run_two_ranks,
    start_rank,
    start_server,
    trials_in,
)

ONCE = ("--trials=1", "--counting=off", "--turns=off", *BRIEF)
SHM = ("--provider=shm", "--endpoint=rdm", "--wait=yield")
TCP_RDM = ("--provider=tcp", "--endpoint=rdm", "--wait=yield")


@pytest.fixture
def measure(fabdiff, plain, out):
    """Each cell's figures and one of its trials, in the order of the axes' values."""

    def run(*flags, new=plain):
        cells = fabdiff.brief_result(plain, new, *ONCE, *flags, "--out", out)["cells"]
        trials = {trial["cell"]: trial for trial in trials_in(out)}
        return [({n: m["new"] for n, m in c["metrics"].items()}, trials[c["id"]]) for c in cells]

    return run


@pytest.fixture
def calls(bench, spy):
    """Run one trial on shm, and list the calls that the client and the server made."""

    def run(*options):
        ends = run_two_ranks(
            bench, *SHM, "--duration=5ms", "--warmup=0", *options, env={"LD_PRELOAD": str(spy)}
        )
        assert [end.returncode for end in ends] == [0, 0], [end.record for end in ends]
        lines = ([x for x in end.stderr.splitlines() if x.startswith("{")] for end in ends)
        return [list(map(json.loads, of_rank)) for of_rank in lines]

    return run


@pytest.fixture
def spoilt_atomics(bench, spy):
    """Run one trial on shm whose atomics give wrong results."""

    def run(*options):
        env = {"LD_PRELOAD": str(spy), "SPY_SPOILS_ATOMICS": "1"}
        return run_two_ranks(bench, *SHM, "--workload=atomic", "--size=8", *options, env=env)

    return run


def named(calls, name):
    return [call for call in calls if call["call"] == name]


@pytest.mark.parametrize("provider", ["shm", "tcp"])
def test_each_runs_in_turns_and_with_every_payload_checked(fabdiff, plain, out, provider):
    flags = (f"--provider={provider}", f"--workload={','.join(ON_RDM)}", "--wait=yield")
    flags += ("--set=addresses=1",)
    new = fabdiff.version("2.6.0")
    fabdiff.compare_briefly(plain, new, *flags, "--trials=1", "--duration=5ms", "--out", out)
    trials = trials_in(out)
    assert [trial["status"] for trial in trials] == ["ok"] * 4 * len(ON_RDM)
    assert all(did_work(trial) for trial in trials)


@pytest.mark.skipif(os.geteuid() != 0, reason="an event of a whole CPU needs root")
def test_no_meter_sleeps_between_the_warm_up_and_the_window(calls):
    meters = ("--counter=packets=/sys/class/net/lo/statistics/tx_packets", "--event=clock;0;;1;0")
    client, _ = calls("--workload=tagged-pingpong", "--warmup=5ms", *meters)
    for_the_idle_baseline, after_the_window = (call["length"] for call in named(client, "sleep"))
    sends = named(client, "tsend")
    verifying = [send for send in sends if send["ns"] < named(client, "sleep")[0]["ns"]]
    assert len([send for send in verifying if send["length"] == 64]) == 1
    assert after_the_window > for_the_idle_baseline


def test_unexpected_posts_no_receive_until_the_whole_round_has_been_sent(calls):
    client, server = calls("--workload=unexpected", "--depth=5")
    sends = [call for call in named(client, "tsend") if call["tag"] > 1][:5]
    receives = [call for call in named(server, "trecv") if call["tag"] > 1][:5]
    assert [call["tag"] for call in receives] == [call["tag"] for call in sends]
    assert len({call["tag"] for call in sends}) == 5
    assert max(call["ns"] for call in sends) < min(call["ns"] for call in receives)


def test_reorder_receives_the_last_tag_first(calls):
    client, server = calls("--workload=reorder", "--depth=5")
    sent = [call["tag"] for call in named(client, "tsend") if call["tag"] > 1][:5]
    assert [call["tag"] for call in named(server, "trecv") if call["tag"] > 1][:5] == sent[::-1]


def test_more_large_messages_than_the_send_queue_holds_are_unsupported(fabdiff, plain, out):
    # shm's queues hold 1,024, and a small send leaves them at once.
    flags = ("--workload=unexpected,reorder", "--set=depth=1000,1100", "--size=64,8k", "--out", out)
    cells = fabdiff.json("compare", plain, plain, *SHM, *ONCE, *flags, expect=(3, 4))["cells"]
    refused = [cell for cell in cells if cell["metrics"]["msgs_per_s"]["new"] is None]
    assert [(one["cell"]["depth"], one["cell"]["size"]) for one in refused] == [(1100, 8192)] * 2
    for cell in refused:
        assert (cell["verdict"], "needs queues of 1101" in cell["reason"]) == ("unsupported", True)


@pytest.mark.parametrize(("unmatched", "standing"), [("receives", [0, 9]), ("messages", [9, 0])])
def test_a_backlog_is_posted_once_and_never_matched(calls, unmatched, standing):
    client, server = calls("--workload=backlog", "--depth=9", f"--unmatched={unmatched}")
    posts = named(client, "tsend"), named(server, "trecv")
    assert [sum(call["tag"] > 1 for call in of_rank) for of_rank in posts] == standing


@pytest.mark.parametrize("directed", ["off", "on"])
def test_only_directed_receives_name_their_source(calls, directed):
    _, server = calls("--workload=tagged-pingpong", f"--directed={directed}")
    assert {call["any_source"] for call in named(server, "trecv")} == {directed == "off"}


@pytest.mark.parametrize("buffers", [1, 7])
def test_sends_and_receives_rotate_through_the_buffers(calls, buffers):
    client, server = calls("--workload=tagged", "--window=4", f"--buffers={buffers}")
    payloads = [call for call in named(client, "tsend") if call["length"] == 64]
    assert len({call["buffer"] for call in payloads}) == buffers
    assert len({call["buffer"] for call in named(server, "trecv")}) == buffers


def test_iovs_cut_a_message_into_that_many_pieces(calls):
    client, server = calls("--workload=iov", "--iovs=3", "--size=100")
    for pieces in (named(client, "sendv"), named(server, "recvv")):
        assert {(call["pieces"], call["length"]) for call in pieces} == {(3, 100)}


def test_the_cq_is_opened_with_the_size_that_was_asked_for(calls):
    for of_rank in calls("--workload=tagged", "--cq-size=3"):
        assert [call["length"] for call in named(of_rank, "cq_open")] == [3]


def test_av_inserts_and_removes_distinct_addresses(calls):
    client, _ = calls("--workload=av", "--addresses=6", "--provider=sockets")
    first = [call for call in client if call["call"].startswith("av_")][1:13]
    assert [call["call"] for call in first] == ["av_insert"] * 6 + ["av_remove"] * 6
    assert len({call["tag"] for call in first[6:]}) == 6


def test_each_client_of_churn_is_a_new_endpoint_whose_address_is_removed(calls):
    client, server = calls("--workload=churn")
    visits = len(named(client, "endpoint")) - 1
    assert len(named(server, "av_insert")) - 1 == len(named(server, "av_remove")) == visits > 0
    assert len(named(server, "endpoint")) == 1


def test_fanin_on_rdm_leads_many_endpoints_into_one(calls):
    client, server = calls("--workload=fanin", "--connections=3")
    assert [len(named(of_rank, "endpoint")) for of_rank in (client, server)] == [4, 1]


@pytest.mark.parametrize(("policy", "domains"), [("own", 1), ("domains", 4)])
def test_contend_can_give_each_thread_a_domain(calls, policy, domains):
    _, server = calls("--workload=contend", "--threads=3", f"--policy={policy}")
    assert len(named(server, "domain")) == domains


def test_an_atomic_that_adds_twice_fails_the_trial(spoilt_atomics):
    _, server = spoilt_atomics()
    assert server.record["failure"] == "corrupt_payload"


def test_an_atomic_that_fetches_a_wrong_word_fails_the_trial(spoilt_atomics):
    client, _ = spoilt_atomics("--fetch=on")
    assert client.record.get("failure") == "corrupt_payload"


@pytest.mark.parametrize("workload", ["unexpected", "reorder"])
def test_unexpected_messages_that_complete_with_no_data_fail_a_timing_trial(bench, spy, workload):
    env = {"LD_PRELOAD": str(spy), "SPY_DISCARDS_LANES": "1"}
    _, server = run_two_ranks(bench, *SHM, f"--workload={workload}", env=env)
    assert server.record.get("failure") == "corrupt_payload"


@pytest.mark.parametrize(("flags", "bad_send"), [((), 3), (("--counting",), 20)])
def test_a_bad_payload_in_a_multirecv_buffer_fails_the_trial(bench, spy, flags, bad_send):
    env = {"LD_PRELOAD": str(spy), "SPY_ZEROES_SEND": str(bad_send)}
    flags = ("--workload=multirecv", "--window=4", "--duration=300ms", *flags)
    _, server = run_two_ranks(bench, *SHM, *flags, env=env)
    assert server.record.get("failure") == "corrupt_payload"


def test_counted_writes_leave_the_cq_alone(measure):
    ((_, trial),) = measure(*SHM, "--workload=counter")
    assert trial["client"]["queues"]["completions"] <= 2 < 32 <= trial["client"]["messages"]


def test_multirecv_lands_two_bursts_in_each_buffer_on_1_22_and_on_2_6(fabdiff, measure, out):
    flags = ("--provider=shm,tcp,tcp+rxm", "--endpoint=rdm", "--wait=yield", "--window=4")
    measure(*flags, "--workload=multirecv", new=fabdiff.version("2.6.0"))
    servers = [trial["server"] for trial in trials_in(out)]
    assert len(servers) == 6
    for server in servers:
        assert server["figures"]["buffers_posted"] == pytest.approx(server["messages"] / 8, abs=2)
        assert server["messages"] > 0


def test_duplex_moves_whole_windows_both_ways(measure):
    ((_, trial),) = measure(*TCP_RDM, "--workload=duplex", "--window=10")
    counts = {record[count] for record in ranks_of(trial) for count in ("sent", "messages")}
    assert len(counts) == 1
    assert counts.pop() % 10 == 0


def test_empty_messages_are_counted_and_carry_no_bytes(measure):
    for figures, trial in measure(*TCP_RDM, "--workload=tagged-pingpong,tagged", "--size=0"):
        assert trial["server"]["messages"] == trial["client"]["sent"] > 0
        assert (trial["server"]["bytes"], figures["gbit_per_s"]) == (0, 0)


def test_in_alltoall_every_rank_hears_from_every_other_in_each_round(measure):
    flags = ("--workload=alltoall", "--ranks=5", "--set=insert=early,late", "--set=directed=on")
    for _, trial in measure(*SHM, *flags):
        rounds = [record["messages"] / 4 for record in ranks_of(trial)]
        assert len(rounds) == 5
        assert max(rounds) - 2 <= min(rounds) >= 1


def test_on_rxm_a_send_tells_of_a_dead_peer_but_not_of_a_frozen_one(measure):
    flags = ("--provider=tcp+rxm", "--workload=failover", "--set=fault=kill,freeze")
    killed, frozen = measure(*flags, "--duration=900ms", "--gate=noticed_share")
    assert (killed[0]["noticed_share"] > 0, frozen[0]["noticed_share"]) == (True, 0)


def test_killed_victims_leave_no_shared_memory_behind(bench):
    before = set(Path("/dev/shm").iterdir())
    client, _ = run_two_ranks(bench, *SHM, "--workload=failover", "--duration=30ms")
    assert client.record["figures"]["cycles"] >= 3
    owners = (path.name.partition(":")[0] for path in set(Path("/dev/shm").iterdir()) - before)
    assert [pid for pid in owners if pid.isdigit() and not Path("/proc", pid).exists()] == []


def test_ranks_that_fail_leave_no_shared_memory_behind(spoilt_atomics):
    for rank in spoilt_atomics():
        assert rank.returncode
        assert not list(Path("/dev/shm").glob(f"{rank.pid}:*"))


def test_a_region_that_an_earlier_process_of_the_same_id_left_fails_no_rank(bench):
    prefix = ("sh", "-c", f'{LEAVE_A_REGION} && exec "$@"', "sh")
    client, server = run_two_ranks(bench, *SHM, client_prefix=prefix)
    assert (client.record["status"], server.record["status"]) == ("ok", "ok"), client.record


def test_memory_and_start_up_show_what_a_library_adds(fabdiff, plain, meddled, out):
    new = meddled(hoard_bytes=50 << 20, leak_bytes=10_000, opening_ms=200)
    flags = ("--workload=pingpong", *ONCE, "--out", out)
    (cell,) = fabdiff.brief_result(plain, new, *flags)["cells"]
    base, now = ({n: m[which] for n, m in cell["metrics"].items()} for which in ("base", "new"))
    trial = next(one for one in trials_in(out) if one["side"] == new)
    leaked = 10_000 * trial["client"]["sent"]
    assert now["rss_growth_bytes"] == pytest.approx(leaked, rel=0.05, abs=2**19)
    assert now["rss_bytes"] - base["rss_bytes"] > (49 << 20) + 0.9 * leaked
    parts = [value for name, value in now.items() if name.startswith("startup_")][1:]
    assert sum(parts) == pytest.approx(now["startup_ms"])
    assert now["startup_open_ms"] >= 200


def test_the_traffic_timeout_also_ends_a_hang_in_closing(bench):
    """rxd never returns from closing an address vector whose entries were removed and reused."""
    rxd = ("--provider=udp;ofi_rxd", "--endpoint=rdm", "--wait=yield", "--workload=av")
    options = (*rxd, "--duration=50ms", "--timeout=60m", "--traffic-timeout=3s")
    server, address = start_server(bench, *options)
    client = start_rank([bench, f"--connect={address}", *options])
    measured, closing = map(json.loads, client.communicate()[0].splitlines())
    server.communicate()
    assert (measured["status"], closing["reason"]) == ("ok", "hung while closing the fabric")


def test_an_applications_hints_reach_the_provider_and_choose_it(measure, tmp_path):
    (hints := tmp_path / "my hints.toml").write_bytes(
        b'\xef\xbb\xbfapi = "1.9"\r\n[fabric_attr]\r\nprov_name = "SHM"\r\n'
        b'[domain_attr]\r\nthreading = "fi_thread_safe"\r\n[tx_attr]\r\nsize = "128"\r\n'
    )
    ((_, trial),) = measure("--hints", hints)
    wanted = {"provider": "shm", "threading": "FI_THREAD_SAFE", "api": "1.9"}
    assert trial["client"]["info"].items() >= wanted.items()


def test_hints_that_a_provider_refuses_get_their_cure(fabdiff, plain, out):
    flags = ("--hints", DATA / "shm-remote-comm.toml", *ONCE, "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *flags, expect=3)["cells"]
    assert "drop FI_REMOTE_COMM from caps" in cell["reason"]


@pytest.mark.parametrize(
    ("text", "words"),
    [('cap = "FI_MSG"', 'Did you mean "caps"?'), ('caps = "FI_MSSG"', 'no value "FI_MSSG"')],
)
def test_bad_hints_are_refused_before_any_trial(fabdiff, plain, out, tmp_path, text, words):
    (hints := tmp_path / "hints.toml").write_text(text)
    assert words in fabdiff.refuses("compare", plain, plain, "--hints", hints, "--out", out)
    assert not out.exists()
