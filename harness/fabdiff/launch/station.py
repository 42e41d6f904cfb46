"""One peer's place on a node: its NIC, its address and its cores."""

import re
from dataclasses import dataclass

from fabdiff.errors import located
from fabdiff.launch import cpus, nic
from fabdiff.launch.node import Node
from fabdiff.launch.tree import Tree
from fabdiff.matrix.cells import Cell
from fabdiff.matrix.settings import Settings
from fabdiff.store.header import Host, Nic

ROLES = ("client", "server")
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_GOVERNOR = "/sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor"
PATTERNS = (
    *cpus.PATTERNS,
    *nic.PATTERNS,
    "/proc/cpuinfo",
    "/proc/sys/kernel/hostname",
    "/proc/sys/kernel/osrelease",
    _BOOT_ID,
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
    helper_cpus: list[int]  # for a provider that has a thread of its own

    def options(self, cell: Cell, *, device_chosen: bool) -> list[str]:
        """The benchmark's options that depend on the node."""
        own = self.cpus + (self.helper_cpus if cell.values["provider"] == "sockets" else [])
        address = self.address
        if not address and self.nic and (cell.uses_verbs or device_chosen):
            address = self.nic.interface
        return [f"--cpus={cpus.format_list(own)}", *([f"--address={address}"] if address else [])]

    def host(self) -> Host:
        tree = self.tree
        model = re.search(r"^(?:model name|cpu)\s*: (.+)", tree.text("/proc/cpuinfo") or "", re.M)
        return Host(
            name=tree.text("/proc/sys/kernel/hostname") or self.node.name,
            kernel=tree.text("/proc/sys/kernel/osrelease"),
            cpu=model[1] if model else None,
            governor=tree.text(_GOVERNOR.format(self.cpus[0])),
        )


def share_a_machine(first: Tree, second: Tree) -> bool:
    """Two names can lead to one kernel, as network namespaces and ssh aliases do."""
    return first.text(_BOOT_ID) == second.text(_BOOT_ID)


def _of_role(setting: str | None, role: str) -> str | None:
    """One value serves both peers; two are the client's and the server's."""
    return setting.split(",")[0 if role == "client" else -1] if setting else None


def place_peers(nodes: list[Node], settings: Settings) -> dict[str, Station]:
    """`nodes` has one node for both peers, or the client's and the server's."""
    by_node = {node: node.read_tree(PATTERNS) for node in nodes}
    ends = [nodes[0], nodes[-1]]
    trees = [by_node[node] for node in ends]
    chosen = cpus.parse_choice(settings.cpus, trees) if settings.cpus else None
    shared = share_a_machine(*trees)
    stations: dict[str, Station] = {}
    for index, (role, node, tree) in enumerate(zip(ROLES, ends, trees, strict=True)):
        device, port, address = (
            _of_role(value, role) for value in (settings.device, settings.port, settings.address)
        )
        with located(node.name):
            found = nic.choose_port(tree, device, int(port) if port else None, address)
        ranked = cpus.best_first(tree, nic.near_cpus(tree, found))
        # On one machine the peers take turns: the best CPU, the second best, and so on.
        mine = (ranked[index::2] if shared else ranked) or ranked
        own, helpers = (chosen[index], []) if chosen else (mine[:1], mine[1:2])
        stations[role] = Station(role, node, tree, found, address, own, helpers)
    return stations
