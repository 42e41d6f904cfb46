"""Providers that differ from tcp and verbs: lnx, sm2, and one with all the vendors' demands."""

import pytest

from fabdiff.model.catalogue import WORKLOADS
from support.running import BRIEF, TIMED_WORKLOADS, TOO_FEW_PAIRS, compile_c, did_work, trials_in

ONCE = ("--trials=1", "--counting=off", "--turns=off", *BRIEF)
LINKS = {"FI_LNX_PROV_LINKS": "tcp;ofi_rxm:lo"}


@pytest.fixture(scope="module")
def fussy(fabdiff, plain, public_dir):
    """Makes a version with tests/support/c/fussy.c's provider, such as fussy(deaf=1)."""
    shim = compile_c("fussy", public_dir, "-shared", "-fPIC")

    def make(**quirks):
        variables = {f"FUSSY_{name.upper()}": value for name, value in quirks.items()}
        return fabdiff.version("-".join(["fussy", *quirks]), plain, LD_PRELOAD=shim, **variables)

    return make


@pytest.fixture
def only_cell(fabdiff, out):
    def run(version, *flags, expect=TOO_FEW_PAIRS, **options):
        argv = ("compare", version, version, *ONCE, *flags, "--out", out)
        (cell,) = fabdiff.json(*argv, expect=expect, **options)["cells"]
        return cell

    return run


def test_every_workload_meets_the_vendors_demands(fabdiff, fussy, out):
    workloads = [name for name in TIMED_WORKLOADS if WORKLOADS[name].only_endpoint != "msg"]
    small = ("--set=connections=2", "--threads=2", "--ranks=2", "--set=addresses=1")
    flags = ("--provider=fussy", f"--workload={','.join(workloads)}", "--wait=yield", *small)
    # Small pools let rxm start in a tenth of the time.
    env = {"FI_OFI_RXM_BUFFER_SIZE": "1024"}
    flags += ("--keep-env=FI_OFI_RXM_*", *ONCE, "--duration=5ms", "--out", out)
    fabdiff.compare_briefly(fussy(), fussy(), *flags, env=env)
    trials = trials_in(out)
    assert [trial["status"] for trial in trials] == ["ok"] * 2 * len(workloads)
    assert {trial["client"]["info"]["provider"] for trial in trials} == {"fussy"}
    assert all(did_work(trial) for trial in trials)


def test_scenarios_meet_the_vendors_demands(fabdiff, fussy, out):
    flags = ("--provider=fussy", "--workload=scenario", "--ranks=2", "--seed=1", "--trials=4")
    fabdiff.compare_briefly(fussy(), fussy(), *flags, "--timeout=1m", "--out", out)
    assert [trial["status"] for trial in trials_in(out)] == ["ok"] * 8


def test_lnx_and_sm2_need_no_flag_but_their_names(fabdiff, out):
    new = fabdiff.version("2.6.0")
    done = fabdiff.compare_briefly(new, new, "--provider=lnx,sm2", *ONCE, "--out", out, env=LINKS)
    trials = trials_in(out)
    assert {trial["cell"] for trial in trials} == {
        "endpoint=rdm,provider=lnx,wait=spin,workload=tagged",
        "endpoint=rdm,provider=sm2,wait=spin",
    }
    assert all(did_work(trial) for trial in trials)
    assert "--endpoint rdm --workload tagged --wait spin" in done.stderr


def test_lnx_without_its_links_names_the_variable(fabdiff, only_cell):
    cell = only_cell(fabdiff.version("2.6.0"), "--provider=lnx", expect=3)
    assert "lnx needs FI_LNX_PROV_LINKS" in cell["reason"]


def test_epoll_is_kept_where_it_wakes(fussy, only_cell):
    assert only_cell(fussy(), "--provider=fussy")["id"] == "endpoint=rdm,provider=fussy"


def test_a_provider_that_logs_on_stdout_is_still_understood(fussy, only_cell):
    assert only_cell(fussy(chatty=1), "--provider=fussy")["cell"]["endpoint"] == "rdm"


def test_a_descriptor_that_never_wakes_is_not_slept_on(fussy, only_cell):
    assert only_cell(fussy(deaf=1), "--provider=fussy")["cell"]["wait"] == "spin"


DEAF = ("--provider=fussy", "--endpoint=rdm", "--workload=pingpong", "--wait=epoll")


def test_a_window_of_lost_wakeups_is_no_measurement(fabdiff, fussy, only_cell, out):
    cell = only_cell(fussy(deaf=1), *DEAF, expect=3)
    assert (cell["verdict"], cell["metrics"]["latency_p50_us"]["new"]) == ("unsupported", None)
    assert "lost wake-ups" in cell["reason"]
    assert cell["metrics"]["lost_wakeups_per_s"]["new"] > 0
    # The command that repeats it must not let the wait be chosen afresh.
    assert "wait=epoll" in fabdiff("report", out, "--format=markdown").stdout


def test_a_hunt_does_not_take_lost_wakeups_for_healthy_starts(fabdiff, fussy, out):
    flags = (*DEAF, "--starts=3", "--counting=off", *BRIEF, "--out", out)
    (version,) = fabdiff.json("hunt", fussy(deaf=1), *flags, expect=3)["versions"]
    assert (version["starts"], version["median"]) == (0, None)
    assert "lost wake-ups" in version["reason"]


def test_a_write_that_lands_after_the_closing_send_is_not_called_corrupt(fussy, only_cell):
    flags = ("--provider=fussy", "--endpoint=rdm", "--workload=write", "--wait=yield")
    assert only_cell(fussy(late_writes=1), *flags)["metrics"]["msgs_per_s"]["new"] > 0


def test_a_window_that_the_device_refuses_is_unsupported(fussy, only_cell):
    flags = ("--provider=fussy", "--endpoint=rdm", "--workload=tagged", "--wait=yield")
    cell = only_cell(fussy(deepest=3000), *flags, "--window=4000", expect=3)
    assert cell["verdict"] == "unsupported"
    assert "the device refuses the queues" in cell["reason"]


def test_the_doctor_names_the_rarer_registration_modes(fabdiff, fussy, tmp_path):
    (hints := tmp_path / "hints.toml").write_text(
        'caps = "FI_MSG | FI_RMA"\nmode = "FI_CONTEXT2"\nfabric_attr.prov_name = "fussy"\n'
        'ep_attr.type = "FI_EP_RDM"\ndomain_attr.mr_mode = "FI_MR_LOCAL"'
    )
    (finding,) = fabdiff.json("doctor", fussy(), "--hints", hints, expect=1)["findings"]
    assert finding["fix"] == "add FI_MR_RAW, FI_MR_ENDPOINT to domain_attr.mr_mode"


def test_the_doctor_reports_a_provider_whose_trial_fails(fabdiff, meddled):
    found = fabdiff.json("doctor", meddled(crash_at=5), "--provider=tcp", expect=1)["findings"]
    assert (found[-1]["ok"], "SIGSEGV" in found[-1]["text"]) == (False, True)


def test_the_doctor_tries_a_provider_that_offers_nothing_itself(fabdiff, plain):
    # udp has only datagram endpoints, so libfabric layers rxd over it. Other load gives 1.
    last = fabdiff.json("doctor", plain, "--provider=udp", expect=(0, 1))["findings"][-1]
    assert (last["check"], "a stream ran" in last["text"]) == (f"udp on {plain}", True)
