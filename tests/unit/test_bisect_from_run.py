"""What a bisect takes from a run and what it concludes, on a driver with made-up figures."""

import msgspec
import pytest

from fabdiff.analysis.gathering import losses
from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.summary import summarise
from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.candidates import Listed, installed
from fabdiff.commands.bisect.from_run import question_from_run
from fabdiff.commands.bisect.run import Sitting, run_bisect
from fabdiff.commands.bisect.stored import Bisect
from fabdiff.commands.survey.stored import conclude
from fabdiff.model.settings import Settings
from fabdiff.model.survey import Offer
from fabdiff.planning.planner import plan
from fabdiff.planning.repeating import repetition_of
from fabdiff.runner.loop import measure
from fabdiff.versions import sources
from support.fake_driver import compare, fake_version
from support.made_up import NEW, text_of

RATE = {"gates": ["msgs_per_s"], "counting": False, "turns": False}


@pytest.fixture(autouse=True)
def any_name_is_a_version(monkeypatch):
    monkeypatch.setattr(sources, "load_current", fake_version)


def test_a_loss_that_is_spread_over_steps_within_the_margin_has_no_culprit(fake, out):
    rates = {"a": 1e5, "b": 0.99e5, "c": 0.95e5, "d": 0.945e5}
    fake.figures = lambda job, version: {"rate": rates[version.name]}
    result = run_bisect(installed(list(rates)), Settings.of(RATE), out)
    assert (result.culprit, result.steps, result.exit_code()) == (None, [], 4)
    text = " ".join(text_of(Bisect(out)).split())
    assert "spread over several steps" in text
    assert 'Smaller step: c ("libfabric' in text
    assert "within the margin" in text


def test_from_takes_a_surveys_first_finding_and_not_its_largest_ratio(fake, out):
    def figures(job, version):
        is_new, is_shm = job.side.label == NEW, job.cell.values["provider"] == "shm"
        rate, rss = (0.6e5, 10**8) if is_shm else (1e5, 2 * 10**8)
        return {"rate": rate if is_new else 1e5, "rss": rss if is_new else 10**8, "seconds": 0.03}

    fake.figures = figures
    fake.offers = lambda name: [Offer(p, "rdm", 128, 4, ("sread",)) for p in ("tcp", "shm")]
    axes = {"workload": ["tagged"], "wait": ["spin"], "size": [64]}
    run = compare(out, survey="all", axes=axes, turns=False)
    findings = conclude(out, run).result.survey.findings
    assert [finding.metric for finding in findings] == ["msgs_per_s", "rss_bytes"]
    settings = question_from_run(out, {}).settings
    assert (settings.gates, settings.axes["provider"]) == (["msgs_per_s"], ["shm"])


@pytest.fixture
def mixed(fake, out):
    """Compare two sides, where only a client and a server of different versions are slow."""
    fake.figures = lambda job, version: {"rate": 1e5 if job.side.client == job.side.server else 5e4}
    tuned = msgspec.structs.replace(fake_version("new", "old"), env={"FI_TCP_RX_SIZE": "1"})
    versions = {"old": msgspec.structs.replace(tuned, name="old", env={}), "new": tuned}
    return lambda *sides: conclude(
        out, measure(plan(sides, Settings.of(RATE), given=versions), out)
    )


def test_a_mixed_pair_keeps_its_server_in_explanations_and_summaries(mixed):
    judged = mixed("old", "old:new")
    (cell,) = judged.result.cells
    assert "FI_TCP_RX_SIZE=1 on the server" in [why.brief for why in cell.why]
    summary = summarise(judged.run, judged.result)
    assert summary.version.startswith(f"{summary.baseline} to a server on ")
    assert summary.version.endswith("FI_TCP_RX_SIZE=1")


@pytest.mark.parametrize(
    ("pair", "flag"), [("new:old", "--keep-server=old"), ("old:new", "--keep-client=old")]
)
def test_a_bisect_from_a_mixed_pair_moves_only_the_half_that_differs(mixed, out, pair, flag):
    mixed("old", pair)
    question = question_from_run(out, {})
    assert question.versions == ["old", "new"]
    subject = installed(["old", "new"])
    result = run_bisect(subject, question.settings, out / "bisect", Sitting(kept=question.kept))
    assert result.culprit == "new"
    assert flag in result.command


def test_a_bisect_from_pairs_that_differ_in_both_halves_is_refused(mixed, fake, out):
    fake.figures = lambda job, version: {"rate": 1e5 if version.name == "old" else 5e4}
    mixed("old:new", "new:old")
    with pytest.raises(UsageError, match="differ in both the client and the server"):
        question_from_run(out, {})


def test_the_search_finds_the_step_among_versions_that_differ_only_in_a_variable(fake, out):
    fake.figures = lambda job, version: {"rate": 1e5 if int(version.env["FI_N"]) < 16 else 5e4}
    sizes = [
        msgspec.structs.replace(fake_version(f"n{n}", "one"), env={"FI_N": str(n)})
        for n in (1, 4, 16, 64)
    ]
    assert run_bisect(Listed(sizes), Settings.of(RATE), out).culprit == "n16"


@pytest.mark.parametrize(
    ("fault", "metric", "failure"),
    [
        ({"rate": 5e4}, "msgs_per_s", None),
        ({"status": "failed", "failure": "crash", "reason": "SIGSEGV"}, None, "crash"),
    ],
    ids=["slowdown", "failure"],
)
def test_a_finding_gives_the_experiment_that_repeats_it_on_other_sides(
    fake, out, fault, metric, failure
):
    def figures(job, version):
        is_hit = version.name in (NEW, "later") and job.cell.values["size"] == 4096
        return dict(fault) if is_hit else {}

    fake.figures = figures
    run = compare(out, axes={"size": [64, 4096]}, margin=0.2, **RATE)
    (finding,) = losses((result := judge_run(run)).cells)
    assert (finding.lead, finding.metric, finding.failure) == ("size=4096", metric, failure)

    settings = repetition_of(finding, run.header, result, {}).settings
    versions = {name: fake_version(name) for name in ("earlier", "later")}
    repeated = measure(plan(list(versions), settings, given=versions), out / "again")
    assert (list(repeated.cells), repeated.header.config.margin) == (["size=4096"], 0.2)
    again = losses(judge_run(repeated).cells)[0]
    assert (again.new, again.metric, again.failure) == ("later", metric, failure)
