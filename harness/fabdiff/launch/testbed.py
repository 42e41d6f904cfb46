"""The connected nodes of a run, with every version ready on them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from fabdiff.launch import cpus
from fabdiff.launch.deploy import Deployment, deploy
from fabdiff.launch.node import Node
from fabdiff.launch.site import Site
from fabdiff.launch.tree import Tree
from fabdiff.matrix.cells import Cell
from fabdiff.matrix.settings import Settings
from fabdiff.store.header import Host, Setup
from fabdiff.versions import build
from fabdiff.versions.registry import Version

ROLES = ("client", "server")
_GOVERNOR = "/sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor"
_PATTERNS = (
    *cpus.PATTERNS,
    "/proc/cpuinfo",
    "/proc/sys/kernel/hostname",
    "/proc/sys/kernel/osrelease",
    _GOVERNOR.format("[0-9]*"),
)


@dataclass
class Station:
    """One node, and what is known of it."""

    node: Node
    tree: Tree
    deployments: dict[str, Deployment]


class Testbed:
    def __init__(self, site: Site, stations: list[Station], settings: Settings) -> None:
        self.site = site
        self.settings = settings
        self.nodes = [station.node for station in stations]
        self.stations = dict(zip(ROLES, (stations[0], stations[-1]), strict=True))
        self.control_address = site.control_address(stations[-1].node)
        trees = [station.tree for station in self.stations.values()]
        self._chosen_cpus = cpus.parse_choice(settings.cpus, trees) if settings.cpus else None
        self._ranked_cpus = [cpus.best_first(tree) for tree in trees]

    def cpus_of(self, role: str, wanted: int = 1) -> list[int]:
        index = ROLES.index(role)
        if self._chosen_cpus:
            return self._chosen_cpus[index]
        if len(self.nodes) == 1:
            return cpus.share_out(self._ranked_cpus[0], 2, wanted)[index]
        return cpus.share_out(self._ranked_cpus[index], 1, wanted)[0]

    def placement(self, role: str, cell: Cell) -> list[str]:
        """The benchmark's options that depend on the node."""
        # The sockets provider moves data on a thread of its own.
        wanted = 2 if cell.values["provider"] == "sockets" else 1
        return [f"--cpus={cpus.format_list(self.cpus_of(role, wanted))}"]

    def hosts(self) -> list[Host]:
        hosts: dict[Node, Host] = {}
        for role, station in self.stations.items():
            tree, own = station.tree, self.cpus_of(role)
            model = re.search(
                r"^(?:model name|cpu)\s*: (.+)", tree.text("/proc/cpuinfo") or "", re.M
            )
            host = Host(
                name=tree.text("/proc/sys/kernel/hostname") or station.node.name,
                kernel=tree.text("/proc/sys/kernel/osrelease"),
                cpu=model[1] if model else None,
                governor=tree.text(_GOVERNOR.format(own[0])),
            )
            hosts.setdefault(station.node, host).peer_cpus[role] = cpus.format_list(own)
        return list(hosts.values())

    def setup_of(self, version: Version) -> Setup:
        description = self.stations["client"].deployments[version.name].description
        return Setup(
            version=version,
            compiler=build.compiler()[1],
            libibverbs=description.library.libibverbs,
            parameters=description.parameters or {},
        )

    def add(self, version: Version) -> None:
        for station in self.stations.values():
            if version.name not in station.deployments:
                directory = str(build.benchmark(version))
                station.deployments[version.name] = deploy(station.node, version, directory)


@contextmanager
def open_testbed(site: Site, versions: Sequence[Version], settings: Settings) -> Iterator[Testbed]:
    for version in versions:
        build.benchmark(version)  # A missing compiler should not cost a boot or a login.
    with ExitStack() as stack:
        nodes = [stack.enter_context(Node(command)) for command in site.commands()]
        for node in nodes:
            node.await_agent()
        testbed = Testbed(site, [Station(n, n.read_tree(_PATTERNS), {}) for n in nodes], settings)
        for version in versions:
            testbed.add(version)
        yield testbed
