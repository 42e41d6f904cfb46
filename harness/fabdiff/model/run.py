"""`run.json`: all that is needed to analyse a run somewhere else."""

import itertools
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated

import msgspec

from fabdiff.model.catalogue import AXES, Catalogue, Positive, Value
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host
from fabdiff.model.metrics import Metric
from fabdiff.model.privacy import FilePath, Name, Public, Text, Variables, Where
from fabdiff.model.program_cells import cell_of
from fabdiff.model.settings import Settings
from fabdiff.model.survey import SurveyMethod
from fabdiff.model.trial import TIMED_KINDS, Kind
from fabdiff.model.version import Version

FORMAT = 3
# This is the driver, and each version's source, in a run that was made of saved output.
IMPORTED = "imported"

_NotNegative = Annotated[float, msgspec.Meta(ge=0)]


class Setup(msgspec.Struct, kw_only=True):
    """A version as it was built and loaded for this run."""

    version: Version
    compiler: Name
    libibverbs: FilePath | None = None
    # The library itself tells these two, if it was not stripped of them. `compiler` is ours.
    library_compiler: Name | None = None
    library_flags: Annotated[str, "flags"] | None = None
    parameters: dict[Public, Text | None] = {}  # the FI_* variables it knows, with their help
    inherited: Variables = {}  # the client's vendors' variables, and those of --keep-env
    # The site's variables that the ranks did not get.
    dropped: list[Annotated[str, "variable"]] = []


class Side(msgspec.Struct, frozen=True, omit_defaults=True):
    """A side is one column of a comparison. It names the clients' version and the server's."""

    label: Name
    client: Name
    server: Name
    is_floor: bool = False  # raw, measured beside the others and not judged


class Method(msgspec.Struct, kw_only=True):
    """A method says how a run measures and judges. A resumed run keeps it."""

    driver: Public
    windows: dict[Public, Positive]  # the seconds of each cell's timed window, by its id
    gates: dict[Public, list[Public]]  # the metrics that decide each cell, by its id
    turns: dict[Public, Positive] = {}  # for the cells that take turns, the seconds of those in all
    # By cell's id, the metrics of its long pair. Each is a gate if the cell changes as it runs.
    watched: dict[Public, list[Public]] = {}
    margins: dict[Public, _NotNegative] = {}  # by metric; any other has the run's own
    warmup: _NotNegative = 0  # in seconds, for a separate start
    warmup_in_turns: _NotNegative = 0
    survey: SurveyMethod | None = None
    # By cell's id and gate, the factor up to which a loss is accepted. The run tries to decide it.
    ceilings: dict[Public, dict[Public, Positive]] = {}
    # Those that the diff changes, in an exact check of a patch.
    changed_functions: list[Public] = []

    def tested(self) -> list[str]:
        """List the metric of each test, once for every cell that has it."""
        return [name for names in (*self.gates.values(), *self.watched.values()) for name in names]


_Values = list[_NotNegative]


class EarlierPairs(msgspec.Struct):
    """The pairs that the nights before measured of the same two libraries, in the same way."""

    nights: int
    # By cell's id and gate, the base's values and the new version's, in the order of measuring.
    values: dict[Public, dict[Public, tuple[_Values, _Values]]]

    def __post_init__(self) -> None:
        gates = (pair for of_cell in self.values.values() for pair in of_cell.values())
        if any(len(base) != len(new) for base, new in gates):
            raise ValueError("an earlier pair lacks a value")


def describe_metrics(
    metrics: Mapping[str, Metric], cells: Iterable[Cell], method: Method
) -> list[Metric]:
    """List the metrics that a run of these cells has, as it stores them."""
    workloads = {cell.workload.name: cell.workload for cell in cells}.values()
    tested = set(method.tested())

    def is_measured(metric: Metric) -> bool:
        needs_a_gate = metric.twin_of or (metric.is_overall and not method.turns)
        return not needs_a_gate and any(map(metric.applies_to, workloads))

    return [
        msgspec.structs.replace(metric, help="")
        for name, metric in metrics.items()
        if name in tested or is_measured(metric)
    ]


def unknown_in(cells: Iterable[Mapping[str, Value]], catalogue: Catalogue) -> Iterator[str]:
    """Name each value of these cells that the catalogue cannot explain."""
    named: dict[str, Container[Value]] = {
        "workload": catalogue.workload_by_name,
        "wait": catalogue.wait_by_name,
    }
    programs = {workload.name for workload in catalogue.workloads if workload.is_program}
    for values in (values for values in cells if values.get("workload") not in programs):
        for name, value in values.items():
            axis = catalogue.axis_by_name.get(name)
            fits = axis is not None and type(value) is type(axis.default)
            if not fits or value not in named.get(name, (value,)):
                yield f"{name} {value}"


def judged(sides: list[Side]) -> list[Side]:
    """List the sides that are compared with the base."""
    return [side for side in sides[1:] if not side.is_floor]


def comparisons(sides: list[Side], method: Method) -> list[tuple[Side, Side]]:
    """Pair each side with the base, and in a survey also with the release before it."""
    by_label = {side.label: side for side in sides}
    order = [by_label[label] for label in method.survey.by_release] if method.survey else []
    pairs = [(sides[0], side) for side in judged(sides)]
    return list(dict.fromkeys([*pairs, *itertools.pairwise(order if order[2:] else [])]))


class Header(msgspec.Struct, kw_only=True, dict=True):
    """A run describes itself, and analysis trusts this rather than today's tables."""

    format: int = FORMAT
    mode: Public = "compare"  # or "hunt"
    fabdiff: Public
    command: Annotated[list[str], "argv"]
    created: Public
    on: Where
    emulated: bool
    seed: int
    config: Settings
    cells: list[Annotated[dict[str, Value], "cell"]]
    sides: list[Side]  # the first is the base
    versions: dict[Name, Setup]
    hosts: list[Host]  # one for each machine of a testbed: the client's, the server's, and others
    other_hosts: list[list[Host]] = []  # further testbeds, and those that a resumed run was given
    # Each benchmark that measured in the run has its digest here; null if format 1 kept none.
    benchmarks: list[Public | None]
    method: Method
    catalogue: Catalogue
    metrics: list[Metric]
    earlier: EarlierPairs | None = None

    def __post_init__(self) -> None:
        """Check the header, since a run may come by mail, from anyone and from any fabdiff."""
        names = {name for side in self.sides for name in (side.client, side.server)}
        least_sides = 1 if self.mode == "hunt" else 2
        if len(self.sides) < least_sides or not names <= self.versions.keys():
            raise ValueError("it lacks a version")
        if len({side.label for side in self.sides}) < len(self.sides):
            raise ValueError("two versions have one label")
        if self.mode != "hunt" and not judged(self.sides):
            raise ValueError("it has no version to judge")
        if not self.cells or (self.mode == "hunt" and self.cells[1:]) or not all(self.host_sets()):
            raise ValueError("it lacks cells or hosts")
        compared = sorted(side.label for side in (self.sides[0], *judged(self.sides)))
        if (survey := self.method.survey) and (
            sorted(survey.by_release) != compared or not 0 < survey.planned <= len(self.cells)
        ):
            raise ValueError("its survey does not fit its versions or cells")
        self._check_description()

    def _check_description(self) -> None:
        if unknown := next(unknown_in(self.cells, self.catalogue), None):
            raise ValueError(f"its catalogue lacks {unknown}")
        try:
            for cell in self.matrix():
                if not cell.label() or not 2 <= cell.ranks <= AXES["ranks"].max:
                    raise ValueError(f"cell {cell.id} has {cell.ranks} ranks")
                if not self.gates_of(cell) or not self.method.windows[cell.id]:
                    raise ValueError(f"cell {cell.id} has no gate")
                speeds = [cell.workload.speed] if cell.workload.speed else []
                speeds = [] if self.config.exact else speeds
                needed = {*self.gates_of(cell), *self.method.watched.get(cell.id, ()), *speeds}
                if lacking := needed - self.metric_by_name.keys():
                    raise ValueError(f"it does not describe {min(lacking)}")
        except KeyError as error:
            raise ValueError(f"it does not describe {error.args[0]}") from None

    @cached_property
    def metric_by_name(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in self.metrics}

    @cached_property
    def _matrix(self) -> list[Cell]:
        return [cell_of(values, self.catalogue) for values in self.cells]

    @property
    def is_imported(self) -> bool:
        return self.method.driver == IMPORTED

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """List the kinds of trial that the run is judged by. Any others only explain."""
        return ("exact",) if self.config.exact else TIMED_KINDS

    def matrix(self) -> list[Cell]:
        return self._matrix

    def gates_of(self, cell: Cell) -> list[str]:
        return self.method.gates[cell.id]

    def side(self, label: str) -> Side:
        return next(side for side in self.sides if side.label == label)

    def raw_side(self) -> Side | None:
        return next((s for s in self.sides if self.versions[s.client].version.is_raw), None)

    def host_sets(self) -> list[list[Host]]:
        return [self.hosts, *self.other_hosts]

    def all_hosts(self) -> list[Host]:
        return [host for hosts in self.host_sets() for host in hosts]
