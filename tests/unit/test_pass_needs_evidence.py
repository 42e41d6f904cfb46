"""Exit 0 means "shown not worse", with no flag to help. The driver here starts no process."""

import csv
import io
import json
import math
import random
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabdiff.analysis import gates
from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.analysis.standing import Standing
from fabdiff.commands.survey.stored import Survey, conclude
from fabdiff.drivers import DRIVERS
from fabdiff.model import metrics
from fabdiff.model.survey import Offer
from fabdiff.report import junit
from support.fake_driver import FakeDriver, compare
from support.made_up import BASE, NEW, as_trial, text_of, trial_of

SPIN = {"wait": ["spin"]}
PINGPONG = SPIN | {"workload": ["pingpong"]}
SURVEY = {"survey": "all", "axes": SPIN | {"workload": ["tagged"], "size": [64], "window": [32]}}
COMMANDS = {"compare": {"axes": SPIN}, "survey": SURVEY}
WRONG_DATA = ("corrupt_payload", "lost_payload", "truncated_payload", "duplicate_payload")


def failure(kind):
    return {"status": "failed", "failure": kind, "reason": kind, "transient": kind == "hang"}


@pytest.fixture
def run(fake, out):
    """Compare two versions, whose trials `new(job)` and `base(job)` change."""
    fake.offers = lambda name: [Offer("shm", "rdm")]

    def run(new=lambda job: {}, base=lambda job: {}, noise=0.01, **given):
        def figures(job, version):
            dice = random.Random(f"{job.cell.id}/{job.side.label}/{job.kind}/{job.round}")
            made = {"rate": 1e5, "seconds": 2 * job.times.window + 0.03}
            made |= (new if version.name == NEW else base)(job)
            return made | {"rate": made["rate"] * math.exp(dice.gauss(0, noise))}

        fake.figures = figures
        return conclude(out, compare(out, **({"axes": SPIN, "seed": 1} | given))).result

    return run


def jobs_of(fake, kind):
    return [job for job in fake.jobs if job.kind == kind and job.side.label == NEW]


def worse_gates(result):
    return {n for cell in result.cells for n, g in cell.gates().items() if g.standing == "worse"}


@pytest.mark.parametrize("command", COMMANDS)
def test_an_unchanged_version_passes_with_one_long_pair(run, fake, command):
    assert run(**COMMANDS[command]).exit_code(strict=True) == 0
    assert len(jobs_of(fake, "long")) == 1


@pytest.mark.parametrize(("rate", "seconds"), [(1e4, 1), (1e5, 1), (1e6, 0.1)])
def test_a_long_pair_runs_past_a_second_or_100_000_messages(run, fake, rate, seconds):
    run(new=lambda job: {"rate": rate}, base=lambda job: {"rate": rate}, noise=0)
    (job,) = jobs_of(fake, "long")
    assert 0.8 * job.times.window == pytest.approx(seconds)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_loss_that_begins_late_is_worse(run, command):
    result = run(lambda job: {"late_rate": 5e4} if job.kind == "long" else {}, **COMMANDS[command])
    assert (result.exit_code(), worse_gates(result)) == (1, {"late_msgs_per_s"})


def test_a_leak_that_short_trials_are_too_brief_for_is_worse(run):
    result = run(lambda job: {"growth": round(1e7 * job.times.window)})
    assert (result.exit_code(), worse_gates(result)) == (1, {"long_rss_growth_bytes"})


def test_one_noisy_long_pair_costs_only_a_few_more(run, fake):
    result = run(lambda job: {"late_rate": 8e4} if (job.kind, job.round) == ("long", 0) else {})
    assert (result.exit_code(), len(jobs_of(fake, "long"))) == (0, 3)


def test_a_cell_whose_long_pair_has_not_run_does_not_pass(run):
    (cell,) = run(budget=1.4).cells
    assert cell.metrics["msgs_per_s"].standing == "same"
    assert cell.standing == "partly measured"


def test_stalls_that_cost_a_little_more_than_the_margin_are_worse(run):
    result = run(lambda job: {"rate": 0.92e5, "typical_rate": 1e5})
    assert (result.exit_code(), worse_gates(result)) == (1, {"overall_msgs_per_s"})


@pytest.mark.parametrize(
    ("changed", "gate", "is_the_reason"),
    [
        ({}, "overall_msgs_per_s", True),
        ({"calls": 8}, "syscalls_per_msg", False),
        ({"rate": 0.85e4, "typical_rate": 1e4}, "overall_msgs_per_s", False),
    ],
    ids=["the whole loss", "beside a count", "beside a tenfold loss"],
)
def test_stalls_are_a_reason_only_where_they_can_account_for_the_loss(
    run, changed, gate, is_the_reason
):
    (cell,) = run(lambda job: {"rate": 0.85e5, "typical_rate": 1e5} | changed, gates=[gate]).cells
    assert cell.standing == "worse"
    assert ("stalls" in [why.kind for why in cell.why]) == is_the_reason


def test_a_longer_tail_is_worse(run):
    result = run(lambda job: {"latency": (5, 16)}, lambda job: {"latency": (5, 10)}, axes=PINGPONG)
    assert (result.exit_code(), worse_gates(result)) == (1, {"latency_p99_us"})


@pytest.mark.parametrize(
    ("cost", "gate"),
    [
        ({"rss": 10**8}, "rss_bytes"),
        ({"startup_ms": 200}, "startup_ms"),
        ({"cores": 2}, "cpu_us_per_msg"),
    ],
)
def test_all_else_that_a_user_pays_is_a_gate(run, cost, gate):
    result = run(lambda job: cost)
    assert (result.exit_code(), worse_gates(result)) == (1, {gate})


def test_more_memory_neither_hides_a_loss_of_speed_nor_ends_its_search(run):
    result = run(lambda job: {"rss": 10**8, "rate": 0.9e5, "typical_rate": 1e5}, noise=0.03)
    assert worse_gates(result) == {"rss_bytes", "overall_msgs_per_s"}
    assert not result.cells[0].repeats_another_gate("overall_msgs_per_s")


@pytest.mark.parametrize(
    ("rate", "limit", "standing"),
    [(3e4, {"trials": 3}, "suspect"), (1e5, {"trials": 2}, "open"), (1e5, {"budget": 0.5}, "open")],
)
def test_a_run_that_ends_too_soon_exits_4(run, rate, limit, standing):
    result = run(lambda job: {"rate": rate}, **limit)
    assert (result.cells[0].standing, result.exit_code()) == (standing, 4)


def test_a_change_at_the_margin_passes_on_twice_the_margin_but_not_when_strict(run):
    result = run(lambda job: {"rate": 1e5 / (1.06 if job.round % 2 else 1.04)}, noise=0, long=False)
    assert (result.cells[0].standing, result.cells[0].metrics["msgs_per_s"].bound) == (
        "bounded",
        0.1,
    )
    assert (result.exit_code(), result.exit_code(strict=True)) == (0, 4)
    assert re.search(r"at worst, \w+ -[45]\.\d% could still hide", result.headline)


def test_with_no_budget_a_noisy_cell_gets_the_time_to_pass(run, fake):
    result = run(lambda job: {"seconds": 0.5}, lambda job: {"seconds": 0.5}, noise=0.25, long=False)
    assert (result.exit_code(), fake.seconds > 60) == (0, True)


@pytest.mark.parametrize("slow_rounds", [{3: 40}, {1: 3, 3: 3, 5: 3}], ids=["one", "a group"])
def test_starts_that_collapse_on_the_new_version_alone_are_no_pass(run, slow_rounds):
    def starts(job):
        return {"rate": 1e5 / slow_rounds.get(job.round, 1)} if job.kind == "timing" else {}

    result = run(starts)
    assert (result.cells[0].standing, result.exit_code()) == ("suspect", 4)
    assert "some starts of the new version collapsed" in result.headline


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("kind", ["timing", "long", "counting"])
@pytest.mark.parametrize("fault", WRONG_DATA)
def test_one_trial_with_wrong_data_fails_at_once(run, fake, command, kind, fault):
    at = kind, 2 if kind == "timing" else 0
    result = run(
        lambda job: failure(fault) if (job.kind, job.round) == at else {}, **COMMANDS[command]
    )
    assert (result.cells[0].failure, result.exit_code()) == (fault, 3)
    assert jobs_of(fake, kind)[-1].round == at[1]
    assert "Yes" not in result.headline


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("of_new", "of_base", "code"),
    [({2}, set(), 4), (set(range(2, 999, 2)), set(), 3), ({2}, {4}, 0), (set(), {2}, 0)],
    ids=["once", "often", "both", "the base"],
)
def test_a_crash_counts_against_the_version_that_has_more(run, command, of_new, of_base, code):
    def crashing(rounds):
        return lambda job: failure("crash") if job.kind == "timing" and job.round in rounds else {}

    result = run(crashing(of_new), crashing(of_base), **COMMANDS[command])
    assert result.exit_code() == code
    assert any(f"{BASE} failed {len(of_base)}" in note for note in result.cells[0].notes)


def test_a_hang_of_the_base_does_not_excuse_a_crash_of_the_new_version(run):
    def once(fault, number):
        return lambda job: failure(fault) if (job.kind, job.round) == ("timing", number) else {}

    assert run(once("crash", 2), once("hang", 1)).exit_code() == 4


def test_a_hang_is_repeated_on_both_with_a_longer_timeout(run, fake):
    assert run(lambda job: failure("hang")).exit_code() == 3
    timed = [job for job in fake.jobs if job.kind == "timing"]
    assert [(job.round, job.timeout_factor) for job in timed] == [(0, 1)] * 2 + [(1, 3)] * 2


def test_resuming_does_not_forget_a_hang_of_the_new_version(run):
    assert run(lambda job: failure("hang") if job.round == 2 else {}, trials=9).exit_code() == 4
    assert run(resume=True).exit_code() == 4


def test_a_provider_that_never_ran_does_not_pass_beside_one_that_did(run):
    def refusing(job):
        is_lacking = job.cell.values["provider"] == "verbs" or job.cell.values["size"] == 8
        return {"status": "unsupported", "reason": "it lacks that"} if is_lacking else {}

    result = run(refusing, refusing, axes=SPIN | {"provider": ["tcp", "verbs"], "size": [8, 64]})
    assert [cell.standing for cell in result.cells] == [
        "unsupported",
        "same",
        *["not measured"] * 2,
    ]
    assert (result.cells[-1].reason, result.exit_code()) == (f"{BASE}: it lacks that", 4)


def test_wrong_data_from_the_base_is_no_pass_and_no_reason_to_stay(run):
    result = run(base=lambda job: failure("corrupt_payload") if job.round == 1 else {}, **SURVEY)
    assert (result.survey.answer, result.exit_code()) == ("open", 4)


@pytest.mark.parametrize(("noisy", "answer", "code"), [(2, "yes", 0), (3, "open", 4)])
def test_a_yes_needs_a_large_loss_ruled_out_in_95_of_100_cells(run, out, noisy, answer, code):
    def figures(job):
        is_noisy = job.cell.values["size"] > 40 - noisy
        return {"rate": 1.4e5 if job.round % 2 else 0.6e5} if is_noisy else {}

    axes = SURVEY["axes"] | {"workload": ["duplex"], "size": list(range(1, 41))}
    result = run(figures, survey="all", axes=axes, trials=8)
    assert (result.survey.answer, result.exit_code(), result.exit_code(strict=True)) == (
        answer,
        code,
        4,
    )
    still_open = text_of(Survey(out, read_run(out))).partition("Still open")[2]
    assert all(f"spin, {40 - number} B" in still_open for number in range(noisy))


def test_a_suspect_does_not_turn_a_thin_survey_into_a_pass(run):
    result = run(lambda job: {"rate": 3e4}, **SURVEY, trials=1)
    assert (result.survey.suspects != [], result.exit_code()) == (True, 4)


def test_a_stored_run_keeps_its_margins_and_warm_up(run, fake, out, monkeypatch):
    before = run(lambda job: {"rss": 14 * 10**6})
    monkeypatch.setitem(metrics.LEAST_MARGINS, "rss_bytes", 9)
    monkeypatch.setattr(gates, "EMULATED_MARGIN", 9)
    assert judge_run(read_run(out)).cells == before.cells
    assert before.exit_code() == 1
    warmup = json.loads((out / "summary.json").read_text())["method"]["warm-up"]
    assert (warmup, fake.jobs[0].times.warmup) == ("5ms", 0.005)


# Each cell has a change in its rate, a noise, and a number of pairs.
CELLS = st.lists(
    st.tuples(st.floats(0.8, 1.3), st.sampled_from([0, 0.02, 0.2]), st.integers(5, 20)),
    min_size=3,
    max_size=3,
)


@pytest.fixture(scope="module", params=COMMANDS)
def header(request, tmp_path_factory):
    """The header of a run of three cells with the default gates."""
    driver, given = FakeDriver(), COMMANDS[request.param]
    driver.offers = lambda name: [Offer("shm", "rdm")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(DRIVERS, "native", driver)
        axes = SPIN | {"workload": ["unexpected"], "depth": [8], "size": [64, 128, 256]}
        given = given | {"axes": axes, "trials": 1, "exclude": [{"on_base": ["client", "server"]}]}
        return compare(tmp_path_factory.mktemp("runs") / "run", **given).header


def made_up_trials(header, cells, slowing=1.0):
    for cell, (change, noise, pairs) in zip(header.matrix(), cells, strict=True):
        dice = random.Random(cell.id)
        for kind, number in [*(("timing", n) for n in range(pairs)), ("long", 0)]:
            for side, factor in ((BASE, 1), (NEW, change / slowing)):
                rate = 1e5 * factor * math.exp(dice.gauss(0, noise))
                yield trial_of(cell.values, side, number, kind, rate=rate)


def code_of(header, trials, **how):
    return judge_run(RunSamples(header, map(as_trial, trials))).exit_code(**how)


@settings(max_examples=25, deadline=None)
@given(CELLS, st.floats(1.001, 3), st.booleans())
def test_slowing_the_new_version_never_earns_a_pass(header, cells, slowing, strict):
    before = code_of(header, made_up_trials(header, cells), strict=strict)
    after = code_of(header, made_up_trials(header, cells, slowing), strict=strict)
    assert after != 0 or before == 0


@settings(max_examples=15, deadline=None)
@given(st.data())
def test_a_corrupt_trial_or_a_gate_with_no_pair_spoils_a_pass(header, data):
    trials = list(made_up_trials(header, [(1, 0.01, 9)] * 3))
    assert code_of(header, trials) == 0
    chosen = data.draw(st.sampled_from(trials))
    corrupted = [t | failure("corrupt_payload") if t is chosen else t for t in trials]
    assert code_of(header, corrupted) in (3, 4)
    if chosen["kind"] == "timing" or chosen["cell"] in header.method.watched:
        key = [chosen[name] for name in ("cell", "kind", "side")]
        assert code_of(header, (t for t in trials if [t["cell"], t["kind"], t["side"]] != key)) == 4


def counts_in(text):
    return Counter({word: int(n) for n, word in re.findall(rf"(\d+) ({'|'.join(Standing)})", text)})


@settings(max_examples=15, deadline=None)
@given(CELLS)
def test_all_formats_give_the_same_counts(header, tmp_path_factory, cells):
    run = RunSamples(header, map(as_trial, made_up_trials(header, cells)))
    judged = Survey(tmp_path_factory.getbasetemp(), run)
    result, document, text = judged.result, judged.document(), text_of(judged)
    tally = result.tally()
    rows = csv.DictReader(io.StringIO(judged.csv()))
    assert Counter({row["size"]: row["cell_standing"] for row in rows}.values()) == tally
    assert Counter(entry.status for entry in document.entries) == tally
    root = ElementTree.fromstring(junit.render(document))
    codes = Counter(cell.standing.exit_code() for cell in result.cells)
    assert [int(root.get(n)) for n in ("failures", "errors", "skipped")] == [
        codes[n] for n in (1, 3, 4)
    ]
    if result.survey:
        heading, figures = text.partition("Coverage\n")[2].splitlines()[:2]
        table = dict(zip(re.split(r"\s\s+", heading.strip()), figures.split()[1:], strict=True))
        assert int(table["ruled out"]) == codes[0]
        assert all(int(table.get(word, 0)) == tally[word] for word in ("worse", "suspect", "open"))
        return
    summary = document.summary[0].text
    for told in (result.headline.split(";")[0], text.splitlines()[-1], summary.split(";")[0]):
        assert counts_in(told) == tally
    hidden = re.compile(r"\S+ \S+ could still hide")
    assert hidden.findall(summary) == hidden.findall(result.headline)


@pytest.mark.parametrize(("rate", "is_explained"), [(5e4, True), (1e5, False), (2e5, False)])
def test_syscalls_are_never_given_as_the_reason_for_more_memory(run, rate, is_explained):
    calls = 8 if rate <= 1e5 else 2
    (cell,) = run(lambda job: {"rss": 10**8, "rate": rate, "calls": calls}).cells
    assert cell.metrics["rss_bytes"].standing is Standing.WORSE
    assert any(why.kind == "syscalls" for why in cell.why) == is_explained


@pytest.mark.parametrize("command", COMMANDS)
def test_wrong_data_on_both_versions_fails_and_is_not_called_new(run, command):
    def corrupt(job):
        return failure("corrupt_payload")

    result = run(corrupt, corrupt, **COMMANDS[command])
    assert result.exit_code() == 3
    assert f"{BASE} fails in the same way, so this is no new fault." in result.cells[0].notes
