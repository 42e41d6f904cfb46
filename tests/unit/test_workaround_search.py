"""Which workarounds a triage offers, with a driver whose figures are made up."""

import random
import shutil

import msgspec
import pytest

from fabdiff.analysis.causes import of_a_run
from fabdiff.analysis.judging import judge_run
from fabdiff.base.errors import UsageError
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.hunt.run import plan_hunt
from fabdiff.commands.triage.c_source import source_of
from fabdiff.commands.triage.case import case_of
from fabdiff.commands.triage.run import Request, triage
from fabdiff.commands.triage.stored import document
from fabdiff.commands.triage.subject import of_a_comparison, read_subject
from fabdiff.commands.triage.unasked import follow_up
from fabdiff.model.settings import Settings
from fabdiff.model.survey import FirstAnswer
from fabdiff.planning.planner import plan
from fabdiff.report import text
from fabdiff.runner.loop import measure
from fabdiff.versions import naming, registry
from support.fake_driver import compare, fake_version
from support.made_up import BASE, NEW

VARIABLES = {
    "FI_TCP_PORT_LOW_RANGE": ("number", "the lowest port"),
    "FI_TCP_NODELAY": ("bool", "(default: yes)"),
    "FI_TCP_TX_SIZE": ("number", "(default: 256)"),
    "FI_SHM_TX_SIZE": ("number", "(default: 256)"),
}
CRASH = {"status": "failed", "failure": "crash", "reason": "the client was ended by SIGSEGV"}


@pytest.fixture(autouse=True)
def made_up_versions(fake, monkeypatch, tmp_path):
    monkeypatch.setenv("FABDIFF_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(registry, "require_unchanged", lambda version: version)
    fake.variables = VARIABLES


def plant(fake, rate_of, fails=lambda job, env: False):
    """`rate_of` is told whether the version is the new one, and its variables."""

    def figures(job, version):
        return (
            CRASH
            if fails(job, version.env)
            else {"rate": rate_of(version.origin == NEW, version.env)}
        )

    fake.figures = figures


def run_of(out):
    return Comparison(out, compare(out, gates=["msgs_per_s"], counting=False, long=False))


def finding_in(run, seconds=600):
    (finding,) = triage(
        of_a_comparison(run), Request(given={}, seconds=seconds, steps=["remedy"])
    ).findings
    return finding


def cured_by_a_small_queue(is_new, env):
    return 5e4 if is_new and env.get("FI_TCP_TX_SIZE") != "32" else 1e5


def test_a_variable_that_closes_the_gap_is_offered_with_its_export_line(fake, out):
    plant(fake, cured_by_a_small_queue)
    result = triage(of_a_comparison(run_of(out)), Request(given={}, seconds=600, steps=["remedy"]))
    (finding,) = result.findings
    assert (finding.remedy.env, finding.remedy.recovers) == ({"FI_TCP_TX_SIZE": "32"}, 1)
    assert not any("PORT" in one or "SHM" in one for one in finding.tried)
    assert "export FI_TCP_TX_SIZE=32" in text.render(document(result))


def test_a_variable_that_only_the_good_version_has_is_tried_first(fake, out):
    fake.figures = lambda job, version: {"rate": 1e5 if version.env else 5e4}
    tuned = msgspec.structs.replace(fake_version(BASE), env={"FI_TCP_TX_SIZE": "77"})
    settings = Settings.of({"gates": ["msgs_per_s"], "counting": False, "long": False})
    planner = plan([BASE, NEW], settings, given={BASE: tuned, NEW: fake_version(NEW)})
    finding = finding_in(Comparison(out, measure(planner, out, resume=False)))
    assert (finding.remedy.env, finding.tried) == ({"FI_TCP_TX_SIZE": "77"}, [])


def test_a_variable_that_helps_both_versions_alike_is_no_workaround(fake, out):
    plant(
        fake, lambda is_new, env: 1 / (3e-6 * is_new + (2e-6 if "FI_TCP_NODELAY" in env else 1e-5))
    )
    finding = finding_in(run_of(out))
    assert (finding.remedy, finding.tried_all) == (None, True)
    assert "FI_TCP_NODELAY=0" in finding.tried


@pytest.mark.parametrize("breaks", ["scenario", "mixed"])
def test_a_cure_that_breaks_a_scenario_or_a_mixed_pair_is_not_offered(fake, out, breaks):
    def fails(job, env):
        is_mixed = job.side.client != job.side.server
        is_hit = job.cell.workload.has_seeds if breaks == "scenario" else is_mixed
        return is_hit and env.get("FI_TCP_TX_SIZE") == "32"

    plant(fake, cured_by_a_small_queue, fails)
    finding = finding_in(run_of(out))
    assert finding.remedy is None
    assert "FI_TCP_TX_SIZE=32" in finding.tried


def test_another_provider_is_offered_if_no_variable_helps(fake, out):
    plant(fake, lambda is_new, env: 5e4 if is_new and "FI_PROVIDER" not in env else 1e5)
    assert finding_in(run_of(out)).remedy.provider == "tcp;ofi_rxm"
    assert {job.side.provider for job in fake.jobs} == {None, "tcp;ofi_rxm"}


def test_a_spent_budget_is_said_and_the_next_triage_goes_on(fake, out):
    plant(fake, cured_by_a_small_queue)
    run = run_of(out)
    assert "the budget ran out" in finding_in(run, seconds=1e-9).reasons["remedy"]
    assert finding_in(run).remedy.env == {"FI_TCP_TX_SIZE": "32"}


def test_a_finding_that_does_not_repeat_gets_no_workaround(fake, out):
    plant(fake, cured_by_a_small_queue)
    run = run_of(out)
    plant(fake, lambda is_new, env: 1e5)
    assert finding_in(run).reasons["remedy"].startswith("it did not repeat")


def hunted(out, monkeypatch, *names):
    monkeypatch.setattr(naming, "load", lambda name, *_: fake_version(name))
    measure(plan_hunt(names, Settings.of({"trials": 60})), out, resume=False)
    return read_subject(out)


@pytest.mark.parametrize("cure", ["32", None])
def test_a_hunts_collapse_gets_only_a_variable_that_ends_it(fake, out, monkeypatch, cure):
    chance = random.Random(1)

    def rate_of(is_new, env):
        is_cured = cure and env.get("FI_TCP_TX_SIZE") == cure
        return 2e3 if is_new and not is_cured and chance.random() < 0.2 else 1e5

    plant(fake, rate_of)
    subject = hunted(out, monkeypatch, NEW, BASE)
    (finding,) = triage(subject, Request(given={}, seconds=6000, steps=["remedy"])).findings
    assert finding.title.startswith(f"{NEW} collapses (")
    assert (finding.remedy and finding.remedy.env) == (cure and {"FI_TCP_TX_SIZE": cure})
    assert finding.tried_all == (not cure)


def test_a_hunt_whose_versions_do_not_differ_is_refused(fake, out, monkeypatch):
    with pytest.raises(UsageError, match="Hunt two versions"):
        hunted(out, monkeypatch, BASE, NEW)


def test_a_cure_that_only_shrinks_a_scenario_is_not_offered(fake, out):
    def is_small(name):
        return "FI_TCP_TX_SIZE-32" in name

    fake.first_answer = lambda name, _: FirstAnswer(
        limits={"tx_size": 32 if is_small(name) else 256}
    )
    fake.figures = lambda job, version: (
        CRASH if version.origin == NEW and not is_small(version.name) else {}
    )
    run = Comparison(out, compare(out, axes={"workload": ["scenario"], "seed": [1]}))
    assert finding_in(run).remedy is None
    fake.first_answer = lambda name, _: FirstAnswer(limits={"tx_size": 256})
    shutil.rmtree(out / "triage")
    remedy = finding_in(run).remedy
    assert (remedy.env, remedy.costs) == ({"FI_TCP_TX_SIZE": "32"}, None)


def test_a_run_follows_up_only_the_findings_among_the_given_cells(fake, out, monkeypatch):
    monkeypatch.delenv("FABDIFF_TRIAGE")
    plant(fake, cured_by_a_small_queue)
    run = run_of(out)
    assert follow_up(run, Settings(), 600, ["remedy"], print, among=["another"]) is None
    assert (
        follow_up(run, Settings(), 600, ["remedy"], print, among=run.run.cells).findings[0].remedy
    )


def test_findings_come_in_the_order_of_harm_and_one_cause_is_one_finding(fake, out):
    def figures(job, version):
        of_new = {
            "regmr": {"rate": 1e3},
            "overrun": {"rate": 8e4, "rss": 10**8, "growth": 10**8},
            "read": CRASH,
        }
        return of_new.get(job.cell.workload.name, {}) if version.origin == NEW else {}

    fake.figures = figures
    workloads = ["regmr", "overrun", "read", "write", "stream"]
    gates = ["msgs_per_s", "rss_bytes", "rss_growth_bytes"]
    limits = {"stop_early": False, "trials": 16, "long": False}
    result = judge_run(compare(out, axes={"workload": workloads}, gates=gates, **limits))
    assert [[one.aspect for one in group] for group in of_a_run(result)] == [
        ["failure"],
        ["speed", "growth", "memory"],
        ["speed"],
    ]


@pytest.mark.parametrize("workload", ["tagged", "unexpected", "overrun", "write", "regmr"])
def test_even_the_longest_reproducers_have_under_300_lines(fake, out, workload):
    plant(fake, cured_by_a_small_queue)
    axes = {"workload": [workload], "endpoint": ["msg"], "progress": ["manual"]}
    run = Comparison(out, compare(out, axes=axes, gates=["msgs_per_s"], counting=False, long=False))
    subject = of_a_comparison(run)
    case = case_of(subject.findings[0], subject, {}, {}, None)
    assert source_of(case).text.count("\n") < 300
