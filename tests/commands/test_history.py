"""`fabdiff history`, on simulated nights and on real runs."""

import shutil

import pytest

from fabdiff.commands.history.judging import judge_history
from fabdiff.commands.history.timeline import read_timeline
from support.fake_driver import compare
from support.made_up import NEW, header_of, pairs_of, write_run
from support.running import EXAMPLE
from support.summaries import write_nights

pytestmark = pytest.mark.charts


def events_in(directory):
    return judge_history(read_timeline(directory)).events


def test_a_libfabric_step_and_a_machine_step_are_told_apart(fabdiff, out):
    steps = {
        "libfabric": lambda n: 1.15 if n >= 10 else 1,
        "machine": lambda n: 1.5 if n >= 20 else 1,
    }
    write_nights(out, 30, 5, **steps)
    library, machine = fabdiff.json("history", out)["events"]
    assert (library["cause"], library["kind"], library["first"]) == (
        "libfabric",
        "step",
        "2026-01-11",
    )
    assert (machine["cause"], machine["kind"], machine["first"]) == (
        "machine",
        "step",
        "2026-01-21",
    )
    assert list(library["changed"]) == ["libfabric"]
    assert machine["changed"] == {"kernel": ["6.1", "6.12"]}
    assert {effect["verdict"] for event in (library, machine) for effect in event["effects"]} == {
        "worse"
    }
    assert len(library["effects"]) == 20
    text = " ".join(fabdiff("history", out).stdout.split())
    assert "kernel: 6.12, was 6.1" in text
    assert "libfabric changed 1 time; the largest loss is" in text
    assert "from 2026-01-11; the machine changed 1 time." in text
    assert len(list(out.glob("charts/*.png"))) == len(list(out.glob("charts/*.svg"))) == 5


@pytest.mark.parametrize(("raw_step", "words"), [(2, "raw moved too"), (1, "raw did not move")])
def test_the_floor_says_whether_a_change_lies_below_libfabric(fabdiff, out, raw_step, words):
    steps = {"machine": lambda n: 2 if n >= 10 else 1, "raw": lambda n: raw_step if n >= 10 else 1}
    write_nights(out, 20, 3, **steps)
    assert words in fabdiff("report", out).stdout


@pytest.mark.parametrize("nights", [8, 30, 200])
def test_unchanged_nights_have_no_events(out, nights):
    write_nights(out, nights, 50)
    assert events_in(out) == []


def test_a_slow_drift_is_found_though_no_night_differs_from_the_last(out):
    write_nights(out, 60, 1, libfabric=lambda night: 1.003**night, gates=["cpu_us_per_msg"])
    (drift,) = events_in(out)
    assert (drift.kind, drift.cause) == ("drift", "libfabric")
    assert drift.effects[0].ratio == pytest.approx(1.003**59, rel=0.03)


def test_one_bad_night_is_no_step_but_a_bad_week_is_two(out):
    write_nights(out, 40, 1, libfabric=lambda night: 2 if night == 5 or 20 <= night < 27 else 1)
    found = [(event.first, event.effects[0].verdict) for event in events_in(out)]
    assert found == [("2026-01-21", "worse"), ("2026-01-28", "better")]


def test_a_real_run_is_summarised_once_and_a_damaged_one_is_named(fabdiff, out):
    shutil.copytree(EXAMPLE, out / "good")
    (out / "bad").mkdir()
    (out / "bad/run.json").write_text("{")
    result = fabdiff.json("history", out)
    assert (result["cells"], result["emulated"]) == (4, True)
    assert result["runs"][0]["version"].startswith("1.6.1")
    assert "bad was left out" in result["notes"][0]
    (out / "good/trials.jsonl").unlink()
    assert fabdiff.json("history", out) == result


def test_a_directory_with_no_runs_is_refused(fabdiff, tmp_path):
    assert "holds no comparisons" in fabdiff.refuses("history", tmp_path)


def test_the_committed_example_still_opens_and_gives_both_causes(fabdiff):
    text = " ".join(fabdiff("report", EXAMPLE).stdout.split())
    assert "1 better, 3 same" in text
    assert "0.64 ms, not 655 ms" in text
    assert "payloads of 65 to 256 bytes" in text


def test_a_rise_in_the_users_own_figure_is_judged_in_its_own_direction(fabdiff, out):
    header = header_of([{}], gates=["alongside_value"], alongside="true", alongside_better="more")
    for night in range(8):
        base, new = (
            {"alongside": {"status": 0, "value": v}} for v in (10, 20 if night > 3 else 10)
        )
        created = {"created": f"2026-01-0{night + 1}T00:00:00+00:00"}
        write_run(out / str(night), header | created, pairs_of({}, 1, base=base, new=new))
    (event,) = fabdiff.json("history", out)["events"]
    assert event["effects"][0]["verdict"] == "better"


@pytest.mark.parametrize("rate", [1e5, 5e4], ids=["no figure moves", "the ratio moves"])
def test_the_night_on_which_turns_began_is_marked_and_blames_nobody(fabdiff, fake, out, rate):
    for night in range(8):
        new = rate if night > 3 else 1e5
        fake.figures = lambda job, version, new=new: {"rate": new if version.name == NEW else 1e5}
        compare(out / str(night), turns=night > 3, trials=1, counting=False)
    result = fabdiff.json("history", out)
    assert result["method_changes"] == [{"run": "4", "changed": {"turns": ["off", "on"]}}]
    assert [event["cause"] for event in result["events"]] == ["method"] * (rate != 1e5)
    assert "no step or drift of libfabric shows" in result["headline"]
    assert "method" in next(out.glob("charts/*.svg")).read_text()
