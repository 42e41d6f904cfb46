"""Two simulated months of a nightly: its alarms, its history, its exports and its site."""

import csv
import functools
import hashlib
import http.server
import io
import json
import random
import shutil
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
import time_machine
from selenium.webdriver.common.by import By

from fabdiff.commands.history.stored import History
from fabdiff.commands.nightly.accepting import Terms, accept
from fabdiff.commands.nightly.directory import tonights_directory
from fabdiff.commands.nightly.pruning import prune
from fabdiff.commands.report.load import load
from fabdiff.drivers import DRIVERS
from support import made_up
from support.fake_driver import FakeDriver
from support.nights import hurry, night_text, run_night
from support.running import EXAMPLE, ROOT

pytestmark = [pytest.mark.charts, pytest.mark.heavy]

SMALL, LARGE = "stream, tcp, epoll, 64 B", "stream, tcp, epoll, 1 KiB"
REASON = "<script>alert(1)</script> =reported & waiting"
# By size, the nights from which the library has each share of its first speed.
SPEEDS = {
    64: {0: 1, 10: 0.8, 15: 0.72, 21: 0.695, 22: 0.67, 23: 0.643},
    1024: {0: 1, 30: 0.85, 50: 0.77},
}
SHORT_NIGHT, PRUNED_AFTER, BASELINE_MOVES, KERNEL_CHANGES = 32, 40, 45, 53
ACCEPTED_AFTER = {
    10: Terms("64", None, "35%", "it is reported", "60d"),
    30: Terms("1k", "msgs_per_s", None, "a fix is in review", "5d"),
    37: Terms("stream 1 KiB", None, "40%", "the fix is late", "30d"),
    58: Terms(None, None, None, REASON, "2026-06-01"),
}


def commit_of(night):
    """Nothing is merged on two days of each week."""
    return hashlib.sha1(str(night - max(0, night % 7 - 4)).encode()).hexdigest()


def day(night):
    return datetime(2026, 3, 1, 1, tzinfo=UTC) + timedelta(days=night)


def name(night):
    return f"{day(night):%Y-%m-%d}"


def verdicts(directory):
    """Gather every judgement that the directory can give."""
    runs = [*directory.glob("runs/*"), *directory.glob("against-previous/*")]
    return History(directory).result, {run: made_up.text_of(load(run)) for run in runs}


def size_of(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


@dataclass
class Months:
    directory: object
    nights: list = field(default_factory=list)
    around_the_prune: list = field(default_factory=list)  # the size and the verdicts


@pytest.fixture(scope="module")
def months(tmp_path_factory):
    months, fake, noise = Months(tmp_path_factory.mktemp("months")), FakeDriver(), random.Random(1)
    night_of = {commit_of(night): night for night in reversed(range(60))}

    def figures(job, version):
        speeds = SPEEDS[job.cell.values["size"]]
        share = speeds[max(night for night in speeds if night <= night_of[version.origin])]
        machine = 0.7 if fake.kernel == "6.18" else 1
        return {"rate": 1e6 * share * machine * noise.lognormvariate(0, 0.002)}

    fake.figures = figures
    for night in range(60):
        with pytest.MonkeyPatch.context() as patch, time_machine.travel(day(night)):
            patch.setitem(DRIVERS, "native", fake)
            if night < 59:
                hurry(patch)
            fake.kernel = "6.18" if night >= KERNEL_CHANGES else "6.12"
            baseline = commit_of(BASELINE_MOVES - 1 if night >= BASELINE_MOVES else 0)
            settings = {"axes": {"size": [*SPEEDS]}, "trials": 1 if night == SHORT_NIGHT else None}
            months.nights.append(
                run_night(months.directory, baseline, commit_of(night), **settings)
            )
            if night in ACCEPTED_AFTER:
                accept(months.directory, ACCEPTED_AFTER[night])
            if night == PRUNED_AFTER:
                months.around_the_prune.append(
                    (size_of(months.directory), verdicts(months.directory))
                )
                prune(months.directory, 5, dry_run=False)
                months.around_the_prune.append(
                    (size_of(months.directory), verdicts(months.directory))
                )
    return months


@pytest.fixture
def copy(months, out):
    return shutil.copytree(months.directory, out, symlinks=True)


def words(text):
    return " ".join(text.split())


def test_the_alarms_are_the_right_ones_and_no_others(months):
    alarms = {
        night: (result.exit_code(), [(one.label, one.again) for one in result.new])
        for night, result in enumerate(months.nights)
        if result.exit_code()
    }
    assert alarms == {
        10: (1, [(SMALL, None)]),
        23: (1, [(SMALL, "it is past its ceiling of -35%")]),
        30: (1, [(LARGE, None)]),
        SHORT_NIGHT: (4, []),
        36: (1, [(LARGE, f"it was accepted only until {name(35)}")]),
        50: (1, [(LARGE, None)]),
    }
    mails = {path.parent.name for path in months.directory.glob("reports/2*/regression.eml")}
    assert mails == set(map(name, alarms.keys() - {SHORT_NIGHT}))


def test_a_step_within_the_ceiling_is_shown_but_fails_nothing(months):
    result = months.nights[15]
    assert result.previous.cells[0].verdict == "worse"
    text = words(night_text(months.directory, result))
    assert f"accepted up to -35% until {name(70)}: it is reported" in text


def test_known_regressions_stay_listed_on_a_night_that_cannot_decide_them(months):
    known = months.nights[SHORT_NIGHT].known
    assert [(one.label, one.since, one.decided) for one in known] == [
        (SMALL, name(10), False),
        (LARGE, name(30), False),
    ]


def test_a_moved_baseline_ends_what_was_known_and_accepted(months):
    result = months.nights[BASELINE_MOVES]
    assert (result.known, result.previous) == ([], None)
    ended, moved = result.notes
    assert ended == "The baseline has moved, so what was accepted in 1 cell has ended."
    assert moved.startswith("The baseline is now 1.22.0 (")


def test_a_prune_frees_space_and_changes_no_verdict(months):
    (before, judged_before), (after, judged_after) = months.around_the_prune
    assert after < before / 3
    assert judged_after == judged_before
    whole = {path.parent.name for path in months.directory.glob("runs/*/trials.jsonl")}
    assert whole == set(map(name, [10, 30, *range(PRUNED_AFTER - 4, 60)]))


def test_prune_follows_no_link_and_a_dry_run_deletes_nothing(fabdiff, copy, tmp_path):
    elsewhere = (copy / "runs" / name(41)).rename(tmp_path / "elsewhere")
    (copy / "runs" / name(41)).symlink_to(elsewhere)
    (damaged := copy / "runs" / name(42) / "trials.jsonl").write_text("nonsense\n")
    before = size_of(copy)
    assert "Would free" in fabdiff("prune", copy, "--keep=15", "--dry-run").stdout
    assert size_of(copy) == before
    pruned = fabdiff.json("prune", copy, "--keep=15")
    assert pruned["freed_bytes"] == pytest.approx(before - size_of(copy), rel=0.05)
    assert pruned["notes"][0].startswith(f"{name(42)} was left whole")
    assert damaged.exists()
    assert (elsewhere / "trials.jsonl").exists()
    assert "has no nightly.json" in fabdiff.refuses("prune", copy / "runs")


def test_the_history_says_what_is_worse_and_since_when(fabdiff, copy):
    result = fabdiff.json("history", copy)
    (loss,) = result["worse"]
    assert (loss["cell"], loss["since"], loss["commit"]) == (LARGE, name(50), commit_of(50))
    assert commit_of(49)[:12] in loss["last_good"]
    assert loss["ratio"] == pytest.approx(0.77 / 0.85, abs=0.005)
    assert result["headline"].startswith("1 cell is worse than the baseline: msgs_per_s -9.")
    assert [(mark["run"], mark["kind"]) for mark in result["marks"]] == [
        (name(BASELINE_MOVES), "baseline"),
        (name(KERNEL_CHANGES), "machine"),
    ]
    chart = next(copy.glob("charts/history-*1kib.svg")).read_text()
    assert all(mark in chart for mark in (commit_of(50)[:9], "new baseline", "machine: kernel"))


def test_the_history_gives_one_cells_figures(fabdiff, copy):
    result = fabdiff.json("history", copy, "--cell", "TCP 64")
    ratios = [one["ratio"] for one in result["figures"] if one["metric"] == "msgs_per_s"]
    assert (len(ratios), result["worse"]) == (60, [])
    assert ratios[9:11] == pytest.approx([1, 0.8], abs=0.005)
    assert f"{name(10)} {commit_of(10)[:12]}" in words(fabdiff("history", copy, "--cell=64").stdout)
    assert LARGE in fabdiff.refuses("history", copy, "--cell=stream")
    assert 'no cell matches "64k"' in fabdiff.refuses("history", copy, "--cell=64k")


def test_the_series_has_a_row_for_each_night_and_gate(fabdiff, months):
    printed = fabdiff("report", months.directory, "--format=series").stdout
    rows = [row for row in csv.DictReader(io.StringIO(printed)) if row["metric"] == "msgs_per_s"]
    assert [row["run"] for row in rows] == [name(night) for night in range(60) for _ in SPEEDS]
    row = next(row for row in rows if row["verdict"] == "worse")
    assert (row["date"][:10], row["commit"], row["host"]) == (name(10), commit_of(10), "host-1")
    assert 0.78 < float(row["low"]) < float(row["ratio"]) < float(row["high"]) < 0.82
    assert next(row["low"] for row in rows if row["run"] == name(SHORT_NIGHT)) == ""


def test_a_summary_of_format_1_gives_figures_but_no_interval_or_proof(fabdiff, out):
    shutil.copytree(ROOT / "tests/released/format-1/work/nights", out)
    for trials in out.glob("runs/*/trials.jsonl"):
        trials.unlink()
    rows = [*csv.DictReader(io.StringIO(fabdiff("report", out, "--format=series").stdout))]
    assert {(row["low"], row["verdict"]) for row in rows} == {("", "")}
    (loss,) = fabdiff.json("history", out)["worse"]
    assert (loss["since"], loss["proven"]) == ("2026-12-26.2", False)


def _object_of(values):
    return {"type": "object", "minProperties": 1, "additionalProperties": values}


# What Bencher 0.6.12 reads of its Metric Format, and its limit on a measure's name.
_FIGURES = _object_of({"type": "number"}) | {
    "required": ["value"],
    "propertyNames": {"enum": ["value", "lower_value", "upper_value"]},
}
BENCHER = _object_of(_object_of(_FIGURES) | {"propertyNames": {"maxLength": 64}})


def test_bencher_gets_the_last_night(fabdiff, months):
    exported = json.loads(fabdiff("report", months.directory, "--format=bencher").stdout)
    jsonschema.validate(exported, BENCHER)
    rate, ratio = (exported[LARGE][name] for name in ("msgs_per_s", "msgs_per_s ratio"))
    assert rate["lower_value"] < rate["value"] < rate["upper_value"]
    assert rate["value"] == pytest.approx(1e6 * 0.77 * 0.7, rel=0.005)
    series = fabdiff("report", months.directory, "--format=series").stdout
    rows = csv.DictReader(io.StringIO(series))
    *_, last = (row for row in rows if (row["label"], row["metric"]) == (LARGE, "msgs_per_s"))
    columns = {"value": "ratio", "lower_value": "low", "upper_value": "high"}
    assert ratio == pytest.approx({key: float(last[column]) for key, column in columns.items()})
    emulated = json.loads(fabdiff("report", EXAMPLE, "--format=bencher").stdout)
    jsonschema.validate(emulated, BENCHER)
    assert "msgs_per_s ratio (emulated)" in emulated["overrun, verbs, epoll, 128 B"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ((), "give --reason"),
        (("--reason=x", "--cell=64"), 'no regression matches "64"'),
        (("--reason=x", "--metric=msg_per_s"), 'Did you mean "msgs_per_s"?'),
        (("--reason=x", "--ceiling=5%"), "already. Give more."),
        (("--reason=x", "--ceiling=100%"), "cannot fall by 100%"),
        (("--reason=x", "--ceiling=30"), "Write it like 30%"),
        (("--reason=x", "--until=2020-01-01"), "from today"),
        (("--reason=x", "--until=soon"), "a span like 30d"),
        (("--list", "--remove"), "--list goes alone"),
    ],
)
def test_accept_refuses_bad_terms(fabdiff, months, flags, complaint):
    assert complaint in fabdiff.refuses("accept", months.directory, *flags)


def test_an_acceptance_is_replaced_listed_and_withdrawn(fabdiff, copy):
    fabdiff("accept", copy, "--reason", "upstream knows", "--ceiling=-20%", "--until=2 Weeks")
    listed = fabdiff.json("accept", copy, "--list")["accepted"]
    assert {one["reason"] for one in listed} == {"upstream knows"}
    assert (listed[0]["metric"], listed[0]["ceiling"]) == ("msgs_per_s", pytest.approx(0.8))
    assert LARGE in fabdiff("accept", copy, "--remove", "--cell=1kB").stdout
    assert fabdiff("accept", copy, "--list").stdout == "Nothing is accepted.\n"


@pytest.fixture
def site(browser, copy):
    """Serve the site alone and below a path, as GitHub Pages does."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=copy)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        browser.get(f"http://127.0.0.1:{server.server_port}/site/")
        yield browser
        server.shutdown()
    assert browser.get_log("browser") == []


def text_of(page):
    return page.find_element(By.TAG_NAME, "body").text


def follow(page, link):
    page.find_element(By.PARTIAL_LINK_TEXT, link).click()
    assert "/site/" in page.current_url
    root = page.find_element(By.TAG_NAME, "html")
    assert root.get_property("scrollWidth") <= root.get_property("clientWidth")
    return words(text_of(page))


def test_the_site_leads_from_today_to_each_cell_and_night_on_a_phone(site):
    metrics = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    site.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    assert site.title == f"Night of {name(59)}: no new regression; 1 cell known to be worse"
    assert REASON in text_of(site)
    assert len(site.find_elements(By.CSS_SELECTOR, "#nights a")) == 60
    assert len(site.find_elements(By.CSS_SELECTOR, "#nights .worse")) == 5
    assert f"Worse since {name(50)}" in follow(site, LARGE)
    assert site.find_element(By.TAG_NAME, "img").get_property("naturalWidth") > 0
    follow(site, "All cells")
    assert "new regressions in 1 cell" in follow(site, name(50))
    follow(site, "All nights")
    assert "past its ceiling" in follow(site, name(23))


def test_the_site_says_when_a_night_did_not_finish(site, copy):
    assert "has not finished" not in text_of(site)
    with pytest.raises(OSError, match="disk"), tonights_directory(copy, anonymize=False):
        raise OSError("the <b>disk</b> is gone")
    site.get(f"{site.current_url}?again")
    assert text_of(site).startswith("The latest night has not finished.")
    assert "<b>disk</b>" in text_of(site)
