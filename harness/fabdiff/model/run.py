"""`run.json`: all that is needed to analyse a run somewhere else."""

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.model.axes import AXES, Value
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host
from fabdiff.model.settings import Settings
from fabdiff.model.workloads import WAIT_SLEEPS, WORKLOADS
from fabdiff.versions.registry import Version

FORMAT = 1


class Setup(msgspec.Struct, kw_only=True):
    """A version as it was built and loaded for this run."""

    version: Version
    compiler: str
    libibverbs: str | None = None
    parameters: dict[str, str | None] = {}  # the FI_* variables it knows, with their help


class Side(msgspec.Struct, frozen=True, omit_defaults=True):
    """One column of a comparison: the version of each peer."""

    label: str
    client: str
    server: str
    is_floor: bool = False  # raw, measured beside the others and not judged


def _is_known(axis: str, value: Value) -> bool:
    if axis in ("workload", "wait"):
        return value in (WORKLOADS if axis == "workload" else WAIT_SLEEPS)
    return axis in AXES and type(value) is type(AXES[axis].default)


def judged(sides: list[Side]) -> list[Side]:
    """Those that are compared with the base."""
    return [side for side in sides[1:] if not side.is_floor]


class Header(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    mode: str = "compare"  # or "hunt"
    fabdiff: str
    command: list[str]
    created: str
    on: str
    emulated: bool
    seed: int
    config: Settings
    cells: list[dict[str, Value]]
    sides: list[Side]  # the first is the base
    versions: dict[str, Setup]
    hosts: list[Host]  # one for both peers, or the client's and the server's
    other_hosts: list[list[Host]] = []  # further pairs, and those that a resumed run was given
    # The digest of each benchmark that measured in it; null for one that an older fabdiff built.
    benchmarks: list[str | None] = msgspec.field(default_factory=lambda: [None])

    def __post_init__(self) -> None:
        """A run may come by mail, from anyone and from any fabdiff."""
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
        unknown = [gate for gate in self.config.gates if gate not in self.config.metrics()]
        for values in self.cells:
            unknown += [
                f"{axis} {value}" for axis, value in values.items() if not _is_known(axis, value)
            ]
        if unknown:
            raise UsageError(
                f"this fabdiff does not know {unknown[0]}. Use the fabdiff that made the run."
            )

    def factor_was_given(self) -> bool:
        """An older fabdiff stored the default factor like a given one; its command tells which."""
        if self.config.factor_is_given is None:
            return any(word.startswith("--factor") for word in self.command)
        return self.config.factor_is_given

    def raw_side(self) -> Side | None:
        return next((s for s in self.sides if self.versions[s.client].version.is_raw), None)

    def host_sets(self) -> list[list[Host]]:
        return [self.hosts, *self.other_hosts]

    def all_hosts(self) -> list[Host]:
        return [host for hosts in self.host_sets() for host in hosts]

    def matrix(self) -> list[Cell]:
        return [Cell(values) for values in self.cells]
