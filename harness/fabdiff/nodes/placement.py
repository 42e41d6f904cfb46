"""One peer's place on a node: its NIC, its address and its cores."""

import re
from dataclasses import dataclass

from fabdiff.base.errors import located
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host, Nic
from fabdiff.model.settings import Settings
from fabdiff.nodes.agent import Node
from fabdiff.nodes.hardware import cpus, nic, pci, perf_events
from fabdiff.nodes.hardware.sysfs import Tree

ROLES = ("client", "server")
BOOT_ID = "/proc/sys/kernel/random/boot_id"
_GOVERNOR = "/sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor"
PATTERNS = (
    *cpus.PATTERNS,
    *nic.PATTERNS,
    *perf_events.PATTERNS,
    "/proc/cpuinfo",
    "/proc/sys/kernel/hostname",
    "/proc/sys/kernel/osrelease",
    BOOT_ID,
    _GOVERNOR.format("[0-9]*"),
)


@dataclass(frozen=True)
class Station:
    role: str
    node: Node
    tree: Tree
    nic: Nic | None
    address: str | None  # as the user gave it
    cpus: list[int]  # for the peer's own thread
    helper_cpus: list[int]  # for any other threads
    neighbour_path: str | None  # in sysfs, if --neighbour is on this node

    @property
    def nic_path(self) -> str | None:
        return self.tree.real(f"{nic.DEVICES}/{self.nic.device}/device") if self.nic else None

    def options(self, cell: Cell, *, device_chosen: bool) -> list[str]:
        """The benchmark's options that depend on the node."""
        values = cell.values
        has_threads = (
            values["provider"] == "sockets" or values["wait"] == "notify" or "threads" in values
        )
        own = self.cpus + (self.helper_cpus if has_threads else [])
        address = self.address
        if not address and self.nic and (cell.uses_verbs or device_chosen):
            address = self.nic.interface
        return [f"--cpus={cpus.format_list(own)}", *([f"--address={address}"] if address else [])]

    def host(self) -> Host:
        tree = self.tree
        model = re.search(r"^(?:model name|cpu)\s*: (.+)", tree.text("/proc/cpuinfo") or "", re.M)
        return Host(
            name=tree.text("/proc/sys/kernel/hostname") or self.node.name,
            reached_as=self.node.name,
            kernel=tree.text("/proc/sys/kernel/osrelease"),
            cpu=model[1] if model else None,
            governor=tree.text(_GOVERNOR.format(self.cpus[0])),
        )


def share_a_machine(first: Tree, second: Tree) -> bool:
    """Two names can lead to one kernel, as network namespaces and ssh aliases do."""
    return first.text(BOOT_ID) == second.text(BOOT_ID)


def of_role(setting: str | None, role: str) -> str | None:
    """One value serves both peers; two are the client's and the server's."""
    return setting.split(",")[0 if role == "client" else -1] if setting else None


def _survey(node: Node, settings: Settings) -> Tree:
    """In two steps, since a card's place on the bus is known only from its link."""
    neighbour = [f"{pci.DEVICES}/{settings.neighbour}"] if settings.neighbour else []
    tree = node.read_tree(
        [*PATTERNS, *neighbour, *perf_events.tracepoint_patterns(settings.events)]
    )
    cards = filter(None, map(tree.real, [*tree.glob(f"{nic.DEVICES}/*/device"), *neighbour]))
    return tree | node.read_tree([pattern for card in cards for pattern in pci.patterns(card)])


def place_peers(nodes: list[Node], settings: Settings) -> dict[str, Station]:
    """`nodes` has one node for both peers, or the client's and the server's."""
    by_node = {node: _survey(node, settings) for node in nodes}
    ends = [nodes[0], nodes[-1]]
    trees = [by_node[node] for node in ends]
    chosen = cpus.parse_choice(settings.cpus, trees) if settings.cpus else None
    shared = share_a_machine(*trees)
    stations: dict[str, Station] = {}
    for index, (role, node, tree) in enumerate(zip(ROLES, ends, trees, strict=True)):
        device, port, address = (
            of_role(value, role) for value in (settings.device, settings.port, settings.address)
        )
        with located(node.name):
            found = nic.choose_port(tree, device, int(port) if port else None, address)
        ranked = cpus.best_first(tree, nic.near_cpus(tree, found))
        # On one machine the peers take turns: the best CPU, the second best, and so on.
        mine = (ranked[index::2] if shared else ranked) or ranked
        own, helpers = (chosen[index], []) if chosen else (mine[:1], mine[1:2])
        neighbour = tree.real(f"{pci.DEVICES}/{settings.neighbour}")
        stations[role] = Station(role, node, tree, found, address, own, helpers, neighbour)
    return stations
