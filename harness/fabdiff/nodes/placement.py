"""Each rank's place: its node, NIC, address and cores."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from fabdiff.base.errors import located
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host, Nic
from fabdiff.model.providers import provider_of
from fabdiff.model.testbed import TestbedSpec
from fabdiff.model.trial import SERVER, rank_names, role_of
from fabdiff.nodes.agent import Node
from fabdiff.nodes.hardware import cpus, found_pmus, nic, pci, perf_events, waking
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

BOOT_ID = "/proc/sys/kernel/random/boot_id"
_GOVERNOR = "/sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor"
PATTERNS = (
    *cpus.PATTERNS,
    *found_pmus.PATTERNS,
    *nic.PATTERNS,
    *perf_events.PATTERNS,
    "/proc/cpuinfo",
    "/proc/sys/kernel/hostname",
    "/proc/sys/kernel/osrelease",
    BOOT_ID,
    _GOVERNOR.format("[0-9]*"),
)


@dataclass(frozen=True)
class Placement:
    rank: str  # the rank's name
    node: Node
    sysfs: SysfsSnapshot
    nic: Nic | None
    address: str | None  # as the user gave it
    cpus: list[int]  # for the rank's own thread
    helper_cpus: list[int]  # for any other threads
    neighbour_path: str | None  # in sysfs, if --neighbour is on this node

    @property
    def nic_path(self) -> str | None:
        return self.sysfs.real(nic.device_link(self.nic)) if self.nic else None

    def cpus_for(self, cell: Cell) -> list[int]:
        return self.cpus + (self.helper_cpus if cell.has_threads else [])

    def address_for(self, *, uses_nic: bool) -> str | None:
        """Return the fabric's address, or None to use that of the control socket."""
        return self.address or (self.nic.interface if self.nic and uses_nic else None)

    def host(self) -> Host:
        sysfs = self.sysfs
        return Host(
            name=sysfs.text("/proc/sys/kernel/hostname") or self.node.name,
            reached_as=self.node.name,
            kernel=sysfs.text("/proc/sys/kernel/osrelease"),
            cpu=cpus.model(sysfs),
            governor=sysfs.text(_GOVERNOR.format(self.cpus[0])),
            idle_states=waking.idle_states(sysfs, self.cpus[0]),
        )


def machine_of(sysfs: SysfsSnapshot) -> str | None:
    """Identify a node's kernel, which namespaces or ssh aliases can make look like two nodes."""
    return sysfs.text(BOOT_ID)


def of_role(setting: str | None, rank: str) -> str | None:
    """Pick a rank's value: one serves all ranks, and two are the clients' and the server's."""
    return setting.split(",")[-1 if rank == SERVER else 0] if setting else None


def _survey(node: Node, spec: TestbedSpec) -> SysfsSnapshot:
    """Read a node's sysfs in two steps, since only a card's symlink gives its place on the bus."""
    neighbour = [f"{pci.DEVICES}/{spec.neighbour}"] if spec.neighbour else []
    sysfs = node.read_files([*PATTERNS, *neighbour, *perf_events.tracepoint_patterns(spec.events)])
    cards = filter(None, map(sysfs.real, [*nic.all_device_links(sysfs), *neighbour]))
    return sysfs | node.read_files([pattern for card in cards for pattern in pci.patterns(card)])


def _nodes_of(names: list[str], nodes: list[Node]) -> dict[str, Node]:
    """Give the server the second node to itself, and deal the clients round the others."""
    if len(nodes) == 1:
        return dict.fromkeys(names, nodes[0])
    clients = itertools.cycle([nodes[0], *nodes[2:]])
    return {name: nodes[1] if name == SERVER else next(clients) for name in names}


def _share_of(ranked: list[int], rank: str, neighbours: list[str]) -> list[int]:
    """Deal a machine's CPUs to its ranks in turn. Surplus ranks keep off the server's CPU."""
    index = neighbours.index(rank)
    if mine := ranked[index :: len(neighbours)]:
        return mine
    servers = ranked[neighbours.index(SERVER) :][:1] if SERVER in neighbours else []
    others = [cpu for cpu in ranked if cpu not in servers] or ranked
    return [others[(index - len(ranked)) % len(others)]]


def needs_ip(spec: TestbedSpec) -> bool:
    on_a_nic = [provider for provider in map(provider_of, spec.providers) if provider.drives_a_nic]
    return not on_a_nic or any(provider.needs_ip for provider in on_a_nic)


def _with_waking(placements: list[Placement]) -> Iterator[Placement]:
    """Read what depends on the cores and NICs that one node's ranks got."""
    wanted = (waking.patterns(one.sysfs, one.cpus[0], one.nic_path) for one in placements)
    patterns = list(dict.fromkeys(itertools.chain.from_iterable(wanted)))
    sysfs = placements[0].sysfs | placements[0].node.read_files(patterns)
    for one in placements:
        interrupt = waking.completion_interrupt(sysfs, one.nic_path)
        port = one.nic and msgspec.structs.replace(one.nic, interrupt=interrupt)
        yield dataclasses.replace(one, sysfs=sysfs, nic=port)


def place_ranks(nodes: list[Node], spec: TestbedSpec, ranks: int = 2) -> dict[str, Placement]:
    """Place as many ranks as the largest trial has. A smaller trial takes the first of them."""
    surveys = {node: _survey(node, spec) for node in nodes}
    node_of = _nodes_of(rank_names(ranks), nodes)
    machines = {name: machine_of(surveys[node]) for name, node in node_of.items()}

    placements: dict[str, Placement] = {}
    for name, node in node_of.items():
        sysfs = surveys[node]
        device, port, address = (
            of_role(value, name) for value in (spec.device, spec.port, spec.address)
        )
        with located(node.name):
            found = nic.choose_port(
                sysfs, device, int(port) if port else None, address, needs_ip=needs_ip(spec)
            )
        if spec.cpus:
            own, helpers = cpus.parse_choice(spec.cpus, role_of(name), sysfs), []
        else:
            neighbours = [other for other in machines if machines[other] == machines[name]]
            mine = _share_of(cpus.best_first(sysfs, nic.near_cpus(sysfs, found)), name, neighbours)
            own, helpers = mine[:1], mine[1:2]
        neighbour = sysfs.real(f"{pci.DEVICES}/{spec.neighbour}")
        placements[name] = Placement(name, node, sysfs, found, address, own, helpers, neighbour)
    for node in dict.fromkeys(node_of.values()):
        here = [one for one in placements.values() if one.node is node]
        placements |= {one.rank: one for one in _with_waking(here)}
    return placements
