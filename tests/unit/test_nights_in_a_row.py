"""What one night makes of the nights before it, on a fake driver."""

import json
from contextlib import suppress
from datetime import date

import hypothesis
import pytest
from hypothesis import strategies as st

from fabdiff.base.errors import UsageError
from fabdiff.commands.nightly.accepting import Terms, accept, parse_until
from fabdiff.commands.nightly.pruning import prune
from fabdiff.model import cell_words
from fabdiff.model.survey import Offer
from support.nights import night_text


def rate_gate(comparison):
    return comparison.cells[0].metrics["msgs_per_s"]


def test_a_regression_is_news_on_its_first_night_and_when_it_grows(night):
    results = [night(rate) for rate in ("1e5", "5e4", "5e4", "2e4", "1e5", "5e4")]
    assert [result.exit_code() for result in results] == [0, 1, 0, 1, 0, 1]
    assert [one.since for one in results[2].known] == [results[1].night]
    assert results[2].previous is None
    assert (
        "new regressions in 1 cell; tonight against baseline: of 1 cell, 1 worse"
        in results[1].headline
    )


@pytest.mark.parametrize(
    ("tonight", "settings", "note"),
    [
        ("1e5", {}, "was cut short earlier, and is resumed"),
        ("1.01e5", {}, "tonight's library is another"),
        ("1e5", {"axes": {"size": [128]}}, "its settings were others"),
    ],
)
def test_a_night_resumes_only_for_the_same_libraries_and_config(
    night, out, tonight, settings, note
):
    with pytest.raises(KeyboardInterrupt):
        night("1e5", cut_short=True)
    result = night(tonight, **settings)
    assert note in result.notes[0]
    assert result.resumed == (len(list(out.glob("runs/*"))) == 1) == ("is resumed" in note)


def test_a_suspect_that_stays_open_is_the_headline_and_exits_4(night, out):
    result = night("2e4", trials=3)
    assert result.exit_code() == 4
    headline = night_text(out, result).splitlines()[0]
    assert headline.endswith(": a suspected regression in 1 cell, not settled in time")
    latest = out / "reports/latest"
    assert '<failure message="suspect: msgs_per_s' in (latest / "junit.xml").read_text()
    stored = json.loads((latest / "night.json").read_text())
    assert (stored["new"], stored["suspects"][0]["metric"]) == ([], "msgs_per_s")


def test_the_same_pair_is_not_measured_twice_in_one_night(night, out):
    night("1e5")
    result = night("5e4")
    assert ([one.against for one in result.new], result.previous) == (["baseline"], None)
    assert not (out / "against-previous").exists()


@pytest.mark.parametrize("survey", [None, "daq"])
def test_pairs_add_up_over_nights_until_they_prove_a_regression(night, fake, fabdiff, out, survey):
    fake.offers = lambda name: [Offer("tcp", "msg", sleeping_waits=("epoll",))]
    settings = {"trials": 4, "survey": survey, "axes": {"workload": ["pingpong"], "size": [64]}}
    results = [night("5e4", **settings) for _ in range(5)]
    codes = [result.exit_code() for result in results]
    proof = codes.index(1)
    assert proof >= 2
    assert codes == [4] * proof + [1] + [0] * (4 - proof)
    gate = rate_gate(results[proof].baseline)
    assert 4 * proof == gate.earlier_pairs < gate.pairs
    again = json.loads(
        fabdiff("report", out / "runs" / results[proof].night, "--format=json").stdout
    )
    assert again["cells"][0]["verdict"] == "worse"
    assert f"the {proof} nights before" in again["notes"][-1]


@pytest.mark.parametrize("change", ["library", "kernel", "code", "duration"])
def test_pairs_of_other_conditions_are_not_added(night, fake, change):
    night("5e4", trials=4)
    if change in ("kernel", "code"):
        setattr(fake, change, "another")
    window = {"duration": 0.5} if change == "duration" else {}
    result = night("5.1e4" if change == "library" else "5e4", trials=4, **window)
    assert (rate_gate(result.baseline).pairs, rate_gate(result.baseline).earlier_pairs) == (4, 0)


def test_earlier_passes_do_not_outweigh_a_loss_that_tonight_shows(night, fake):
    assert night("1.001e5", trials=100, stop_early=False).exit_code() == 0
    assert rate_gate(night("1.001e5").baseline).earlier_pairs == 100
    fake.figures = lambda job, version: {"rate": 7e4 if version.name == "tonight" else 1e5}
    result = night("1.001e5")
    assert (result.exit_code(), rate_gate(result.baseline).earlier_pairs) == (1, 0)


def test_a_suspect_against_the_library_before_is_settled_on_later_nights(night):
    assert night("5e4").exit_code() == 1
    results = [night("2e4", trials=4) for _ in range(5)]
    assert [result.exit_code() for result in results] == [4, 4, 1, 0, 0]
    assert (results[2].new[0].against, results[4].previous) == ("previous", None)


def test_a_loss_that_looks_past_its_ceiling_is_a_suspect_until_that_is_proven(night, out):
    night("8e4")
    accept(out, Terms(None, None, "30%", "it is reported", "30d"))
    results = [night("3e4", trials=4) for _ in range(4)]
    assert [result.exit_code() for result in results] == [4, 4, 1, 0]
    assert "it looks past its ceiling of -30%" in " ".join(night_text(out, results[0]).split())


def test_a_ceiling_starts_from_the_loss_that_the_night_printed(night, fake, out):
    first = night("8e4")
    fake.figures = lambda job, version: {"rate": 9e4 if version.name == "tonight" else 1e5}
    assert rate_gate(night("8e4", trials=2).baseline).ratio == pytest.approx(0.8, abs=0.01)
    with pytest.raises(UsageError, match="is at -20% already"):
        accept(out, Terms(None, None, "15%", "it is reported", "30d"))
    accept(out, Terms(None, None, None, "it is reported", "30d"))
    assert {one.since for one in night("8e4", trials=2).known} == {first.night}


def test_a_loss_too_young_for_a_step_fails_the_historys_junit(night, fabdiff, out):
    night("1e5")
    night("8e4")
    assert '<failure message="worse: ' in fabdiff("report", out, "--format=junit").stdout


def test_prune_says_why_an_old_night_stays(night, out):
    names = [night(rate).night for rate in ("1e5", "8e4", "8e4", "8e4")]
    pruned = prune(out, 1, dry_run=False)
    assert pruned.nights == [names[0], names[2]]
    assert pruned.notes[0].startswith(f"{names[1]} stays whole, because it announced")


def test_an_acceptance_ends_with_its_regression(night, out):
    night("8e4")
    accept(out, Terms(None, None, "50%", "it is reported", "30d"))
    assert "its acceptance has ended" in night("1.001e5").notes[0]
    assert night("8e4").exit_code() == 1


def test_a_night_says_when_an_accepted_cell_has_left_the_matrix(night, out):
    night("8e4")
    accept(out, Terms(None, None, None, "it is reported", "30d"))
    assert "limits were not checked" in night("8e4", axes={"size": [128]}).notes[0]


@hypothesis.given(st.text(), st.text("0123456789dw-%.+e ", max_size=12))
@hypothesis.settings(max_examples=200, deadline=None)
def test_no_words_or_date_raise_anything_but_a_usage_error(words, until):
    with suppress(UsageError):
        assert cell_words.matching(words, {"a": "stream, tcp;ofi_rxm, spin, 1 KiB"}).keys() == {"a"}
    with suppress(UsageError):
        assert parse_until(until, date(2026, 1, 1)).year in range(2026, 2037)


@pytest.mark.parametrize("words", ["TCP+RXM 1k", "size=1024,depth=8", "1 kB", "depth=8 spin", "a"])
def test_a_cell_is_found_however_its_words_are_spelled(words):
    labels = {"a": "stream, tcp;ofi_rxm, spin, 1 KiB, depth=8", "b": "stream, tcp, spin, 8 B"}
    assert cell_words.the_one(words, labels) == "a"
