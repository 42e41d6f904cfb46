"""Real verbs, on Soft-RoCE in the QEMU lab."""

import os
import signal

import pytest

from fabdiff.launch.lab import can_use_kvm
from fabdiff.matrix.workloads import WORKLOADS
from support import count_trials, descendants, is_running, trials_in, wait_for

VERBS = ("--on=lab", "--provider=verbs")
ONCE = ("--trials=1", "--counting=off", "--duration=100ms")


@pytest.fixture(scope="module")
def sweep(fabdiff, tmp_path_factory):
    """One boot: every workload, spinning and sleeping, on three releases and the oldest API."""
    run = tmp_path_factory.mktemp("sweep") / "run"
    names = [fabdiff.version(name) for name in ("1.11.0", "system", "2.6.0")]
    names.append(fabdiff.version("old-api", "system", "--api=1.4"))
    flags = (f"--workload={','.join(WORKLOADS)}", "--wait=spin,epoll", "--set=cq_data=off,on")
    return run, fabdiff.json("compare", *names, *VERBS, *flags, *ONCE, "--out", run, expect=(0, 3))


@pytest.mark.parametrize("workload", WORKLOADS)
def test_every_workload_runs_on_verbs(sweep, workload):
    run, result = sweep
    ids = {cell["id"] for cell in result["cells"] if cell["cell"]["workload"] == workload}
    trials = [trial for trial in trials_in(run) if trial["cell"] in ids]
    assert len(trials) == 4 * len(ids) >= 8
    for trial in trials:
        assert trial["status"] == "ok", trial
        assert trial["client"]["info"]["provider"].startswith("verbs")
        assert trial["client"]["messages"] + trial["server"]["messages"] > 0


def test_all_versions_use_the_nodes_rdma_core_and_the_api_that_was_asked_for(sweep):
    peers = {trial["side"]: trial["client"] for trial in trials_in(sweep[0])}
    assert len({peer["library"]["libibverbs"] for peer in peers.values()}) == 1
    assert peers["old-api"]["info"]["api"] == "1.4"


def test_the_nic_is_recorded_and_times_are_marked_as_emulated(fabdiff, sweep):
    run, result = sweep
    nic = result["hosts"][0]["peer_nics"]["server"]
    assert nic.items() >= {"device": "rxe0", "link_layer": "Ethernet", "mtu": 1500}.items()
    assert nic["gid"].endswith("ffff:c000:0201")
    metrics = result["cells"][0]["metrics"]
    assert (metrics["msgs_per_s"]["emulated"], metrics["msgs_per_s"]["margin"]) == (True, 2)
    assert (metrics["wakeups_per_msg"]["emulated"], metrics["wakeups_per_msg"]["margin"]) == (
        False,
        0.05,
    )
    assert "msgs_per_s (emulated)" in fabdiff("report", run).stdout
    assert "(emulated times)" in next(run.glob("charts/*.svg")).read_text()


@pytest.fixture(scope="module")
def rnr_cell(fabdiff, tmp_path_factory):
    base = fabdiff.version("system")
    new = fabdiff.version("rnr-0", base, FI_VERBS_MIN_RNR_TIMER=0)
    flags = ("--workload=overrun", "--gate=msgs_per_s", "--counting=off", "--budget=5m")
    run = tmp_path_factory.mktemp("rnr") / "run"
    return fabdiff.json("compare", base, new, *VERBS, *flags, "--out", run, expect=1)["cells"][0]


def test_the_longest_rnr_timer_is_over_ten_times_worse_in_overrun(rnr_cell):
    assert rnr_cell["verdict"] == "worse"
    assert rnr_cell["metrics"]["msgs_per_s"]["ratio"] < 0.1


@pytest.mark.parametrize("victim", ["qemu", pytest.param("harness", marks=pytest.mark.full)])
def test_a_lab_that_dies_keeps_its_trials_and_leaves_no_qemu(fabdiff, plain, out, victim):
    flags = ("--gate=wakeups_per_msg", "--margin=0%", "--trials=1000", "--counting=off")
    with fabdiff.start("compare", plain, plain, *VERBS, *flags, "--out", out) as harness:
        try:
            wait_for(lambda: count_trials(out) >= 2 or harness.poll() is not None, 300)
            (qemu,) = descendants(harness.pid)
            os.kill(qemu if victim == "qemu" else harness.pid, signal.SIGKILL)
            _, err = harness.communicate()
        finally:
            harness.kill()
    wait_for(lambda: not is_running(qemu))
    assert [trial["status"] for trial in trials_in(out)[:2]] == ["ok", "ok"]
    if victim == "qemu":
        assert harness.returncode == 3
        assert "the lab was lost" in err
        assert "--resume" in err


def test_a_lab_that_cannot_boot_says_why(fabdiff, plain, sweep, out):
    (kernel,) = fabdiff.home.glob("cache/lab-*/vmlinuz")
    saved = kernel.rename(kernel.with_suffix(".saved"))
    kernel.write_text("not a kernel")
    try:
        message = fabdiff("compare", plain, plain, *VERBS, "--out", out, expect=3).stderr
    finally:
        saved.replace(kernel)
    assert "the lab did not start" in message
    assert f"delete {kernel.parent}" in message
    assert not out.exists()


def test_a_machine_without_qemu_is_told_what_to_install(fabdiff, plain, tmp_path):
    message = fabdiff.refuses("compare", plain, plain, *VERBS, env={"PATH": str(tmp_path)})
    assert "Install qemu-system-x86" in message


def test_kvm_is_used_only_where_the_cpu_can_virtualise(tmp_path):
    device = tmp_path / "kvm"
    assert not can_use_kvm("flags\t: fpu svm", device)
    device.touch()
    assert can_use_kvm("flags\t: fpu vmx sse", device)
    assert not can_use_kvm("flags\t: fpu svm_lock hypervisor", device)


@pytest.mark.full
@pytest.mark.parametrize(
    "axes",
    [
        ["--wait=yield,hybrid,poll,sread", "--eq=off,epoll,spin"],
        ["--set=inject=off,on", "--set=completion=all,selective", "--set=cq=shared,split"],
        ["--workload=stream,read,write", "--size=1,4k,256k", "--set=batch=1"],
        ["--provider=verbs+rxm", "--workload=stream,pingpong,read,write", "--wait=spin"],
    ],
    ids=["waits", "send-modes", "sizes", "rxm"],
)
def test_the_other_axes_run_on_verbs(fabdiff, out, axes):
    names = [fabdiff.version(name) for name in ("1.11.0", "system", "2.6.0")]
    fabdiff("compare", *names, *VERBS, *axes, *ONCE, "--out", out)
    assert {trial["status"] for trial in trials_in(out)} == {"ok"}
