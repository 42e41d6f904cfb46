"""`ci/nightly` over several nights, and the templates that call it."""

import json
import shutil
import subprocess

import pytest

from support.history import BUILD
from support.running import ROOT, Fabdiff, count_trials, wait_for

pytestmark = pytest.mark.charts

CONFIG = (
    'duration = "20ms"\ngates = ["syscalls_per_msg"]\nmargin = "10%"\n[axes]\nworkload = "pingpong"'
)


@pytest.fixture
def nights(tmp_path):
    return tmp_path / 'it\'s "night" $HOME'


@pytest.fixture
def nightly(fabdiff, tmp_path, nights):
    (config := tmp_path / "a matrix.toml").write_text(CONFIG)
    return Fabdiff(fabdiff.home, [ROOT / "ci/nightly", "--config", config, "--dir", nights])


@pytest.mark.heavy
def test_a_regression_is_announced_and_bisected_once(fabdiff, nightly, nights, history):
    moving = f"git:{history.path}@main"
    flags = ("--baseline", moving, "--tonight", moving, "--build", BUILD)
    history.commit()
    first = nightly.json(*flags)
    assert (first["new"], first["previous"]) == ([], None)

    history.commit()
    culprit = history.commit(getppids=3)
    history.commit()
    second = nightly.json(*flags, expect=1)
    assert [(one["metric"], one["against"]) for one in second["new"]] == [
        ("syscalls_per_msg", "baseline")
    ]
    assert second["bisect"]["culprit"] == culprit
    assert second["baseline"]["versions"]["baseline"] == first["baseline"]["versions"]["baseline"]
    assert f"Culprit: {culprit}" in (nights / "reports/latest/night.txt").read_text()
    assert f"since {culprit[:12]}" in " ".join(
        (nights / "reports/latest/regression.eml").read_text().split()
    )
    assert "<failure" in (nights / "reports/latest/junit.xml").read_text()
    later = fabdiff("report", nights / "runs" / second["night"], "--format=markdown")
    assert f"Culprit: {culprit}" in later.stdout

    third = nightly.json(*flags)
    assert (third["new"], third["bisect"]) == ([], None)
    assert "<failure" not in (nights / "reports/latest/junit.xml").read_text()
    assert "known since" in (nights / "reports/latest/night.html").read_text()
    assert [one["since"] for one in third["known"]] == [second["night"]]
    past = fabdiff.json("history", nights)
    assert [run["run"] for run in past["runs"]] == [n["night"] for n in (first, second, third)]
    assert [(one["since"], one["culprit"]["id"]) for one in past["worse"]] == [
        (second["night"], culprit)
    ]
    assert list(nights.glob("charts/history-*.svg"))


@pytest.mark.heavy
@pytest.mark.full
def test_a_prefix_that_is_filled_anew_is_pinned_each_night(
    fabdiff, nightly, nights, history, plain, tmp_path
):
    prefix = tmp_path / "prefix"

    def fill():
        shutil.rmtree(prefix, ignore_errors=True)
        subprocess.run(
            ["env", f"PREFIX={prefix}", "JOBS=1", "sh", "build.sh"], cwd=history.path, check=True
        )

    flags = ("--baseline", plain, "--tonight", prefix)
    fill()
    assert "no new regression" in nightly(*flags).stdout
    history.commit(getppids=3)
    fill()
    second = nightly.json(*flags, expect=1)
    assert (second["new"][0]["against"], second["bisect"]) == ("previous", None)


def test_a_night_that_is_terminated_says_so_and_resumes(nightly, nights, plain):
    flags = ("--baseline", plain, "--tonight", plain, "--trials=2")
    with nightly.start(*flags, "--stop-early=off", "--trials=10000") as night:
        wait_for(lambda: any(map(count_trials, nights.glob("runs/*"))) or night.poll() is not None)
        night.terminate()
    assert "did not finish" in (nights / "reports/latest/night.txt").read_text()
    assert "was cut short earlier, and is resumed" in nightly(*flags, expect=4).stdout
    assert len(list(nights.glob("runs/*"))) == 1


def test_a_night_that_fails_replaces_the_latest_reports(nightly, nights, plain, history):
    flags = (
        "--baseline",
        plain,
        "--tonight",
        plain,
        "--trials=1",
        "--build=echo no autoconf; false",
    )
    assert "1 cell open" in nightly(*flags, expect=4).stdout
    latest = nights / "reports/latest"
    for bad, code, kind, words in (
        (f"--tonight=git:{history.path}@main", 3, "A build failed.", "no autoconf"),
        ("--wait=epol", 2, "It ended with an error.", 'Did you mean "epoll"?'),
    ):
        nightly(*flags, bad, expect=code)
        assert kind in (latest / "night.md").read_text()
        assert words in (nights / "failure.txt").read_text()
        nightly(*flags, bad, "--no-anonymize", expect=code)
        assert words in (latest / "night.md").read_text()
        assert words in json.loads((latest / "night.json").read_text())["failure"]
        assert 'errors="1"' in (latest / "junit.xml").read_text()
    nightly(*flags, expect=4)
    assert "1 cell open" in (latest / "night.txt").read_text()


def test_the_github_templates_pass_actionlint(fabdiff):
    done = subprocess.run(
        [fabdiff.tool("actionlint") / "bin/actionlint", *ROOT.glob("ci/templates/github*.yml")],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "")
