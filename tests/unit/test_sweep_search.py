"""How sweeps are ordered, confirmed and shared out, on a driver with made-up figures."""

import itertools
import math
import random

import pytest

from fabdiff.commands.survey.stored import conclude
from fabdiff.model.settings import Settings
from fabdiff.model.survey import Offer
from fabdiff.model.sweeps import CONFIRMING_PAIRS, endpoint_key
from fabdiff.planning.survey.matrix import survey_cells
from fabdiff.runner.loop import measure
from fabdiff.runner.policies.survey_outlook import outlook_of
from support.fake_driver import fake_plan
from support.made_up import BASE, NEW, text_of

SHM = Offer("shm", "rdm", 4096, 4, ("sread",))
SURVEY = {"survey": "all", "axes": {"workload": ["tagged", "duplex", "read"]}}
SIZES = {"axes": {"size": [2**n for n in range(2, 12)]}, "counting": False}
CRASH = {"status": "failed", "failure": "crash", "reason": "it crashed"}


@pytest.fixture
def run(fake, out):
    """Run with `plant(cell, follows)` in the new version. `run.told` has what was printed."""
    fake.offers = lambda name: [SHM]

    def go(plant=lambda cell, follows: {}, *, resume=False, **settings):
        def figures(job, version):
            made = {"rate": 1e5, "seconds": 0.01}
            if job.side.label == NEW:
                made |= plant(job.cell.values, fake.earlier_trials > 0)
            dice = random.Random(f"{job.cell.id}/{job.side.label}/{job.round}")
            return made | {"rate": made["rate"] * math.exp(dice.gauss(0, 0.01))}

        def tell(progress):
            go.told += [(progress.seconds, progress.proven)] if progress.proven else []

        fake.figures, go.told = figures, []
        planner = fake_plan(seed=1, turns=False, **settings)
        return conclude(out, measure(planner, out, resume=resume, tell=tell))

    return go


def is_target(cell):
    return cell["workload"] in ("tagged", "stream") and cell["size"] == 1024


def starts_of(jobs):
    """List the cells that each start of each version served, in their order."""
    starts = {BASE: [], NEW: []}
    for _, own in itertools.groupby(jobs, lambda job: (job.start, job.round, job.kind)):
        own = list(own)
        for label, served in starts.items():
            served.append([job.cell for job in own if job.side.label == label])
    return starts


@pytest.mark.parametrize("settings", [SURVEY, SIZES], ids=["survey", "compare"])
def test_both_versions_meet_the_cells_in_one_order_that_changes(run, fake, settings):
    assert run(**settings).result.exit_code() == 0
    starts = starts_of(job for job in fake.jobs if job.start is not None)
    assert starts[BASE] == starts[NEW]
    sweeps = [cells for cells in starts[BASE] if len(cells) > 8]
    assert len({tuple(cells) for cells in sweeps}) == len(sweeps) >= 5
    for cells in sweeps:
        assert len(set(cells)) == len(cells), "a start gives a cell one pair"
        keys = [key for key, _ in itertools.groupby(cells[1:], endpoint_key)]
        assert len(keys) == len(set(keys)), "cells that can share an endpoint are neighbours"


@pytest.mark.parametrize("settings", [SURVEY, SIZES], ids=["survey", "compare"])
def test_a_loss_is_confirmed_on_starts_of_its_own(run, settings):
    judged = run(lambda cell, _: {"rate": 0.7e5} if is_target(cell) else {}, **settings)
    (worse,) = (cell for cell in judged.result.cells if cell.verdict == "worse")
    assert worse.metrics["msgs_per_s"].pairs - worse.swept_pairs >= CONFIRMING_PAIRS
    assert "other traffic" not in text_of(judged)


@pytest.mark.parametrize("settings", [SURVEY, SIZES], ids=["survey", "compare"])
@pytest.mark.parametrize(("fault", "code"), [({"rate": 0.7e5}, 1), (CRASH, 3)])
def test_what_shows_only_after_other_traffic_is_found_and_told_so(run, settings, fault, code):
    judged = run(lambda cell, follows: fault if is_target(cell) and follows else {}, **settings)
    assert judged.result.exit_code() == code
    cell, *others = (cell for cell in judged.result.cells if cell.only_after_other_traffic)
    assert all(is_target(one.cell) for one in (cell, *others))
    assert code == 3 or cell.metrics["msgs_per_s"].ratio == pytest.approx(0.7, rel=0.03)
    assert "only after other traffic" in " ".join(text_of(judged).split())


def test_a_finding_is_printed_once_and_long_before_the_end(run, fake):
    run(lambda cell, _: {"rss": 10**8}, **SURVEY, exclude=[{"on_base": ["client", "server"]}])
    ((seconds, finding),) = run.told
    assert finding.startswith("shm takes more memory (from 10 to 100 MB a process, in tagged")
    assert seconds < fake.seconds / 10


@pytest.mark.parametrize("order", [1, -1])
def test_a_slowdown_is_printed_although_its_cpu_is_proven_with_it(run, monkeypatch, order):
    def outlook_in_order(*arguments):
        outlook = outlook_of(*arguments)
        outlook.proven = sorted(outlook.proven, key=lambda change: change.aspect)[::order]
        return outlook

    monkeypatch.setattr("fabdiff.runner.policies.surveying.outlook_of", outlook_in_order)
    run(lambda cell, _: {"rate": 0.5e5} if cell["wait"] == "sread" else {}, **SURVEY)
    ((_, finding),) = run.told
    assert finding.startswith("shm is slower")


def test_a_swept_cell_of_a_comparison_shows_its_memory_in_the_long_pair(run):
    result = run(lambda cell, _: {"rss": 10**8} if is_target(cell) else {}, **SIZES).result
    (worse,) = (cell for cell in result.cells if cell.verdict == "worse")
    assert (worse.cell["size"], worse.telling_gate()) == (1024, "long_rss_bytes")


@pytest.mark.parametrize(
    "settings",
    [SIZES | {"sweeps": False}, SIZES | {"gates": ["rss_bytes"]}, {"axes": {"size": [1, 2, 3]}}],
)
def test_few_cells_or_a_gate_on_memory_keep_their_own_starts(run, settings):
    assert not any(cell.swept_pairs for cell in run(**settings).result.cells)


def test_pairs_of_nodes_share_the_sweeps_and_keep_an_endpoints_cells_together(run, fake):
    fake.testbeds = 2
    judged = run(**SURVEY, trials=2)
    hosts = {}
    for cell in judged.run.cells.values():
        if cell.id in judged.run.swept:
            hosts.setdefault(endpoint_key(cell), set()).add(judged.run.of(cell.id, BASE).hosts)
    assert {frozenset(own) for own in hosts.values()} == {frozenset([0]), frozenset([1])}


def test_spare_time_goes_to_pairs_of_axes(run):
    judged = run(**SURVEY)
    added = [cell for cell in judged.result.cells if cell.id in judged.result.survey.added]
    assert any((c.cell.get("window"), c.cell["cq"]) == (1000, "split") for c in added)
    assert all(cell.ruled_out for cell in added)


def test_as_many_cells_are_added_as_the_chance_of_a_false_alarm_has_room_for(run, monkeypatch):
    monkeypatch.setattr("fabdiff.planning.survey.recipe._TESTS_FOR_ADDED_CELLS", 10)
    monkeypatch.setattr("fabdiff.planning.survey.recipe._MORE_FOR_EACH_CELL", 0)
    judged = run(**SURVEY)
    method = judged.run.header.method
    assert judged.result.survey.added
    assert len(method.tested()) <= method.rules.tests


def cells_on(offer):
    return survey_cells({BASE: [offer], NEW: [offer]}, Settings(survey="all"))


@pytest.mark.parametrize(
    "moved", [{"window": 1000}, {"batch": 1000}, {"cq_size": 65536}, {"cq": "split"}]
)
def test_an_axis_that_moves_with_others_also_moves_alone(moved):
    place = {"workload": "tagged", "provider": "shm", "endpoint": "rdm", "wait": "spin"}
    assert place | moved in [cell.changed for cell in cells_on(SHM)]


def test_a_value_that_a_provider_cannot_hold_is_lowered():
    cells = cells_on(Offer("shm", "rdm", 4, 4, largest_message=2**16, deepest_queues=256))
    for axis, most in (("window", 254), ("depth", 254), ("receives", 254), ("size", 2**16)):
        assert max(cell.values.get(axis, 0) for cell in cells) == most
    assert {cell.values["size"] for cell in cells if cell.changed.get("inject")} == {4}
