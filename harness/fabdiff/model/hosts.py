"""What a run records of its machines. What a node does not say is None."""

import re
from collections.abc import Sequence
from typing import Annotated

import msgspec

from fabdiff.model.privacy import HostName, Message, Name, Public, Text
from fabdiff.model.trial import SERVER

# Data that a device reads travels towards it, as MMIO writes do.
PCIE_DIRECTIONS = {
    "to_device": ("device_read_bytes", "mmio_write_bytes"),
    "to_host": ("device_write_bytes",),
}
PCIE_BYTES = tuple(what for quantities in PCIE_DIRECTIONS.values() for what in quantities)
PCIE_TRANSACTIONS = ("device_reads", "device_writes", "mmio_writes")


class Link(msgspec.Struct, frozen=True):
    gigatransfers: float
    width: int

    @property
    def bytes_per_second(self) -> float:
        """Return the rate in each direction, after 8b/10b, 128b/130b or Gen 6's flits."""
        speed = self.gigatransfers
        efficiency = 0.8 if speed < 8 else 128 / 130 if speed < 64 else 242 / 256
        return speed * 1e9 * self.width * efficiency / 8

    def share(self, bytes_per_second: float) -> float:
        return bytes_per_second / self.bytes_per_second


class Probe(msgspec.Struct, frozen=True):
    """The uncore counters that watch one root port."""

    pmu: Public
    part: int
    cpu: int
    scales: dict[Public, int]  # for each quantity that they count, what one count is worth


class Card(msgspec.Struct, kw_only=True):
    root_bus: Public
    path: list[Public]  # from the root port down to the card
    link: Link | None = None  # the slowest on that path
    numa_node: int | None = None

    @property
    def address(self) -> str:
        return self.path[-1]


class Interrupt(msgspec.Struct, frozen=True):
    number: int
    cpus: Public  # where it is delivered


class Nic(msgspec.Struct, kw_only=True):
    """An RDMA or Slingshot port."""

    device: Text
    port: int
    state: Public
    link_layer: Public | None = None
    rate: Public | None = None
    interface: Text | None = None
    mtu: int | None = None  # the interface's
    gid: Annotated[str, "address"] | None = None
    firmware: Public | None = None
    numa_node: int | None = None
    card: Card | None = None
    interrupt: Interrupt | None = None  # that of completion vector 0, which verbs uses
    passed_over: list[Text] = []  # the other active ports, if the user named none

    @property
    def gigabits(self) -> float | None:
        """Return the rate in Gbit/s. sysfs writes it like "100 Gb/sec (4X EDR)"."""
        found = re.match(r"[0-9]{1,5}(\.[0-9]{1,3})?", self.rate or "")
        return (float(found[0]) or None) if found else None

    @property
    def label(self) -> str:
        return f"{self.device} port {self.port}" + (
            f" ({self.gigabits:g} Gbit/s)" if self.gigabits else ""
        )


class Neighbour(msgspec.Struct):
    card: Card
    shares: list[Public] | None  # what it shares with the NIC; None if the NIC is on no bus


class Watch(msgspec.Struct, kw_only=True):
    """A watch says what a rank's meters cover: "pcie", "neighbour", "core", "nic" or an event.

    The gaps "aer errors" and "neighbour errors" say that a card's errors may go uncounted.
    """

    probes: dict[Public, Probe] = {}
    gaps: dict[Public, Message] = {}  # why something is not counted


class Host(msgspec.Struct, kw_only=True):
    name: HostName
    reached_as: HostName | None = None  # its name to ssh or Slurm
    kernel: Name | None = None
    cpu: Name | None = None
    governor: Name | None = None
    # The first rank's core may enter these states, and takes so many microseconds to leave each.
    idle_states: dict[Public, int] | None = None
    neighbour: Neighbour | None = None
    # These three are by the name of a rank.
    peer_cpus: dict[Public, Public] = {}
    peer_nics: dict[Public, Nic] = {}
    peer_watches: dict[Public, Watch] = {}

    @property
    def deepest_idle_state(self) -> tuple[str, int] | None:
        return max((self.idle_states or {}).items(), key=lambda state: state[1], default=None)


def host_of(rank: str, hosts: Sequence[Host]) -> Host:
    for host in hosts:
        if rank in host.peer_cpus:
            return host
    return hosts[-1] if rank == SERVER else hosts[0]
