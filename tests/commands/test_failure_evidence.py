"""A failure comes with its stacks, and with the warnings that only the new version prints."""

import json
import shlex
import subprocess

import pytest

from fabdiff.analysis.judging import judge_run
from fabdiff.model import log_lines
from support.fake_driver import compare
from support.made_up import NEW
from support.programs import ONCE, pingpong
from support.running import BRIEF, C_FIXTURES, compile_c, trials_in

WARNING = "libfabric:tcp:fabric:opening():30<warn> cannot read /home/zoe/secret at 0x"


@pytest.fixture(scope="module")
def breaker(public_dir):
    built = compile_c("breaker", public_dir, "-g", "-shared", "-fPIC", "-pthread")
    return built.rename(built.with_name("libbreaker.so"))


@pytest.fixture(scope="module")
def broken(fabdiff, plain, breaker):
    """Makes a version that breaks in one of breaker.c's ways, or that only warns."""

    def make(way=None):
        variables = {"BREAK": way} if way else {}
        return fabdiff.version(f"broken-{way}", plain, LD_PRELOAD=breaker, **variables)

    return make


def failed_cell(fabdiff, base, new, out, *flags):
    (cell,) = fabdiff.json("compare", base, new, *ONCE, *flags, "--out", out, expect=3)["cells"]
    return cell


def first_stack(cell):
    return next(iter(cell["stacks"].values()))


def line_in(source, text):
    lines = (C_FIXTURES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, start=1) if text in line)


@pytest.fixture(scope="module")
def crashed(fabdiff, broken, tmp_path_factory):
    out = tmp_path_factory.mktemp("crashed") / "run"
    return out, failed_cell(fabdiff, broken(), broken("null"), out, *BRIEF)


def test_a_crash_has_its_stack_with_inlined_calls_and_their_lines(fabdiff, plain, meddled, out):
    cell = failed_cell(fabdiff, plain, f"{meddled(crash_at=5)}:{plain}", out, *BRIEF)
    stack = cell["stacks"]["client"]
    assert list(cell["stacks"]) == ["client"]
    assert stack[stack.index("misbehave") :][:3] == ["misbehave", "meddled_send", "fi_send"]
    assert stack[-1] == "main"
    frames = cell["frames"]["client"]
    assert all(frame["object"].startswith("libc") for frame in frames[: stack.index("misbehave")])
    own = frames[stack.index("misbehave")]
    assert (own["file"], own["line"]) == ("meddle.c", line_in("meddle.c", "raise(SIGSEGV)"))


def test_a_call_through_a_null_pointer_is_placed_at_the_call(crashed):
    frame = next(iter(crashed[1]["frames"].values()))[0]
    assert frame["function"] == "call_null"
    assert frame["line"] == line_in("breaker.c", "\tno_function();")
    assert "main" in first_stack(crashed[1])


@pytest.mark.parametrize(
    ("way", "failure", "function", "signal"),
    [
        ("overflow", "crash", "recurse", "SIGSEGV"),
        ("heap", "memory_error", "free_twice", "SIGABRT"),
        ("thread", "crash", "write_to_null", "SIGSEGV"),
        ("smash", "crash", "smash", "SIGABRT"),
    ],
)
def test_a_process_that_is_badly_broken_still_gives_its_stack(
    fabdiff, plain, broken, out, way, failure, function, signal
):
    cell = failed_cell(fabdiff, plain, broken(way), out, *BRIEF)
    assert (cell["failure"], signal in cell["reason"]) == (failure, True)
    assert function in first_stack(cell)


def test_a_stripped_library_gives_offsets_and_no_false_names(fabdiff, plain, breaker, out):
    stripped = breaker.with_name("libstripped.so")
    subprocess.run(["strip", "-o", stripped, breaker], check=True)
    new = fabdiff.version("stripped", plain, LD_PRELOAD=stripped, BREAK="null")
    inner, outer, *_ = next(iter(failed_cell(fabdiff, plain, new, out, *BRIEF)["frames"].values()))
    assert (inner["function"], inner["object"], inner["line"]) == (None, "libstripped.so", None)
    assert outer["function"] == "fi_fabric"
    assert f"libstripped.so+{inner['offset']:#x}" in fabdiff("report", out).stdout


def test_a_hang_has_the_stacks_of_the_hung_rank_and_of_the_one_that_waits(
    fabdiff, plain, broken, out
):
    cell = failed_cell(fabdiff, plain, f"{plain}:{broken('alarm')}", out, *BRIEF)
    assert cell["failure"] == "hang"
    assert list(cell["stacks"])[:2] == ["server", "client"]
    assert "break_as" in cell["stacks"]["server"]
    assert cell["stacks"]["client"][-1] == "main"


def test_only_the_new_versions_warnings_are_shown(crashed):
    out, cell = crashed
    (line,) = cell["log"].splitlines()
    assert line.startswith(WARNING)
    logged = [trial for trial in trials_in(out) if trial["kind"] == "logged"]
    assert ["all versions say this" in trial["log"] for trial in logged] == [True, True]


def test_warnings_compare_without_what_differs_by_chance():
    def log(*lines):
        return log_lines.distinct_in(lines)

    base = log("libfabric:41:tcp:av:insert():7<warn> 127.0.0.1:80 of pid 4141 in /a/b gave -11")
    alike = "libfabric:52:17::tcp:av:insert():9<warn> 127.0.0.2:9 of pid 5252 in /c gave -11"
    new = log(alike, "a program's line", alike.replace("-11", "-111"))
    assert [line[-4:] for line in log_lines.only_in(new, base)] == ["-111"]


@pytest.mark.parametrize("form", ["text", "markdown", "html", "junit", "mail"])
def test_every_format_has_the_evidence_and_an_anonymous_one_has_no_path(fabdiff, crashed, form):
    text = fabdiff("report", crashed[0], f"--format={form}", "--anonymize").stdout
    line = line_in("breaker.c", "\tno_function();")
    assert all(words in text for words in ("call_null", f"breaker.c:{line}", "cannot read"))
    assert "/home/zoe" not in text


def test_a_failure_that_the_base_shares_is_not_logged_and_a_log_decides_nothing(fake, out):
    def figures(job, version):
        is_shared = job.cell.values["size"] == 1 and job.round == 1
        is_own = job.cell.values["size"] == 2 and version.name == NEW
        fails = is_shared or is_own or job.kind == "logged"
        return {"status": "failed", "failure": "crash", "reason": "SIGSEGV"} if fails else {}

    fake.figures = figures
    settings = {"axes": {"size": [1, 2]}, "counting": False, "turns": False, "long": False}
    run = compare(out, **settings)
    assert [job.cell.values["size"] for job in fake.jobs if job.kind == "logged"] == [2, 2]
    assert [cell.failure for cell in judge_run(run).cells] == [None, "crash"]
    compare(out, resume=True, **settings)
    assert sum(job.kind == "logged" for job in fake.jobs) == 2


def test_a_programs_crash_has_its_stack_and_warnings(fabdiff, broken, out):
    cell = failed_cell(fabdiff, broken(), broken("heap"), out, *pingpong())
    assert cell["failure"] == "memory_error"
    assert "free_twice" in first_stack(cell)
    assert cell["log"].startswith(WARNING)
    anonymous = fabdiff("report", out, "--format=json", "--anonymize").stdout
    (frames, *_) = json.loads(anonymous)["cells"][0]["frames"].values()
    assert {"libbreaker.so", "program-1"} <= {frame["object"] for frame in frames}


def test_a_hung_program_gives_the_stacks_of_all_its_threads(fabdiff, plain, broken, out):
    # On a machine that stalls, the brief limit may end a program that has not reached its hang.
    for limit in ("1s", "30s"):
        flags = (*pingpong(), f"--run-limit={limit}")
        cell = failed_cell(fabdiff, plain, broken("hang"), out / limit, *flags)
        if any("breaker: waiting" in (out / limit / file).read_text() for file in cell["files"]):
            break
    assert cell["failure"] == "hang"
    assert "break_as" in cell["stacks"]["server"]
    assert "rest" in cell["stacks"]["server, thread 2"]


def test_a_programs_own_handler_and_exit_status_still_work(fabdiff, plain, tmp_path, out):
    program = compile_c("own_handler", tmp_path, "-g", "-lfabric")
    cell = failed_cell(fabdiff, plain, plain, out, f"--run={shlex.quote(str(program))}")
    assert cell["reason"].endswith("exited with status 42")
    assert cell["stacks"] == {"client": ["last_fault", "main"]}
