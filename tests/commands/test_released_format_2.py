"""All that fabdiff 0.1.0 stored still opens, goes on, and keeps its gates and figures."""

import datetime
import json
import shutil
from pathlib import Path

import pytest

from fabdiff.report.formats import FORMATS
from support.programs import free_port
from support.running import trials_in, with_own_build_trees
from support.specimens import RELEASED, Restored, differences

SPECIMENS = RELEASED / "format-2"
RUNS = json.loads((SPECIMENS / "expected/runs.json").read_text())
PRUNED_NIGHT, LAST_NIGHT = "2026-12-31", "2026-12-31.2"
ACCEPTED, ANNOUNCED = "workload=pingpong", "size=256,workload=pingpong"
# A few more pairs on a busy machine may show anything but a failure.
ANY_VERDICT = (0, 1, 4)


@pytest.fixture
def released(fabdiff, meddle, tmp_path):
    restored = Restored(SPECIMENS, tmp_path, fabdiff, MEDDLE=meddle, PORT=free_port())
    # Filling in the paths changed the trials' size, so each summary would be taken for stale.
    for trials in restored.work.rglob("trials.jsonl"):
        if (path := trials.with_name("summary.json")).exists():
            summary = json.loads(path.read_text()) | {"trials_bytes": trials.stat().st_size}
            path.write_text(json.dumps(summary))
    return restored


def judged(result):
    """Reduce a comparison to what expected/runs.json holds."""
    return {
        cell["id"]: {
            "verdict": cell["verdict"],
            "failure": cell["failure"],
            "gates": {name: metric for name, metric in cell["metrics"].items() if metric["gate"]},
        }
        for cell in result["cells"]
    }


def margins(cells):
    return {
        (cell_id, name): gate["margin"]
        for cell_id, cell in cells.items()
        for name, gate in cell["gates"].items()
    }


@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_gates_margins_and_figures(released, name):
    cells = judged(json.loads(released("report", name, "--format=json").stdout))
    assert margins(cells) == margins(RUNS[name])
    # A crash that is too rare for a proof now has its kind too.
    corrected = ["/workload=pingpong/failure"] if name == "survey" else []
    assert list(differences(RUNS[name], cells)) == corrected


@pytest.mark.parametrize("name", [*RUNS, "bisect", "nights"])
def test_a_specimen_opens_in_every_format(released, name):
    not_offered = {"series", "bencher"} if name == "bisect" else set()
    for kind in FORMATS.keys() - not_offered:
        report = released.work / f"as-{kind}"
        released("report", name, f"--format={kind}", "--out", report)
        assert report.stat().st_size > 0, kind


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("interrupted", ()),
        ("turns", ("--trials=9", "--stop-early=off")),
        ("mixed", ("--trials=5",)),
        ("program", ("--trials=4",)),
        ("survey", ("--trials=13", "--stop-early=off")),
    ],
)
def test_a_run_goes_on_with_the_gates_and_margins_that_it_had(released, name, flags):
    before = trials_in(released.work / name)
    expect = (1, 3) if name == "survey" else ANY_VERDICT
    result = released.json(*released.command_of(name), *flags, "--resume", expect=expect)
    after = trials_in(released.work / name)
    assert after[: len(before)] == before
    assert "ok" in {trial["status"] for trial in after[len(before) :]}
    assert margins(judged(result)) == margins(RUNS[name])


def test_an_exact_run_counts_the_version_that_it_lacks(released):
    path = released.work / "exact/trials.jsonl"
    path.write_text(path.read_text().splitlines(keepends=True)[0])
    cells = judged(released.json(*released.command_of("exact"), "--resume", expect=1))
    assert margins(cells) == margins(RUNS["exact"])
    (new,), (old,) = cells.values(), RUNS["exact"].values()
    ratio = old["gates"]["syscalls_per_msg"]["ratio"]
    assert new["gates"]["syscalls_per_msg"]["ratio"] == pytest.approx(ratio, rel=0.01)


def test_a_bisect_opens_and_goes_on_to_the_same_culprit(released):
    stored = json.loads(released("report", "bisect", "--format=json").stdout)
    resumed = released.json(*released.command_of("bisect/ends-old-unbuffered"), "--resume")
    for result in (stored, resumed):
        assert list(differences(released.expected("bisect"), result)) == []


def test_a_nightly_keeps_its_history_and_its_acceptance(released):
    history = released.json("history", "nights", expect=(0, 1))
    assert list(differences(released.expected("history"), history)) == []
    listed = released.json("accept", "nights", "--list")
    assert list(differences(released.expected("accepted"), listed)) == []


def test_a_further_night_knows_what_was_announced_and_accepted_and_can_be_pruned(released):
    released.restore_nightly_library()
    path = released.work / "nights/accepted.json"
    next_week = datetime.date.today() + datetime.timedelta(weeks=1)
    path.write_text(path.read_text().replace("2036-12-01", next_week.isoformat()))
    night = released.json(*released.command_of(f"nights/runs/{LAST_NIGHT}"), expect=(0, 4))
    known = {loss["id"]: loss for loss in night["known"] if loss["metric"] == "syscalls_per_msg"}
    assert night["new"] == []
    assert (known[ANNOUNCED]["since"], known[ACCEPTED]["since"]) == (LAST_NIGHT, LAST_NIGHT)
    assert known[ACCEPTED]["accepted"]["ceiling"] == 1.3

    history = released.json("history", "nights", expect=(0, 1))
    assert {run["run"] for run in history["runs"]} == {PRUNED_NIGHT, LAST_NIGHT, night["night"]}
    released("prune", "nights", "--keep=1")
    assert released.json("history", "nights", expect=(0, 1))["worse"] == history["worse"]


def test_the_version_store_is_listed_and_keeps_a_version_that_was_built(released):
    (build,) = (released.home / "builds").iterdir()
    package = Path(released.installed["1.22.0"]["library"]).parents[1]
    shutil.copytree(package / "include/rdma", build / "prefix/include/rdma")
    (build / "prefix/lib").symlink_to(package / "lib")
    listed = released.json("versions", "list")
    assert list(differences(released.expected("versions"), listed)) == []
    assert build.name in released("builds", "list").stdout
    with_own_build_trees(released.home)
    released("builds", "prune")
    flags = ("--trials=1", "--duration=20ms", "--counting=off", "--out", "again")
    released("compare", "old", "built", *flags, expect=ANY_VERDICT)
    assert {trial["status"] for trial in trials_in(released.work / "again")} == {"ok"}
