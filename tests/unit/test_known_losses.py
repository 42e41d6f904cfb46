"""How far a nightly lets a known loss or an accepted failure go, on a fake driver."""

import email
import email.policy
import functools
import html
import json
import random
import re
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import hypothesis
import pytest
import time_machine
from hypothesis import strategies as st

from fabdiff.base.errors import UsageError
from fabdiff.commands.history.stored import History
from fabdiff.commands.nightly.accepting import Terms, accept
from fabdiff.model.cells import Expectation
from fabdiff.model.survey import Offer
from fabdiff.report import junit
from support.nights import run_night

HANG = {"status": "failed", "failure": "hang", "reason": "it hung"}
CORRUPT = {"status": "failed", "failure": "corrupt_payload", "reason": "a payload was corrupted"}
TWO_GATES = {"gates": ["msgs_per_s", "cpu_cores"]}
# Holding these axes leaves a survey only a few cells.
_HELD = {"size": 64, "eq": "off", "inject": "off", "completion": "all", "buffers": 1, "cq_size": 0}
_AXES = {"workload": ["stream", "duplex"]} | {axis: [value] for axis, value in _HELD.items()}
SURVEY = {"survey": "daq", "axes": _AXES, "seed": 1}


@pytest.fixture
def planted(night, fake):
    """Run a night with a library of its own, whose trials `plant(job)` changes."""
    plants = {}
    fake.offers = lambda name: [Offer("tcp", "msg", sleeping_waits=("epoll",))]
    fake.figures = lambda job, version: (
        {"rss": 10**7} | plants.get(version.origin, lambda job: {})(job)
    )

    def run(plant, library=None, **settings):
        name = library or f"library{len(plants)}"
        plants[name] = plant if callable(plant) else lambda job: plant
        return night(name, **settings)

    return run


def codes(results, *, strict=False):
    return [result.exit_code(strict=strict) for result in results]


def accept_all(out, metric=None, ceiling=None):
    return accept(out, Terms(None, metric, ceiling, "it is reported", "30d"))


def test_a_known_loss_that_creeps_is_new_again_two_margins_on(night):
    results = [night(str(8e4 / 1.04**step)) for step in range(5)]
    assert codes(results) == [1, 0, 0, 1, 0]
    assert results[3].new[0].again == "it is past its ceiling of -27%"


def test_a_known_loss_that_is_not_shown_within_its_ceiling_is_no_pass(night):
    assert codes([night("8e4"), night("8.1e4", trials=2)]) == [1, 4]


@pytest.mark.parametrize(("second", "trials", "code"), [({"rate": 2e4}, 3, 4), (HANG, None, 3)])
def test_a_step_that_one_night_left_unsettled_is_raised_by_the_next(
    planted, out, second, trials, code
):
    results = [planted({"rate": 7.5e4}), planted(second, trials=trials)]
    results += [planted({"rate": 2e4}) for _ in range(2)]
    assert codes(results) == [1, code, 1, 0]
    assert results[2].new[0].against == "previous"
    assert (out / "reports" / results[2].night / "regression.eml").exists()


def test_a_gain_that_is_lost_on_a_short_night_is_missed_by_no_later_one(night):
    results = [night("2e5"), night("1.1e5", trials=3), night("1.11e5"), night("1.12e5")]
    assert codes(results) == [0, 4, 1, 0]


def test_a_failure_of_the_library_before_is_not_tonights(planted):
    assert codes([planted(HANG), planted({}), planted({})]) == [3, 0, 0]


@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_loss_in_another_gate_of_a_known_cell_is_new(planted, out, is_accepted):
    planted({"rate": 8e4}, **TWO_GATES)
    if is_accepted:
        accept_all(out, "msgs_per_s")
    results = [planted({"rate": 8e4, "cores": cores}, **TWO_GATES) for cores in (1.04, 1.08)]
    assert codes(results) == [0, 1]
    assert [(loss.metric, loss.since) for loss in results[1].new] == [("cpu_cores", None)]


def test_a_gate_that_is_proven_after_the_alarm_that_showed_it_is_no_news(planted):
    def plant(job):
        return {"rate": 8e4, "cores": 1 if job.round == 0 else 1.3}

    first = planted(plant, trials=12, library="same", **TWO_GATES)
    assert [loss.metric for loss in first.new] == ["msgs_per_s"]
    second = planted(plant, library="same", **TWO_GATES)
    assert second.new == []
    assert {loss.metric: loss.since for loss in second.known if loss.decided} == dict.fromkeys(
        TWO_GATES["gates"], first.night
    )


def test_an_expected_loss_raises_no_alarm_until_it_passes_its_ceiling(night):
    expected = {"expect": [Expectation({"size": [64]}, "we do not mind")]}
    results = [night(rate, **expected) for rate in ("8e4", "7.5e4", "2e4", "2.01e4")]
    assert codes(results) == [0, 0, 1, 0]
    assert results[0].known[0].expected == "we do not mind"


def as_released(out, announced):
    """Rewrite the state as 0.1.0 kept it."""
    state = json.loads((path := out / "nightly.json").read_text())
    state.pop("known", None)
    path.write_text(json.dumps(state | {"format": 1, "announced": announced, "unsettled": None}))


def test_a_loss_that_the_release_announced_has_a_ceiling_from_that_night(night, out):
    first, _ = night("8e4"), night("7.7e4")
    as_released(out, {first.new[0].id: {"msgs_per_s": first.night}})
    assert codes([night("7.4e4"), night("7.1e4")]) == [0, 1]


def test_gates_that_are_new_to_a_directory_and_repeat_its_known_loss_are_no_news(planted, out):
    spinning = {"axes": {"wait": ["spin"]}}
    first = planted({"rate": 5e4}, turns=False, **spinning)
    as_released(out, {first.new[0].id: {"msgs_per_s": first.night}})
    second = planted({"rate": 5e4}, gates=[], **spinning)
    assert second.baseline.cells[0].metrics["cpu_us_per_msg"].verdict == "worse"
    assert second.exit_code() == 0


def test_an_accepted_hang_excuses_neither_wrong_data_nor_a_loss(planted, out):
    assert planted(HANG).exit_code() == 3
    with pytest.raises(UsageError, match="--ceiling is for a loss"):
        accept_all(out, ceiling="30%")
    assert [found.failure for found in accept_all(out)] == ["hang"]
    results = [planted(plant) for plant in (HANG, CORRUPT, {}, HANG)]
    assert codes(results) == [0, 3, 0, 0]
    assert planted(lambda job: HANG if job.round == 5 else {"rate": 5e4}).exit_code() == 1
    assert planted(lambda job: CORRUPT if job.round else HANG).exit_code() == 3
    with time_machine.travel(datetime.now(UTC) + timedelta(days=32)):
        late = planted(HANG)
    assert (late.exit_code(), late.failed[0].again[:26]) == (3, "it was accepted only until")


def test_a_known_loss_does_not_hide_a_failure(planted):
    planted({"rate": 5e4})
    result = planted(lambda job: CORRUPT if job.round == 14 else {"rate": 5e4}, stop_early=False)
    assert (result.baseline.cells[0].verdict, result.exit_code()) == ("worse", 3)


def test_twice_the_margin_passes_a_night_unless_it_is_strict(planted):
    result = planted(lambda job: {"rate": 1e5 / (1.07, 1.03)[job.round % 2]}, trials=16)
    assert (result.exit_code(), result.exit_code(strict=True)) == (0, 4)
    assert planted({}, trials=2).exit_code() == 4


def test_a_survey_whose_library_hangs_reports_a_suspect(planted, out):
    result = planted(HANG, trials=1, **SURVEY)
    assert (result.exit_code(), result.suspects[0].failure) == (4, "hang")
    assert "a failure (hang)" in (out / "reports/latest/night.txt").read_text()


def slower(**factors):
    return lambda job: {"rate": 1e5 / factors.get(job.cell.workload.name, 1)}


def test_a_thin_survey_is_no_pass_even_beside_a_known_loss(planted):
    assert planted({}, trials=1, **SURVEY).exit_code() == 4
    results = [planted(slower(stream=2), trials=n, **SURVEY) for n in (None, None, 1)]
    assert codes(results) == [1, 0, 4]


def test_a_known_loss_in_a_survey_excuses_no_other_cell_of_its_provider(planted):
    results = [planted(slower(stream=2, duplex=f), **SURVEY) for f in (1, 1.045, 1.09, 1.135)]
    assert codes(results)[:2] == [1, 0]
    new = {loss.label.partition(",")[0] for result in results[2:] for loss in result.new}
    assert new == {"duplex"}


def test_memory_that_a_survey_proves_in_few_cells_raises_one_alarm(planted):
    results = [planted({"rss": 10**8}, **SURVEY, gates=[]) for _ in range(2)]
    assert codes(results) == [1, 0]


@pytest.mark.parametrize(("plant", "trials", "outcome"), [({}, 2, "open"), (HANG, None, "failed")])
def test_a_history_passes_no_cell_that_the_last_night_left_unsettled(
    planted, out, plant, trials, outcome
):
    planted({})
    planted(plant, trials=trials)
    past = History(out)
    assert "the last run left 1 cell unsettled" in past.result.headline
    (case,) = ElementTree.fromstring(junit.render(past.document())).iter("testcase")
    assert case[0].get("message").startswith(outcome)


_COUNTS = {
    "worse": r"new regressions in (\d+)",
    "failed": r"(\d+) cells? failed",
    "suspect": r"suspected regression in (\d+)",
    "not measured": r"(\d+) cells? not measured(?! on)",
    "partly measured": r"(\d+) cells? not measured on",
    "open": r"(\d+) cells? open",
    "known": r"(\d+) cells? known",
}


def assert_the_formats_agree(reports):
    line = (reports / "night.txt").read_text().partition("\n")[0]
    counted = {name: int(m[1]) for name, words in _COUNTS.items() if (m := re.search(words, line))}
    stored = json.loads((reports / "night.json").read_text())
    known = {loss["id"] for loss in stored["known"]}
    in_json = Counter(
        "known" if key in known and standing not in _COUNTS else standing
        for key, standing in stored["standings"].items()
    )
    cases = ElementTree.parse(reports / "junit.xml").iter("testcase")
    in_junit = Counter((case[0].get("message") or case[0].text).split(":")[0] for case in cases)
    assert in_json == in_junit
    assert counted == {name: count for name, count in in_json.items() if name in _COUNTS}
    texts = [(reports / name).read_text() for name in ("night.md", "night.html")]
    texts.append((reports.parent.parent / "site/index.html").read_text())
    if (mail := reports / "regression.eml").exists():
        message = email.message_from_bytes(mail.read_bytes(), policy=email.policy.default)
        texts.append(message.get_body().get_content())
    for text in texts:
        assert line in " ".join(html.unescape(text).replace("\\", "").split())


# By library, how many times slower each of two cells is.
_LIBRARY = st.tuples(*[st.sampled_from([1, 0.8, 1.07, 1.3, 3])] * 2)


@hypothesis.given(
    yesterday=_LIBRARY,
    tonight=_LIBRARY,
    trials=st.sampled_from([12, 3, 1]),
    is_survey=st.booleans(),
    is_accepted=st.booleans(),
    slowing=st.sampled_from([1.04, 1.2, 5]),
)
@hypothesis.settings(
    max_examples=10, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
def test_no_slower_or_faulty_library_earns_a_pass_and_every_format_agrees(
    planted,
    fake,
    tmp_path_factory,
    yesterday,
    tonight,
    trials,
    is_survey,
    is_accepted,
    slowing,
):
    settings = SURVEY | {"survey": "daq" if is_survey else None, "turns": False}
    settings["axes"] = _AXES | {"wait": ["epoll"], "window": [32], "batch": [16]}
    settings["gates"] = ["msgs_per_s", "rss_bytes"]

    def figures(change, job, version):
        factors = {"yesterday": yesterday, "tonight": tonight}.get(version.origin, (1, 1))
        dice = random.Random(f"{job.cell.id}/{version.origin}/{job.round}")
        rate = 1e6 / factors[job.cell.workload.name == "duplex"] * dice.lognormvariate(0, 0.01)
        changed = change(job, rate) if version.origin == "tonight" else {}
        return {"rate": rate, "rss": 10**7} | changed

    def exit_code(change):
        fake.figures = functools.partial(figures, change)
        directory = shutil.copytree(first, tmp_path_factory.mktemp("n") / "n", symlinks=True)
        result = run_night(directory, "baseline", "tonight", trials=trials, **settings)
        assert_the_formats_agree(directory / "reports" / result.night)
        return result.exit_code()

    fake.figures, first = functools.partial(figures, None), tmp_path_factory.mktemp("first")
    if run_night(first, "baseline", "yesterday", trials=14, **settings).new and is_accepted:
        accept_all(first)
    if exit_code(lambda job, rate: {}) != 0:
        assert exit_code(lambda job, rate: {"rate": rate / slowing}) != 0
    else:
        assert exit_code(lambda job, rate: CORRUPT if job.round == 0 else {}) != 0
        assert exit_code(lambda job, rate: {"rss": None}) != 0
