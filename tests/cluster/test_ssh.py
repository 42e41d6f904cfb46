"""`--on ssh:A,B` between two network namespaces."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from fabdiff.nodes.agent import Node, NodeCommand
from support.cluster import CONTROL, FABRIC, NODES, open_cluster
from support.programs import ONCE
from support.running import (
    BRIEF,
    ENDLESS,
    KEPT,
    TOO_FEW_PAIRS,
    Fabdiff,
    count_trials,
    descendants,
    is_running,
    trials_in,
    wait_for,
)

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root"),
    pytest.mark.heavy,
]
ON = f"--on=ssh:{','.join(NODES)}"


@pytest.fixture
def cluster(tmp_path_factory):
    with open_cluster(tmp_path_factory.mktemp("cluster"), hidden=KEPT) as cluster:
        yield cluster


@pytest.fixture
def head(fabdiff, cluster):
    """fabdiff, run on the first node."""
    head = Fabdiff(fabdiff.home, [*cluster.inside(NODES[0]), *fabdiff.program])
    head.env["FABDIFF_SSH"] = cluster.ssh
    return head


def fabric_bytes(cluster):
    argv = [*cluster.inside(NODES[1]), "cat", "/sys/class/net/fabric/statistics/rx_bytes"]
    return int(subprocess.run(argv, capture_output=True, check=True).stdout)


def test_two_nodes_compare_over_one_connection_each(head, cluster, plain, meddled, out):
    flags = ("--workload=pingpong", "--wait=spin", "--address=fabric", *BRIEF, "--out", out)
    result = head.json("compare", plain, meddled(delay_ns=200_000), ON, *flags, expect=1)
    assert (result["cells"][0]["verdict"], result["cells"][0]["turns"]) == ("worse", True)
    assert [cluster.log(node).count("Accepted publickey") for node in NODES] == [1, 1]
    trial = trials_in(out)[0]
    assert fabric_bytes(cluster) > trial["server"]["bytes"]
    assert trial["server"]["env"].keys() == {"FI_PROVIDER_PATH"}
    # The node that shares our files uses them in place; the other got copies, now removed.
    assert trial["client"]["library"]["libfabric"].startswith(str(KEPT))
    assert trial["server"]["library"]["libfabric"].startswith(str(cluster.scratch(NODES[1])))
    assert not [path for node in NODES for path in cluster.scratch(node).iterdir()]


def test_a_sweep_runs_between_two_nodes(head, cluster, plain, out):
    flags = ("--size=1,2,4,8,16,32,64,128", "--trials=1", "--counting=off", "--duration=2ms")
    head.compare_briefly(plain, plain, ON, "--address=fabric", *flags, "--out", out)
    assert max(trial.get("earlier_trials", 0) for trial in trials_in(out)) == 6
    assert fabric_bytes(cluster) > sum(trial["server"]["bytes"] for trial in trials_in(out))


def test_addresses_can_be_given_and_one_machine_counts_as_one_host(head, cluster, plain, out):
    addresses = (f"--address={','.join(FABRIC.values())}", "--control-address=control")
    flags = ("--provider=tcp,tcp+rxm", "--trials=1", "--counting=off", *BRIEF, "--out", out)
    head.compare_briefly(plain, plain, ON, *addresses, *flags)
    assert fabric_bytes(cluster) > sum(trial["server"]["bytes"] for trial in trials_in(out)) > 0
    (host,) = json.loads((out / "run.json").read_text())["hosts"]
    assert len(set(host["peer_cpus"].values())) == min(2, len(os.sched_getaffinity(0)))


def test_a_name_that_the_server_takes_for_loopback_is_resolved_by_the_client(
    head, cluster, plain, out
):
    client, server = NODES
    cluster.own_file(server, "boot_id").write_text("another machine\n")
    cluster.own_file(server, "hosts").write_text(f"127.0.1.1 {server}\n")
    cluster.own_file(client, "hosts").write_text(f"{FABRIC[server]} {server}\n127.0.1.1 wrong\n")
    command = ("compare", plain, plain, ON, *ONCE, *BRIEF, "--out", out)

    for name, problem in (("wrong", "(127.0.1.1), which is a loopback"), ("nil", "cannot resolve")):
        message = head.refuses(*command, f"--control-address={name}")
        assert problem in message
        assert "Give --control-address" in message
    head(*command, f"--control-address={server}", expect=TOO_FEW_PAIRS)
    assert fabric_bytes(cluster) > sum(trial["server"]["bytes"] for trial in trials_in(out)) > 0


def test_the_doctor_tries_each_provider_between_nodes_and_bundles_no_name(
    head, cluster, plain, tmp_path
):
    cluster.own_file(NODES[1], "boot_id").write_text("another machine\n")
    flags = (ON, f"--address={','.join(FABRIC.values())}", "--duration=20ms")
    bundle = tmp_path / "bundle.json"
    findings = head.json("doctor", plain, *flags, "--bundle", bundle, expect=(0, 1))["findings"]
    trials = {f["check"].split()[0]: f for f in findings if f["node"] == " and ".join(NODES)}
    assert trials.keys() >= {"tcp", "tcp;ofi_rxm", "sockets", "udp;ofi_rxd"}
    assert "shm" not in trials
    assert trials["tcp"]["text"].endswith("Gbit/s on domain fabric")
    text = bundle.read_text()
    assert len(json.loads(text)["trials"]) == len(trials)
    assert not [word for word in (*NODES, *FABRIC.values(), str(KEPT)) if word in text]


def test_a_killed_harness_leaves_nothing_on_the_nodes(head, cluster, plain, out):
    flags = (*ENDLESS, *BRIEF, "--out", out)
    with head.start("compare", plain, plain, ON, *flags) as harness:
        try:
            wait_for(lambda: count_trials(out) >= 2)
            sshd = cluster.daemons[NODES[1]].pid
            remote = wait_for(
                lambda: (found := descendants(sshd)) and "fabdiff-bench" in found.values() and found
            )
        finally:
            harness.kill()
    wait_for(lambda: not any(map(is_running, remote)))
    wait_for(lambda: not list(cluster.scratch(NODES[1]).iterdir()))


def test_a_node_that_cannot_be_reached_is_named_with_the_fix(head, cluster, plain, out):
    cluster.daemons[NODES[1]].terminate()
    cluster.daemons[NODES[1]].wait()
    message = head("compare", plain, plain, ON, "--out", out, expect=3).stderr
    assert f"connect to host {CONTROL[NODES[1]]}" in message
    assert "`ssh node-b true`" in message


@pytest.mark.parametrize("hosts", ["", "a,,c", "-oProxyCommand=id,b", "a;id,b", "a b,c"])
def test_host_names_that_could_be_commands_are_refused(fabdiff, plain, hosts):
    assert "name two hosts" in fabdiff.refuses("compare", plain, plain, f"--on=ssh:{hosts}")


def kill_a_peer(cluster, harness):
    def kill_all_that_are_loaded():
        peers = [
            p
            for p, name in descendants(cluster.daemons[NODES[1]].pid).items()
            if name == "fabdiff-bench"
        ]
        kill_each(peers)
        return len(peers) > 2

    wait_for(kill_all_that_are_loaded)
    harness.wait()
    return "SIGKILL"


def kill_sshd(cluster, harness):
    daemon = cluster.daemons[NODES[1]]
    kill_each([p for p, name in descendants(daemon.pid).items() if name.startswith("sshd")])
    harness.wait()
    return "node-b was lost"


def cut_the_link(cluster, harness):
    remote = descendants(cluster.daemons[NODES[1]].pid)
    cluster.ip(NODES[0], "link", "set", "control", "down")
    harness.wait()
    # The far side must tidy up by itself, with the link still cut.
    wait_for(
        lambda: not any(is_running(p) for p, name in remote.items() if name.startswith("fabdiff"))
    )
    cluster.ip(NODES[0], "link", "set", "control", "up")
    return "was lost"


def kill_each(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "mishap", [kill_a_peer, kill_sshd, pytest.param(cut_the_link, marks=pytest.mark.full)]
)
def test_a_mishap_fails_its_trial_with_the_cause_and_the_run_resumes(
    head, cluster, plain, out, mishap
):
    flags = (*ENDLESS, "--trials=25", "--timeout=2s")
    command = ("compare", plain, plain, ON, *flags, *BRIEF, "--out", out)
    with head.start(*command) as harness:
        try:
            wait_for(lambda: count_trials(out) >= 3)
            cause = mishap(cluster, harness)
        finally:
            harness.kill()
    before = trials_in(out)
    struck = {trial["side"] for trial in before if cause in trial.get("reason", "")}
    assert struck
    # Kills that met the base too are only listed, and those of the new version alone are suspect.
    of_kills = 0 if plain in struck else 4
    assert harness.returncode == (of_kills if mishap is kill_a_peer else 3)
    for daemon in cluster.daemons.values():
        wait_for(
            lambda pid=daemon.pid: not any("fabdiff" in name for name in descendants(pid).values())
        )
    result = head.json(*command, "--resume")
    assert trials_in(out)[: len(before)] == before
    assert result["cells"][0]["verdict"] != "failed"
    assert result["cells"][0]["metrics"]["connect_us"]["pairs"] == 25


def test_a_program_and_its_server_get_the_version_on_a_node_that_lacks_it(
    head, cluster, plain, out
):
    command = "FI_TCP_IFACE=fabric fi_pingpong -p tcp -e msg -I 100 -S 4096"
    flags = (f"--server={command}", f"--run={command} $SERVER", "--address=fabric", *ONCE)
    (cell,) = head.brief_result(plain, plain, ON, *flags, "--out", out)["cells"]
    assert (cell["cell"]["size"], cell["metrics"]["latency_us"]["pairs"]) == (4096, 1)
    assert fabric_bytes(cluster) > 3 * 100 * 4096
    assert not [path for node in NODES for path in cluster.scratch(node).iterdir()]


def test_the_agent_lets_its_children_lock_memory_up_to_the_hard_limit(bench):
    argv = ["prlimit", "--memlock=4096:65536", str(bench.with_name("fabdiff-agent"))]
    with Node(NodeCommand("a node", argv)) as node:
        node.await_agent()
        assert node.run(["sh", "-c", "ulimit -l"]).new_lines() == ["64"]
