"""Starting one cell again and again."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from fabdiff.analysis.samples import Samples
from fabdiff.base.errors import UsageError
from fabdiff.model.settings import Settings
from fabdiff.model.trial import Kind
from fabdiff.runner.jobs import BATCH_TRIALS, missing_jobs
from fabdiff.runner.measuring import Progress
from fabdiff.runner.plan import LEAST_WINDOW_SECONDS, Plan, make_plan, only_cell
from fabdiff.runner.session import open_session

DEFAULT_STARTS = 200
_FAILURES_TO_GIVE_UP = 3


def brief_window(plan: Plan) -> float:
    return max(plan.cells[0].workload.seconds / 4, LEAST_WINDOW_SECONDS * plan.launcher.slowness)


def plan_hunt(names: Sequence[str], settings: Settings, build: str | None = None) -> Plan:
    if len(names) > 2:
        raise UsageError("hunt takes one version or two.")
    plan = dataclasses.replace(
        make_plan(names, settings.replace(floor=False, exact=False), build=build), mode="hunt"
    )
    if plan.has_programs and not settings.counting:
        raise UsageError("a hunt of a program needs its counts. Leave out --counting off.")
    plan = plan.asked() if plan.has_programs or plan.providers_to_fit else plan
    only_cell(plan, "hunt")
    duration, trials = settings.duration or brief_window(plan), settings.trials or DEFAULT_STARTS
    return plan.with_settings(duration=duration, trials=trials)


def _is_hopeless(samples: Samples) -> bool:
    """Say whether a version never starts. One that fails only now and then is a finding."""
    if samples.series or not samples.failure:
        return False
    return samples.failure.status == "unsupported" or samples.trials >= _FAILURES_TO_GIVE_UP


def run_hunt(
    plan: Plan,
    out: Path,
    *,
    resume: bool = False,
    tell: Callable[[Progress], None] = lambda _: None,
) -> None:
    starts, budget = plan.settings.trials or DEFAULT_STARTS, plan.budget()
    # The evidence must come from the very start that collapsed, so every start is counted.
    kind: Kind = "counting" if plan.settings.counting else "timing"
    rounds = 1 if plan.settings.profile else BATCH_TRIALS // len(plan.sides)
    with open_session(plan, out, resume=resume) as session:
        run = session.run
        (cell,) = run.cells.values()

        def go_on() -> bool:
            seconds = session.elapsed()
            left = min(budget - seconds, (starts * len(plan.sides) / run.trials - 1) * run.seconds)
            tell(Progress(run.trials, seconds, max(0, left), cell.label()))
            return seconds < budget

        for first in range(0, starts, rounds):
            while session.elapsed() < budget:
                sides = [s for s in plan.sides if not _is_hopeless(run.of(cell.id, s.label))]
                batch = range(first, min(first + rounds, starts))
                if not (jobs := missing_jobs(run, cell, sides, kind, batch)):
                    break
                session.measure(jobs, go_on)
