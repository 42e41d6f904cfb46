"""Where the time goes, on made-up trials that each take a quarter of a second."""

import random
from collections import Counter

import pytest

from fabdiff.analysis.judging import judge_run
from fabdiff.model.cells import Cell
from fabdiff.runner.measuring import measure_cells
from made_up import NEW, as_trial, header_of, samples_of, trial_of

STREAMS = [{"size": size} for size in range(1, 10)]
IDLE = {"workload": "idle"}


class MadeUpSession:
    """Its clock is the time of its trials. A version spins in `idle` if it is told to."""

    testbeds = (None,)

    def __init__(self, cells, *, spins=False, noise=0.15, **config):
        self.run = samples_of(header_of(cells, **config))
        self.trials = []
        self._spins, self._noise, self._dice = spins, noise, random.Random(1)

    def elapsed(self):
        return self.run.seconds

    def _figures(self, job):
        def jitter():
            return self._dice.lognormvariate(0, self._noise)

        if job.cell.values["workload"] == "idle":
            return {"cores": jitter() * (1.8 if self._spins and job.side.label == NEW else 0.01)}
        return {"rate": 1e5 * jitter(), "cores": jitter(), "calls": 4 * jitter()}

    def measure(self, jobs, go_on, pair):
        for job in jobs:
            trial = trial_of(
                job.cell.values, job.side.label, job.round, job.kind, **self._figures(job)
            )
            self.trials.append(trial)
            self.run.add(as_trial(trial))
            if not go_on():
                return

    def spend(self, budget):
        measure_cells(self, list(self.run.cells.values()), budget, budget)
        return judge_run(self.run)


def test_a_suspect_is_settled_before_any_other_cell_gets_a_second_pair():
    session = MadeUpSession([*STREAMS, IDLE], spins=True)
    result = session.spend(14)
    assert (result.cells[-1].verdict, result.exit_code()) == ("worse", 1)
    last = max(
        i
        for i, t in enumerate(session.trials)
        if t["kind"] == "timing" and t["cell"] == Cell(IDLE).id
    )
    assert {t["round"] for t in session.trials[:last] if t["cell"] != Cell(IDLE).id} == {0}


@pytest.mark.parametrize(("budget", "verdict"), [(10, "worse"), (6, "inconclusive")])
def test_a_suspect_gets_up_to_a_quarter_more_than_the_budget(budget, verdict):
    session = MadeUpSession([*STREAMS, IDLE], spins=True)
    idle = session.spend(budget).cells[-1]
    assert (idle.verdict, idle.suspect) == (verdict, verdict == "inconclusive")
    assert budget < session.elapsed() <= 1.25 * budget
    assert {trial["cell"] for trial in session.trials[4 * budget :]} == {idle.id}


def test_with_no_suspect_the_budget_holds_and_every_cell_gets_its_interval():
    session = MadeUpSession([*STREAMS, IDLE], noise=0.08)
    result = session.spend(100)
    assert session.elapsed() == 100
    assert min(gate.pairs for cell in result.cells for gate in cell.gates().values()) >= 8


def test_time_goes_to_the_undecided_cells():
    undecided, decided = MadeUpSession([STREAMS[0], IDLE], spins=True).spend(60).cells
    assert (undecided.verdict, decided.verdict) == ("inconclusive", "worse")
    assert undecided.metrics["msgs_per_s"].pairs > 2 * decided.metrics["cpu_cores"].pairs


def test_a_decided_run_stops_and_has_counting_trials_for_its_explanations():
    session = MadeUpSession([IDLE], spins=True)
    assert session.spend(1000).cells[0].verdict == "worse"
    rounds = Counter(trial["kind"] for trial in session.trials if trial["side"] == NEW)
    assert (rounds["timing"], rounds["counting"]) == (12, 8)


def test_a_limit_on_trials_holds_for_a_suspect_too():
    session = MadeUpSession([IDLE], spins=True, trials=3)
    assert session.spend(1000).cells[0].suspect
    assert len(session.trials) == 2 * 2 * 3
