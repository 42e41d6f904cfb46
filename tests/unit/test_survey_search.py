"""How a survey plans, spends its time and concludes, on a driver with made-up figures."""

import math
import random

import msgspec
import pytest

from fabdiff.analysis.failures import FailureCounts
from fabdiff.base.errors import UsageError
from fabdiff.commands.survey.stored import conclude
from fabdiff.model.catalogue import AXES, WORKLOADS
from fabdiff.model.settings import Settings
from fabdiff.model.survey import Offer
from fabdiff.planning.planner import plan
from fabdiff.planning.survey.matrix import survey_cells
from fabdiff.report import markdown
from fabdiff.runner.loop import measure
from support.fake_driver import compare, fake_version
from support.made_up import BASE, NEW, text_of

TCP = [Offer("tcp", endpoint, 128, 4, ("epoll", "sread")) for endpoint in ("msg", "rdm")]
SHM = Offer("shm", "rdm", 4096, 4, ("sread",))
STREAMS = {"workload": ["tagged", "duplex", "read"], "endpoint": ["rdm"]}
HANG = {"status": "failed", "failure": "hang", "reason": "it hung", "transient": True}
REFUSAL = {"status": "unsupported", "reason": "it lacks that"}


def cells_for(offers=(*TCP, SHM), **settings):
    return survey_cells({BASE: offers, NEW: offers}, Settings(**({"survey": "all"} | settings)))


@pytest.fixture
def survey(fake, out):
    """Survey two providers, in which `plant(cell, round)` changes the new version's trials."""
    fake.offers = lambda name: [*TCP, SHM]

    def run(plant=lambda cell, number: {}, in_both=lambda cell, dice: {}, noise=0.02, **settings):
        def figures(job, version):
            dice = random.Random(f"{job.cell.id}/{job.side.label}/{job.round}")
            made = {"rate": 1e5, "rss": 10**7, "seconds": 0.03} | in_both(job.cell.values, dice)
            made |= plant(job.cell.values, job.round) if job.side.label == NEW else {}
            return made | {"rate": made["rate"] * math.exp(dice.gauss(0, noise))}

        fake.figures = figures
        given = {"survey": "all", "axes": STREAMS, "seed": 1, "turns": False} | settings
        return conclude(out, compare(out, **given))

    return run


def test_only_the_text_has_the_users_own_command_and_it_makes_no_entries(survey, monkeypatch):
    judged = survey(lambda cell, number: {"rate": 5e4} if cell["provider"] == "shm" else {})
    findings = markdown.render(judged.document()).partition("### To reproduce")[0]
    assert "shm is slower" in findings
    assert "fabdiff compare" not in findings
    monkeypatch.delattr("fabdiff.commands.compare.entries.entries")
    assert f"\nfabdiff compare {BASE} {NEW} " in text_of(judged)


def test_every_workload_is_screened_on_every_provider_that_can_run_it():
    cells = cells_for()
    for provider, lacking in (("tcp", set()), ("shm", {"connect"})):
        workloads = {cell.workload.name for cell in cells if cell.values["provider"] == provider}
        assert workloads == WORKLOADS.keys() - lacking


@pytest.mark.parametrize(
    "axis",
    [name for name, axis in AXES.items() if axis.kind in ("count", "bytes") and name != "seed"],
)
def test_each_numeric_axis_is_taken_to_both_extremes_spinning_and_sleeping(axis):
    # A millisecond's window holds no slower rate, and two cores hold no more peers or threads.
    least = {"rate": 1000, "ranks": 2}.get(axis, 1)
    most = {"ranks": 8, "threads": 16, "iovs": 4}.get(axis, 1000)
    for sleeps in (False, True):
        values = [c.values[axis] for c in cells_for() if axis in c.values and c.sleeps == sleeps]
        if axis not in ("addresses", "threads") or not sleeps:  # Those never wait.
            assert min(values) <= least
            assert max(values) >= most


def test_sizes_lie_on_both_sides_of_each_versions_inject_size():
    offers = {BASE: [SHM], NEW: [msgspec.structs.replace(SHM, inject_size=192)]}
    sizes = {cell.values.get("size") for cell in survey_cells(offers, Settings(survey="all"))}
    assert sizes >= {0, 192, 193, 4096, 4097}


def test_a_provider_that_one_version_answers_with_a_layer_is_measured_as_users_get_it():
    layered = [Offer("tcp", "rdm", answered_by="tcp;ofi_rxm"), Offer("tcp;ofi_rxm", "rdm")]
    native = [Offer("tcp", "rdm"), layered[1]]

    def providers(base, new, *named):
        settings = Settings(survey="rpc", axes={"provider": list(named)})
        return {cell.values["provider"] for cell in survey_cells({BASE: base, NEW: new}, settings)}

    assert providers(layered, native, "tcp", "tcp;ofi_rxm") == {"tcp", "tcp;ofi_rxm"}
    assert providers(layered, layered, "tcp", "tcp;ofi_rxm") == {"tcp;ofi_rxm"}
    assert providers(layered, layered, "tcp") == {"tcp"}
    with pytest.raises(UsageError, match="no cell of shm fits"):
        providers(native, [*native, SHM], "tcp", "shm")


def test_each_use_narrows_the_matrix_to_what_those_users_do():
    mpi, rpc, daq = (cells_for(survey=use) for use in ("mpi", "rpc", "daq"))
    assert {(c.values["endpoint"], c.sleeps) for c in mpi} == {("rdm", False)}
    assert {(c.values["endpoint"], c.sleeps) for c in daq if not c.is_search} == {("msg", True)}
    assert {"multirecv", "churn"} <= {cell.workload.name for cell in rpc}
    assert "atomic" not in {cell.workload.name for cell in rpc}


def test_a_given_axis_is_held_and_an_excluded_cell_is_left_out():
    cells = cells_for(axes={"size": [100]}, exclude=[{"provider": ["shm"]}])
    assert {cell.values["provider"] for cell in cells} == {"tcp"}
    assert {cell.values["size"] for cell in cells if not cell.is_search} == {100}


def test_with_no_change_it_ends_early_in_a_yes(survey, fake):
    result = (judged := survey()).result
    assert (result.survey.answer, result.survey.ruled_out_share) == ("yes", 1)
    assert judged.document().finding.endswith(": no loss was found")
    assert (result.survey.findings, result.exit_code(strict=True)) == ([], 0)
    assert fake.seconds < 100


def test_a_change_is_narrowed_to_its_sizes_and_told_once(survey):
    def plant(cell, number):
        is_hit = cell["provider"] == "shm" and 2048 <= cell["size"] <= 4096
        return {"rate": 0.85e5} if is_hit else {}

    judged = survey(plant)
    (finding,) = judged.result.survey.findings
    assert (finding.provider, finding.aspect, finding.verdict) == ("shm", "speed", "worse")
    text = " ".join(text_of(judged).split())
    assert "size 2 KiB, 4 KiB" in text.partition("Seen with")[2]
    assert "Not with size 1 KiB, 4097 B." in text
    assert text.count("Worse:") == 1
    assert "? No: shm is slower" in judged.result.headline
    assert judged.result.exit_code() == 1

    method = judged.run.header.method
    assert method.rules.planned_cells < len(judged.run.cells)
    assert len(method.tested()) <= method.rules.tests


def test_memory_that_every_cell_has_is_judged_in_one_and_is_one_finding(survey):
    result = survey(lambda cell, _: {"rss": 10**8} if cell["provider"] == "tcp" else {}).result
    (finding,) = result.survey.findings
    assert (finding.aspect, finding.metric, result.survey.suspects) == ("memory", "rss_bytes", [])
    judged = [cell.id for cell in result.cells if "rss_bytes" in cell.gates()]
    assert len(judged) == 2
    assert finding.proven == [key for key in judged if "shm" not in key]


def test_a_budget_too_short_for_screening_still_proves_a_plain_loss(survey):
    result = survey(lambda cell, _: {"rss": 10**8}, budget=2.0).result
    assert result.survey.not_reached
    assert (result.survey.answer, result.exit_code()) == ("no", 1)


def test_one_slow_cell_may_have_the_whole_budget(survey):
    axes = {"workload": ["duplex"], "provider": ["shm"], "size": [64], "wait": ["spin"]}
    result = survey(in_both=lambda cell, _: {"seconds": 2}, axes=axes, budget=60.0).result
    assert ([row.planned for row in result.survey.coverage], result.survey.answer) == ([1], "yes")


def test_a_hang_of_the_new_version_alone_is_a_finding(survey):
    result = survey(lambda cell, _: HANG if cell["workload"] == "duplex" else {}).result
    assert {(one.aspect, one.provider) for one in result.survey.findings} == {
        ("failure", "shm"),
        ("failure", "tcp"),
    }
    assert (result.survey.answer, result.exit_code()) == ("no", 3)


def test_a_pattern_on_which_both_hang_is_unsupported_and_is_tried_once_by_itself(survey, fake):
    result = survey(in_both=lambda cell, _: HANG if cell["workload"] == "duplex" else {}).result
    hung = [cell for cell in result.cells if cell.cell["workload"] == "duplex"]
    assert {(cell.verdict, cell.reason) for cell in hung} == {("unsupported", f"{BASE}: it hung")}
    assert sum(job.cell.workload.name == "duplex" for job in fake.jobs) == 4 * len(hung)
    assert (result.survey.answer, result.exit_code()) == ("yes", 0)
    planned = sum("on_base" not in c.cell for c in result.cells) - len(result.survey.added)
    assert result.survey.ruled_out_share == (planned - len(hung)) / planned


def test_noise_and_failures_that_strike_both_alike_are_no_finding(survey):
    result = survey(in_both=lambda _, dice: HANG if dice.random() < 0.15 else {}, noise=0.1).result
    assert result.survey.findings == []
    assert not any(cell.failure or cell.verdict == "failed" for cell in result.cells)


@pytest.mark.parametrize(
    ("limit", "outcome"), [({}, ("yes", 0, 0)), ({"trials": 2}, ("open", 4, 1))]
)
def test_a_cell_whose_rounds_each_lose_a_trial_is_tried_again_or_else_not_reached(
    fake, out, limit, outcome
):
    first = cells_for([SHM], axes=STREAMS)[0]

    def figures(job, version):
        hangs = job.cell.id == first.id and (job.side.label, job.round) in ((BASE, 0), (NEW, 1))
        return {"rate": 1e5, "rss": 10**7, "seconds": 0.03} | (HANG if hangs else {})

    fake.offers, fake.figures = lambda name: [SHM], figures
    given = {"survey": "all", "axes": STREAMS, "seed": 1, "turns": False} | limit
    result = conclude(out, compare(out, **given)).result
    assert (result.survey.answer, result.exit_code(), len(result.survey.not_reached)) == outcome


def test_a_rare_failure_of_the_new_version_is_listed_and_not_ruled_out(survey):
    judged = survey(lambda cell, n: HANG if (cell["workload"], n) == ("read", 1) else {})
    reads = [cell for cell in judged.result.cells if cell.cell["workload"] == "read"]
    assert {(cell.unsteady, cell.ruled_out, cell.not_worse) for cell in reads} == {(1, 0, 0)}
    assert f"{NEW}: it hung" in text_of(judged).partition("is not proven")[2]
    assert (judged.result.survey.answer, judged.result.exit_code()) == ("open", 4)


@pytest.mark.parametrize("chance", [0.05, 0.3, 0.5, 0.8])
def test_versions_that_fail_alike_are_seldom_told_apart(chance):
    dice, alarms = random.Random(chance), 0
    for _ in range(1000):
        old, new = set(), set()
        for rounds in range(1, 31):
            for failures in (old, new):
                failures |= {rounds} if dice.random() < chance else set()
            if not FailureCounts(rounds, old, new).rounds_to_proof(0.05):
                alarms += 1
                break
    assert alarms <= 50


def test_a_lost_provider_is_a_finding_that_costs_one_cell(survey, fake):
    fake.offers = lambda name: [*TCP, SHM] if name == BASE else TCP
    result = survey(lambda cell, _: REFUSAL if cell["provider"] == "shm" else {}).result
    assert [(one.aspect, one.provider) for one in result.survey.findings] == [("lost", "shm")]
    kinds = [job.kind for job in fake.jobs if job.cell.values["provider"] == "shm"]
    assert kinds == ["timing", "timing", "logged", "logged"]
    assert result.survey.answer == "no"


def test_a_short_budget_is_kept_says_what_it_missed_and_resumes(survey, fake):
    judged = survey(budget=2.0)
    assert fake.seconds <= 2
    assert judged.result.survey.not_reached
    assert (judged.result.survey.answer, judged.result.exit_code()) == ("open", 4)
    assert "Not measured" in text_of(judged)
    assert survey(resume=True).result.survey.answer == "yes"
    assert len(fake.jobs) == len(
        {(job.cell.id, job.side, job.kind, job.round) for job in fake.jobs}
    )


def survey_of_releases(fake, out, releases, figures, *, sweeps=True, **axes):
    versions = {k: msgspec.structs.replace(fake_version(k), release=r) for k, r in releases.items()}
    fake.offers = lambda name: [SHM]
    fake.figures = lambda job, version: (
        {"rate": 1e5, "rss": 10**7, "seconds": 0.01} | figures(job.cell.values, version.name)
    )
    axes = {"size": [64], "wait": ["spin"]} | axes
    settings = Settings(survey="all", axes=axes, turns=False, sweeps=sweeps)
    return conclude(out, measure(plan(list(versions), settings, given=versions), out))


def test_many_versions_are_each_judged_against_the_release_before(fake, out):
    releases = {"a": "1.9.0", "d": "2.0.0", "b": "1.10.0rc1", "c": "1.10.0"}
    judged = survey_of_releases(
        fake,
        out,
        releases,
        lambda _, name: {"rate": 0.5e5} if name == "c" else {},
        workload=["tagged"],
    )
    survey = judged.result.survey
    assert survey.by_release == ["a", "b", "c", "d"]
    assert survey.releases[0].medians == [1e5, 1e5, 0.5e5, 1e5]
    assert survey.releases[0].steps == [None, "same", "worse", "better"]
    assert "100k 100k 50k! 100k+" in " ".join(text_of(judged).split())


def test_a_providers_memory_has_one_marked_row_whichever_cell_proved_it(fake, out):
    def figures(cell, name):
        seconds = 0.01 if cell["workload"] == "tagged" else 3
        return {"seconds": seconds, "rss": 10**8 if name >= "release-7" else 10**7}

    releases = {f"release-{number}": f"1.{number}.0" for number in range(10)}
    judged = survey_of_releases(
        fake, out, releases, figures, sweeps=False, workload=["tagged-pingpong", "tagged"]
    )
    survey = judged.result.survey
    assert not any("pingpong" in key for one in survey.findings for key in one.proven)
    assert judged.result.headline.count("shm takes more memory") == 1
    # A loss in some releases does not end the search in the others.
    assert all(row.ruled_out for row in survey.coverage if row.new < "release-7")
    rows = [line for line in text_of(judged).partition("Medians.")[0].split("\n") if "rss_" in line]
    assert all(row.startswith("  rss_bytes, shm rdm ") for row in rows)
    assert [figure for row in rows for figure in row.split()[3:]] == [
        *["10M"] * 7,
        "100M!",
        "100M",
        "100M",
    ]


def test_time_that_is_left_goes_to_the_noisy_cells_that_stand_in_the_way_of_a_yes(survey):
    def scatter(cell, number):
        return {"rate": 1e5 * (0.5, 1, 2, 1.2, 0.8)[number % 5]}

    result = survey(scatter, axes=STREAMS | {"workload": ["read"], "provider": ["shm"]}).result
    assert result.survey.answer == "yes"
