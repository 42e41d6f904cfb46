"""`run.json`: all that is needed to analyse a run somewhere else."""

import msgspec

from fabdiff.matrix.axes import Value
from fabdiff.matrix.cells import Cell
from fabdiff.matrix.settings import Settings
from fabdiff.versions.registry import Version

FORMAT = 1


class Nic(msgspec.Struct, kw_only=True):
    """An RDMA port. What sysfs does not say is None."""

    device: str
    port: int
    state: str
    link_layer: str | None = None
    rate: str | None = None
    interface: str | None = None
    mtu: int | None = None  # the interface's
    gid: str | None = None
    firmware: str | None = None
    numa_node: int | None = None
    pci_address: str | None = None


class Host(msgspec.Struct, kw_only=True):
    name: str
    kernel: str | None = None
    cpu: str | None = None
    governor: str | None = None
    peer_cpus: dict[str, str] = {}  # by role
    peer_nics: dict[str, Nic] = {}


class Setup(msgspec.Struct, kw_only=True):
    """A version as it was built and loaded for this run."""

    version: Version
    compiler: str
    libibverbs: str | None = None
    parameters: dict[str, str | None] = {}  # the FI_* variables it knows, with their help


class Side(msgspec.Struct, frozen=True):
    """One column of a comparison: the version of each peer."""

    label: str
    client: str
    server: str


class Header(msgspec.Struct, kw_only=True):
    format: int = FORMAT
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
    hosts: list[Host]

    def matrix(self) -> list[Cell]:
        return [Cell(values) for values in self.cells]
