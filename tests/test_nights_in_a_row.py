"""What one night makes of the nights before it, on a fake driver."""

import json

import pytest

from fabdiff.commands.nightly.document import render
from fabdiff.commands.nightly.run import NightJob, tonights_directory
from fabdiff.model.settings import Settings
from fake_driver import fake_version


class FakeNight(NightJob):
    def pin(self, name, source):
        return fake_version(name, source)


@pytest.fixture
def night(fake, out):
    """Run a night. A source is the number of messages a second that its library delivers."""
    fake.figures = lambda job, version: {"rate": float(version.origin)}

    def run(tonight, *, cut_short=False, **settings):
        def tell(progress):
            if cut_short:
                raise KeyboardInterrupt

        given = Settings.of({"gates": ["msgs_per_s"], "counting": False} | settings)
        with tonights_directory(out):
            return FakeNight(out, given, "1e5", tonight, None, 0, tell, print).run()

    return run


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
    headline = render(result).splitlines()[0]
    assert headline.endswith(": a suspected regression in 1 cell, not settled in time")
    latest = out / "reports/latest"
    assert '<failure message="suspect: msgs_per_s' in (latest / "junit.xml").read_text()
    stored = json.loads((latest / "night.json").read_text())
    assert (stored["new"], stored["suspects"][0]["metric"]) == ([], "msgs_per_s")
