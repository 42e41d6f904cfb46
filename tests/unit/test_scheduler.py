"""Where the time goes, on a fake driver whose trials each take a quarter of a second."""

import random
from collections import Counter

import pytest

from fabdiff.analysis.judging import judge_run
from fabdiff.base.errors import UsageError
from support.fake_driver import compare
from support.made_up import NEW

IDLE_ID = "workload=idle"
SHORT_ONLY = {"counting": False, "long": False}


@pytest.fixture
def spend(fake, out):
    """Compare some streams and an idle cell, in which the new version spins if it is told to."""

    def run(budget, streams, *, spins=False, noise=0.15, **settings):
        dice = random.Random(1)

        def jitter():
            return dice.lognormvariate(0, noise)

        def figures(job, version):
            if job.cell.workload.name == "idle":
                return {"cores": jitter() * (1.8 if spins and version.name == NEW else 0.01)}
            return {"rate": 1e5 * jitter(), "cores": jitter(), "calls": 4 * jitter()}

        fake.figures, sizes = figures, list(range(1, streams + 1))
        axes = {"workload": ["stream", "idle"], "size": [*sizes, 64]}
        exclude = [{"workload": ["idle"], "size": sizes}, {"workload": ["stream"], "size": [64]}]
        return judge_run(
            compare(out, axes=axes, exclude=exclude, budget=budget, seed=1, **settings)
        )

    return run


def test_a_suspect_is_settled_before_any_other_cell_gets_a_second_pair(fake, spend):
    result = spend(14, 9, spins=True)
    assert (result.cells[-1].verdict, result.exit_code()) == ("worse", 1)
    last = max(
        i for i, job in enumerate(fake.jobs) if (job.kind, job.cell.id) == ("timing", IDLE_ID)
    )
    assert {job.round for job in fake.jobs[:last] if job.cell.id != IDLE_ID} == {0}


@pytest.mark.parametrize(("budget", "verdict"), [(10, "worse"), (6, "inconclusive")])
def test_a_suspect_gets_up_to_a_quarter_more_than_the_budget(fake, spend, budget, verdict):
    idle = spend(budget, 9, spins=True).cells[-1]
    assert (idle.verdict, idle.suspect) == (verdict, verdict == "inconclusive")
    assert budget < fake.seconds <= 1.25 * budget
    assert {job.cell.id for job in fake.jobs[4 * budget :]} == {idle.id}


def test_with_no_suspect_the_budget_holds_and_every_cell_gets_its_interval(fake, spend):
    result = spend(100, 9, noise=0.08)
    assert fake.seconds == 100
    assert min(gate.pairs for cell in result.cells for gate in cell.gates().values()) >= 8


def test_time_goes_to_the_undecided_cells(spend):
    undecided, decided = spend(60, 1, spins=True).cells
    assert (undecided.verdict, decided.verdict) == ("inconclusive", "worse")
    assert undecided.metrics["msgs_per_s"].pairs > 2 * decided.metrics["cpu_cores"].pairs


def test_a_decided_run_stops_and_has_counting_trials_for_its_explanations(fake, spend):
    assert spend(1000, 0, spins=True).cells[0].verdict == "worse"
    rounds = Counter(job.kind for job in fake.jobs if job.side.label == NEW)
    assert (rounds["timing"], rounds["counting"]) == (12, 3)


def test_a_limit_on_trials_holds_for_a_suspect_too(fake, spend):
    assert spend(1000, 0, spins=True, trials=3).cells[0].suspect
    assert Counter(job.kind for job in fake.jobs) == {"timing": 2 * 3, "counting": 2}


def test_versions_run_in_pairs_and_both_go_first(fake, out):
    compare(out, trials=8, seed=1, stop_early=False, **SHORT_ONLY)
    assert [job.round for job in fake.jobs] == sorted(2 * list(range(8)))
    assert len({job.side.label for job in fake.jobs[::2]}) == 2


def test_each_cell_stays_on_one_testbed(fake, out):
    fake.testbeds = 2
    run = compare(out, axes={"size": [1, 2, 3]}, trials=2)
    assert [run.of(cell_id, NEW).hosts for cell_id in run.cells] == [0, 1, 0]
    assert run.trials == 3 * 2 * (2 + 1)  # in each cell, two timing pairs and one counting pair


def test_cells_with_no_pair_are_counted_apart_and_do_not_pass(fake, out):
    result = judge_run(compare(out, axes={"size": list(range(1, 21))}, budget=1))
    assert (result.tally()["not measured"], result.exit_code()) == (18, 4)


@pytest.mark.parametrize(("level_rounds", "pairs"), [(0, 8), (3, 16)], ids=["changed", "level"])
def test_a_cell_that_is_shown_not_worse_gets_time_last(fake, out, level_rounds, pairs):
    def figures(job, version):
        """At 1 B the gain lies right at the margin; at 2 B the noise leaves both ways open."""
        noise = 0.3 * (job.round >= level_rounds)
        middle, swing = (1.05, 0.02) if job.cell.values["size"] == 1 else (1, noise)
        factor = middle + (swing if job.round % 2 else -swing)
        return {"rate": 1e5 * (factor if version.name == NEW else 1)}

    fake.figures = figures
    run = compare(out, axes={"size": [1, 2], "wait": ["spin"]}, budget=60, **SHORT_ONLY)
    passed, undecided = judge_run(run).cells
    assert (passed.standing, undecided.standing) == ("not worse", "open")
    assert passed.metrics["msgs_per_s"].pairs == pairs
    assert undecided.metrics["msgs_per_s"].pairs > 100
    assert max(job.round for job in fake.jobs[: 2 * (8 + 32)] if job.cell.id == passed.id) == 7


def test_a_resumed_run_keeps_its_window_unless_another_is_asked_for(fake, out):
    compare(out, duration=0.07, trials=1, turns=False)
    run = compare(out, resume=True, trials=2, turns=False)
    assert {job.times.window for job in fake.jobs} == {run.header.config.duration} == {0.07}
    with pytest.raises(UsageError, match="differs in: duration"):
        compare(out, resume=True, duration=0.08, trials=3, turns=False)


def test_a_driver_is_told_of_coming_jobs_but_never_of_the_other_kind(fake, out):
    compare(out, axes={"size": [1, 2, 3]}, trials=2)
    foretold = [(first, job) for first, upcoming in fake.forecasts for job in upcoming]
    assert foretold
    assert all(job.kind == first.kind and job.cell != first.cell for first, job in foretold)
    assert {job for _, job in foretold} <= set(fake.jobs)
