"""Scenarios on real libfabric: planted faults, real ones, and versions that have neither."""

import json

import pytest

from support.running import compile_c, trials_in

SCENARIOS = ("--workload=scenario", "--ranks=2")
# Only a test of a hang may take a pause of the machine for one.
PATIENT = (*SCENARIOS, "--timeout=2m")


@pytest.fixture(scope="module")
def spoil(public_dir):
    return compile_c("spoil", public_dir, "-g", "-shared", "-fPIC")


def findings_in(result):
    return [cell for cell in result["cells"] if cell["standing"] == "failed"]


@pytest.mark.parametrize(
    ("fault", "failure", "words"),
    [
        ("byte", "corrupt_payload", "a message arrived corrupted at byte"),
        ("length", "wrong_completion", "completed with length"),
        ("doubled", "wrong_completion", "an operation completed twice"),
        ("order", "wrong_completion", "overtook an earlier one"),
        ("leak", "leak", "bytes of heap are not given back"),
        ("crash", "crash", "SIGSEGV"),
        ("lost", "hang", "hung while waiting for completions"),
        ("hang", "hang", "hung while"),
    ],
)
def test_a_planted_fault_is_found_and_shrunk(fabdiff, plain, spoil, out, fault, failure, words):
    new = fabdiff.version(f"spoiled-{fault}", plain, LD_PRELOAD=spoil, SPOIL=fault)
    flags = (*(SCENARIOS if failure == "hang" else PATIENT), "--seed=104", "--trials=2")
    (cell,) = findings_in(fabdiff.json("compare", plain, new, *flags, "--out", out, expect=3))
    assert (cell["failure"], cell["program"]["is_smallest"]) == (failure, True)
    assert words in cell["reason"]
    sends = [call for call in cell["program"]["calls"] if "fi_send" in call or "fi_inject" in call]
    assert (len(sends), len(cell["program"]["calls"])) == (1, 2)
    assert 1000 <= int(sends[0].partition(" of ")[2].split()[0]) <= 1100
    if fault in ("crash", "hang"):
        assert any("spoiled_send" in stack for stack in cell["stacks"].values())
    if failure == "hang":
        assert cell["stacks"].keys() >= {"client", "server"}


@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
def test_a_sound_provider_passes_with_many_seeds_to_a_start(fabdiff, out, endpoint):
    version = fabdiff.version("2.6.0")
    flags = (*PATIENT, f"--endpoint={endpoint}", "--seed=1", "--trials=40", "--out", out)
    (cell,) = fabdiff.json("compare", version, version, *flags)["cells"]
    assert (cell["standing"], cell["search"]["seeds"], cell["search"]["shared"]) == ("same", 40, [])
    assert max(trial.get("earlier_trials", 0) for trial in trials_in(out)) == 39


def test_shms_crash_in_an_early_setopt_is_found_and_its_command_repeats_it(fabdiff, plain, out):
    old = fabdiff.version("1.15.2")
    flags = ("--provider=shm", *PATIENT, "--seed=6", "--trials=1", "--out", out)
    flags += ("--set=on_base=neither",)  # The two cannot talk, which would take a whole timeout.
    result = fabdiff.json("survey", old, plain, *flags, expect=3)
    (cell,) = findings_in(result)
    assert next(iter(cell["stacks"].values()))[:2] == ["smr_ep_setopt", "fi_setopt"]
    assert cell["program"]["calls"] == []
    assert "FI_OPT_MIN_MULTI_RECV before fi_enable" in cell["program"]["setup"]
    mail = fabdiff("report", out, "--format=markdown").stdout
    assert "shm crashes in smr_ep_setopt" in mail
    assert "before fi_enable" in mail
    axes = (f"--set=seed={cell['cell']['seed']}", f"--set=keep={cell['program']['keep']}")
    again = ("compare", old, plain, "--provider=shm", *PATIENT, *axes, "--out", out / "again")
    assert "smr_ep_setopt" in fabdiff(*again, expect=3).stdout


@pytest.mark.heavy
@pytest.mark.full
def test_rxms_crash_in_av_insert_is_found_shrunk_and_bisected(fabdiff, plain, out):
    bad = fabdiff.version("2.3.1", "conda:2.3.1")
    flags = ("--provider=tcp+rxm", *PATIENT, "--seed=9", "--trials=2", "--out", out)
    (cell,) = findings_in(fabdiff.json("survey", plain, bad, *flags, expect=3))
    assert {"rxm_get_addr", "fi_av_insert"} < set(next(iter(cell["stacks"].values())))
    assert len(cell["program"]["calls"]) <= 4
    (rank,) = (call.partition(":")[0] for call in cell["program"]["calls"] if "av_insert" in call)
    assert [*cell["stacks"]] == [{"rank 0": "server", "rank 1": "client"}[rank]]
    found = json.loads(fabdiff("bisect", "--from", out, "--json", "--out", out / "b").stdout)
    assert (found["range"], found["cell"]["keep"]) == ([plain, bad], cell["program"]["keep"])


@pytest.mark.parametrize(
    ("command", "flags", "words"),
    [
        ("compare", ["--set=keep=3-9"], "Write it like 0.21.27"),
        ("compare", ["--set=keep=3.9"], "keep needs a seed"),
        ("compare", ["--exact"], "Leave out scenario"),
        ("hunt", ["--set=seed=3"], "needs a speed"),
    ],
)
def test_what_a_scenario_cannot_do_is_refused(fabdiff, plain, command, flags, words):
    assert words in fabdiff.refuses(command, plain, plain, "--workload=scenario", *flags)


def test_a_bisect_needs_a_seed(fabdiff, plain):
    versions = f"--versions={plain},{fabdiff.version('2.6.0')}"
    assert "--set seed=N" in fabdiff.refuses("bisect", versions, "--workload=scenario")
