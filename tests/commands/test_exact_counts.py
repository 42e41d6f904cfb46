"""`--exact`, with real ranks under callgrind. Other tests run beside these, as their load."""

import email
import email.policy
import json
import os
from pathlib import Path

import pytest

from support.running import compile_c, parts_of_mail, trials_in

pytestmark = pytest.mark.charts

INSTRUCTIONS = "lib_instructions_per_msg"
SHM = ("--provider=shm", "--endpoint=rdm", "--workload=pingpong")


def added(cell, name):
    return cell["metrics"][name]["new"] - cell["metrics"][name]["base"]


@pytest.fixture(scope="module")
def planted(fabdiff, meddled, tmp_path_factory):
    """A run's directory, and its cells: 30 more instructions, and more of everything else."""
    out = tmp_path_factory.mktemp("planted") / "run"
    names = meddled(busywork=0), meddled(busywork=1), meddled(getppids=3, locks=2, leak_bytes=8)
    cells = fabdiff.json("compare", *names, "--exact", *SHM, "--out", out, expect=1)["cells"]
    by_name = {cell["new"]: cell for cell in cells}
    return out, by_name[names[1]], by_name[names[2]]


def test_30_instructions_a_send_are_found_in_one_trial_and_their_function_is_named(planted):
    _, cell, _ = planted
    assert (cell["verdict"], cell["metrics"][INSTRUCTIONS]["pairs"]) == ("worse", 1)
    # The branch around the call may take a jump more or less.
    assert added(cell, INSTRUCTIONS) == pytest.approx(30, abs=1.01)
    first = cell["functions"][0]
    assert (first["name"], first["object"], first["file"]) == ("busywork", "meddle", "meddle.c")
    assert (first["base"], first["new"], first["unit"]) == (0, 29, "instructions/message")
    assert [row["name"] for row in cell["functions"] if row["changed"]] == ["busywork"]
    assert "are in busywork" in cell["why"][0]["text"]


def test_syscalls_allocations_and_locks_are_counted_per_message(planted):
    *_, cell = planted
    names = ("syscalls_per_msg", "mallocs_per_msg", "locks_per_msg")
    assert [added(cell, name) for name in names] == pytest.approx([3, 1, 2], abs=0.001)
    assert {cell["metrics"][name]["verdict"] for name in names} == {"worse"}
    assert added(cell, "empty_poll_instructions") == 0 < cell["metrics"][INSTRUCTIONS]["base"]
    assert "getppid 3, was 0" in cell["why"][0]["text"]


def test_a_preload_that_stands_in_for_libc_changes_no_count_of_calls(
    fabdiff, plain, meddle, tmp_path, out
):
    relay = compile_c("relay", tmp_path, "-shared", "-fPIC")
    base, new = (
        fabdiff.version(name, plain, LD_PRELOAD=preloads, MEDDLE_LEAK_BYTES=8)
        for name, preloads in (("allocating", meddle), ("relayed", f"{meddle} {relay}"))
    )
    flags = ("--exact", "--workload=pingpong", "--wait=epoll", "--gate=syscalls_per_msg")
    done = fabdiff.json(
        "compare", base, new, *flags, "--out", out, expect=(0, 1), env={"FABDIFF_CHARTS": "off"}
    )
    (cell,) = done["cells"]
    assert added(cell, "syscalls_per_msg") == pytest.approx(0, abs=0.02)
    assert added(cell, "mallocs_per_msg") == pytest.approx(0, abs=0.02)
    assert cell["metrics"]["mallocs_per_msg"]["new"] >= 1


def test_every_format_names_the_function_and_says_what_counts_cannot_see(fabdiff, planted):
    run, *_ = planted
    texts = [
        fabdiff("report", run, f"--format={one}").stdout for one in ("text", "markdown", "html")
    ]
    fabdiff("report", run, "--format=mail", "--anonymize", "--out", mail := run.with_name("a.eml"))
    message = email.message_from_bytes(mail.read_bytes(), policy=email.policy.default)
    for text in (*texts, parts_of_mail(message)[0], fabdiff("report", mail).stdout):
        assert "busywork" in text
        assert "cannot see the kernel" in " ".join(text.split())
    assert any("busywork" in chart.read_text() for chart in run.glob("charts/flame-*.gp"))


def test_a_finished_run_resumes_without_counting_again(fabdiff, planted):
    run, *_ = planted
    before, names = trials_in(run), json.loads((run / "run.json").read_text())["versions"]
    fabdiff("compare", *names, "--exact", *SHM, "--out", run, "--resume", expect=1)
    assert trials_in(run) == before


@pytest.mark.parametrize(
    ("provider", "workload", "wait"),
    [
        ("shm", "atomic", "spin"),
        ("tcp", "tagged-pingpong", "epoll"),
        pytest.param("tcp;ofi_rxm", "pingpong", "spin", marks=pytest.mark.full),
        ("udp;ofi_rxd", "write", "spin"),
        pytest.param("shm", "unexpected", "spin", marks=pytest.mark.full),
    ],
)
def test_two_starts_give_the_same_counts(fabdiff, plain, out, provider, workload, wait):
    flags = (f"--provider={provider}", "--endpoint=rdm", f"--workload={workload}", f"--wait={wait}")
    done = fabdiff.json(
        "compare", plain, plain, "--exact", *flags, "--out", out, env={"FABDIFF_CHARTS": "off"}
    )
    (cell,) = done["cells"]
    assert cell["verdict"] == "same"
    for name in (INSTRUCTIONS, "syscalls_per_msg", "locks_per_msg", "empty_poll_instructions"):
        assert cell["metrics"][name]["new"] == pytest.approx(cell["metrics"][name]["base"], 0.001)
    assert cell["metrics"][INSTRUCTIONS]["new"] > 500


def test_a_stripped_library_gets_totals_and_advice_and_another_compiler_a_warning(
    fabdiff, plain, out
):
    flags = ("--exact", "--workload=pingpong", "--out", out)
    result = fabdiff.json("compare", fabdiff.version("system"), plain, *flags, expect=(0, 1))
    (cell,) = result["cells"]
    assert [row["name"] for row in cell["functions"]] == ["(all of libfabric.so)"]
    assert cell["functions"][0]["new"] == pytest.approx(cell["metrics"][INSTRUCTIONS]["new"], 0.001)
    assert any("libfabric1-dbgsym" in note for note in cell["notes"])
    assert any("flags that built system" in note for note in result["notes"])


def test_a_cell_that_depends_on_timing_says_why_and_does_not_pass(fabdiff, plain, out):
    flags = ("--exact", "--workload=paced,contend", "--out", out)
    cells = fabdiff.json("compare", plain, plain, *flags, expect=3)["cells"]
    assert {cell["verdict"] for cell in cells} == {"unsupported"}
    reasons = {cell["cell"]["workload"]: cell["reason"] for cell in cells}
    assert "what paced does depends on timing" in reasons["paced"]
    assert "its ranks have threads" in reasons["contend"]


def test_with_no_valgrind_it_exits_2_and_says_how_to_get_it(fabdiff, plain, tmp_path):
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith("valgrind"):
            (tmp_path / program.name).symlink_to(program)
    message = fabdiff.refuses("compare", plain, plain, "--exact", env={"PATH": os.fspath(tmp_path)})
    assert "install valgrind" in message.lower()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--exact", "--gate=msgs_per_s"], "--exact has no msgs_per_s"),
        ([f"--gate={INSTRUCTIONS}"], "Add --exact"),
        (["--exact", "raw"], "Leave out raw"),
        (["--exact", "--alongside=true"], "Leave out --alongside"),
    ],
)
def test_what_does_not_go_with_exact_counts_is_refused(fabdiff, plain, flags, words):
    assert words in fabdiff.refuses("compare", plain, plain, *flags)


@pytest.mark.full
def test_an_exact_survey_finds_the_planted_work(fabdiff, meddled, out):
    names = meddled(busywork=0), meddled(busywork=1)
    done = fabdiff("survey", *names, "--exact", "--provider=shm", "--out", out, expect=1)
    assert "busywork" in done.stdout
