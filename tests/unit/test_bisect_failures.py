"""`bisect --gate failure_rate`, on a driver with made-up failures."""

import random

import pytest

from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.commands.bisect.candidates import Kept, installed
from fabdiff.commands.bisect.from_run import question_from_run
from fabdiff.commands.bisect.run import Sitting, run_bisect
from fabdiff.commands.bisect.stored import Bisect
from fabdiff.model.settings import Settings
from fabdiff.versions import sources
from support.fake_driver import compare, fake_version
from support.made_up import BASE, NEW, text_of

CRASH = {"status": "failed", "failure": "crash", "reason": "the client was ended by SIGSEGV"}
HANG = {"status": "failed", "failure": "hang", "reason": "the server hung", "transient": True}
REFUSAL = {"status": "unsupported", "reason": "no such provider"}
WRONG_LIBRARY = {"status": "failed", "failure": "wrong_library", "reason": "loaded another"}


@pytest.fixture(autouse=True)
def any_name_is_a_version(monkeypatch):
    monkeypatch.setattr(sources, "load_current", fake_version)


def bisect(names, out, *, resume=False, kept=None, **settings):
    settings = Settings.of({"gates": ["failure_rate"], "seed": 1} | settings)
    return run_bisect(installed(list(names)), settings, out, Sitting(resume=resume, kept=kept))


def plant(fake, **faults):
    fake.figures = lambda job, version: dict(faults.get(version.name, {}))


@pytest.mark.parametrize("fault", [CRASH, HANG, REFUSAL], ids=["crash", "hang", "refusal"])
def test_a_failure_that_came_is_found_and_described(fake, out, fault):
    plant(fake, c=fault, d=fault, e=fault)
    result = bisect("abcde", out)
    assert (result.culprit, result.skipped) == ("c", {})
    assert result.failure.kind == fault.get("failure", "refused")
    assert [(point.id, point.value) for point in result.points if point.id in "bc"] == [
        ("b", 0),
        ("c", 1),
    ]
    text = " ".join(text_of(Bisect(out)).split())
    assert "failure_rate went from 0% to 100% in 4 pairs: worse" in text
    assert fault["reason"] in text
    assert {(job.kind, job.turns, job.timeout_factor) for job in fake.jobs} == {("timing", None, 1)}


def test_a_failure_that_was_mended_is_found(fake, out):
    plant(fake, a=HANG, b=HANG | {"failure": "unresponsive"})
    result = bisect("abcd", out)
    assert (result.culprit, result.steps[0].change.verdict) == ("c", "better")
    assert result.failure.version == "a"


@pytest.mark.parametrize("other", [HANG, REFUSAL, WRONG_LIBRARY], ids=lambda one: one["reason"])
def test_a_version_that_fails_in_another_way_is_skipped(fake, out, other):
    plant(fake, c=other, e=CRASH)
    result = bisect("abcde", out)
    assert (result.culprit, list(result.skipped)) == ("e", ["c"])
    assert other["reason"] in result.skipped["c"]


def test_a_rare_crash_is_followed_past_hangs_that_every_version_has(fake, out):
    rng = random.Random(1)

    def figures(job, version):
        if rng.random() < 0.1:
            return dict(HANG)
        return dict(CRASH) if version.name >= "d" and rng.random() < 0.2 else {}

    fake.figures = figures
    result = bisect("abcde", out)
    assert (result.culprit, result.failure.kind, result.skipped) == ("d", "crash", {})
    assert result.ends.base == 0 < result.ends.new < 0.5


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ({"a": REFUSAL, "b": CRASH}, "a cannot be measured: no such provider"),
        ({"a": HANG, "b": CRASH}, "a cannot be measured: .* the server hung"),
        ({"b": WRONG_LIBRARY}, "b cannot be measured: loaded another"),
    ],
)
def test_an_end_that_tells_nothing_stops_the_search(fake, out, faults, words):
    plant(fake, **faults)
    with pytest.raises(FabdiffError, match=words):
        bisect("ab", out)


@pytest.mark.parametrize(
    ("fault", "words", "pairs"), [({}, "neither end failed", 20), (CRASH, "both ends fail", 8)]
)
def test_ends_that_fail_alike_give_no_culprit(fake, out, fault, words, pairs):
    plant(fake, a=fault, b=fault)
    result = bisect("ab", out, trials=20)
    assert (result.exit_code(), result.ends.pairs) == (4, pairs)
    assert words in result.reason


def test_a_resumed_search_repeats_no_trial_even_if_it_hung(fake, out):
    plant(fake, c=HANG, d=HANG)
    whole = bisect("abcd", out / "whole")
    trials, seconds = len(fake.jobs), fake.seconds
    assert "budget" in bisect("abcd", out / "cut", budget=seconds / 2).reason
    assert bisect("abcd", out / "cut", resume=True).points == whole.points
    assert len(fake.jobs) == 2 * trials


def test_a_failure_against_a_kept_server_is_found(fake, out):
    fake.figures = lambda job, version: dict(CRASH) if version.name > "b" > job.side.server else {}
    assert bisect("abcd", out, kept=Kept("server", "a")).culprit == "c"


def test_a_scenario_needs_no_gate(fake, out):
    plant(fake, b=CRASH)
    result = bisect("ab", out, gates=[], axes={"workload": ["scenario"], "seed": [7]})
    assert (result.metric, result.culprit) == ("failure_rate", "b")


def test_from_takes_a_failure_before_a_slowdown_unless_a_gate_is_named(fake, out):
    faults = {64: {"rate": 5e4}, 4096: CRASH}
    fake.figures = lambda job, v: dict(faults[job.cell.values["size"]]) if v.name == NEW else {}
    compare(out, axes={"size": list(faults)}, gates=["msgs_per_s"])
    question = question_from_run(out, {})
    result = run_bisect(installed(question.versions), question.settings, out / "bisect")
    assert (result.metric, result.cell["size"]) == ("failure_rate", 4096)
    assert result.range == (BASE, NEW)
    assert question_from_run(out, {"gates": ["msgs_per_s"]}).settings.axes["size"] == [64]


def test_from_gives_a_long_window_to_a_failure_that_only_long_pairs_showed(fake, out):
    wrong_data = CRASH | {"failure": "corrupt_payload"}
    fake.figures = lambda job, v: dict(wrong_data) if (v.name, job.kind) == (NEW, "long") else {}
    compare(out)
    assert question_from_run(out, {}).settings.duration > 1


def test_a_comparison_refuses_the_gate(fake, out):
    with pytest.raises(UsageError, match="failure_rate is for bisect"):
        compare(out, gates=["failure_rate"])
