"""Measuring a plan until every cell is decided or the budget is spent."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fabdiff.analysis.samples import RunSamples
from fabdiff.engine.plan import Plan
from fabdiff.engine.scheduler import Scheduler
from fabdiff.engine.session import Session, open_session
from fabdiff.launch.node import NodeLostError
from fabdiff.matrix.cells import Cell

# How often an allocation of our own is asked for again after it was lost with nothing gained.
_FRUITLESS_RENEWALS = 1


@dataclass(frozen=True)
class Progress:
    trials: int
    seconds: float
    seconds_left: float  # at the most
    doing: str


def measure_cells(
    session: Session,
    cells: Sequence[Cell],
    until: float,
    tell: Callable[[str], None] = lambda doing: None,
) -> None:
    """Each pair of nodes takes its own cells, so all versions of a cell meet the same hardware."""
    count, stop = len(session.testbeds), threading.Event()
    pair_of = {cell_id: index % count for index, cell_id in enumerate(session.run.cells)}
    schedulers = [
        Scheduler(session.run, [c for c in cells if pair_of[c.id] == p]) for p in range(count)
    ]

    def has_time() -> bool:
        return session.elapsed() < until and not stop.is_set()

    def work(pair: int) -> None:
        label = ""

        def go_on() -> bool:
            tell(f"{sum(s.open_cells for s in schedulers)} of {len(cells)} cells open; {label}")
            return has_time()

        for jobs in schedulers[pair].batches():
            if not has_time():
                break
            label = jobs[0].cell.label()
            session.measure(jobs, go_on, pair)

    if count == 1:
        work(0)
        return
    with ThreadPoolExecutor(count) as pool:
        try:
            workers = [pool.submit(work, pair) for pair in range(count)]
            # The other pairs finish their cells even if one pair is lost.
            errors = [worker.exception() for worker in workers]
        finally:
            stop.set()
    if error := next(filter(None, errors), None):
        raise error


def _measure_all(plan: Plan, session: Session, tell: Callable[[Progress], None]) -> None:
    expected = plan.expected_seconds()

    def report(doing: str) -> None:
        seconds = session.elapsed()
        tell(Progress(session.run.trials, seconds, max(0, expected - seconds), doing))

    measure_cells(session, plan.cells, plan.budget(), report)
    if plan.site.renewable and session.run.transient_failures():
        # The end of a job can reach a peer first, and look like that peer's own failure.
        for node in (node for testbed in session.testbeds for node in testbed.nodes):
            node.run(["sleep", "1"])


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
                if not plan.site.renewable or fruitless > _FRUITLESS_RENEWALS:
                    raise
                logging.getLogger("fabdiff").warning("%s\nAsking for nodes again.", error)
                resume = True
            else:
                return session.run
