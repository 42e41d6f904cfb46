"""The one loop that measures: it runs the batches that a policy asks for, until there are none."""

import functools
import logging
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from fabdiff.analysis.samples import RunSamples
from fabdiff.model.cells import Cell
from fabdiff.model.sweeps import endpoint_key
from fabdiff.nodes.agent import NodeLostError
from fabdiff.planning import timing
from fabdiff.planning.planner import Planner
from fabdiff.planning.timing import Deadlines
from fabdiff.runner.jobs import Batch
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.searching import Searching
from fabdiff.runner.retries import transient_failures
from fabdiff.runner.session import Session, open_session

# How often an allocation of our own is asked for again after it was lost with nothing gained.
_FRUITLESS_RENEWALS = 1


@dataclass(frozen=True)
class Progress:
    trials: int
    seconds: float
    seconds_left: float  # an upper bound
    doing: str
    proven: str | None = None  # a finding that the user need not wait for


def follow(
    session: Session,
    policy: Policy | None,
    testbed: int = 0,
    tell: Callable[[Policy, Batch], None] = lambda policy, batch: None,
    is_stopped: Callable[[], bool] = lambda: False,
) -> None:
    """Run a policy and its successors on one testbed. `tell` is called as each trial ends."""

    def go_on(policy: Policy, batch: Batch) -> bool:
        tell(policy, batch)
        return not is_stopped() and policy.wants_rest_of(batch)

    while policy:
        for batch in policy.batches():
            if is_stopped():
                return
            is_wanted = functools.partial(go_on, policy, batch)
            session.measure(batch.jobs, is_wanted, testbed, policy.jobs_after(batch))
        policy = policy.successor()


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


def _shares(run: RunSamples, testbeds: int) -> dict[str, int]:
    """Give each cell a testbed. Cells that can share an endpoint stay together."""
    groups: dict[Hashable, list[str]] = {}
    for key, cell in run.cells.items():
        groups.setdefault(endpoint_key(cell) if key in run.swept else key, []).append(key)
    shares: list[list[str]] = [[] for _ in range(testbeds)]
    for group in groups.values():
        min(shares, key=len).extend(group)
    return {key: number for number, share in enumerate(shares) for key in share}


def measure_cells(
    planner: Planner,
    session: Session,
    cells: Sequence[Cell],
    deadlines: Deadlines,
    tell: Callable[[Progress], None] = lambda progress: None,
) -> None:
    """Measure the cells, each on one testbed, so that its versions meet the same hardware."""
    run, count, stop = session.run, len(session.testbeds), threading.Event()
    expected = timing.expected_seconds(run.header, planner.launcher)
    testbed_of = _shares(run, count)

    def add_cells(new: Iterable[Cell]) -> list[Cell]:
        return session.add_cells(new, planner.method_for)

    def announce(finding: str) -> None:
        tell(Progress(run.trials, session.elapsed(), 0, "", finding))

    def policies_of(testbed: int) -> list[Policy]:
        """Scenarios have a policy of their own, which runs before the experiment's and after."""
        own = [cell for cell in cells if testbed_of[cell.id] == testbed]
        seeded = [cell for cell in own if cell.workload.has_seeds]
        others = [cell for cell in own if cell not in seeded]
        work = Assignment(run, seeded, deadlines, session.elapsed, add_cells, announce)
        first, last = Searching(work, is_early=True), Searching(work, is_early=False)
        rest = replace(work, cells=others, seconds_owed=first.seconds_owed)
        main = Policy.by_name[run.header.method.policy](rest)
        if not seeded:
            return [main]
        return [first, main, last] if others else [last]

    policies = [policies_of(testbed) for testbed in range(count)]

    def report(policy: Policy, batch: Batch) -> None:
        seconds, doing = session.elapsed(), policy.describe(batch)
        if still_open := sum(each.open_cells for own in policies for each in own):
            doing = f"{still_open} of {len(cells)} cells open; {doing}"
        left = expected - seconds if (own := policy.seconds_left()) is None else own
        tell(Progress(run.trials, seconds, max(0, left), doing))

    def follow_all(testbed: int) -> None:
        for policy in policies[testbed]:
            follow(session, policy, testbed, report, stop.is_set)

    _on_each_testbed(follow_all, count, stop)


def _measure_all(planner: Planner, session: Session, tell: Callable[[Progress], None]) -> None:
    header = session.run.header
    budget = timing.budget_of(header, planner.launcher)
    deadlines = timing.deadlines(header, budget, until=budget)
    measure_cells(planner, session, list(session.run.cells.values()), deadlines, tell)
    if planner.launcher.renewable and transient_failures(session.run):
        # The end of a job can reach a rank first, and look like that rank's own failure.
        for testbed in session.testbeds:
            testbed.check_nodes()


def measure(
    planner: Planner,
    out: Path,
    *,
    resume: bool = False,
    tell: Callable[[Progress], None] = lambda progress: None,
) -> RunSamples:
    """Carry out a whole experiment. If its own allocation is lost, ask for nodes again."""
    fruitless = 0
    while True:
        with open_session(planner, out, resume=resume) as session:
            before = session.run.finished
            try:
                _measure_all(planner, session, tell)
            except NodeLostError as error:
                fruitless = 0 if session.run.finished > before else fruitless + 1
                if not planner.launcher.renewable or fruitless > _FRUITLESS_RENEWALS:
                    raise
                logging.getLogger("fabdiff").warning("%s\nAsking for nodes again.", error)
                resume = True
            else:
                return session.run
