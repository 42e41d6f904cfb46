"""`fabdiff compare` from end to end, with faults planted in a real libfabric."""

import contextlib
import csv
import io
import json
import os
import pty
import shutil
import subprocess

import pytest

from support.running import BRIEF, trials_in

pytestmark = pytest.mark.charts

PINGPONG = ("--workload=pingpong", *BRIEF)


@pytest.fixture(scope="module")
def slowed(fabdiff, plain, meddled, tmp_path_factory):
    """A finished run in which the new version is far slower: its directory and its result."""
    run = tmp_path_factory.mktemp("slowed") / "run"
    flags = (*PINGPONG, "--wait=spin", "--out", run)
    return run, fabdiff.json("compare", plain, meddled(delay_ns=200_000), *flags, expect=1)


def test_a_planted_slowdown_is_worse_with_an_interval(slowed):
    (cell,) = slowed[1]["cells"]
    latency = cell["metrics"]["latency_p50_us"]
    assert cell["verdict"] == latency["verdict"] == "worse"
    assert cell["cell"].items() >= {"workload": "pingpong", "wait": "spin", "size": 64}.items()
    # With so few pairs, one start that the machine stalled sets the interval's end.
    assert 1.05 < latency["low"] <= latency["ratio"] <= latency["high"]
    assert latency["ratio"] > 2
    assert cell["metrics"]["msgs_per_s"]["ratio"] < 0.5


def test_the_same_change_the_other_way_is_better_and_exits_0(fabdiff, plain, meddled, out):
    flags = (*PINGPONG, "--wait=spin", "--counting=off", "--strict", "--out", out)
    flags += ("--gate=latency_p50_us", "--long=off")
    result = fabdiff.json("compare", meddled(delay_ns=200_000), plain, *flags)
    assert result["cells"][0]["verdict"] == "better"


def test_report_gives_the_same_result_with_no_version_store(fabdiff, slowed, tmp_path):
    run, result = slowed
    again = fabdiff("report", run, "--format=JSON", env={"FABDIFF_HOME": str(tmp_path), "CC": "no"})
    assert json.loads(again.stdout) == result


def test_text_and_csv_carry_the_verdict(fabdiff, slowed):
    run, result = slowed
    assert "pingpong, tcp, spin, 64 B: worse" in fabdiff("report", run).stdout
    rows = csv.DictReader(io.StringIO(fabdiff("report", run, "--format=csv").stdout))
    row = next(row for row in rows if row["metric"] == "latency_p50_us")
    assert float(row["ratio"]) == result["cells"][0]["metrics"]["latency_p50_us"]["ratio"]


def test_a_speed_never_comes_from_a_counting_trial(slowed):
    run, result = slowed
    timing = [trial for trial in trials_in(run) if trial["kind"] == "timing"]
    assert all("syscalls" not in trial["client"]["meters"] for trial in timing)
    assert result["cells"][0]["metrics"]["msgs_per_s"]["pairs"] == len(timing) // 2


def test_what_was_not_measured_is_null_with_a_reason(fabdiff, plain, out):
    flags = ("--workload=idle", "--trials=1", *BRIEF, "--out", out)
    (cell,) = fabdiff.brief_result(plain, plain, *flags)["cells"]
    rate = cell["metrics"]["msgs_per_s"]
    assert (rate["base"], rate["new"], rate["ratio"]) == (None, None, None)
    assert "no load" in rate["reason"]


def test_an_open_cell_exits_4(fabdiff, plain, out):
    done = fabdiff("compare", plain, plain, *PINGPONG, "--trials=2", "--out", out, expect=4)
    assert "at least --trials" in done.stderr


def test_a_crash_fails_its_cell_with_the_last_output_and_the_run_goes_on(
    fabdiff, plain, meddled, out
):
    flags = (*PINGPONG, "--size=64,1", "--trials=2", "--out", out)
    crashed, spared = fabdiff.json("compare", plain, meddled(crash_at=5), *flags, expect=3)["cells"]
    assert crashed["verdict"] == "failed"
    assert "SIGSEGV" in crashed["reason"]
    assert "crashing as asked" in crashed["output"]
    assert "crashing as asked" in (out / crashed["files"][0]).read_text()
    assert spared["metrics"]["latency_p50_us"]["pairs"] == 2


def test_a_hang_fails_and_says_where(fabdiff, plain, meddled, out):
    """The first send checks a payload. Even the shortest warm-up has the second."""
    flags = (*PINGPONG, "--timeout=1s", "--trials=1", "--out", out)
    (cell,) = fabdiff.json("compare", plain, meddled(hang_at=2), *flags, expect=3)["cells"]
    assert cell["verdict"] == "failed"
    assert "hung while warming up" in cell["reason"]


def test_what_neither_version_can_do_is_unsupported(fabdiff, plain, out):
    flags = ("--provider=tcp,nosuch", "--trials=1", *BRIEF, "--out", out)
    cell = fabdiff.json("compare", plain, plain, *flags, expect=4)["cells"][1]
    assert (cell["verdict"], cell["standing"]) == ("unsupported", "not measured")
    assert "no provider nosuch" in cell["reason"]


def test_measuring_nothing_exits_3(fabdiff, plain, out):
    done = fabdiff("compare", plain, plain, "--provider=nosuch", "--out", out, expect=3)
    assert "1 unsupported" in done.stdout


def test_what_only_the_new_version_cannot_do_is_a_failure(fabdiff, plain, out):
    lacking = fabdiff.version("no-tcp", plain, FI_PROVIDER="^tcp")
    lost = fabdiff.json("compare", plain, lacking, *BRIEF, "--out", out, expect=3)
    gained = fabdiff.json("compare", lacking, plain, *BRIEF, "--out", out / "b", expect=3)
    assert [run["cells"][0]["verdict"] for run in (lost, gained)] == ["failed", "unsupported"]


def test_a_dry_run_lists_cells_and_time_and_writes_nothing(fabdiff, plain, out):
    lines = fabdiff(
        "compare", plain, plain, "--config=quick", "--wait=poll", "--dry-run", "--out", out
    ).stdout
    assert "stream, tcp, poll, 4 KiB" in lines
    assert "5 cells, 2 versions: up to about" in lines
    assert not out.exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--wait=epol"], 'wait "epol" is unknown. Did you mean "epoll"?'),
        (["--size=64q"], "Write it like 64, 64k or 1 MiB"),
        (["--size=2g"], "out of range"),
        (["--set", "colour=red"], 'axis "colour" is unknown'),
        (["--gate=msg_per_s"], 'Did you mean "msgs_per_s"?'),
        (["--margin=5"], "5%"),
        (["--budget=soon"], "60s"),
        (["--config=missing.toml"], "No such file"),
        (["--on=moon"], '--on "moon" is unknown'),
        (["--cpus=900:901"], "the node allows only"),
        (["1.22"], 'version "1.22" is unknown. Did you mean "1.22.0"?'),
        (["conda:newest"], "names no release"),
        (["./nowhere"], "is not a directory"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_the_fix(fabdiff, plain, out, flags, words):
    assert words in fabdiff.refuses("compare", plain, plain, *flags, "--out", out)
    assert not out.exists()


def test_a_terminal_gets_a_bar_with_the_time_left(fabdiff, plain, out):
    ours, theirs = pty.openpty()
    argv = [*fabdiff.program, "compare", plain, plain, *BRIEF, "--trials=2", "--out", out]
    shown = b""
    with subprocess.Popen(argv, stdout=theirs, stderr=theirs, env=fabdiff.env | {"TERM": "xterm"}):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert "━" in shown.decode()
    assert " left" in shown.decode()


def test_charts_are_drawn_and_their_scripts_redraw_them(fabdiff, plain, out):
    flags = ("--size=64,4k", "--wait=spin,epoll", "--trials=1", *BRIEF, "--out", out)
    fabdiff.compare_briefly(plain, plain, *flags)
    charts = out / "charts"
    assert (charts / "throughput-stream-tcp.png").read_bytes().startswith(b"\x89PNG")
    picture = charts / "waits-stream-tcp-4kib.svg"
    drawn = picture.read_text()
    assert "Syscalls per message" in drawn
    picture.unlink()
    subprocess.run(["gnuplot", "-e", "format='svg'", f"{picture.stem}.gp"], cwd=charts, check=True)
    assert picture.read_text() == drawn


def test_without_gnuplot_the_results_still_stand(fabdiff, slowed, tmp_path):
    done = fabdiff("report", slowed[0], "--charts", tmp_path, env={"PATH": str(tmp_path)})
    assert "1 worse" in done.stdout
    assert "gnuplot is not installed" in done.stderr


def test_hostile_text_in_a_run_stays_text_in_charts_and_csv(fabdiff, slowed, tmp_path):
    run = shutil.copytree(slowed[0], tmp_path / "run")
    header = json.loads((run / "run.json").read_text())
    header["hosts"][0]["name"] = "a_b'`touch pwned`\n@x\"; system('touch pwned') é"
    label = header["sides"][1]["label"]
    header["sides"][1]["label"] = "=1+1"
    (run / "run.json").write_text(json.dumps(header))
    trials = run / "trials.jsonl"
    trials.write_text(trials.read_text().replace(f'"side":"{label}"', '"side":"=1+1"'))
    done = fabdiff("report", run, "--format=csv", "--no-anonymize", "--charts", tmp_path / "charts")
    assert ",'=1+1," in done.stdout
    assert "a_b'`touch pwned`" in next(tmp_path.glob("charts/*.svg")).read_text()
    assert not list(tmp_path.rglob("pwned"))
