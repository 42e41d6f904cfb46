"""`--exact` over a repository's history: a working tree, a pull request, a bisect and nights."""

import os
import re
import subprocess
import sys
import textwrap
from collections import Counter

import pytest

from support.history import BUILD
from support.running import ROOT, trials_in

pytestmark = pytest.mark.heavy

SHM = ("--exact", "--provider=shm", "--endpoint=rdm", "--workload=pingpong")


def slow_the_send_path(history, nops):
    """Edit misbehave(), which each send runs."""
    source = history.path / "meddle.c"
    before, mark, after = source.read_text().partition("\tif (faults.busywork)\n")
    assert mark
    source.write_text(f'{before}\t__asm__ volatile(".rept {nops}\\n nop\\n .endr");\n{mark}{after}')


def test_an_uncommitted_edit_is_measured_and_its_function_is_named(fabdiff, history, out):
    slow_the_send_path(history, 100)
    with (history.path / "meddle.c").open("a") as source:
        source.write("int never_called(void)\n{\n\treturn 1;\n}\n")
    command = ("compare", "git:.@HEAD", ".", *SHM, "--build", BUILD, "--out", out)
    text = " ".join(fabdiff(*command, cwd=history.path, expect=1).stdout.split())
    assert f"commit {history.first[:12]} with uncommitted changes (dirty)" in text
    assert re.search(r"All of the 10\d instructions more per message are in meddled_send", text)
    assert "never_called, which no message was seen to run" in text
    assert history.git("status", "--porcelain") == "M meddle.c"


def test_the_pull_request_template_checks_the_provider_that_a_branch_touches(
    fabdiff, history, tmp_path
):
    history.git("checkout", "-q", "-b", "patch")
    (history.path / "prov/shm").mkdir(parents=True)
    (history.path / "prov/shm/smr.c").touch()
    history.commit(busywork=1)
    history.git("checkout", "-q", "main")
    moved_on = history.commit(getppids=3)
    history.git("checkout", "-q", "patch")

    template = (ROOT / "ci/templates/github-pull-request.yml").read_text()
    _, compare, summarise = map(textwrap.dedent, re.findall(r"run: \|\n((?: {10}.*\n)+)", template))
    # One workload stands in for the seven that the template would measure.
    compare = compare.replace("--exact", "--exact --workload pingpong --endpoint rdm")
    env = fabdiff.env | {
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",  # noqa: PTH120
        "BASE": moved_on,
        "BUILD": BUILD,
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(summary := tmp_path / "summary.md"),
    }
    for script, status in ((compare, 1), (summarise, 0)):
        done = subprocess.run(
            ["bash", "-ec", script], cwd=history.path, env=env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
    assert "pingpong, shm" in summary.read_text()
    assert "busywork" in summary.read_text()
    assert "getppid" not in summary.read_text()
    assert history.git("status", "--porcelain") == ""


def test_a_bisect_names_the_largest_step_and_counts_each_commit_once(fabdiff, history, out):
    history.commit(busywork=1)
    history.commit()
    slow_the_send_path(history, 300)
    culprit = history.commit()
    result = fabdiff.json("bisect", *history.flags(), *SHM, "--out", out)
    assert (result["culprit"], result["metric"]) == (culprit, "lib_instructions_per_msg")
    (step,) = result["steps"]
    assert step["change"]["new"] - step["change"]["base"] == pytest.approx(300, abs=4)
    assert step["functions"][0]["name"] == "meddled_send"
    starts = {(t["side"], t["started"]) for run in out.glob("*-*") for t in trials_in(run)}
    assert set(Counter(side for side, _ in starts).values()) == {1}
    assert f"Culprit: {culprit}" in fabdiff("report", out).stdout


@pytest.mark.full
def test_two_nights_show_a_step_in_the_history(fabdiff, history, tmp_path):
    moving = f"git:{history.path}@main"
    flags = ("--baseline", moving, "--tonight", moving, "--build", BUILD, "--dir", tmp_path / "n")
    fabdiff("nightly", *flags, *SHM)
    culprit = history.commit(busywork=1)
    assert fabdiff.json("nightly", *flags, *SHM, expect=1)["bisect"]["culprit"] == culprit
    (event,) = fabdiff.json("history", tmp_path / "n", "--exact")["events"]
    assert (event["kind"], event["cause"]) == ("step", "libfabric")
