"""All that was stored in format 1 still opens, goes on, and gives the same figures."""

import csv
import io
import json
import time
from fnmatch import fnmatchcase

import msgspec
import pytest

from fabdiff.base.errors import ExitCode
from fabdiff.model.catalogue import AXES
from fabdiff.model.experiment import FORMAT
from fabdiff.model.metrics import METRICS
from fabdiff.store.config import load_config
from support.running import trials_in
from support.specimens import RELEASED, Restored, differences

SPECIMENS = RELEASED / "format-1"
# By specimen, the fields whose released values were wrong. CHANGELOG.md names each.
CORRECTED = {
    # overrun's counts held the work for messages that were still in flight. The time to a
    # verdict took a counting trial to last as long as a timing trial.
    "lab": ["/cells/1/metrics/*_per_msg/*", "/cells/1/syscalls/*", "*/seconds_to_decide"],
}


def field_names(value):
    if isinstance(value, list):
        return {name for item in value for name in field_names(item)}
    return set(value) | field_names(list(value.values())) if isinstance(value, dict) else set()


@pytest.fixture
def released(fabdiff, tmp_path):
    return Restored(SPECIMENS, tmp_path, fabdiff)


@pytest.mark.parametrize(
    "name",
    ["run", "interrupted", "lab", "hunt", "bisect", "nights", "report.eml", "excerpt.tar.xz"],
)
def test_a_specimen_gives_the_same_fields_and_figures(released, name):
    stem = name.partition(".")[0]
    result = json.loads(released("report", name, "--format=json").stdout)
    changed, corrected = set(differences(released.expected(stem), result)), CORRECTED.get(stem, [])
    assert {path for path in changed if not any(fnmatchcase(path, c) for c in corrected)} == set()
    assert [c for c in corrected if not any(fnmatchcase(path, c) for path in changed)] == []
    opening = released("report", name).stdout.partition("\n\n")[0]
    assert " ".join(opening.split()) == result["headline"] != ""
    assert released("report", name, "--format=markdown", "--anonymize").stdout.startswith("## ")


def test_the_csv_keeps_its_columns_but_for_axes_that_no_cell_has(released):
    old = list(csv.DictReader((SPECIMENS / "expected/run.csv").read_text().splitlines()))
    new = list(csv.DictReader(io.StringIO(released("report", "run", "--format=csv").stdout)))
    assert {name for name in old[0] if name not in AXES} <= new[0].keys()
    naming = [*old[0]][: [*old[0]].index("metric") + 1]

    def names(rows):
        return {tuple(row.get(name, "") for name in naming) for row in rows}

    assert names(old) <= names(new)


def test_an_interrupted_run_resumes_in_its_own_cells(released):
    before = trials_in(released.work / "interrupted")
    result = released.json(*released.command_of("interrupted"), "--resume", expect=4)
    assert result["cells"][0]["standing"] == "not measured"
    assert trials_in(released.work / "interrupted")[: len(before)] == before
    assert [cell["id"] for cell in result["cells"]] == [
        cell["id"] for cell in released.expected("interrupted")["cells"]
    ]
    assert result["cells"][1]["metrics"]["connect_us"]["pairs"] >= 6
    header = json.loads((released.work / "interrupted/run.json").read_text())
    assert (header["format"], len(header["benchmarks"])) == (FORMAT, 2)
    assert not any("turns" in trial["client"] for trial in trials_in(released.work / "interrupted"))


@pytest.mark.full
def test_a_lab_run_goes_on(released):
    result = released.json(*released.command_of("lab"), "--trials=3", "--resume", expect=4)
    assert [cell["metrics"]["msgs_per_s"]["pairs"] for cell in result["cells"]] == [3, 3]


def test_a_hunt_goes_on(released):
    flags = ("--starts=7", "--factor=1000", "--resume")
    result = released.json(*released.command_of("hunt"), *flags)
    for old, new in zip(released.expected("hunt")["versions"], result["versions"], strict=True):
        assert (new["starts"], new["values"][:5]) == (7, old["values"])


def test_a_bisect_goes_on_to_the_same_culprit(released):
    result = released.json(*released.command_of("bisect/ends-old-unbuffered"), "--resume")
    old = released.expected("bisect")
    assert (result["culprit"], result["command"]) == (old["culprit"], old["command"])


def test_a_night_that_was_cut_short_resumes_and_knows_what_was_announced(released):
    released.restore_nightly_library()
    state = json.loads((path := released.work / "nights/nightly.json").read_text())
    state["tonight"]["started"] = time.time()
    path.write_text(json.dumps(state))
    run = f"nights/runs/{state['tonight']['name']}"
    before = trials_in(released.work / run)
    # Whether 30 real pairs show the loss to be within its ceiling depends on the machine's load.
    done = released(*released.command_of(run), "--trials=30", "--json", expect=(0, 4))
    night = json.loads(done.stdout)
    assert (done.returncode == 4) == (night["standings"] == {"workload=pingpong": "open"})
    assert (night["night"], night["new"]) == (state["tonight"]["name"], [])
    assert [one["since"] for one in night["known"]] == [state["previous"]["name"]]
    assert trials_in(released.work / run)[: len(before)] == before
    old = released.expected("night")
    assert old.keys() <= night.keys()
    assert field_names(old["new"]) <= field_names(night["known"])


def test_the_version_store_is_listed_and_takes_a_name_again(released):
    assert not [*differences(released.expected("versions"), released.json("versions", "list"))]
    released("versions", "add", "old", "conda:1.22.0")


def test_a_lock_file_is_followed_and_left_as_it_is(released):
    released("versions", "lock", "locked/matrix.toml")
    lock = "locked/matrix.lock"
    assert (released.work / lock).read_bytes() == (SPECIMENS / "work" / lock).read_bytes()


@pytest.mark.parametrize("path", sorted(SPECIMENS.glob("configs/*")), ids=lambda path: path.stem)
def test_a_config_in_any_encoding_gives_the_same_settings(path):
    old = json.loads((SPECIMENS / "expected/config.json").read_text())
    assert not [*differences(old, msgspec.to_builtins(load_config(path)))]


def test_a_config_gives_the_same_cells(released):
    flags = ("--config", SPECIMENS / "configs/utf-8.toml", "--dry-run")
    listed = released.json("compare", "old", "alike", *flags)
    old = released.expected("dry-run")
    # New runs have other default gates, but each cell is still led by the same one.
    for cell in (*old["cells"], *listed["cells"]):
        del cell["gates"][1:]
    assert not [*differences(old, listed)]


def test_every_exit_code_metric_and_default_is_still_there():
    old = json.loads((SPECIMENS / "expected/interface.json").read_text())
    today = {
        "exit_codes": {code.name: code.value for code in ExitCode},
        "metrics": {name: metric.unit for name, metric in METRICS.items()},
        "axis_defaults": {name: axis.default for name, axis in AXES.items()},
    }
    assert not [*differences(old, today)]
