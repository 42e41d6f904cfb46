"""A connected pair of nodes, with every version ready on them."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.drivers.native import profile
from fabdiff.drivers.native.deploy import Deployment, deploy
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host
from fabdiff.model.run import Setup
from fabdiff.model.settings import Settings
from fabdiff.model.trial import Kind
from fabdiff.nodes.agent import Node, NodeCommand
from fabdiff.nodes.hardware import cpus
from fabdiff.nodes.launchers.launcher import Site
from fabdiff.nodes.meters import Meters
from fabdiff.nodes.node_lock import lock_machines
from fabdiff.nodes.placement import place_peers, share_a_machine
from fabdiff.versions import benchmark, staging
from fabdiff.versions.registry import Version


class Testbed:
    def __init__(self, site: Site, nodes: list[Node], settings: Settings) -> None:
        self.site = site
        self.nodes = nodes
        self.stations = place_peers(nodes, settings)
        self.one_machine = share_a_machine(*(station.tree for station in self.stations.values()))
        self.control_address = settings.control_address or site.control_address(nodes[-1])
        self._deployments: dict[tuple[Node, str], Deployment] = {}
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Take up other meters and times. Where the peers run stays as it is."""
        self.settings = settings
        client = Meters(self.stations["client"], settings, None)
        server = Meters(self.stations["server"], settings, client if self.one_machine else None)
        self._meters = {"client": client, "server": server}
        if settings.neighbour and not (client.neighbour or server.neighbour):
            raise UsageError(
                f"--neighbour {settings.neighbour}: there is no such card. See `lspci -D`."
            )

    @property
    def alongside_node(self) -> Node:
        """The server's, unless only the client's has the neighbour."""
        client, server = self.stations.values()
        return client.node if client.neighbour_path and not server.neighbour_path else server.node

    def add(self, version: Version) -> None:
        version = msgspec.structs.replace(version, env={**self.site.variables, **version.env})
        for node in self.nodes:
            there = version, str(benchmark.benchmark(version))
            if self.site.copies_files:
                there = staging.stage(node, version)
            self._deployments[node, version.name] = deploy(node, *there)

    def deployment(self, role: str, version_name: str) -> Deployment:
        return self._deployments[self.stations[role].node, version_name]

    def options(self, role: str, cell: Cell, kind: Kind) -> list[str]:
        """The benchmark's options that depend on where the peer runs."""
        chosen = bool(self.settings.device or self.settings.port)
        meeting = "--connect=-" if role == "client" else f"--listen={self.control_address}:0"
        return [
            meeting,
            *self.stations[role].options(cell, device_chosen=chosen),
            *self._meters[role].options(kind, uses_nic=cell.uses_verbs or chosen),
        ]

    def refusal(self, cell: Cell) -> str | None:
        """Why a cell cannot run here, where the peers would find that out only by hanging."""
        if cell.values["provider"] == "shm" and not self.one_machine:
            return "provider shm needs both peers on one node"
        return None

    def hosts(self) -> list[Host]:
        hosts: dict[str, Host] = {}
        for role, station in self.stations.items():
            host = hosts.setdefault("both" if self.one_machine else role, station.host())
            host.peer_cpus[role] = cpus.format_list(station.cpus)
            host.peer_watches[role] = self._meters[role].watch
            host.neighbour = host.neighbour or self._meters[role].neighbour
            if station.nic:
                host.peer_nics[role] = station.nic
        return list(hosts.values())

    def setup_of(self, version: Version) -> Setup:
        description = self.deployment("client", version.name).description
        return Setup(
            version=version,
            compiler=benchmark.compiler()[1],
            libibverbs=description.library.libibverbs,
            parameters=description.parameters or {},
        )


@contextmanager
def open_testbeds(
    site: Site, versions: Sequence[Version], settings: Settings, most: int | None = None
) -> Iterator[tuple[list[Testbed], float]]:
    """One for each pair of nodes, and the seconds spent queueing for them."""
    for version in versions:
        benchmark.benchmark(version)  # A missing compiler should not cost a boot or a login.
    with ExitStack() as stack:

        def connect(commands: list[NodeCommand]) -> list[Node]:
            nodes = [stack.enter_context(Node(command)) for command in commands]
            for node in nodes:
                node.await_agent()
            return nodes

        queued = lock_machines(connect([site.runs_on()]), settings.queue) if site.runs_on else 0
        began = time.monotonic()
        commands = stack.enter_context(site.commands())
        queued += time.monotonic() - began
        pairs = min(len(commands) // 2, most or len(commands))
        nodes = connect(commands[: max(1, 2 * pairs)])
        queued += 0 if site.runs_on else lock_machines(nodes, settings.queue)
        for node in nodes if settings.profile else ():
            profile.check(node)
        testbeds = [Testbed(site, nodes[i : i + 2], settings) for i in range(0, len(nodes), 2)]
        for testbed, version in itertools.product(testbeds, versions):
            testbed.add(version)
        yield testbeds, queued
