"""PAPI and perf on the events that any machine has, and the user's own check."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from fabdiff.nodes.hardware.perf_events import PMUS
from support.running import BRIEF, compile_c, ranks_of, run_two_ranks, trials_in

ONCE = ("--workload=pingpong", "--trials=1", "--counting=off", *BRIEF)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="counting the kernel's part needs root")
needs_no_uncore = pytest.mark.skipif(
    bool(list(Path(PMUS).glob("uncore_iio*"))), reason="a real PMU"
)


@pytest.fixture(scope="module")
def papi(fabdiff):
    """The environment that chooses conda-forge's PAPI, which knows newer CPUs than Debian's."""
    return {"FABDIFF_PAPI": str(fabdiff.tool("papi ==7.2.0"))}


def papi_finding(fabdiff, version, env):
    findings = fabdiff.json("doctor", version, "--provider=shm", env=env, expect=(0, 1))["findings"]
    return next(finding["text"] for finding in findings if finding["check"] == "PAPI")


@needs_root
def test_where_papi_does_not_know_the_cpu_it_says_so_and_perf_stands_in(fabdiff, plain, out):
    # Told of no PMU that it knows, libpfm is as it is on a CPU that is newer than itself.
    env = {"LIBPFM_FORCE_PMU": "perf"}
    events = ("--event=perf::TASK-CLOCK", "--event=PAPI_L2_DCM", "--out", out)
    metrics = fabdiff.brief_result(plain, plain, *ONCE, *events, env=env)["cells"][0]["metrics"]
    assert metrics["event:perf::TASK-CLOCK"]["new"] > 0
    for text in (metrics["event:PAPI_L2_DCM"]["reason"], papi_finding(fabdiff, plain, env)):
        assert "has disabled its perf_event component (Error libpfm4 no default PMU found)" in text
        assert "FABDIFF_PAPI" in text


def test_the_chosen_papi_is_the_one_that_is_loaded(fabdiff, plain, papi):
    assert "PAPI 7.2 has" in papi_finding(fabdiff, plain, papi | {"LIBPFM_FORCE_PMU": "perf"})
    assert "FABDIFF_PAPI names neither" in papi_finding(fabdiff, plain, {"FABDIFF_PAPI": "/none"})


@needs_root
@pytest.mark.parametrize(
    ("name", "method", "provider"),
    [
        ("perf::TASK-CLOCK", "papi", "tcp"),
        ("task-clock", "perf", "sockets"),  # where a progress thread does most of the work
        ("software/config=1/", "perf", "tcp"),
    ],
)
def test_papi_and_perf_agree_with_the_cpu_clock(fabdiff, plain, papi, out, name, method, provider):
    if method == "papi" and "has disabled" in (verdict := papi_finding(fabdiff, plain, papi)):
        pytest.skip(verdict)
    flags = (f"--event={name}", f"--provider={provider}", "--wait=yield", "--duration=300ms")
    (cell,) = fabdiff.brief_result(plain, plain, *ONCE, *flags, "--out", out, env=papi)["cells"]
    metrics = cell["metrics"]
    event = trials_in(out)[0]["client"]["meters"]["process_events"]["events"][name]
    assert (event["method"], event["domain"]) == (method, "all")
    # Whether the hypervisor's share is left out differs between the two clocks.
    nanoseconds = 1000 * metrics["overall_cpu_us_per_msg"]["base"]
    assert metrics[f"event:{name}"]["base"] == pytest.approx(nanoseconds, rel=0.25)


@needs_root
@pytest.mark.skipif(not Path("/sys/kernel/tracing/events").is_dir(), reason="needs tracefs")
def test_an_event_can_gate(fabdiff, meddled, out):
    name = "syscalls:sys_enter_getppid"
    flags = (f"--event={name}", f"--gate=event:{name}", "--trials=20", "--out", out)
    result = fabdiff.json(
        "compare", meddled(getppids=1), meddled(getppids=3), *ONCE, *flags, expect=1
    )
    assert result["cells"][0]["metrics"][f"event:{name}"]["ratio"] == pytest.approx(3, rel=0.01)


@needs_root
def test_a_machine_wide_event_has_an_idle_baseline_and_perf_stands_in_for_papi(bench):
    client, _ = run_two_ranks(bench, client_options=["--event=clock;0;no_such::EVENT;1;0"])
    event = client.record["meters"]["machine_events"]["events"]["clock"]
    assert event["method"] == "perf"
    for count, enabled_ns, _ in (event["idle"], event["window"]):
        assert count == pytest.approx(enabled_ns, rel=0.05)


def test_versions_in_turns_share_a_counter_that_papi_pins(fabdiff, plain, out, tmp_path):
    library = compile_c("one_counter", tmp_path, "-shared", "-fPIC")
    pinning = fabdiff.version("one-counter", plain, ONE_COUNTER=library)
    name = "uncore::BYTES:cpu=0"
    flags = (*ONCE, f"--event={name}", "--out", out)
    fabdiff.compare_briefly(pinning, pinning, *flags, env={"FABDIFF_PAPI": str(library)})
    for trial in trials_in(out):
        (meter,) = filter(None, (one["meters"].get("machine_events") for one in ranks_of(trial)))
        event = meter["events"][name]
        assert event.get("method") == "papi", event
        assert event["window"][0] == trial["client"]["turns"]["count"]


@needs_no_uncore
def test_what_cannot_be_counted_is_null_with_the_reason_and_the_fix(fabdiff, plain, out):
    flags = ("--event=NO_SUCH_EVENT", "--event=nopmu/event=1/", "--out", out)
    metrics = fabdiff.brief_result(plain, plain, *ONCE, *flags)["cells"][0]["metrics"]
    papi_counts = "has disabled" not in papi_finding(fabdiff, plain, {})
    for name, words in (
        ("event:NO_SUCH_EVENT", "papi_native_avail" if papi_counts else "FABDIFF_PAPI"),
        ("event:nopmu/event=1/", "perf list"),
        ("pcie_bytes_per_msg", "use bare metal"),
        ("pcie_link_share", "use bare metal"),
    ):
        assert metrics[name]["new"] is None
        assert words in metrics[name]["reason"]
    cycles = metrics["cycles_per_msg"]
    assert cycles["new"] or "PMU" in cycles["reason"]


@needs_root
@pytest.mark.skipif(
    int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1, reason="allowed"
)
def test_no_permission_is_null_with_the_setting_to_change(bench):
    without_rights = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    client, _ = run_two_ranks(
        bench, client_prefix=without_rights, client_options=["--event=clock;0;;1;0"]
    )
    event = client.record["meters"]["machine_events"]["events"]["clock"]
    assert event["window"] is None
    assert "perf_event_paranoid to 0" in event["reason"]


@needs_no_uncore
def test_calibrating_with_no_pmu_exits_3_and_says_why(fabdiff, plain):
    (finding,) = fabdiff.json("doctor", plain, "--calibrate", expect=3)["findings"]
    assert not finding["ok"]
    assert "no PCIe PMU" in finding["text"]
    assert "bare metal" in finding["fix"]


def test_the_users_check_runs_during_each_trial_and_gates(fabdiff, plain, out):
    # It lasts as long as the trial, and loses frames only beside the second version.
    check = 'cat; case $FABDIFF_VERSION in *"#2") echo "card0: lost 12"; exit 1;; *) echo 0;; esac'
    flags = (f"--alongside={check}", "--trials=20", "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *ONCE, *flags, expect=1)["cells"]
    status, value = cell["metrics"]["alongside_status"], cell["metrics"]["alongside_value"]
    assert (status["gate"], status["verdict"]) == (True, "worse")
    assert (value["base"], value["new"], value["verdict"]) == (0, 12, "worse")


def test_a_check_that_never_ends_is_stopped_and_fails_its_cell(fabdiff, plain, out):
    flags = ("--alongside=sleep 1000", "--timeout=1s", "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *ONCE, *flags, expect=3)["cells"]
    assert (cell["verdict"], cell["metrics"]["alongside_status"]["new"]) == ("failed", None)
    assert "still running" in cell["reason"]


def test_a_neighbour_is_recorded(fabdiff, plain, out):
    card = next(Path("/sys/bus/pci/devices").glob("*"), None) or pytest.skip("no PCI bus")
    result = fabdiff.brief_result(plain, plain, *ONCE, f"--neighbour={card.name}", "--out", out)
    assert result["hosts"][0]["neighbour"]["card"]["path"][-1] == card.name
    assert any(card.name in note for note in result["notes"])


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--neighbour=ff:1f.7", "no such card"),
        ("--neighbour=card", "0000:3b:00.0"),
        ("--event=a;b", "not one event"),
        ("--gate=event:cycles", "Add --event cycles"),
        ("--max-payload=100", "power of two"),
    ],
)
def test_bad_counter_options_exit_2(fabdiff, plain, out, flag, words):
    assert words in fabdiff.refuses("compare", plain, plain, flag, "--out", out)


@needs_root
def test_a_drivers_counter_is_read_by_ethtool(bench):
    # A veth's counters include the number of its peer. An interface that is down sends nothing.
    counters = [f"--counter={name}=ethtool:one:{name}" for name in ("peer_ifindex", "absent")]
    script = 'ip link add one type veth peer name two && exec "$@"'
    argv = ["unshare", "--net", "sh", "-c", script, "sh", bench, "--watch", *counters]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    counts = json.loads(done.stdout.splitlines()[-1])["meters"]["sysfs"]["counts"]
    assert counts == {"peer_ifindex": 0, "absent": None}
