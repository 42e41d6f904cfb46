"""An experiment: all that says what a run measures, and how that is judged.

A planner makes it, and the run stores it. Policies, drivers and analysis follow these data.
"""

import itertools
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated

import msgspec

from fabdiff.model.catalogue import Catalogue, Positive, Value
from fabdiff.model.cells import Cell
from fabdiff.model.metrics import Metric
from fabdiff.model.patch import PatchMethod
from fabdiff.model.privacy import Name, Public
from fabdiff.model.program_cells import cell_of
from fabdiff.model.settings import Settings
from fabdiff.model.survey import SurveyMethod
from fabdiff.model.trial import TIMED_KINDS, Kind

FORMAT = 4
# This is the driver, and each version's source, in a run that was made of saved output.
IMPORTED = "imported"
NotNegative = Annotated[float, msgspec.Meta(ge=0)]
_Count = Annotated[int, msgspec.Meta(ge=1)]


class Side(msgspec.Struct, frozen=True, omit_defaults=True):
    """A side is one column of a comparison. It names the clients' version and the server's."""

    label: Name
    client: Name
    server: Name
    is_floor: bool = False  # raw, measured beside the others and not judged
    provider: Public | None = None  # in place of each built-in cell's own


class Rules(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The ways in which an experiment is judged otherwise than a plain comparison."""

    # The loss that a pass must rule out, in place of twice the margin.
    bound: NotNegative | None = None
    # The chance of a false alarm is shared among so many tests and cells, in place of those that
    # the run has. That leaves room for cells that are added later, so they change no verdict.
    tests: _Count | None = None
    planned_cells: _Count | None = None
    # These sides are each compared with the one before, as well as with the base.
    order: tuple[Name, ...] = ()
    # Nobody asked for the cells by name, so it is no fault if the base cannot run one.
    has_probes: bool = False
    # The trials are so brief that one pause of the machine can look like a collapse or a loss.
    is_brief: bool = False
    # The versions were measured in interleaved pairs, so more pairs could settle a doubt.
    is_paired: bool = True
    # The next night may count these pairs, if it measures the same libraries in the same way.
    lends_pairs: bool = False


class Method(msgspec.Struct, kw_only=True):
    """A method says how a run measures and judges. A resumed run keeps it."""

    driver: Public
    policy: Public = "compare"  # it chooses the trials
    kinds: tuple[Kind, ...] = TIMED_KINDS  # the trials that are judged; any others only explain
    repeats_failures: bool = True  # if not, even a transient failure is a result
    rules: Rules = Rules()
    windows: dict[Public, Positive]  # the seconds of each cell's timed window, by its id
    gates: dict[Public, list[Public]]  # the metrics that decide each cell, by its id
    turns: dict[Public, Positive] = {}  # for the cells that take turns, the seconds of those in all
    swept: list[Public] = []  # the ids of the cells that may follow another cell in one start
    # By cell's id, the metrics of its long pair. Each is a gate if the cell changes as it runs.
    watched: dict[Public, list[Public]] = {}
    margins: dict[Public, NotNegative] = {}  # by metric; any other has the run's own
    warmup: NotNegative = 0  # in seconds, for a separate start
    warmup_in_turns: NotNegative = 0
    survey: SurveyMethod | None = None
    # By cell's id and gate, the factor up to which a loss is accepted. The run tries to decide it.
    ceilings: dict[Public, dict[Public, Positive]] = {}
    patch: PatchMethod | None = None

    def tested(self) -> list[str]:
        """List the metric of each test, once for every cell that has it."""
        return [name for names in (*self.gates.values(), *self.watched.values()) for name in names]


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


class Experiment(msgspec.Struct, kw_only=True, dict=True):
    format: int = FORMAT
    mode: Public = "compare"  # the command that reads the run: "compare" or "hunt"
    emulated: bool
    config: Settings  # as the user gave them; a resumed run may change the limits
    cells: list[Annotated[dict[str, Value], "cell"]]
    sides: list[Side]  # the first is the base
    method: Method
    catalogue: Catalogue
    metrics: list[Metric]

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
    def is_timed(self) -> bool:
        """Say whether the run is judged by the clock alone, and by no exact counts."""
        return "exact" not in self.method.kinds

    def matrix(self) -> list[Cell]:
        return self._matrix

    def gates_of(self, cell: Cell) -> list[str]:
        return self.method.gates[cell.id]

    def side(self, label: str) -> Side:
        return next(side for side in self.sides if side.label == label)

    def side_in(self, cell: Cell, side: Side) -> Side:
        """Give a side as it runs this cell: in a mixed one, with the base's client or server."""
        if not (role := str(cell.on_base or "")) or side.is_floor:
            return side
        return msgspec.structs.replace(side, **{role: getattr(self.sides[0], role)})

    def comparisons(self) -> list[tuple[Side, Side]]:
        """Pair each side with the base, and with the one before it in the rules' order."""
        order = self.method.rules.order
        steps = itertools.pairwise(map(self.side, order if order[2:] else ()))
        return list(dict.fromkeys([*((self.sides[0], s) for s in judged(self.sides)), *steps]))
