"""Measuring a plan until every cell is decided or the budget is spent."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fabdiff.analysis.samples import RunSamples
from fabdiff.engine.plan import Plan
from fabdiff.engine.scheduler import Scheduler
from fabdiff.engine.session import open_session


@dataclass(frozen=True)
class Progress:
    trials: int
    seconds: float
    seconds_left: float  # at the most
    doing: str


def run_comparison(
    plan: Plan,
    out: Path,
    *,
    resume: bool = False,
    tell: Callable[[Progress], None] = lambda progress: None,
) -> RunSamples:
    budget, expected = plan.budget(), plan.expected_seconds()
    with open_session(plan, out, resume=resume) as session:
        scheduler = Scheduler(session.run)
        label = ""

        def go_on() -> bool:
            seconds = session.elapsed()
            doing = f"{scheduler.open_cells} of {len(plan.cells)} cells open; {label}"
            tell(Progress(session.run.trials, seconds, max(0, expected - seconds), doing))
            return seconds < budget

        for jobs in scheduler.batches():
            if session.elapsed() >= budget:
                break
            label = jobs[0].cell.label()
            session.measure(jobs, go_on)
        return session.run
