"""Making cells of what a program printed."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from fabdiff.base import units
from fabdiff.base.errors import UsageError
from fabdiff.model.catalogue import Workload
from fabdiff.model.metrics import PROGRAM_GATES, Metric
from fabdiff.model.outputs import Reading
from fabdiff.model.program import Program
from fabdiff.model.program_cells import ProgramCell, with_workloads
from fabdiff.model.trial import Row

MOST_ROWS = 1000


@dataclass(frozen=True)
class Pilot:
    """A pilot is a start of a program that is made only to see what it prints."""

    start: ProgramCell
    readings: Sequence[Reading]
    seconds: float
    has_worked: bool = True


@dataclass
class ProgramMatrix:
    cells: list[ProgramCell] = field(default_factory=list)
    gates: dict[str, list[str]] = field(default_factory=dict)  # by the cell's id
    figures: dict[str, set[str]] = field(
        default_factory=dict
    )  # the same, with those that are no gate
    metrics: dict[str, Metric] = field(default_factory=dict)  # those that the programs print


def as_rows(readings: Sequence[Reading]) -> list[Row]:
    """A row that was printed several times has the medians of its figures."""
    found: dict[tuple[str | None, int | None], dict[str, list[float]]] = {}
    for reading in readings:
        of_row = found.setdefault((reading.test, reading.size), defaultdict(list))
        for metric, value in reading.figures.items():
            of_row[metric.name].append(value)
    return [
        Row(test=test, size=size, figures={n: statistics.median(v) for n, v in figures.items()})
        for (test, size), figures in list(found.items())[: MOST_ROWS + 1]
    ]


def _names_of(reading: Reading) -> set[str]:
    """A user may leave out what follows a test's name, as IMB's number of processes."""
    name = str(reading.test).lower()
    return {name, name.partition("-")[0]}


def _wanted(pilot: Pilot, program: Program) -> list[Reading]:
    tests = {test.lower() for test in program.tests}
    chosen = [
        one
        for one in pilot.readings
        if (not program.sizes or one.size in program.sizes)
        and (not tests or _names_of(one) & tests)
    ]
    lacking = [*map(units.format_size, sorted(set(program.sizes) - {r.size for r in chosen}))]
    lacking += sorted(tests.difference(*map(_names_of, chosen)))
    if pilot.has_worked and lacking:
        sizes = dict.fromkeys(
            units.format_size(r.size) for r in pilot.readings if r.size is not None
        )
        names = dict.fromkeys(one.test for one in pilot.readings if one.test)
        raise UsageError(
            f"{pilot.start.label()} prints no row for {lacking[0]}. Its sizes are: "
            f"{', '.join(sizes) or 'none'}. Its tests are: {', '.join(names) or 'none'}."
        )
    if len({(one.test, one.size) for one in chosen}) > MOST_ROWS:
        raise UsageError(f"{pilot.start.label()} prints over {MOST_ROWS:,} rows. Have it do less.")
    return chosen


def matrix_of(pilots: Sequence[Pilot], programs: Mapping[str, Program]) -> ProgramMatrix:
    matrix = ProgramMatrix()
    workloads: dict[str, Workload] = {}
    rows: list[tuple[Pilot, Reading]] = []
    for pilot in pilots:
        workload = workloads.get(name := pilot.start.workload.name, pilot.start.workload)
        # Even where the pilot failed, the user's own metrics say what there should be.
        declared = Reading(None, None, dict.fromkeys(programs[name].patterns(), 0))
        wanted = _wanted(pilot, programs[name])
        is_narrowed = wanted and (programs[name].sizes or programs[name].tests)
        wanted += [declared] if not wanted or (declared.figures and not is_narrowed) else []
        metrics = {metric.name: metric for one in wanted for metric in one.figures}
        matrix.metrics = metrics | matrix.metrics
        printed = tuple(dict.fromkeys([*workload.printed, *metrics]))
        workloads[name] = msgspec.structs.replace(
            workload,
            printed=printed,
            speed=next(iter(printed), workload.speed),
            seconds=max(pilot.seconds, workload.seconds * (name in workloads), 1e-3),
        )
        rows += [(pilot, one) for one in wanted]
    catalogue, cells = with_workloads(list(workloads.values())), {}
    tests = {id(pilot): {one.test for one in pilot.readings} - {None} for pilot in pilots}
    for pilot, one in rows:
        is_plain = len(tests[id(pilot)]) == 1 and one.size is not None
        cell = pilot.start.for_row(None if is_plain else one.test, one.size, catalogue)
        own = (metric.name for metric in one.figures if metric not in one.echoes)
        gates = dict.fromkeys([*matrix.gates.get(cell.id, ()), *own])
        cells[cell.id], matrix.gates[cell.id] = cell, list(gates or PROGRAM_GATES)
        matrix.figures.setdefault(cell.id, set()).update(metric.name for metric in one.figures)
    matrix.cells = list(cells.values())
    return matrix
