"""`--exact` over a repository's history: a working tree, a bisect and nights."""

import re
from collections import Counter

import pytest

from support.history import BUILD
from support.running import trials_in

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
    command = ("compare", "git:.@HEAD", ".", *SHM, "--build", BUILD, "--out", out)
    text = " ".join(fabdiff(*command, cwd=history.path, expect=1).stdout.split())
    assert f"commit {history.first[:12]} with uncommitted changes (dirty)" in text
    assert re.search(r"All of the 10\d instructions more per message are in meddled_send", text)
    assert history.git("status", "--porcelain") == "M meddle.c"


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
