"""A survey tries old against new both ways, on a driver with made-up trials."""

import pytest

from fabdiff.commands.nightly.accepting import Terms, accept
from fabdiff.commands.survey.stored import conclude
from fabdiff.model.survey import Offer
from support.fake_driver import compare
from support.made_up import BASE, NEW, text_of
from support.nights import hurry, night_text, run_night

OFFERS = [Offer("tcp", "rdm"), Offer("shm", "rdm")]
SURVEY = {"survey": "all", "axes": {"workload": ["duplex"], "wait": ["spin"]}, "turns": False}
SOUND = {"seconds": 0.01}
HANG = {"status": "failed", "failure": "hang", "reason": "it hung"}
CRASH = {"status": "failed", "failure": "crash", "reason": "it crashed"}


def cannot_talk(provider, failure=HANG, workload="tagged-pingpong"):
    def figures(job, version):
        is_hit = (job.cell.provider.name, job.cell.workload.name) == (provider, workload)
        return SOUND | (failure if is_hit and job.side.client != job.side.server else {})

    return figures


@pytest.fixture
def survey(fake, out):
    fake.offers = lambda name: OFFERS

    def run(figures=lambda job, version: SOUND, **settings):
        fake.figures = figures
        return conclude(out, compare(out, **(SURVEY | settings)))

    return run


def works(judged):
    return {(p.provider, p.client, p.server): p.works for p in judged.result.survey.mixed}


def both_ways(**by_provider):
    ways = (BASE, NEW), (NEW, BASE)
    return {(name, *way): does for name, does in by_provider.items() for way in ways}


def words_of(judged):
    return " ".join(text_of(judged).split())


def test_pairs_that_work_are_said_to_and_cost_one_round_at_the_start(survey, fake):
    judged = survey()
    assert works(judged) == both_ways(shm=True, tcp=True)
    assert "work together, both ways, on shm (rdm), tcp (rdm)." in words_of(judged)
    assert judged.result.exit_code(strict=True) == 0
    mixed = [job for job in fake.jobs if job.cell.on_base]
    assert mixed == fake.jobs[:32]
    assert {(job.cell.workload.name, job.cell.values["size"]) for job in mixed} == {
        (name, size) for name in ("pingpong", "tagged-pingpong") for size in (64, 2**20)
    }
    assert [row.planned for row in judged.result.survey.coverage] == [2, 2]
    for cell in judged.result.cells:
        assert ("on_base" in cell.cell) == ("works" in cell.metrics) == ("pingpong" in cell.id)


def test_versions_that_cannot_talk_fail_the_survey_by_one_proof(survey, fake):
    judged = survey(cannot_talk("tcp"))
    assert works(judged) == both_ways(shm=True, tcp=False)
    assert (judged.result.survey.answer, judged.result.exit_code()) == ("no", 3)
    assert "upgrade all nodes together" in judged.result.headline
    (finding,) = judged.result.survey.findings
    assert (finding.aspect, len(finding.proven), len(finding.alike)) == ("mixed", 1, 3)
    assert {job.cell.id for job in fake.jobs if job.cell.on_base and job.round} == {finding.lead}
    pair = f"{BASE}:{NEW}" if "on_base=client" in finding.lead else f"{NEW}:{BASE}"
    assert f"fabdiff compare {BASE} {pair} --set=workload=tagged-pingpong" in words_of(judged)
    assert "--set=on_base" not in words_of(judged)


def test_one_way_may_work_while_the_other_does_not(survey):
    judged = survey(lambda job, _: SOUND | (HANG if job.side.client < job.side.server else {}))
    assert works(judged)["tcp", BASE, NEW] is False
    assert works(judged)["tcp", NEW, BASE] is True


@pytest.mark.parametrize(("provider", "use"), [("shm", "all"), ("tcp", "mpi")])
def test_where_all_ranks_have_one_version_it_is_said_and_does_not_fail(survey, fake, provider, use):
    judged = survey(cannot_talk(provider), survey=use)
    assert works(judged) == both_ways(**({"shm": True, "tcp": True} | {provider: False}))
    assert (judged.result.survey.findings, judged.result.exit_code()) == ([], 0)
    assert "cannot talk, either way" in words_of(judged)
    assert "together." not in words_of(judged)
    assert {job.round for job in fake.jobs if job.cell.on_base} == {0}


def test_a_version_that_fails_by_itself_is_not_blamed_on_the_mix(survey):
    def figures(job, version):
        is_hit = job.cell.workload.name == "pingpong" and job.cell.provider.name == "tcp"
        return SOUND | (CRASH if is_hit and job.side.label == NEW else {})

    judged = survey(figures)
    assert works(judged) == both_ways(shm=True, tcp=None)
    assert [finding.aspect for finding in judged.result.survey.findings] == ["failure"]
    assert f"{NEW} fails by itself too: it crashed" in words_of(judged)


def test_a_failure_with_no_proof_is_no_pass(survey):
    judged = survey(lambda job, v: SOUND if job.round else cannot_talk("tcp")(job, v))
    assert works(judged) == both_ways(shm=True, tcp=None)
    assert judged.result.exit_code() == 4


def test_a_pair_that_was_not_reached_is_no_pass_until_it_is_resumed(survey):
    def figures(job, version):
        return {"seconds": 4 if job.cell.on_base else 0.01}

    judged = survey(figures, budget=80.0)
    assert works(judged) == both_ways(shm=True, tcp=None)
    assert (judged.result.survey.answer, judged.result.exit_code()) == ("open", 4)
    assert "tcp (rdm): not known either way, since it was not reached." in words_of(judged)
    assert survey(figures, resume=True).result.exit_code() == 0


def test_pairs_that_work_are_no_yes_where_nothing_else_can_run(survey):
    refusal = {"status": "unsupported", "reason": "it lacks that"}
    result = survey(lambda job, _: SOUND | ({} if job.cell.on_base else refusal)).result
    assert (result.survey.answer, result.exit_code()) == ("open", 3)


def test_a_night_fails_until_the_pair_is_accepted_however_it_then_fails(
    fake, tmp_path, monkeypatch
):
    hurry(monkeypatch)
    fake.offers, fake.figures = lambda name: OFFERS, cannot_talk("tcp")
    first = run_night(tmp_path, "a", "b", **SURVEY)
    assert (first.exit_code(), [fault.failure for fault in first.failed]) == (3, ["mixed"])
    assert "upgrade all nodes together" in " ".join(night_text(tmp_path, first).split())
    assert len(accept(tmp_path, Terms("tcp", None, None, "planned", "30d"))) == 1

    fake.figures = cannot_talk("tcp", CRASH, "pingpong")
    second = run_night(tmp_path, "a", "c", **SURVEY)
    assert (second.exit_code(), second.failed, second.suspects) == (0, [], [])
    assert {fault.failure for fault in second.known} == {"mixed"}
    assert second.previous.survey.mixed == []


def test_a_night_passes_if_only_shared_memory_cannot_talk(fake, tmp_path, monkeypatch):
    hurry(monkeypatch)
    fake.offers, fake.figures = lambda name: OFFERS, cannot_talk("shm")
    night = run_night(tmp_path, "a", "b", **SURVEY)
    assert (night.exit_code(), night.failed, night.suspects) == (0, [], [])
    assert "shm (rdm): baseline and tonight cannot talk" in night_text(tmp_path, night)
