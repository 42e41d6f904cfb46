"""The batch of a sweep: one pair for each of many cells, from as few starts as will do."""

import dataclasses
import random
from collections.abc import Hashable, Mapping, Sequence

from fabdiff.analysis.samples import RunSamples
from fabdiff.drivers.driver import Job
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.sweeps import endpoint_key, endpoint_kind, keeps_endpoint
from fabdiff.runner.jobs import missing_jobs, rounds_done


def _in_random_order(cells: Sequence[Cell], dice: random.Random) -> list[Cell]:
    """Shuffle the cells, and keep those together that can share an endpoint."""
    groups: dict[Hashable, list[Cell]] = {}
    for cell in dice.sample(cells, len(cells)):
        groups.setdefault(endpoint_key(cell), []).append(cell)
    return [cell for group in dice.sample([*groups.values()], len(groups)) for cell in group]


def sweep_jobs(
    run: RunSamples, sides_of: Mapping[Cell, Sequence[Side]], last: Cell | None = None
) -> list[Job]:
    """List each cell's next round. `last` follows all other cells, even if it has failed before.

    The versions of a start must meet the same traffic, so cells with other sides get other starts.
    A cell that may not follow another begins a start. Each cell's first round has a new endpoint,
    since earlier traffic can hide a fault by filling in what a provider forgets to set.
    A mixed cell needs none, since each version is tried that way by itself.
    """
    numbers = {cell: rounds_done(run, cell, sides, "timing") for cell, sides in sides_of.items()}
    dice = random.Random(f"{run.header.seed}/sweep/{sorted(numbers.values())}")
    rounds = {
        cell: jobs
        for cell, n in numbers.items()
        if (jobs := missing_jobs(run, cell, sides_of[cell], "timing", range(n, n + 1)))
    }

    def sharing(cell: Cell) -> Hashable:
        return endpoint_kind(cell), frozenset(job.side for job in rounds[cell])

    starts = [[cell] for cell in rounds if cell is not last and not run.may_follow(cell)]
    # A cell that has failed could take a start down with it.
    shared = {sharing(s[0]): s for s in reversed(starts) if not run.has_failed_in(s[0])}
    followers = [cell for cell in rounds if cell is not last and run.may_follow(cell)]
    for cell in [*_in_random_order(followers, dice), *([last] if last in rounds else [])]:
        if not (start := shared.setdefault(sharing(cell), [])):
            starts.append(start)
        start.append(cell)
    return [
        dataclasses.replace(job, start=number, needs_new_endpoint=not (job.round or cell.on_base))
        for number, start in enumerate(starts)
        for cell in start
        for job in rounds[cell]
    ]


def after_other_traffic(run: RunSamples, cell: Cell, sides: Sequence[Side]) -> list[Job]:
    """List a sweep that ends in this cell, of the others that keep its kind of endpoint."""
    others = (
        other
        for other in run.cells.values()
        if endpoint_kind(other) == endpoint_kind(cell)
        and other.on_base == cell.on_base
        and keeps_endpoint(other)
        and run.may_follow(other)
        and not any(run.of(other.id, side.label).failure for side in sides)
    )
    return sweep_jobs(run, dict.fromkeys((*others, cell), sides), last=cell)
