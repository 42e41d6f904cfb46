"""The cells of users' programs. One start of a program fills a cell for each row of output."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from fabdiff.base import units
from fabdiff.base.errors import UsageError, choose
from fabdiff.model.catalogue import CATALOGUE, Catalogue, Value, Workload
from fabdiff.model.cells import MAX_CELLS, Cell
from fabdiff.model.program import Program
from fabdiff.model.providers import Provider
from fabdiff.model.settings import Settings
from fabdiff.model.trial import Row

UNNAMED = "program"
SAYS_WRONG = "the program says that its data was wrong"
_ONLY_WITH_RUN = ("server", "ready", "parse", "metrics")

RowIndex = dict[tuple[str | None, int | None], Row]  # by test and size


class ProgramCell(Cell):
    """Its values are the program's name, its parameters, and the test and size of a row."""

    def __init__(self, values: Mapping[str, Value], catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.workload = catalogue.workload_by_name[str(values["workload"])]
        # A program may poll, so nothing may be assumed that holds only where ranks sleep.
        self.wait = catalogue.wait_by_name["spin"]
        self.provider = Provider("", drives_a_nic=False)  # Only its trials tell which it uses.
        self.values = self.changed = dict(values)
        self.id = ",".join(f"{name}={value}" for name, value in sorted(values.items()))
        self.parameters = {name: str(values[name]) for name in self.workload.parameters}
        size, test = values.get(_size_axis(self.workload)), values.get("test")
        self.size = None if size is None else int(size)
        self.test = None if test is None else str(test)

    @property
    def start(self) -> str:
        named = (f"{name}={value}" for name, value in self.parameters.items())
        return ", ".join([self.workload.name, *named])

    @property
    def ranks(self) -> int:
        return 2

    def why_not_exact(self) -> str:
        return "it cannot be counted exactly: a program's ranks do not run in lockstep"

    def label(self, without: Sequence[str] = ()) -> str:
        row = row_label(self.test, None if "size" in without else self.size)
        return ", ".join(filter(None, [self.start, row]))

    def row_in(self, rows: RowIndex) -> Row | None:
        return rows.get((self.test, self.size))

    def for_row(self, test: str | None, size: int | None) -> "ProgramCell":
        row = {"test": test, _size_axis(self.workload): size}
        given = {axis: value for axis, value in row.items() if value is not None}
        return ProgramCell(self.values | given, self.catalogue)


def row_label(test: str | None, size: int | None) -> str:
    return ", ".join(filter(None, [test, None if size is None else units.format_size(size)]))


def index_of(rows: Sequence[Row], workload: Workload) -> RowIndex:
    """Key a trial's rows as its cells know them. A cell names no test if a start has only one."""
    tests = set(workload.layout.tests)
    planned = (row for row in reversed(rows) if not tests or row.test in tests)
    index: RowIndex = {(None, row.size): row for row in planned}
    return index | {(row.test, row.size): row for row in rows}


def wrong_data_in(rows: Sequence[Row], cells: Sequence[ProgramCell] = ()) -> str | None:
    """Give the reason for which a whole start fails: wrong data that none of these cells has."""
    index = index_of(rows, cells[0].workload) if cells else {}
    of_cells = {id(cell.row_in(index)) for cell in cells}
    if not (wrong := next((r for r in rows if r.is_wrong and id(r) not in of_cells), None)):
        return None
    where = row_label(wrong.test, wrong.size)
    return f"{SAYS_WRONG} ({where})" if where else SAYS_WRONG


def _size_axis(workload: Workload) -> str:
    return "bytes" if "size" in workload.parameters else "size"


def cell_of(values: Mapping[str, Value], catalogue: Catalogue) -> Cell:
    workload = catalogue.workload_by_name.get(str(values.get("workload")))
    return (ProgramCell if workload and workload.is_program else Cell)(values, catalogue)


def with_workloads(workloads: Sequence[Workload]) -> Catalogue:
    return msgspec.structs.replace(CATALOGUE, workloads=(*CATALOGUE.workloads, *workloads))


def _named(settings: Settings) -> dict[str, Program]:
    if settings.run:
        own = {name: getattr(settings, name) for name in _ONLY_WITH_RUN}
        return {settings.program or UNNAMED: Program(run=settings.run, **own)}
    if stray := next((name for name in _ONLY_WITH_RUN if getattr(settings, name)), None):
        raise UsageError(f"--{stray.removesuffix('s')} goes with --run CMD.")
    if not settings.programs and (settings.program or settings.parameters or settings.tests):
        raise UsageError("no program was given. Add --run CMD, or [programs.NAME] to the config.")
    if settings.program:
        name = choose("program", settings.program, settings.programs)
        return {name: settings.programs[name]}
    return settings.programs


def programs_of(settings: Settings) -> dict[str, Program]:
    """Give the programs to measure, as the flags have narrowed them."""
    sizes = settings.axes.get("size", []) if settings.measures_only_programs else []
    return {
        name: msgspec.structs.replace(
            program,
            parameters=program.parameters | settings.parameters,
            sizes=list(map(int, sizes)) or program.sizes,
            tests=settings.tests or program.tests,
        )
        for name, program in _named(settings).items()
    }


def starts_of(programs: Mapping[str, Program]) -> Iterator[ProgramCell]:
    """Yield a cell for each way to start a program. Only a start can tell its rows."""
    for name, program in programs.items():
        parameters = program.parameters
        if math.prod(map(len, parameters.values())) > MAX_CELLS:
            raise UsageError(f"{name} has over {MAX_CELLS:,} combinations. List fewer values.")
        workload = Workload(
            name=name,
            summary="a user's own program",
            speed="wall_s",
            seconds=1,
            is_program=True,
            parameters=tuple(parameters),
        )
        catalogue = with_workloads([workload])
        for values in itertools.product(*parameters.values()):
            given = dict(zip(parameters, values, strict=True))
            yield ProgramCell({"workload": name, **given}, catalogue)
