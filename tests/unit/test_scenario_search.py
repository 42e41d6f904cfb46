"""What a search through seeds makes of its failures, on a driver with made-up trials."""

import random

import pytest

from fabdiff.analysis.causes import of_a_run
from fabdiff.commands.nightly.accepting import Terms, accept
from fabdiff.commands.survey.stored import conclude
from fabdiff.model.survey import Offer
from support.fake_driver import compare, parts_of
from support.made_up import BASE, NEW, text_of
from support.nights import hurry, run_night

AXES = {"workload": ["scenario"]}
LEAK = {"status": "failed", "failure": "leak", "reason": "the client failed: 80 bytes stay"}
HANG = {"status": "failed", "failure": "hang", "reason": "the client failed: it hung"}
WRONG = {"status": "failed", "failure": "corrupt_payload", "reason": "the client failed: byte 3"}


def seed_of(job):
    return (job.attempt or job.cell.attempt).seed


def fault(failure, *, on=(NEW,), every=7, needs=(3, 17), rate=1):
    """A fault of one seed in `every`, which needs two parts of the program."""
    dice = random.Random(1)

    def figures(job, version):
        is_hit = job.side.label in on and seed_of(job) % every == 0 and parts_of(job) >= set(needs)
        return failure if is_hit and dice.random() < rate else {}

    return figures


def both(*faults):
    return lambda job, version: next(filter(None, (one(job, version) for one in faults)), {})


@pytest.fixture
def search(fake, out):
    def run(figures, **settings):
        fake.figures = figures
        return conclude(out, compare(out, **({"axes": AXES, "seed": 1, "trials": 200} | settings)))

    return run


def failed(judged):
    return [cell for cell in judged.result.cells if cell.has_failed()]


def words_of(judged):
    return " ".join(text_of(judged).split())


def test_a_pass_takes_forty_seeds(search, out):
    assert search(lambda job, version: {}, trials=39).result.exit_code() == 4
    judged = search(lambda job, version: {}, trials=40, resume=True)
    assert (judged.result.exit_code(), judged.result.cells[0].search.seeds) == (0, 40)


def test_a_base_that_fails_nearly_every_seed_earns_no_pass(search):
    def figures(job, version):
        return LEAK if seed_of(job) % 10 else {}

    (cell,) = search(figures).result.cells
    assert (cell.standing, cell.reason) == ("unsupported", f"{BASE}: {LEAK['reason']}")


def test_seeds_that_fail_alike_are_one_finding_and_each_way_is_shrunk(search):
    judged = search(both(fault(LEAK), fault(HANG, every=11, needs=(8,))))
    found = {cell.failure: cell.program for cell in failed(judged)}
    assert {kind: program.keep for kind, program in found.items()} == {"leak": "3.17", "hang": "8"}
    assert len(failed(judged)) == 2
    assert found["leak"].is_smallest
    assert found["leak"].seeds in (28, 29)
    assert judged.result.exit_code() == 3
    assert "| call 3 | call 17" in words_of(judged)


def test_a_seed_that_first_shows_a_side_effect_of_a_finding_is_no_second_one(search):
    leaks, first_runs = fault(LEAK), {70}

    def figures(job, version):
        if (own := leaks(job, version)) and seed_of(job) in first_runs:
            first_runs.clear()
            return own | {"failure": "error", "reason": "the server failed: its peer left"}
        return own

    judged = search(figures)
    assert [(cell.failure, cell.cell["seed"]) for cell in failed(judged)] == [("leak", 7)]
    assert (first_runs, "its peer left" in words_of(judged)) == (set(), False)


def test_a_fault_that_strikes_now_and_then_is_proven_and_shrunk_too(search):
    (cell,) = failed(search(fault(LEAK, rate=0.5)))
    assert set(cell.program.keep.split(".")) >= {"3", "17"}
    assert len(cell.program.calls) < 5


@pytest.mark.parametrize("rate", [1, 0.5, 0.2])
@pytest.mark.parametrize("failure", [HANG, WRONG])
def test_what_fails_on_both_versions_is_listed_and_fails_nothing(search, failure, rate):
    judged = search(fault(failure, on=(BASE, NEW), rate=rate), trials=1000)
    assert judged.result.exit_code() == 0
    assert [one.failure for one in judged.result.cells[0].search.shared] == [failure["failure"]]
    assert "both versions fail: " in words_of(judged)


def test_a_fault_of_the_base_does_not_hide_a_new_one_of_its_kind(search):
    judged = search(both(fault(HANG, on=(BASE, NEW), every=5), fault(HANG, every=13, needs=(8,))))
    (cell,) = failed(judged)
    assert (cell.cell["seed"] % 13, cell.program.keep) == (0, "8")


def test_a_seed_that_the_base_fails_in_another_way_is_listed_apart(search):
    judged = search(both(fault(HANG, on=(BASE,)), fault(LEAK)))
    found = judged.result.cells[0].search
    assert ([one.failure for one in found.excused], found.shared) == (["leak"], [])
    assert (judged.result.exit_code(), found.mended) == (0, [])


def test_what_the_new_version_mends_is_listed(search):
    judged = search(fault(LEAK, on=(BASE,)))
    assert judged.result.exit_code() == 0
    assert f"{NEW} mends: N bytes stay (seed " in words_of(judged)


def test_chance_failures_of_the_base_are_not_called_mended(search):
    unlucky = {20, 90}

    def figures(job, version):
        is_hit = job.side.label == BASE and seed_of(job) in unlucky
        unlucky.difference_update([seed_of(job)] * is_hit)
        return HANG if is_hit else {}

    (cell,) = search(figures).result.cells
    assert (unlucky, cell.search.mended, cell.standing) == (set(), [], "same")


@pytest.mark.parametrize(("on", "standing"), [((BASE,), "better"), ((BASE, NEW), "not worse")])
def test_a_named_seed_that_the_base_fails_does_not_fail_the_run(search, on, standing):
    result = search(fault(WRONG, on=on), axes=AXES | {"seed": [14]}).result
    assert (result.cells[0].standing, result.exit_code()) == (standing, 0)


def test_a_named_seed_gets_all_its_trials_if_it_is_not_to_stop_early(search, fake):
    search(lambda job, version: {}, axes=AXES | {"seed": [14]}, trials=25, stop_early=False)
    assert len(fake.jobs) == 2 * 25


def test_a_failure_that_never_comes_again_is_no_pass(search):
    strikes = iter([HANG])
    judged = search(lambda job, version: next(strikes, {}) if job.side.label == NEW else {})
    assert judged.result.exit_code() == 4
    assert f"only {NEW} failed, unproven: hangs (seed " in words_of(judged)


def test_a_fault_in_what_the_base_does_not_offer_is_no_finding(search):
    def figures(job, version):
        return {"lacks": {17}} if job.side.label == BASE else fault(LEAK)(job, version)

    assert search(figures).result.exit_code() == 0


def test_a_chance_hang_while_shrinking_does_not_mislead(search):
    strikes = iter([HANG])

    def figures(job, version):
        is_sound_part = job.attempt and job.attempt.keep != "all" and 3 not in parts_of(job)
        return next(strikes, {}) if is_sound_part else fault(HANG)(job, version)

    assert failed(search(figures))[0].program.keep == "3.17"


def test_a_resumed_search_repeats_no_trial(search, fake):
    judged, trials = search(fault(LEAK)), len(fake.jobs)
    assert search(fault(LEAK), resume=True).result.cells == judged.result.cells
    assert len(fake.jobs) == trials


def test_a_survey_gives_scenarios_a_fifth_of_its_time(fake, out):
    fake.offers = lambda name: [Offer("tcp", "rdm"), Offer("shm", "rdm")]
    fake.figures = lambda job, version: {"seconds": 0.02}
    axes = {"workload": ["scenario", "tagged", "duplex"]}
    judged = conclude(out, compare(out, survey="all", axes=axes, turns=False))
    share = sum(job.cell.is_search for job in fake.jobs) / len(fake.jobs)
    assert 0.2 <= round(share, 2) < 0.3
    assert judged.result.survey.answer == "yes"
    assert "Random programs of correct calls ran on each version: " in words_of(judged)


def test_a_survey_names_the_call_that_gave_an_error(fake, out):
    refusal = {"status": "failed", "failure": "error", "reason": "it failed: fi_cancel: No such"}
    fake.offers = lambda name: [Offer("tcp", "rdm")]
    fake.figures = lambda job, version: (
        fault(refusal)(job, version) if job.cell.workload.has_seeds else {}
    )
    judged = conclude(out, compare(out, survey="all", axes=AXES, seed=1, trials=40))
    assert "No: tcp fails in fi_cancel (" in words_of(judged)


def test_a_call_that_fails_in_a_scenario_and_in_a_cell_is_one_finding(fake, out):
    error = {"status": "failed", "failure": "error", "reason": "it failed: fi_av_remove: Invalid"}
    fake.offers = lambda name: [Offer("tcp", "rdm")]
    fake.figures = lambda job, version: (
        fault(error)(job, version)
        if job.cell.workload.has_seeds
        else (error if job.side.label == NEW and job.cell.workload.name == "av" else {})
    )
    axes = AXES | {"workload": ["scenario", "av"]}
    result = conclude(out, compare(out, survey="all", axes=axes, seed=1, trials=40)).result
    ((first, other),) = of_a_run(result)
    assert ("scenario" in first.lead, "workload=av" in other.lead) == (True, True)


def survey_with_dear_cells(fake, out, *, loss):
    """Its other cells could use the whole budget, and shm's seeds cost a tenth of tcp's."""
    dice = random.Random(1)

    def figures(job, version):
        if job.cell.is_search:
            return {"seconds": 0.01 if job.cell.provider.name == "shm" else 0.1}
        is_hit = loss and job.side.label == NEW
        return {"seconds": 0.3, "rate": 1e5 * dice.uniform(0.5, 2), "rss": 10 ** (7 + is_hit)}

    fake.offers, fake.figures = lambda name: [Offer("tcp", "rdm"), Offer("shm", "rdm")], figures
    axes = {"workload": ["scenario", "tagged", "duplex"]}
    return conclude(out, compare(out, survey="all", axes=axes, turns=False)).result


def test_a_survey_that_has_its_no_keeps_the_fifth_for_scenarios(fake, out):
    result = survey_with_dear_cells(fake, out, loss=True)
    searches = [job for job in fake.jobs if job.cell.is_search]
    seconds = sum(0.01 if job.cell.provider.name == "shm" else 0.1 for job in searches)
    assert result.survey.answer == "no"
    assert 0.18 < seconds / fake.seconds < 0.22


def test_a_survey_gives_scenarios_their_fifth_before_it_refines_its_yes(fake, out):
    dice = random.Random(1)
    fake.offers = lambda name: [Offer("tcp", "rdm")]
    fake.figures = lambda job, version: {"seconds": 0.1, "rate": 1e5 * dice.uniform(0.93, 1.07)}
    axes = {"workload": ["scenario", "tagged", "duplex"]}
    judged = conclude(out, compare(out, survey="all", axes=axes, turns=False, budget=150.0))
    assert judged.result.survey.answer == "yes"
    assert sum(job.cell.is_search for job in fake.jobs) / len(fake.jobs) >= 0.19


def test_a_survey_that_is_short_of_time_still_runs_more_seeds_where_they_are_cheap(fake, out):
    result = survey_with_dear_cells(fake, out, loss=False)
    seeds = {cell.cell["provider"]: cell.search.seeds for cell in result.cells if cell.search}
    assert (result.survey.answer, seeds) == ("open", {"tcp": 40, "shm": 160})


def test_a_survey_puts_off_further_hangs_until_its_other_cells_have_run(fake, out):
    hangs = fault(HANG | {"seconds": 0.7}, every=9)
    leaks = fault(LEAK, every=11)
    providers = ("tcp", "shm", "sockets")

    def figures(job, version):
        if not job.cell.workload.has_seeds:
            return {"seconds": 0.1}
        return both(leaks, hangs)(job, version) or {"seconds": 0.1}

    fake.offers, fake.figures = lambda name: [Offer(name, "rdm") for name in providers], figures
    axes = {"workload": ["scenario", "tagged"]}
    judged = conclude(out, compare(out, survey="all", axes=axes, seed=1, turns=False))
    first_other = next(n for n, job in enumerate(fake.jobs) if not job.cell.workload.has_seeds)
    early = {
        (job.cell.provider.name, seed_of(job))
        for job in fake.jobs[:first_other]
        if job.cell.attempt
    }
    assert {(name, 11) for name in providers} < early < {(n, s) for n in providers for s in (9, 11)}
    assert sorted(cell.failure for cell in failed(judged)) == ["hang"] * 3 + ["leak"] * 3
    assert all(cell.program.is_smallest for cell in failed(judged) if cell.failure == "leak")


def test_nights_take_new_seeds_keep_the_failed_one_and_can_accept_it(fake, out, monkeypatch):
    hurry(monkeypatch)

    def night(figures):
        fake.figures, fake.jobs[:] = figures, []
        result = run_night(out, "old", "new", axes=AXES, trials=40)
        return result, {seed_of(job) for job in fake.jobs}

    broken = fault(LEAK, on=("tonight",))
    first, seeds = night(broken)
    (failure,) = first.failed
    assert (first.exit_code(), failure.failure) == (3, "leak")
    accept(out, Terms(None, None, None, "it is reported", "30d"))
    second, later_seeds = night(broken)
    assert (second.exit_code(), [known.id for known in second.known]) == (0, [failure.id])
    assert len(later_seeds - seeds) > 0
    third, _ = night(lambda job, version: {})
    assert third.standings[failure.id] == "same"
