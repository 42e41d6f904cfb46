"""`run.json`: all that is needed to analyse a run somewhere else."""

from collections.abc import Container
from typing import Annotated

import msgspec

from fabdiff.model.catalogue import AXES
from fabdiff.model.experiment import Experiment, NotNegative, Side, judged, unknown_in
from fabdiff.model.hosts import Host
from fabdiff.model.privacy import FilePath, Name, Own, Public, Text, Variables, Where
from fabdiff.model.version import Version


class Setup(msgspec.Struct, kw_only=True):
    """A version as it was built and loaded for this run."""

    version: Version
    compiler: Name
    libibverbs: FilePath | None = None
    # The library itself tells these two, if it was not stripped of them. `compiler` is ours.
    library_compiler: Name | None = None
    library_flags: Annotated[str, "flags"] | None = None
    package: Public | None = None  # a source by which others get the system's library
    parameters: dict[Public, Text | None] = {}  # the FI_* variables it knows, with their help
    inherited: Variables = {}  # the client's vendors' variables, and those of --keep-env
    # The site's variables that the ranks did not get.
    dropped: list[Annotated[str, "variable"]] = []


_Values = list[NotNegative]


class EarlierPairs(msgspec.Struct):
    """The pairs that the nights before measured of the same two libraries, in the same way."""

    nights: int
    # By cell's id and gate, the base's values and the new version's, in the order of measuring.
    values: dict[Public, dict[Public, tuple[_Values, _Values]]]

    def __post_init__(self) -> None:
        gates = (pair for of_cell in self.values.values() for pair in of_cell.values())
        if any(len(base) != len(new) for base, new in gates):
            raise ValueError("an earlier pair lacks a value")


class Benchmark(msgspec.Struct):
    """Digests of the code that measures. A cell depends on the shared code, and its workload's."""

    shared: Public | None = None  # format 1 kept none
    workloads: dict[Own, Public] = {}

    def part(self, workloads: Container[str]) -> "Benchmark":
        kept = {name: digest for name, digest in self.workloads.items() if name in workloads}
        return Benchmark(self.shared, kept)


class Header(Experiment, kw_only=True):
    """An experiment, and what it ran on. Analysis trusts this rather than today's tables."""

    fabdiff: Public
    command: Annotated[list[str], "argv"]
    created: Public
    on: Where
    seed: int
    versions: dict[Name, Setup]
    hosts: list[Host]  # one for each machine of a testbed: the client's, the server's, and others
    # Further testbeds, and those that a resumed run was given.
    other_hosts: list[list[Host]] = msgspec.field(default_factory=list)
    benchmarks: list[Benchmark]  # each that measured in the run
    earlier: EarlierPairs | None = None

    def __post_init__(self) -> None:
        """Check the header, since a run may come by mail, from anyone and from any fabdiff."""
        names = {name for side in self.sides for name in (side.client, side.server)}
        if not self.sides or not names <= self.versions.keys():
            raise ValueError("it lacks a version")
        if len({side.label for side in self.sides}) < len(self.sides):
            raise ValueError("two versions have one label")
        is_hunt = self.mode == "hunt"
        if not (is_hunt or judged(self.sides)):
            raise ValueError("it lacks a version to judge")
        has_work = self.cells or self.method.patch  # A patch may change nothing that can run.
        if not has_work or (is_hunt and self.cells[1:]) or not all(self.host_sets()):
            raise ValueError("it lacks cells or hosts")
        compared = sorted(side.label for side in (self.sides[0], *judged(self.sides)))
        rules = self.method.rules
        is_ordered = sorted(rules.order) == compared or not (rules.order or self.method.survey)
        if not (is_ordered and self.method.kinds) or (rules.planned_cells or 0) > len(self.cells):
            raise ValueError("its method does not fit its versions or cells")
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
                speeds = [cell.workload.speed] if cell.workload.speed and self.is_timed else []
                needed = {*self.gates_of(cell), *self.method.watched.get(cell.id, ()), *speeds}
                if lacking := needed - self.metric_by_name.keys():
                    raise ValueError(f"it does not describe {min(lacking)}")
        except KeyError as error:
            raise ValueError(f"it does not describe {error.args[0]}") from None

    def setups_of(self, side: Side) -> tuple[Setup, Setup]:
        """Give the set-up of a side's clients, and that of its server."""
        return self.versions[side.client], self.versions[side.server]

    def raw_side(self) -> Side | None:
        return next((s for s in self.sides if self.versions[s.client].version.is_raw), None)

    def host_sets(self) -> list[list[Host]]:
        return [self.hosts, *self.other_hosts]

    def all_hosts(self) -> list[Host]:
        return [host for hosts in self.host_sets() for host in hosts]
