"""Real verbs, on Soft-RoCE in the QEMU lab."""

import json
import os
import re
import shlex
import shutil
import signal

import pytest

from fabdiff.model.trial import ROLES
from fabdiff.nodes.agent import Node, NodeCommand
from fabdiff.nodes.launchers import lab
from fabdiff.nodes.launchers.lab import can_use_kvm
from support.lab import open_lab, run_perftest
from support.outputs import rows_in
from support.programs import daq
from support.running import (
    DATA,
    ON_RDM,
    ROOT,
    TIMED_WORKLOADS,
    TOO_FEW_PAIRS,
    compile_c,
    count_trials,
    descendants,
    did_work,
    is_running,
    ranks_of,
    trials_in,
    wait_for,
)

pytestmark = [pytest.mark.charts, pytest.mark.heavy]

VERBS = ("--on=lab", "--provider=verbs")
RXE_COUNTERS = "/sys/class/infiniband/rxe0/ports/1/hw_counters"
ONCE = ("--trials=1", "--counting=off", "--duration=300ms")


RAW_CELLS = """
[axes]
workload = ["stream", "read", "write", "regmr"]
cq_data = "on"
inject = "on"
"""

# Those that need rdm endpoints have tests of their own.
TWO_RANKS = [name for name in TIMED_WORKLOADS if name not in ("incast", *ON_RDM)]
ON_RXM = (*ON_RDM, "incast", "iov", "fanin", "contend", "failover")

# A start takes seconds here, so the other workloads run only with --full.
ALWAYS = ("stream", "pingpong", "read", "write", "overrun", "failover")
ALWAYS_ON_RXM = ("tagged-pingpong", "atomic", "incast")


def as_parameters(workloads, always):
    return [pytest.param(w, marks=() if w in always else pytest.mark.full) for w in workloads]


# Every workload under epoll, and two of them spinning too.
SWEEP = f"""
[axes]
workload = {TWO_RANKS}
wait = ["spin", "epoll"]
eq = ["off", "epoll"]
cq_data = ["off", "on"]
fault = ["kill", "freeze"]
connections = 4
threads = 2
suspend = "50ms"
[[exclude]]
wait = "spin"
workload = {[name for name in TWO_RANKS if name not in ("stream", "pingpong")]}
[[exclude]]
eq = "epoll"
workload = {[name for name in TWO_RANKS if name not in ("connect", "failover")]}
[[exclude]]
eq = "off"
workload = ["connect", "failover"]
"""


@pytest.mark.full
def test_plain_verbs_runs_the_same_workloads_and_the_tap_sees_it(fabdiff, plain, out):
    (config := out.with_name("raw.toml")).write_text(RAW_CELLS)
    flags = ("--config", config, "--trials=1", "--turns=off")
    result = fabdiff.brief_result("raw", "raw", *VERBS, *flags, "--duration=100ms", "--out", out)
    assert [cell["reason"] for cell in result["cells"]] == [None] * 4
    assert all(did_work(trial) for trial in trials_in(out))
    stream = result["cells"][0]["metrics"]
    assert stream["doorbells_per_msg"]["base"] == pytest.approx(1 + 1 / 16, rel=0.05)
    assert stream["lost_wakeups_per_s"]["base"] == 0


@pytest.fixture(scope="module")
def sweep(fabdiff, tmp_path_factory, public_dir, pytestconfig):
    """One boot, and two trials of each cell on the oldest API and the newest release, or more.

    The ranks see no NIC counters. Soft-RoCE's retry timer fires at any time, and would end turns.
    """
    run = tmp_path_factory.mktemp("sweep") / "run"
    (config := run.with_name("sweep.toml")).write_text(SWEEP)
    older = ("1.11.0", "system") if pytestconfig.getoption("--full") else ()
    blind = {"LD_PRELOAD": compile_c("no_counters", public_dir, "-shared", "-fPIC")}
    sources = map(fabdiff.version, (*older, "2.6.0"))
    names = [fabdiff.version(f"blind-{source}", source, **blind) for source in sources]
    names.append(fabdiff.version("old-api", "system", "--api=1.4", **blind))
    workloads = () if older else (f"--workload={','.join(ALWAYS)}",)
    flags = ("--config", config, *workloads, *VERBS, *ONCE, "--trials=2", "--out", run)
    return run, fabdiff.json("compare", *names, *flags, expect=(3, TOO_FEW_PAIRS))


@pytest.mark.parametrize("workload", as_parameters(TWO_RANKS, ALWAYS))
def test_every_workload_runs_on_verbs(sweep, workload):
    run, result = sweep
    ids = {cell["id"] for cell in result["cells"] if cell["cell"]["workload"] == workload}
    trials = [trial for trial in trials_in(run) if trial["cell"] in ids]
    assert len(trials) == 2 * len(result["versions"]) * len(ids) > 0
    for trial in trials:
        assert trial["status"] == "ok", (trial["side"], trial.get("reason"))
        assert trial["client"]["info"]["provider"].startswith("verbs")
        assert did_work(trial)


def test_one_start_serves_many_cells_on_verbs_and_some_keep_the_connection(sweep):
    later = [trial for trial in trials_in(sweep[0]) if trial.get("earlier_trials")]
    connects = {(trial["round"], "connect_ns" in trial["client"]) for trial in later}
    assert connects == {(0, True), (1, True), (1, False)}


def test_versions_take_turns_on_verbs(sweep):
    # Whether the guest keeps up with a fixed rate depends on the machine.
    unpaced = (trial for trial in trials_in(sweep[0]) if "workload=paced" not in trial["cell"])
    assert {trial.get("no_turns") for trial in unpaced} == {None}
    ways = {(cell["cell"]["workload"], cell["turns"]) for cell in sweep[1]["cells"]}
    assert ways >= {("stream", True), ("pingpong", True), ("read", True), ("overrun", False)}


@pytest.fixture(scope="module")
def on_rxm(fabdiff, plain, tmp_path_factory, pytestconfig):
    """Each workload's trial. One side is raw, which refuses at once, since starts are slow here."""
    run = tmp_path_factory.mktemp("rxm") / "run"
    chosen = ON_RXM if pytestconfig.getoption("--full") else ALWAYS_ON_RXM
    flags = ("--on=lab", "--provider=verbs+rxm", f"--workload={','.join(chosen)}", *ONCE)
    sizes = ("--size=8", "--ranks=3", "--connections=2", "--threads=2", "--set=depth=8")
    queues = {"FI_OFI_RXM_RX_SIZE": 256, "FI_OFI_RXM_TX_SIZE": 256}
    # With a shared receive queue rxm sends no credits, of which a late one can crash fi_close.
    small = fabdiff.version("small-rxm", plain, **queues, FI_OFI_RXM_USE_SRX=1)
    more = ("--set=policy=domains", "--set=directed=on", "--set=buffers=3", "--turns=off")
    result = fabdiff.json("compare", "raw", small, *flags, *sizes, *more, "--out", run, expect=3)
    workloads = {cell["id"]: cell["cell"]["workload"] for cell in result["cells"]}
    return {workloads[trial["cell"]]: trial for trial in trials_in(run) if trial["side"] == small}


@pytest.mark.parametrize("workload", as_parameters(ON_RXM, ALWAYS_ON_RXM))
def test_the_workloads_of_rdm_run_on_verbs_with_rxm(on_rxm, workload):
    trial = on_rxm[workload]
    assert trial["status"] == "ok", trial.get("reason")
    assert trial["client"]["info"]["provider"] == "verbs;ofi_rxm"
    assert did_work(trial)


@pytest.mark.parametrize("provider", ["verbs", pytest.param("verbs+rxm", marks=pytest.mark.full)])
def test_scenarios_run_on_verbs(fabdiff, plain, out, provider):
    flags = ("--on=lab", f"--provider={provider}", "--workload=scenario", "--ranks=2", "--seed=4")
    (cell,) = fabdiff.brief_result(plain, plain, *flags, "--trials=3", "--out", out)["cells"]
    assert cell["search"]["seeds"] == 3
    assert [trial["status"] for trial in trials_in(out)] == ["ok"] * 6


def test_two_senders_stream_to_one_receiver_on_verbs(on_rxm):
    server, *clients = ranks_of(on_rxm["incast"])
    assert server["info"]["provider"] == "verbs;ofi_rxm"
    assert [client["sent"] > 0 for client in clients] == [True, True]
    assert server["messages"] == sum(client["sent"] for client in clients)


def test_on_verbs_a_suspension_shows_and_only_a_frozen_peer_goes_unnoticed(sweep):
    for cell in sweep[1]["cells"]:
        if cell["cell"]["workload"] == "contend":
            assert cell["metrics"]["poll_max_us"]["new"] >= 50_000
        elif cell["cell"]["workload"] == "failover":
            assert (cell["metrics"]["noticed_share"]["new"] > 0) == (
                cell["cell"]["fault"] == "kill"
            )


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
    text = fabdiff("report", run).stdout
    assert "msgs_per_s (emulated)" in text and "on QEMU and Soft-RoCE" in text


@pytest.fixture(scope="module")
def rnr_cell(fabdiff, tmp_path_factory):
    base = fabdiff.version("system")
    new = fabdiff.version("rnr-0", base, FI_VERBS_MIN_RNR_TIMER=0)
    flags = ("--workload=overrun", "--gate=msgs_per_s", "--duration=700ms", "--budget=5m")
    run = tmp_path_factory.mktemp("rnr") / "run"
    return fabdiff.json("compare", base, new, *VERBS, *flags, "--out", run, expect=1)["cells"][0]


@pytest.mark.full
def test_the_longest_rnr_timer_is_over_ten_times_worse_in_overrun(rnr_cell):
    assert rnr_cell["verdict"] == "worse"
    assert rnr_cell["metrics"]["msgs_per_s"]["ratio"] < 0.1


@pytest.mark.full
def test_the_why_names_the_rnr_timer_and_the_variable(rnr_cell):
    why = rnr_cell["why"][0]
    assert why["kind"] == "rnr"
    assert "655 ms, not 0.64 ms (min_rnr_timer 0, was 12; " in why["text"]
    assert "To confirm the cause, set FI_VERBS_MIN_RNR_TIMER=12" in why["text"]
    assert rnr_cell["metrics"]["rnr_naks"]["new"] > 0


@pytest.mark.full
def test_epoll_without_trywait_turns_an_rnr_stall_into_system_time(fabdiff, out):
    stalling = fabdiff.version("rnr-0", fabdiff.version("system"), FI_VERBS_MIN_RNR_TIMER=0)
    flags = ("--workload=overrun", "--wait=epoll,epoll-naive", "--trials=1", "--counting=off")
    command = ("compare", "system", stalling, *VERBS, *flags, "--out", out)
    proper, naive = fabdiff.json(*command, expect=TOO_FEW_PAIRS)["cells"]
    assert naive["metrics"]["msgs_per_s"]["ratio"] < 0.2
    assert (
        naive["metrics"]["sys_us_per_msg"]["new"] > 5 * proper["metrics"]["sys_us_per_msg"]["new"]
    )


@pytest.fixture(scope="module")
def inline_run(fabdiff, tmp_path_factory):
    base = fabdiff.version("system")
    new = fabdiff.version("inline-64", base, FI_VERBS_INLINE_SIZE=64)
    run = tmp_path_factory.mktemp("inline") / "run"
    flags = ("--size=128", "--gate=inline_share", "--budget=5m", "--out", run)
    return run, fabdiff.json("compare", base, new, *VERBS, *flags, expect=1)["cells"][0]


@pytest.mark.full
def test_a_lower_inline_limit_is_counted_modelled_and_named(fabdiff, inline_run):
    run, cell = inline_run
    share, reads = (
        cell["metrics"][n] for n in ("inline_share", "pcie_model_payload_reads_per_msg")
    )
    assert (share["base"], share["new"]) == (1, 0)
    assert (reads["base"], reads["new"], reads["modelled"]) == (0, 1, True)
    assert cell["why"][0]["kind"] == "inline"
    assert "65 to 256 bytes. To test" in cell["why"][0]["text"]
    assert "set FI_VERBS_INLINE_SIZE=256" in cell["why"][0]["text"]
    text = fabdiff("report", run).stdout
    assert "pcie_model_bytes_per_msg (modelled)" in text
    assert "PCIe traffic was not measured" in text


@pytest.mark.full
def test_the_tap_agrees_with_soft_roces_own_counters(inline_run):
    counting = [trial for trial in trials_in(inline_run[0]) if trial["kind"] == "counting"]
    assert counting
    for trial in counting:
        requests = sum(trial[role]["meters"]["verbs"]["counts"]["requests"] for role in ROLES)
        device = trial["client"]["meters"]["sysfs"]["counts"]
        assert device["hw:rdma_recvs"] == requests > 100


def test_the_taps_counts_are_exact_for_a_known_program(fabdiff, bench, tmp_path, monkeypatch):
    program = compile_c("known_verbs", tmp_path, f"-I{ROOT}/bench", "-libverbs")
    monkeypatch.setenv("FABDIFF_HOME", str(fabdiff.home))
    with Node(lab.command()) as guest:
        guest.await_agent()
        process = guest.run(
            [str(program)], {"LD_PRELOAD": str(bench.with_name("libfabdiff-tap.so"))}
        )
        device = guest.read_files([f"{RXE_COUNTERS}/*", "/sys/class/net/*"])
        assert b"Read-only" in guest.run(["touch", str(tmp_path / "written")]).errors
    assert sorted(device.glob("/sys/class/net/*")) == ["/sys/class/net/dummy0", "/sys/class/net/lo"]
    assert process.returncode == 0, process.errors
    counts = json.loads(process.output)
    assert counts.pop("empty_polls") == counts.pop("own_empty_polls")
    expected = {
        "doorbells": 5,
        "lone_requests": 4,
        "requests": 9,
        "sges": 14,
        "signalled": 7,
        "inline_requests": 2,
        "inline_bytes": 64,
        "gathered_requests": 6,
        "gathered_bytes": 1300,
        "read_requests": 1,
        "read_bytes": 500,
        "write_requests": 1,
        "receives": 7,
        "cqes": 14,
        "arms": 1,
        "events": 1,
        "registrations": 2,
        "min_rnr_timer": 17,
        "rnr_retry": 6,
        "retry_cnt": 5,
        "path_mtu": 1024,
        "sq_sig_all": 0,
    }
    assert {name: counts[name] for name in expected} == expected
    assert device.number(f"{RXE_COUNTERS}/rdma_recvs") == counts["receives"]


@pytest.mark.full
def test_the_doctor_names_the_mr_mode_bits_and_that_fix_works(fabdiff, tmp_path):
    def examine(version, hints, expect):
        flags = ("--hints", hints, "--on=lab")
        return fabdiff.json("doctor", fabdiff.version(version), *flags, expect=expect)["findings"][
            0
        ]

    hints = DATA / "enodata-verbs.toml"
    fix = examine("1.11.0", hints, 1)["fix"]
    bits = re.fullmatch(r"add (FI_MR_[\w, ]+) to domain_attr.mr_mode", fix)[1]
    assert set(bits.split(", ")) >= {"FI_MR_VIRT_ADDR", "FI_MR_ALLOCATED", "FI_MR_PROV_KEY"}
    (mended := tmp_path / "mended.toml").write_text(
        f'{hints.read_text()}[domain_attr]\nmr_mode = "{bits}"'
    )
    assert examine("1.11.0", mended, 0)["ok"]


@pytest.mark.full
def test_the_doctor_warns_of_capabilities_that_a_newer_release_drops(fabdiff):
    flags = ("--hints", DATA / "enodata-verbs.toml", "--on=lab")
    (finding,) = fabdiff.json("doctor", fabdiff.version("system"), *flags, expect=1)["findings"]
    assert "succeeds, but its answer lacks FI_REMOTE_READ, FI_REMOTE_WRITE" in finding["text"]
    assert "mr_mode" in finding["fix"]


@pytest.mark.full
@pytest.mark.parametrize("victim", ["qemu", "harness"])
def test_a_lab_that_dies_keeps_its_trials_and_leaves_no_qemu(fabdiff, plain, out, victim):
    flags = ("--gate=wakeups_per_msg", "--margin=0%", "--trials=1000", "--counting=off")
    with fabdiff.start("compare", plain, plain, *VERBS, *flags, "--out", out) as harness:
        try:
            wait_for(lambda: count_trials(out) >= 2 or harness.poll() is not None, 300)
            (qemu,) = (pid for pid, name in descendants(harness.pid).items() if "qemu" in name)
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
    (kernel,) = fabdiff.home.glob("cache/lab-*/vmlinux")
    saved = kernel.rename(kernel.with_suffix(".saved"))
    kernel.write_text("not a kernel")
    try:
        message = fabdiff("compare", plain, plain, *VERBS, "--out", out, expect=3).stderr
    finally:
        saved.replace(kernel)
    assert "the lab did not start" in message
    assert f"delete {kernel.parent}" in message
    assert not out.exists()


def test_a_boot_that_hangs_is_tried_once_more(bench, tmp_path):
    script = 'mkdir "$0" && exec sleep 500; exec "$1"'
    argv = ["sh", "-c", script, str(tmp_path / "booted"), str(bench.with_name("fabdiff-agent"))]
    with Node(NodeCommand("a guest", argv, patience=2, tries=2)) as guest:
        guest.await_agent()
        assert guest.run(["echo", "up"]).output == b"up\n"


def crashing_qemu(directory, crashes):
    """Return the variables under which QEMU dies so many times, and then is the real one."""
    real = shlex.quote(shutil.which("qemu-system-x86_64"))
    (stand_in := directory / "qemu-system-x86_64").write_text(
        '#!/bin/sh\necho >>"${0%/*}/starts"\nstart=$(wc -l <"${0%/*}/starts")\n'
        f'[ "$start" -gt {crashes} ] && exec {real} "$@"\n'
        'echo "crash $start" >&2\nexit 1\n'
    )
    stand_in.chmod(0o755)
    return {"PATH": f"{directory}:{os.environ['PATH']}"}


@pytest.mark.full
def test_a_lab_that_crashes_as_it_starts_is_started_again(fabdiff, plain, out, tmp_path):
    env = crashing_qemu(tmp_path, 1)
    done = fabdiff.compare_briefly(plain, plain, *VERBS, *ONCE, "--out", out, env=env)
    assert "the lab did not start; trying again" in done.stderr


def test_a_lab_that_keeps_crashing_gives_its_error_after_three_starts(
    fabdiff, plain, out, tmp_path
):
    env = crashing_qemu(tmp_path, 99)
    message = fabdiff("compare", plain, plain, *VERBS, "--out", out, expect=3, env=env).stderr
    assert "crash 3" in message
    assert (tmp_path / "starts").read_text().count("\n") == 3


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
        ["--wait=yield,hybrid,notify,poll,sread", "--eq=off,epoll,spin"],
        ["--set=inject=off,on", "--set=completion=all,selective", "--set=cq=shared,split"],
        ["--workload=stream,read,write", "--size=1,4k,256k", "--set=batch=1"],
        ["--provider=verbs+rxm", "--workload=stream,pingpong,read,write", "--wait=spin"],
    ],
    ids=["waits", "send-modes", "sizes", "rxm"],
)
def test_the_other_axes_run_on_verbs(fabdiff, out, axes):
    names = [fabdiff.version(name) for name in ("1.11.0", "system", "2.6.0")]
    verbs = () if "--provider=verbs+rxm" in axes else VERBS
    fabdiff.compare_briefly(*names, "--on=lab", *verbs, *axes, *ONCE, "--out", out)
    assert {trial["status"] for trial in trials_in(out)} == {"ok"}


@pytest.mark.full
def test_counts_are_exact_on_verbs(fabdiff, plain, out):
    flags = (*VERBS, "--exact", "--workload=pingpong", "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *flags)["cells"]
    instructions = cell["metrics"]["lib_instructions_per_msg"]
    assert instructions["new"] == pytest.approx(instructions["base"], rel=0.001)
    assert (cell["verdict"], instructions["emulated"]) == ("same", False)
    assert any(row["name"].startswith("vrb_") for row in cell["functions"])


@pytest.mark.full
def test_a_users_program_gets_the_rnr_explanation_and_is_told_of_fi_trywait(
    fabdiff, plain, tmp_path, out
):
    names = [
        fabdiff.version("proper", plain, loop="proper"),
        fabdiff.version("proper-rnr-0", "proper", FI_VERBS_MIN_RNR_TIMER=0),
        fabdiff.version("naive", plain, loop="naive"),
    ]
    flags = (*daq(compile_c("daq", tmp_path, "-lfabric"), "verbs"), "--trials=1", "--out", out)
    result = fabdiff.brief_result(*names, "--on=lab", *flags, env={"FABDIFF_CHARTS": "off"})
    stalling = next(cell for cell in result["cells"] if cell["new"] == "proper-rnr-0")
    assert stalling["why"][0]["kind"] == "rnr"
    assert "655 ms, not 0.64 ms (min_rnr_timer 0, was 12; " in stalling["why"][0]["text"]
    assert stalling["metrics"]["rnr_naks"]["new"] > 0
    counted = next(t["client"] for t in trials_in(out) if t["kind"] == "counting")
    # The first message precedes the counting.
    assert counted["meters"]["verbs"]["counts"]["doorbells"] == counted["sent"] - 1 > 0
    told = [u["version"] for u in result["programs"] if "no fi_trywait" in "".join(u["warnings"])]
    assert told == ["naive"]


@pytest.mark.full
def test_what_perftest_really_prints_is_read(fabdiff, monkeypatch):
    monkeypatch.setenv("FABDIFF_HOME", str(fabdiff.home))
    commands = ("ib_write_bw -s 4096", "ib_send_bw -s 64 --report_gbits", "ib_send_lat -s 8")
    with open_lab() as guest:
        texts = [run_perftest(guest, [*words.split(), "-F", "-n", 200]) for words in commands]
    write, send, latency = rows_in("".join(texts))
    assert [row[:2] for row in (write, send, latency)] == [
        ("RDMA_Write BW", 4096),
        ("Send BW", 64),
        ("Send Latency", 8),
    ]
    # The rate is a column of its own, so it checks the size of perftest's MB and Gb.
    for _, size, figures in (write, send):
        assert figures["bytes_per_s"] == pytest.approx(size * figures["msgs_per_s"], rel=0.01)
    assert 0 < latency[2]["latency_us"] <= latency[2]["latency_p99_us"]
