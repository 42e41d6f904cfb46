"""A user's own program in place of a workload. Those under an MPI are in test_mpi.py."""

import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import msgspec
import pytest

from fabdiff.analysis.result import CellResult
from fabdiff.analysis.usage import contradictions
from fabdiff.stats.verdicts import Verdict
from support.programs import ONCE, RATE, SLOWED, STEADY, daq, free_port, pingpong, pingpong_commands
from support.running import (
    LEAVE_A_REGION,
    compile_c,
    descendants,
    is_running,
    trials_in,
    wait_for,
)

pytestmark = pytest.mark.charts

NO_CHARTS = {"FABDIFF_CHARTS": "off"}


@pytest.fixture(scope="module")
def slowed(fabdiff, meddled, tmp_path_factory):
    out = tmp_path_factory.mktemp("slowed") / "run"
    names = meddled(**STEADY), meddled(**SLOWED, getppids=3)
    flags = (*pingpong(before="TOKEN=hunter2 "), "--margin=50%", "--out", out)
    return out, names, fabdiff.json("compare", *names, *flags, expect=1)


def test_a_planted_slowdown_is_found_and_explained_through_fi_pingpong(slowed):
    (cell,) = slowed[2]["cells"]
    assert (cell["cell"], cell["verdict"]) == ({"workload": "program", "size": 1024}, "worse")
    gates = {name for name, metric in cell["metrics"].items() if metric["gate"]}
    assert gates == {"latency_us", "wall_s", "cpu_s", "rss_bytes"}
    assert cell["metrics"]["latency_us"]["new"] > 40_000
    # The first of each side's five sends precedes the counting.
    assert 2 < cell["syscalls"]["getppid"]["new"] <= 3
    assert cell["metrics"]["wall_s"]["new"] > 0.4
    assert cell["metrics"]["cpu_s"]["new"] > 0
    assert cell["metrics"]["rss_bytes"]["new"] > 2**20


def test_an_anonymous_report_describes_the_program_and_offers_traffic_in_its_place(fabdiff, slowed):
    text = fabdiff("report", slowed[0], "--format=markdown", "--anonymize").stdout
    assert text.count("2 processes on tcp") == text.count("--workload=pingpong") == 1
    assert "a command of the user's, withheld" in text
    assert "in a user's program on tcp (1 KiB)" in text.partition("\n")[0].replace("\\", "")


def test_a_printed_figure_that_the_whole_start_contradicts_gets_a_note(slowed):
    cell = msgspec.convert(slowed[2]["cells"][0], CellResult)
    cell.metrics["wall_s"].verdict = Verdict.WORSE
    assert list(contradictions(cell)) == []
    cell.metrics["wall_s"].verdict = Verdict.BETTER
    assert "as a whole went the other way" in next(contradictions(cell))


def test_it_says_what_the_program_asks_for_and_that_built_in_cell_runs(fabdiff, slowed, out):
    _, names, result = slowed
    use = result["programs"][0]
    assert (use["usage"]["provider"], use["usage"]["caps"], use["wait"]) == (
        "tcp",
        "FI_MSG",
        "spin",
    )
    assert [1024, 10] in use["usage"]["sizes"]
    assert (
        use["like"] == "--workload=pingpong --provider=tcp --endpoint=msg --wait=spin --size=1024"
    )
    fabdiff.compare_briefly(*names, *use["like"].split(), *ONCE, "--out", out, env=NO_CHARTS)


def test_a_stored_command_is_never_run_and_anonymizing_leaves_it_out(fabdiff, slowed, out):
    run, *_ = slowed
    assert "--run 'TOKEN=hunter2 FI_" in fabdiff.refuses("bisect", "--from", run)
    assert "hunter2" in fabdiff("report", run, "--format=markdown", "--no-anonymize").stdout
    fabdiff("report", run, "--format=archive", "--out", out)
    with tarfile.open(out) as tar:
        stored = b"".join(tar.extractfile(one).read() for one in tar)
    assert not [word for word in (b"hunter2", b"fi_pingpong", b"(withheld)") if word in stored]
    assert "latency_us" in fabdiff("report", out, "--format=html").stdout


@pytest.mark.heavy
@pytest.mark.full
def test_the_slowdown_is_bisected_through_the_program(fabdiff, history, out):
    good, culprit = history.commit(**STEADY), history.commit(**SLOWED)
    history.commit()
    flags = (*history.flags(good), *pingpong(), "--margin=50%", "--out", out)
    result = fabdiff.json("bisect", *flags, env=NO_CHARTS)
    assert (result["culprit"], result["metric"]) == (culprit, "latency_us")
    assert "fi_pingpong -p tcp" in result["command"]


@pytest.mark.full
def test_a_programs_delay_is_put_down_to_its_function(fabdiff, meddled, out):
    names = meddled(delay_ns=0), meddled(delay_ns=10_000_000)
    result = fabdiff.json("compare", *names, *pingpong(), "--profile", "--out", out, expect=1)
    assert "spin_for" in [row["name"] for row in result["cells"][0]["functions"] if row["changed"]]


def test_a_config_has_programs_with_parameters_beside_built_in_cells(fabdiff, plain, tmp_path, out):
    server, client = pingpong_commands(size="$bytes_each")
    (config := tmp_path / "matrix.toml").write_text(
        f"""duration = "20ms"
        [axes]
        workload = "pingpong"
        [programs.Mine]
        server = "{server}"
        run = "{client} >/dev/null"
        parse = "none"
        parameters = {{ bytes_each = [8, 16] }}
        """
    )
    flags = ("--config", config, *ONCE, "--out", out)
    cells = fabdiff.brief_result(plain, plain, *flags, env=NO_CHARTS)["cells"]
    gates = {c["label"]: [n for n, m in c["metrics"].items() if m["gate"]] for c in cells}
    assert gates.pop("pingpong, tcp, epoll, 64 B")[0] == "latency_p50_us"
    assert gates == {
        f"Mine, bytes_each={size}": ["rss_bytes", "wall_s", "cpu_s"] for size in (8, 16)
    }
    before = trials_in(out)
    fabdiff.compare_briefly(plain, plain, *flags, "--resume", env=NO_CHARTS)
    assert trials_in(out) == before
    pytests = [sys.executable, "-m", "pytest", "--fabdiff", config, "--collect-only", "-q"]
    pytests.append(f"--fabdiff-versions={plain},{plain}")
    listed = subprocess.check_output(pytests, env=fabdiff.env, cwd=tmp_path, text=True)
    assert "Mine-bytes_each_16" in listed


@pytest.mark.full
def test_a_program_that_takes_more_memory_is_worse(fabdiff, meddled, out):
    names = meddled(**STEADY), meddled(**STEADY, hoard_bytes=200 * 10**6)
    # The margin keeps every time out of it.
    flags = (*pingpong(), "--margin=300%", "--counting=off", "--out", out)
    (cell,) = fabdiff.json("compare", *names, *flags, env=NO_CHARTS, expect=1)["cells"]
    assert cell["metrics"]["rss_bytes"]["standing"] == "worse"


def test_a_hunt_finds_the_starts_that_a_program_says_were_slow(fabdiff, plain, tmp_path, out):
    count = f"echo >>{tmp_path}/starts; n=$(wc -l <{tmp_path}/starts); "
    flags = pingpong(count, "; echo rate $((n == 4 ? 1 : 100))")
    flags += ("--metric=rate:more=rate (\\d+)", "--starts=6", "--out", out)
    result = fabdiff.json("hunt", plain, *flags, expect=1)
    assert (result["metric"], result["versions"][0]["collapsed"]) == ("rate", 1)
    assert "1 of 6 starts collapsed" in fabdiff("report", out).stdout


def test_uneven_starts_are_told_once_with_a_word_on_pinning(fabdiff, plain, tmp_path, out):
    count = f"echo >>{tmp_path}/starts; n=$(wc -l <{tmp_path}/starts); "
    flags = pingpong(count, "; echo rate $((n % 3 ? 100 : 1))")
    flags += ("--metric=rate:more=rate (\\d+)", "--trials=4", "--counting=off", "--out", out)
    result = fabdiff.brief_result(plain, plain, *flags, env=NO_CHARTS)
    (note,) = (note for note in result["notes"] if "are uneven" in note)
    assert "taskset" in note


def test_an_epoll_loop_that_skips_fi_trywait_is_told_so(fabdiff, plain, tmp_path, out):
    flags = (*daq(compile_c("daq", tmp_path, "-lfabric"), "tcp"), "--parameter=loop=proper,naive")
    result = fabdiff.brief_result(plain, plain, *flags, "--trials=1", "--out", out, env=NO_CHARTS)
    uses = {use["program"]: use for use in result["programs"]}
    proper, naive = (uses[f"program, loop={loop}"] for loop in ("proper", "naive"))
    assert (proper["wait"], naive["wait"]) == ("epoll", "epoll-naive")
    assert not any("fi_trywait" in text for text in proper["warnings"])
    assert "with no fi_trywait" in naive["warnings"][0]
    assert proper["usage"]["operations"] == {"send": 300}
    assert "--workload=stream" in proper["like"]


def failure_of(fabdiff, plain, out, *flags):
    result = fabdiff.json("compare", plain, plain, *flags, *ONCE, "--out", out, expect=3)
    (cell,) = result["cells"]
    assert cell["verdict"] == "failed"
    return cell


@pytest.mark.parametrize(
    ("flags", "failure", "words"),
    [
        (["--run=echo oops; exit 7"], "error", "exited with status 7"),
        (["--run=echo oops; kill -SEGV $$"], "crash", "SIGSEGV"),
        (["--run=echo oops; sleep 500", "--run-limit=1s"], "hang", "still running after 1s"),
        (["--run=yes oops"], "error", "printed over 16 MiB"),
        (["--run=echo oops"], "unused_library", "no process loaded libfabric"),
        (["--run=fi_info -l; echo oops"], "unused_library", "carried no message"),
        (["--run=true", "--server=echo oops; exit 1"], "error", "the server exited with status 1"),
    ],
)
def test_a_program_that_goes_wrong_fails_with_its_output(
    fabdiff, plain, out, flags, failure, words
):
    cell = failure_of(fabdiff, plain, out, *flags)
    assert (cell["failure"], words in cell["reason"]) == (failure, True), cell["reason"]
    assert "oops" in cell["output"]


def test_a_missing_figure_fails_with_the_output(fabdiff, plain, out):
    cell = failure_of(fabdiff, plain, out, *pingpong(), "--metric=gbit:more=rate ([0-9.]+)")
    assert "printed no gbit" in cell["reason"]
    assert "usec/xfer" in cell["output"]


def counting_starts(tmp_path, then):
    """Flags for a program that counts its starts in $n, and whose only figures `then` prints."""
    server, client = pingpong_commands()
    count = f"echo >>{tmp_path}/starts; n=$(wc -l <{tmp_path}/starts); "
    return f"--server={server} >/dev/null", f"--run={count}{client} >/dev/null; {then}"


@pytest.mark.parametrize(
    ("printed", "metric", "words"),
    [
        ('{"score": 5, "pid": 1}', [], "--metric score:more"),
        ("moved 5.5 MB/s", [], "--metric 'moved:more="),
        ("rate 1.2e+06", ["--metric=rate:more=rate ([0-9.]+)"], "takes 1.2 out of 1.2e+06"),
    ],
)
def test_a_program_whose_numbers_cannot_be_judged_is_stopped_after_one_start(
    fabdiff, plain, tmp_path, out, printed, metric, words
):
    flags = (*counting_starts(tmp_path, f"echo '{printed}'"), *metric, "--out", out)
    assert words in " ".join(fabdiff.refuses("compare", plain, plain, *flags).split())
    assert (tmp_path / "starts").read_text() == "\n"


def test_a_programs_rows_are_named_by_what_stays_and_late_ones_are_added_or_listed(
    fabdiff, plain, tmp_path, out
):
    row = 'echo "{\\"job\\": $$, \\"key\\": $t$n, \\"threads\\": $t, \\"t_us\\": 1.$n}"'
    script = f"for t in $(seq $((n < 3 ? n + 1 : 4))); do {row}; done"
    flags = (*counting_starts(tmp_path, script), *ONCE, "--out", out)
    result = fabdiff.brief_result(plain, plain, *flags, env=NO_CHARTS)
    assert [cell["cell"]["test"] for cell in result["cells"]] == [f"threads-{t}" for t in (1, 2, 3)]
    notes = " ".join(result["notes"])
    assert "Not judged: job, key." in notes
    assert "the first starts did not: threads-4." in notes
    assert "Less is better in t_us, wall_s, cpu_s, rss_bytes." in notes


def test_a_program_that_fails_only_at_first_has_that_cause_told(fabdiff, plain, tmp_path, out):
    script = """[ $n -gt 2 ] || { printf 'no\\033link' >&2; exit 61; }; echo '{"t_us": 1.5}'"""
    flags = (*counting_starts(tmp_path, script), *ONCE, "--out", out)
    done = fabdiff("compare", plain, plain, *flags, env=NO_CHARTS, expect=3)
    assert "The first start failed: the program exited with status 61\nno link" in done.stderr
    assert "none in its first start; run the command again" in " ".join(done.stdout.split())


def test_a_figure_whose_unit_stops_converting_fails_the_cell(fabdiff, plain, tmp_path, out):
    script = "[ $n = 1 ] && echo rate 900.0 frames/s || echo rate 1.800 kframes/s"
    cell = failure_of(fabdiff, plain, out, *counting_starts(tmp_path, script), RATE)
    assert 'rate in "kframes/s", and at first in "frames/s"' in cell["reason"]


@pytest.mark.parametrize(("status", "failed"), [(0, [False, True]), (1, [True, True])])
def test_a_programs_word_that_its_data_was_wrong_fails_the_cell(
    fabdiff, plain, tmp_path, out, status, failed
):
    table = "# Size  Latency (us)  Validation\\n8 2.00 Pass\\n16 2.00 %s\\n"
    script = f"[ $n -lt 3 ] && printf '{table}' Pass || {{ printf '{table}' Fail; exit {status}; }}"
    flags = (*counting_starts(tmp_path, script), *ONCE, "--out", out)
    cells = fabdiff.json("compare", plain, plain, *flags, env=NO_CHARTS, expect=3)["cells"]
    assert [cell["failure"] == "corrupt_payload" for cell in cells] == failed


def test_a_command_that_brings_another_libfabric_fails(fabdiff, plain, out):
    other = "LD_LIBRARY_PATH= LD_PRELOAD=${LD_PRELOAD%%:*} "
    cell = failure_of(fabdiff, plain, out, *pingpong(before=other))
    assert (cell["failure"], "/libfabric.so.1, and not this" in cell["reason"]) == (
        "wrong_library",
        True,
    )


def test_a_server_that_shows_no_library_fails(fabdiff, plain, out):
    server, client = pingpong_commands()
    flags = (f"--server=echo up; env -i PATH=$PATH {server}", "--ready=up")
    cell = failure_of(fabdiff, plain, out, *flags, f"--run=until {client}; do sleep 0.1; done")
    assert "no process of the server showed that it used this version" in cell["reason"]


def test_a_program_with_its_own_copy_of_libfabric_is_named(fabdiff, plain, tmp_path, out):
    help_text = b"Only use specified provider"
    (program := tmp_path / "static").write_bytes(Path("/bin/true").read_bytes() + help_text)
    program.chmod(0o755)
    cell = failure_of(fabdiff, plain, out, f"--run={program}")
    assert f"{program} has libfabric linked statically" in cell["reason"]


@pytest.mark.full
def test_a_binary_that_needs_a_newer_abi_is_unsupported(fabdiff, tmp_path, out):
    source = "int fi_open(void); int main(void) { return fi_open(); }"
    subprocess.run(
        ["cc", "-xc", "-", "-lfabric"], input=source, text=True, cwd=tmp_path, check=True
    )
    old = fabdiff.version("1.11.0")
    flags = (f"--run={tmp_path}/a.out", *ONCE, "--out", out)
    (cell,) = fabdiff.json("compare", old, old, *flags, expect=3)["cells"]
    assert (cell["verdict"], "needs FABRIC_1.5" in cell["reason"]) == ("unsupported", True)


def test_nothing_outlives_a_trial_whatever_the_program_forks(fabdiff, plain, tmp_path, out):
    escape = f"env -i setsid sh -c 'echo $$ >>{tmp_path}/pids; exec sleep 500' & "
    check = f"for p in $(cat {tmp_path}/pids); do kill -0 $p && exit 9; done; "
    (tmp_path / "pids").touch()
    fabdiff.compare_briefly(
        plain, plain, *pingpong(check + escape), *ONCE, "--out", out, env=NO_CHARTS
    )
    assert not any(map(is_running, (tmp_path / "pids").read_text().split()))


def test_a_killed_harness_leaves_no_program_and_no_files(fabdiff, plain, tmp_path, out):
    command = f"--run=echo $FABDIFF_WITNESS >{tmp_path}/stage; sleep 500"
    with fabdiff.start("compare", plain, plain, command, "--out", out) as harness:
        try:
            children = wait_for(
                lambda: "sleep" in (all_ := descendants(harness.pid)).values() and all_
            )
        finally:
            harness.kill()
    stage = Path((tmp_path / "stage").read_text().strip())
    wait_for(lambda: not any(map(is_running, children)) and not stage.exists())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--server=x"], "--server goes with --run"),
        (["--run=x", "--provider=verbs"], "--parameter gives a program axes"),
        (["--run=x", "--exact"], "--exact is for the built-in workloads"),
        (["--run=x", "--metric=rate=[0-9]+"], "one group in parentheses"),
        (["--run=x", "--metric=rate=("], "not a regular expression"),
        (["--run=x", "--metric=wall_s=(.)"], "fabdiff's own metrics"),
        (["--run=x", "--parse=ous"], 'Did you mean "osu"'),
        (["--run=x", "--parameter=PATH=a"], "cannot name a parameter"),
        (["--program=app"], "no program was given"),
        (["--gate=wall_s"], "Add --run"),
        ([*pingpong(), "--size=3,1k"], "no row for 3 B. Its sizes are: 1 KiB"),
        ([*pingpong(), "--gate=latency"], 'Did you mean "latency_us"'),
    ],
)
def test_bad_programs_exit_2_with_the_cause(fabdiff, plain, out, flags, words):
    assert words in fabdiff.refuses("compare", plain, plain, *flags, "--out", out)


def test_exec_gives_a_command_the_version_and_returns_its_exit_code(fabdiff, plain):
    tuned = fabdiff.version("tuned-for-exec", plain, FI_TCP_TX_SIZE=100)
    script = "fi_info --version; echo $FI_TCP_TX_SIZE $FI_OWN; exit 42"
    with fabdiff.start("exec", tuned, "--", "sh", "-c", script, env={"FI_OWN": "kept"}) as process:
        output, _ = process.communicate()
    assert (process.returncode, "libfabric: 1.22.0" in output, "100 kept" in output) == (
        42,
        True,
        True,
    )
    assert "cannot run nosuch" in fabdiff("exec", tuned, "--", "nosuch", expect=127).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_exec_alone_ends_its_command_and_leaves_no_files(
    fabdiff, plain, tmp_path, number
):
    command = ("sh", "-c", "echo $$; exec sleep 500")
    # A shell's background jobs ignore SIGINT, and the tests may be one.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    env = {"TMPDIR": str(tmp_path)}
    with fabdiff.start("exec", plain, "--", *command, env=env, **options) as process:
        try:
            pid = int(process.stdout.readline())
            process.send_signal(number)
            wait_for(lambda: not is_running(pid), 20)
            assert process.wait() == -number
        finally:
            process.kill()
    wait_for(lambda: not list(tmp_path.iterdir()))


@pytest.mark.full
def test_nights_follow_a_program_and_bisect_its_regression(fabdiff, history, tmp_path):
    server, client = pingpong_commands()
    (config := tmp_path / "c.toml").write_text(
        f"margin = '100%'\n[programs.app]\nserver = '{server}'\nrun = '{client}'"
    )
    history.commit(**STEADY)
    moving, nights = f"git:{history.path}@main", tmp_path / "nights"
    flags = ("--baseline", moving, "--tonight", moving, *history.flags()[-2:], "--dir", nights)
    fabdiff("nightly", "--config", config, *flags, expect=(0, 4))
    culprit = history.commit(**SLOWED)
    night = fabdiff.json("nightly", "--config", config, *flags, expect=1)
    assert night["bisect"]["culprit"] == culprit
    assert len(fabdiff.json("history", nights)["runs"]) == 2


def test_a_region_that_an_earlier_process_of_the_same_id_left_fails_no_program(fabdiff, plain, out):
    command, port = "fi_pingpong -p shm -e rdm -I 5 -S 64", free_port()
    server = f"--server={command} -B {port}"
    client = f"--run={LEAVE_A_REGION} && exec {command} -P {port} 127.0.0.1"
    flags = (server, client, *ONCE, "--out", out)
    fabdiff.compare_briefly(plain, plain, *flags, env=NO_CHARTS)
    assert [trial["status"] for trial in trials_in(out)] == ["ok", "ok"]
