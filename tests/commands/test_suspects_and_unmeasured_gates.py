"""Nothing unknown counts as a pass: suspects, and gates and cells that were not measured."""

import itertools
import json
from xml.etree import ElementTree

import pytest

from fabdiff.analysis.judging import judge_run
from support.made_up import BASE, NEW, header_of, pairs_of, samples_of, write_run
from support.running import BRIEF

IDLE, SPIN = {"workload": "idle"}, {"wait": "spin"}
PINGPONG = ("--workload=pingpong", "--wait=spin", "--counting=off", *BRIEF)


def judged(cells, trials, **config):
    return judge_run(samples_of(header_of(cells, **config), trials))


def junit_of(fabdiff, run):
    return ElementTree.fromstring(fabdiff("report", run, "--format=junit").stdout)


@pytest.mark.parametrize(
    ("count", "cores", "is_suspect"),
    [(1, 181, True), (1, 1.5, False), (3, 1.5, True), (3, 1.1, False), (8, 1.04, False)],
)
def test_an_undecided_cell_that_looks_worse_is_a_suspect(count, cores, is_suspect):
    trials = pairs_of(IDLE, count, new={"cores": cores})
    (cell,) = judged([IDLE], trials, gates=["cpu_cores"]).cells
    assert (cell.suspect, cell.metrics["cpu_cores"].suspect) == (is_suspect, is_suspect)
    assert cell.verdict == "inconclusive" or not is_suspect


def test_a_suspect_leads_every_report_and_exits_4(fabdiff, out):
    header = header_of([SPIN, IDLE], counting=False)
    trials = pairs_of(SPIN, 9) + pairs_of(IDLE, 8, base={"cores": 0.01}, new={"cores": 1.81})
    result = judge_run(samples_of(header, trials))
    assert (result.exit_code(), result.exit_code(strict=True)) == (4, 4)
    text = fabdiff("report", write_run(out, header, trials)).stdout
    assert text.index("idle, tcp, epoll, 64 B: suspect") < text.index("stream, tcp")
    assert "1 suspect, 1 same;" in text
    root = junit_of(fabdiff, out)
    assert "looks worse" in root.get("name") and "cpu_cores from 0.01 to 1.81" in root.get("name")
    assert root.find(".//skipped").get("message") == "suspect: cpu_cores from 0.01 to 1.81"


def test_a_gain_in_one_gate_does_not_answer_for_another():
    trials = pairs_of({}, 14, new=lambda number: {"rate": 2e5, "cores": 1.5 if number % 2 else 0.7})
    result = judged([{}], trials, gates=["msgs_per_s", "cpu_cores"])
    assert result.cells[0].verdict == "better"
    assert (result.exit_code(), result.exit_code(strict=True)) == (4, 4)


def test_a_gain_beside_a_suspect_is_not_better():
    def spinning(number):
        return {"rate": 2e5, "cores": 4 if number else 0.9}

    trials = pairs_of({}, 14, new=spinning)
    (cell,) = judged([{}], trials, gates=["msgs_per_s", "cpu_cores"]).cells
    assert cell.metrics["msgs_per_s"].verdict == "better"
    assert (cell.verdict, cell.suspect) == ("inconclusive", True)


def test_cells_with_no_pair_are_skipped_in_junit_and_counted_in_the_text(fabdiff, out):
    cells = [SPIN | {"size": size} for size in range(1, 5)]
    write_run(out, header_of(cells), pairs_of(cells[0], 9))
    assert junit_of(fabdiff, out).get("skipped") == "3"
    assert "3 not measured, 1 same; " in fabdiff("report", out).stdout


@pytest.mark.parametrize(("reached", "code"), [(4, 0), (3, 4), (1, 4), (0, 4)])
def test_any_cell_with_no_pair_keeps_a_run_from_passing(reached, code):
    cells = [SPIN | {"size": size} for size in range(1, 5)]
    trials = itertools.chain(*(pairs_of(cell, 9) for cell in cells[:reached]))
    assert judged(cells, trials).exit_code() == code


def test_a_gate_that_only_the_new_version_cannot_measure_fails(fabdiff, plain, out):
    check = '--alongside=case $FABDIFF_VERSION in *"#2") exec sleep 30;; esac; echo 1'
    flags = (check, "--gate=alongside_status,wakeups_per_msg", "--timeout=1s", "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *PINGPONG, *flags, expect=3)["cells"]
    assert (cell["verdict"], cell["failure"], cell["measured"]) == ("failed", "gate", False)
    assert cell["reason"].startswith(f"{plain}#2: alongside_status was not measured")
    assert junit_of(fabdiff, out).get("errors") == "1"


def test_a_check_that_hangs_only_now_and_then_still_fails():
    def check(number):
        return {"alongside": {"reason": "still running"} if number == 3 else {"status": 0}}

    trials = pairs_of(SPIN, 9, base={"alongside": {"status": 0}}, new=check)
    assert judged([SPIN], trials, alongside="true").exit_code() == 3


def test_a_figure_that_the_new_version_stops_giving_fails_and_a_partial_loss_is_noted():
    def judged_with(new):
        trials = pairs_of(SPIN, 9, base={"alongside": printed}, new=new)
        return judged([SPIN], trials, alongside="true", gates=["alongside_value"]).cells[0]

    printed, silent = {"status": 0, "value": 1}, {"status": 0, "reason": "no number"}
    assert judged_with({"alongside": silent}).verdict == "failed"
    partly = judged_with(lambda number: {"alongside": printed if number else silent})
    assert partly.notes == [
        f"{NEW}: alongside_value was measured in only 8 of 9 trials: no number."
    ]


def test_a_gate_that_the_machine_cannot_measure_is_no_pass(fabdiff, out):
    header = header_of([SPIN], gates=["msgs_per_s", "cycles_per_msg"])
    result = judge_run(samples_of(header, trials := pairs_of(SPIN, 9)))
    (cell,) = result.cells
    assert (cell.verdict, cell.measured, result.exit_code()) == ("inconclusive", False, 4)
    text = fabdiff("report", write_run(out, header, trials)).stdout
    assert "cycles_per_msg was not measured: this machine has no core PMU" in text
    assert "1 partly measured" in text
    assert junit_of(fabdiff, out).get("skipped") == "1"


def test_a_gate_that_a_cell_does_not_have_is_not_missed():
    result = judged([IDLE], pairs_of(IDLE, 9), gates=["msgs_per_s", "cpu_cores"])
    assert (result.cells[0].verdict, result.cells[0].measured) == ("same", True)
    assert result.exit_code(strict=True) == 0


def test_a_figure_that_no_peer_recorded_is_null_and_not_zero():
    cell = {"workload": "contend"}
    work = judged([cell], pairs_of(cell, 2)).cells[0].metrics["work_per_s"]
    assert (work.new, work.reason) == (None, "no rank recorded its work_units")


def test_a_trial_that_was_cut_short_shows_in_every_report(fabdiff, out):
    write_run(out, header_of([SPIN]), pairs_of(SPIN, 10))
    (out / "trials.jsonl").write_bytes((out / "trials.jsonl").read_bytes()[:-99])
    assert json.loads(fabdiff("report", out, "--format=json").stdout)["unread_trials"] == 1
    assert "19 trials in 5 s, and 1 cut short on disk." in fabdiff("report", out).stdout
    assert junit_of(fabdiff, out).get("skipped") == "1"


@pytest.mark.parametrize(("queued", "blamed"), [(0, "has two kinds"), (0.6, "Other load on")])
def test_slow_starts_are_blamed_on_load_only_where_there_was_load(fabdiff, out, queued, blamed):
    def starts(number):
        return {"rate": 2e4, "queued": queued} if number in (2, 7) else {}

    write_run(out, header_of([SPIN]), pairs_of(SPIN, 12, new=starts))
    note = json.loads(fabdiff("report", out, "--format=json").stdout)["cells"][0]["notes"][0]
    assert blamed in note and BASE not in note
    assert (f"`fabdiff hunt {NEW} --set=wait=spin --duration=20ms`" in note) == (not queued)
