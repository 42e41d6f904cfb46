"""Which wait to use: what each costs and buys as the offered load rises."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fabdiff.analysis.result import Advice
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.units import format_number
from fabdiff.model.cells import Cell

# Spinning pays once it is faster and sleeping no longer saves even half of its CPU.
_MOST_EXTRA_CPU = 2
_SLEEPERS = ("epoll", "poll", "sread")


@dataclass(frozen=True)
class Load:
    rate: int
    cores: float
    latency_us: float


def curves(run: RunSamples, cells: list[Cell], side: str) -> dict[str, list[Load]]:
    """Return each wait's medians, by rising rate."""
    found: dict[str, list[Load]] = {}
    for cell in sorted(cells, key=lambda cell: int(cell.values["rate"])):
        samples = run.of(cell.id, side)
        cores, latency = samples.values("cpu_cores"), samples.values("latency_p50_us")
        if len(latency):
            load = Load(
                int(cell.values["rate"]), float(np.median(cores)), float(np.median(latency))
            )
            found.setdefault(cell.wait_label, []).append(load)
    return found


def load_sweeps(run: RunSamples) -> dict[str, list[Cell]]:
    """Group the cells that differ only in wait and rate. Keep the groups with several rates."""
    groups = run.groups(("wait", "spin", "rate"))
    return {k: v for k, v in groups.items() if len({cell.values.get("rate") for cell in v}) > 1}


def break_even(spinning: list[Load], sleeping: list[Load]) -> tuple[Load, Load, bool] | None:
    """Find the lowest rate from which spinning always pays, or else the highest rate measured.

    Return both waits' loads at that rate, and whether spinning pays there.
    """
    by_rate = {load.rate: load for load in sleeping}
    found = None
    for spin in reversed([load for load in spinning if load.rate in by_rate]):
        sleep = by_rate[spin.rate]
        if spin.latency_us >= sleep.latency_us or spin.cores > _MOST_EXTRA_CPU * sleep.cores:
            return found or (spin, sleep, False)
        found = spin, sleep, True
    return found


def advise(run: RunSamples) -> Iterator[Advice]:
    for label, cells in load_sweeps(run).items():
        for side in run.header.sides:
            by_wait = curves(run, cells, side.label)
            sleeper = next((wait for wait in _SLEEPERS if wait in by_wait), "")
            if not (found := break_even(by_wait.get("spin", []), by_wait.get(sleeper, []))):
                continue
            spin, sleep, pays = found
            rate = f"{format_number(spin.rate)} messages/s"
            verdict = (
                f"starts to pay at {rate}" if pays else f"does not pay at {rate}, the most tried"
            )
            costs = (
                f"{format_number(x.latency_us)} µs for {x.cores:.2f} cores" for x in (spin, sleep)
            )
            text = f"busy-polling {verdict}: {next(costs)}, against {sleeper}'s {next(costs)}."
            yield Advice(side.label, label, spin.rate if pays else None, text)
