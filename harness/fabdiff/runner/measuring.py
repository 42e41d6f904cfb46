"""Measuring a plan until every cell is decided or the budget is spent."""

import functools
import logging
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fabdiff.analysis.samples import RunSamples
from fabdiff.model.cells import Cell
from fabdiff.nodes.agent import NodeLostError
from fabdiff.runner import profiling
from fabdiff.runner.exact_scheduler import ExactScheduler
from fabdiff.runner.jobs import Batch
from fabdiff.runner.plan import PATIENCE_WITHOUT_A_BUDGET, Plan
from fabdiff.runner.retries import transient_failures
from fabdiff.runner.scheduler import Scheduler
from fabdiff.runner.session import Session, open_session
from fabdiff.runner.survey_scheduler import SurveyScheduler

# How often an allocation of our own is asked for again after it was lost with nothing gained.
_FRUITLESS_RENEWALS = 1
# The share of its budget by which a run may overrun it, to settle suspects and to profile.
OVERTIME = 0.25
_SURVEY_OVERTIME, _SURVEY_JUDGING, _SURVEY_PROFILING = 0.05, 0.06, 0.04

_AnyScheduler = Scheduler | SurveyScheduler | ExactScheduler


@dataclass(frozen=True)
class Progress:
    trials: int
    seconds: float
    seconds_left: float  # an upper bound
    doing: str


def _scheduler(session: Session, cells: list[Cell], budget: float) -> _AnyScheduler:
    header = session.run.header
    if header.config.exact:
        return ExactScheduler(session.run, cells)
    if header.method.survey:
        return SurveyScheduler(session.run, cells, budget, session.add_cell)
    return Scheduler(session.run, cells)


def _on_each_testbed(work: Callable[[int], None], count: int, stop: threading.Event) -> None:
    if count == 1:
        work(0)
        return
    with ThreadPoolExecutor(count) as pool:
        try:
            workers = [pool.submit(work, testbed) for testbed in range(count)]
            # The other testbeds finish their cells even if one is lost.
            errors = [worker.exception() for worker in workers]
        finally:
            stop.set()
    if error := next(filter(None, errors), None):
        raise error


def measure_cells(
    session: Session,
    cells: Sequence[Cell],
    until: float,
    budget: float,
    tell: Callable[[str], None] = lambda doing: None,
) -> None:
    """Measure the cells, each on one testbed, so that its versions meet the same hardware."""
    header, count, stop = session.run.header, len(session.testbeds), threading.Event()
    testbed_of = {cell_id: index % count for index, cell_id in enumerate(session.run.cells)}
    shares = ([cell for cell in cells if testbed_of[cell.id] == n] for n in range(count))
    schedulers = [_scheduler(session, own, budget) for own in shares]
    latest = until + OVERTIME * budget
    if header.method.survey and math.isfinite(budget):
        # A survey ends within its budget, so its overtime and its judging come out of that.
        latest = until - _SURVEY_JUDGING * budget
        until = latest - _SURVEY_OVERTIME * budget
    until_if_optional = until
    if not header.config.budget and math.isfinite(budget):
        until_if_optional -= budget * (1 - 1 / PATIENCE_WITHOUT_A_BUDGET)

    def has_time_for(scheduler: _AnyScheduler, batch: Batch) -> bool:
        end = until_if_optional if batch.is_optional else until
        end = latest if batch.settles_a_suspect else end
        if isinstance(scheduler, SurveyScheduler) and scheduler.has_a_loss:
            end -= _SURVEY_PROFILING * budget * profiling.profiles_changes(header)
        return session.elapsed() < end and not stop.is_set()

    def go_on(scheduler: _AnyScheduler, batch: Batch) -> bool:
        doing = batch.jobs[0].cell.label() + (" (a suspect)" if batch.settles_a_suspect else "")
        tell(f"{sum(s.open_cells for s in schedulers)} of {len(cells)} cells open; {doing}")
        return has_time_for(scheduler, batch) and scheduler.is_still_wanted(batch)

    def work(testbed: int) -> None:
        scheduler = schedulers[testbed]
        for batch in scheduler.batches(functools.partial(has_time_for, scheduler)):
            is_wanted = functools.partial(go_on, scheduler, batch)
            session.measure(batch.jobs, is_wanted, testbed, scheduler.jobs_after(batch))
        for jobs in profiling.batches(session.run, scheduler.cells):
            if stop.is_set() or (session.elapsed() > latest and not header.config.profile):
                break
            tell(f"profiling {jobs[0].cell.label()}")
            session.measure(jobs, lambda: True, testbed)

    _on_each_testbed(work, count, stop)


def _measure_all(plan: Plan, session: Session, tell: Callable[[Progress], None]) -> None:
    plan = plan.as_begun(session.run.header)
    expected = plan.expected_seconds()

    def report(doing: str) -> None:
        seconds = session.elapsed()
        tell(Progress(session.run.trials, seconds, max(0, expected - seconds), doing))

    measure_cells(session, list(session.run.cells.values()), plan.budget(), plan.budget(), report)
    if plan.launcher.renewable and transient_failures(session.run):
        # The end of a job can reach a rank first, and look like that rank's own failure.
        for testbed in session.testbeds:
            testbed.check_nodes()


def run_comparison(
    plan: Plan,
    out: Path,
    *,
    resume: bool = False,
    tell: Callable[[Progress], None] = lambda progress: None,
) -> RunSamples:
    fruitless = 0
    while True:
        with open_session(plan, out, resume=resume) as session:
            before = session.run.finished
            try:
                _measure_all(plan, session, tell)
            except NodeLostError as error:
                fruitless = 0 if session.run.finished > before else fruitless + 1
                if not plan.launcher.renewable or fruitless > _FRUITLESS_RENEWALS:
                    raise
                logging.getLogger("fabdiff").warning("%s\nAsking for nodes again.", error)
                resume = True
            else:
                return session.run
