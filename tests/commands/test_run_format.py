"""Runs that describe themselves, and the way there from format 1."""

import json
import shutil

import pytest

from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.samples import read_run
from fabdiff.base.errors import UsageError
from fabdiff.commands.history.judging import judge_history
from fabdiff.commands.history.timeline import read_timeline
from fabdiff.model.experiment import FORMAT
from fabdiff.model.run import Benchmark
from fabdiff.store.directory import read_header
from fabdiff.store.summaries import read_summary
from support.fake_driver import compare
from support.made_up import NEW, header_of, pairs_of, write_run
from support.running import ROOT, trials_in
from support.summaries import write_nights


def rewrite(path, alter):
    alter(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def metric_in(header, name):
    return next(metric for metric in header["metrics"] if metric["name"] == name)


@pytest.fixture
def halved(fake, out):
    fake.figures = lambda job, version: {"rate": 5e4 if version.name == NEW else 1e5}
    compare(out, gates=["msgs_per_s"], counting=False, turns=False, long=False)
    return out


def test_a_run_is_judged_by_its_own_units_and_directions(halved):
    assert judge_run(read_run(halved)).cells[0].verdict == "worse"
    rewrite(
        halved / "run.json",
        lambda header: metric_in(header, "msgs_per_s").update(more_is_better=False, unit="frogs/s"),
    )
    (cell,) = judge_run(read_run(halved)).cells
    assert (cell.verdict, cell.metrics["msgs_per_s"].unit) == ("better", "frogs/s")


def test_a_gate_that_only_a_newer_fabdiff_can_read_is_not_measured(halved):
    def invent(header):
        header["metrics"].append({"name": "frogs", "unit": "frogs"})
        header["method"]["gates"]["default"] = ["frogs"]

    rewrite(halved / "run.json", invent)
    result = judge_run(read_run(halved))
    assert "upgrade" in result.cells[0].metrics["frogs"].reason
    assert result.exit_code() == 4


def with_formula(text):
    formulas = [{"workload": "stream", "text": text}]
    return lambda header: metric_in(header, "msgs_per_s").update(formulas=formulas)


@pytest.mark.parametrize(
    ("alter", "words"),
    [
        (lambda header: header["metrics"].clear(), "does not describe msgs_per_s"),
        (lambda header: header["method"]["windows"].clear(), "does not describe default"),
        (lambda header: header["cells"][0].update(workload="frog"), "lacks workload frog"),
        (lambda header: header.update(format=FORMAT + 1), "newer"),
        (with_formula("__import__('os').getpid()"), "is not a formula"),
        (with_formula("9**9**9"), "is not a formula"),
    ],
)
def test_a_run_whose_description_is_wrong_is_refused(halved, alter, words):
    rewrite(halved / "run.json", alter)
    with pytest.raises(UsageError, match=words):
        judge_run(read_run(halved))


def test_files_are_kept_beside_their_trials(fake, out):
    fake.figures = lambda job, version: {"files": {"profile.txt": f"{version.name}".encode()}}
    compare(out, trials=1, counting=False)
    for trial in trials_in(out):
        (name,) = trial["files"]
        assert (out / name).read_text() == trial["side"]


def test_format_1_is_migrated_as_it_is_read_and_left_as_it_is(out):
    write_run(out, header_of([{"workload": "pingpong"}]), pairs_of({"workload": "pingpong"}, 2))
    before = (out / "run.json").read_bytes()
    header = read_header(out)
    assert (header.format, header.method.windows) == (FORMAT, {"workload=pingpong": 0.02})
    assert header.gates_of(header.matrix()[0])[0] == "latency_p50_us"
    assert (out / "run.json").read_bytes() == before


@pytest.mark.parametrize("name", ["run", "lab"])
def test_a_summary_of_format_1_is_keyed_by_the_ids_of_its_cells(name, tmp_path):
    run = shutil.copytree(ROOT / "tests/released/format-1/work" / name, tmp_path / "run")
    labels = list(json.loads((run / "summary.json").read_text())["cells"])
    ids = {cell.label(): cell.id for cell in read_header(run).matrix()}
    for gone in ("trials.jsonl", "run.json"):
        (run / gone).unlink()
    assert read_summary(run).labels == {ids[label]: label for label in labels} != {}


def test_a_series_goes_on_when_its_label_is_reworded(out):
    write_nights(out, 20, 1, libfabric=lambda night: 2 if night >= 10 else 1)
    for run in sorted(out.iterdir())[10:]:
        rewrite(
            run / "summary.json",
            lambda summary: summary.update(labels=dict.fromkeys(summary["labels"], "reworded")),
        )
    (event,) = judge_history(read_timeline(out)).events
    assert (event.cause, event.first) == ("libfabric", "2026-01-11")
    assert {effect.cell for effect in event.effects} == {"reworded"}


def test_a_step_that_comes_with_another_benchmark_is_not_blamed_on_the_machine(out):
    write_nights(out, 20, 1, machine=lambda night: 2 if night >= 10 else 1)
    for night, run in enumerate(sorted(out.iterdir())):
        method = {"benchmark": "second" if night >= 10 else "first"}
        rewrite(run / "summary.json", lambda s, method=method: s.update(method=method, machine={}))
    (event,) = judge_history(read_timeline(out)).events
    assert (event.cause, event.changed) == ("method", {"benchmark": ("first", "second")})


def test_an_older_run_gets_the_flags_and_digests_that_it_was_judged_by(out):
    write_run(out, header_of([{"workload": "failover"}, {}]), [])
    header = read_header(out)
    assert [w.name for w in header.catalogue.workloads if w.sleeps_briefly] == ["failover"]
    assert header.catalogue.workload_by_name["failover"].starts_processes
    assert header.benchmarks == [Benchmark()]
