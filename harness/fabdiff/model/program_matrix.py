"""Making cells and gates of what a program printed in its first starts."""

import itertools
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from fabdiff.base import units
from fabdiff.base.errors import UsageError, unknown
from fabdiff.base.text import listed
from fabdiff.model.catalogue import Layout, Workload
from fabdiff.model.metrics import PROGRAM_GATES, Metric
from fabdiff.model.outputs import naming, unread
from fabdiff.model.outputs.meaning import direction_of, judged, unit_of
from fabdiff.model.outputs.reader import Output
from fabdiff.model.outputs.reading import Printed, Reading
from fabdiff.model.program import MOST_METRICS, Program
from fabdiff.model.program_cells import ProgramCell, with_workloads
from fabdiff.model.program_rows import MOST_ROWS, named

_MOST_REMEMBERED = 64


@dataclass(frozen=True)
class Pilot:
    """The starts of a program that were made only to see what it prints."""

    start: ProgramCell
    outputs: Sequence[Output]  # none if it never worked
    seconds: float
    # Saved output has these too. The new version's rows make no cells, but show what varies.
    of_other_version: Output | None = None
    differing: tuple[str, ...] = ()

    def all_outputs(self) -> list[Output]:
        return [*self.outputs, *filter(None, [self.of_other_version])]


@dataclass
class ProgramMatrix:
    cells: list[ProgramCell] = field(default_factory=list)
    gates: dict[str, list[str]] = field(default_factory=dict)  # by the cell's id
    # The same, with the figures that are no gate.
    figures: dict[str, set[str]] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)  # those that the programs print


def _first(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))[:_MOST_REMEMBERED]


def left_out_of(outputs: Sequence[Output], program: Program) -> Layout:
    """Describe all that looks like a figure in these outputs, and is not judged."""
    if program.parse == "none":
        return Layout()
    patterns = [metric.pattern for metric in program.own_metrics() if metric.pattern]
    readings = [one for output in outputs for one in output.readings]
    lines = list(dict.fromkeys(line for output in outputs for line in output.other_lines))
    in_text = _first(unread.figures_in(lines, patterns))
    in_json = any(
        name in one.fields and not naming.is_of_one_start(name)
        for one in readings
        for name in one.unjudged
    )
    return Layout(
        unjudged=_first(name for one in readings for name in one.unjudged),
        unread=in_text,
        other_formats=tuple(sorted({name for one in outputs for name in one.other_formats})),
        may_hide_its_result=bool(in_json or in_text) and not program.metrics,
    )


def _flag(name: str, way: str = "", pattern: str = "") -> str:
    """Give the flag that judges a figure, or both flags if its direction is not known."""
    ways = [way] if way else ["more", "less"]
    return " or ".join(f"--metric {shlex.quote(f'{name}:{one}{pattern}')}" for one in ways)


def not_judged(layout: Layout) -> Iterator[str]:
    """List what is not judged, with the flag that would judge it."""
    if names := layout.unjudged:
        name = next((name for name in names if not naming.is_of_one_start(name)), "NAME")
        way = {True: "more", False: "less", None: ""}[direction_of(name)]
        yield f"Not judged: {listed(names)}. To judge one, add {_flag(name, way)}."
    if layout.unread:
        words = list(dict.fromkeys(one.partition(":")[0] for one in layout.unread))
        word, _, way = layout.unread[0].partition(":")
        if word == unread.A_TABLE:
            flag = _flag("NAME", "", r"=^[\s|]*(?P<size>\d+)[\s|]+([0-9.e+-]+)")
        elif word.isidentifier() and unit_of(word).more_is_better is None:
            flag = _flag(word, way, rf"={word}\W+([0-9.e+-]+)")
        else:
            flag = _flag("NAME", way, rf"=([0-9.e+-]+) ?{word}")
        yield f"Not read, in lines of no known format: {listed(words)}. To read one, add {flag}."
    if names := layout.other_formats:
        yield f"Not read: rows in the format {listed(names)}. --parse {names[0]} reads them."


def require_a_figure(output: Output, program: Program, who: str) -> None:
    """Refuse an output that has numbers and no judged one, since its run would pass without it."""
    layout = left_out_of([output], program)
    is_open = layout.may_hide_its_result or any(
        direction_of(n) is not None for n in layout.unjudged
    )
    if is_open and not any(one.figures for one in output.readings):
        raise UsageError(
            f"{who} prints no figure that can be judged. {' '.join(not_judged(layout))} With "
            "--parse none, only its time, CPU and memory are judged."
        )


def _names_of(reading: Reading) -> set[str]:
    """A user may leave out what follows a test's name, as IMB's number of processes."""
    name = str(reading.test).lower()
    return {name, name.partition("-")[0]}


def _wanted(pilot: Pilot, readings: Sequence[Reading], program: Program) -> list[Reading]:
    tests = {test.lower() for test in program.tests}
    chosen = [
        one
        for one in readings
        if (not program.sizes or one.size in program.sizes)
        and (not tests or _names_of(one) & tests)
    ]
    lacking = [*map(units.format_size, sorted(set(program.sizes) - {r.size for r in chosen}))]
    lacking += sorted(tests.difference(*map(_names_of, chosen)))
    if pilot.outputs and lacking:
        sizes = dict.fromkeys(units.format_size(r.size) for r in readings if r.size is not None)
        names = dict.fromkeys(one.test for one in readings if one.test)
        raise UsageError(
            f"{pilot.start.label()} prints no row for {lacking[0]}. Its sizes are: "
            f"{', '.join(sizes) or 'none'}. Its tests are: {', '.join(names) or 'none'}."
        )
    if len({(one.test, one.size) for one in readings}) > MOST_ROWS:
        raise UsageError(f"{pilot.start.label()} prints over {MOST_ROWS:,} rows. Have it do less.")
    return chosen


def _declared(pilot: Pilot, readings: Sequence[Reading], program: Program) -> Reading:
    """Make a row of the user's metrics that were not printed, so that their lack fails a trial."""
    printed, row = {metric.name for one in readings for metric in one.figures}, Reading()
    for own in (own for own in program.own_metrics() if own.name not in printed):
        if pilot.outputs and not own.pattern:
            numbers = (name for out in pilot.outputs for r in out.readings for name in r.unjudged)
            raise unknown("--metric", own.name, [*dict.fromkeys(numbers), *sorted(printed)])
        is_more = direction_of(own.name) if own.more_is_better is None else own.more_is_better
        row.figures |= judged(own.name, Printed("0"), more_is_better=bool(is_more))
    return row


def add_metrics(known: dict[str, Metric], readings: Iterable[Reading]) -> None:
    """Collect the metrics of these rows, and refuse a name that stands for two."""
    for metric in dict.fromkeys(metric for one in readings for metric in one.figures):
        if (other := known.setdefault(metric.name, metric)) != metric:
            ways = " and ".join(f'in "{m.unit}" ({m.direction} is better)' for m in (other, metric))
            raise UsageError(
                f"{metric.name} is printed {ways}, which do not compare. Print it in one unit, or "
                "give each its own name."
            )


def _layout(pilots: Sequence[Pilot], program: Program) -> Layout:
    starts = [
        [[one for one in output.readings if one.figures] for output in pilot.all_outputs()]
        for pilot in pilots
    ]
    keys: list[str] = []
    for groups in starts:
        keys = naming.telling_fields(groups, keys)
    groups = list(itertools.chain(*starts))
    left_out = left_out_of([output for pilot in pilots for output in pilot.all_outputs()], program)
    return msgspec.structs.replace(
        left_out,
        unjudged=tuple(name for name in left_out.unjudged if name not in keys),
        keys=tuple(keys),
        repeats_rows=any(naming.count_rows(group, keys) < len(group) for group in groups),
        is_narrowed=bool(program.sizes or program.tests),
        differing=pilots[0].differing,
    )


def _add_program(matrix: ProgramMatrix, pilots: Sequence[Pilot], program: Program) -> Workload:
    """Add a program's cells, and return its workload. The cells' catalogue does not have it yet."""
    layout, printed, all_tests = _layout(pilots, program), dict[str, None](), dict[str, None]()
    of_figures: dict[str, str] = {}
    for pilot in pilots:
        of_starts = (named(output.readings, layout.keys) for output in pilot.outputs)
        readings = [one for start in of_starts for one in start if one.figures]
        wanted, declared = _wanted(pilot, readings, program), _declared(pilot, readings, program)
        if not wanted or (declared.figures and not layout.is_narrowed):
            wanted.append(declared)
        add_metrics(matrix.metrics, wanted)
        of_figures |= {metric.name: metric.unit for one in readings for metric in one.figures}
        printed |= dict.fromkeys(metric.name for one in wanted for metric in one.figures)
        all_tests |= (tests := dict.fromkeys(one.test for one in readings if one.test))
        untitled = {one.size for one in readings if not one.test}
        for one in wanted:
            is_plain = len(tests) == 1 and one.size is not None and one.size not in untitled
            cell = pilot.start.for_row(None if is_plain else one.test, one.size)
            if cell.id not in matrix.gates:
                matrix.cells.append(cell)
            own = [metric.name for metric in one.figures if metric not in one.echoes]
            own = own or [metric.name for metric in one.figures]
            gates = dict.fromkeys([*matrix.gates.get(cell.id, ()), *own])
            matrix.gates[cell.id] = list(gates or PROGRAM_GATES)
            figures = matrix.figures.setdefault(cell.id, set())
            figures.update(metric.name for metric in one.figures)
            if len(figures) > MOST_METRICS:
                raise UsageError(
                    f"{cell.label()} has over {MOST_METRICS} figures. Print fewer in a row, or "
                    "read those that matter with --metric NAME=REGEX."
                )
    workload = pilots[0].start.workload
    return msgspec.structs.replace(
        workload,
        printed=tuple(printed),
        speed=next(iter(printed), workload.speed),
        seconds=max(1e-3, *(pilot.seconds for pilot in pilots)),
        layout=msgspec.structs.replace(
            layout, tests=tuple(all_tests), units=tuple(of_figures.items())
        ),
    )


def matrix_of(pilots: Sequence[Pilot], programs: Mapping[str, Program]) -> ProgramMatrix:
    matrix = ProgramMatrix()
    workloads = [
        _add_program(matrix, list(of_program), programs[name])
        for name, of_program in itertools.groupby(pilots, lambda pilot: pilot.start.workload.name)
    ]
    catalogue = with_workloads(workloads)
    matrix.cells = [ProgramCell(cell.values, catalogue) for cell in matrix.cells]
    return matrix
