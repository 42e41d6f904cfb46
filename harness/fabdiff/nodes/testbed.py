"""A testbed is the connected nodes of one trial, with a place and meters for each rank."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from fabdiff.base.errors import UsageError
from fabdiff.model.hosts import Host
from fabdiff.model.testbed import TestbedSpec
from fabdiff.model.trial import SERVER
from fabdiff.nodes.agent import Node, NodeCommand
from fabdiff.nodes.control_address import resolve_control_address
from fabdiff.nodes.hardware import cpus
from fabdiff.nodes.launchers.launcher import Launcher
from fabdiff.nodes.meters import Meters
from fabdiff.nodes.node_lock import lock_machines
from fabdiff.nodes.placement import machine_of, place_ranks


class Testbed:
    def __init__(
        self, launcher: Launcher, nodes: list[Node], spec: TestbedSpec, ranks: int
    ) -> None:
        self.launcher = launcher
        self.nodes = nodes
        self.placements = place_ranks(nodes, spec, ranks)
        self.control_address = self._control_address(spec)
        self.configure(spec)

    def _control_address(self, spec: TestbedSpec) -> str:
        server = self.placements[SERVER]
        clients = [place for place in self.placements.values() if place is not server]
        name = spec.control_address or self.launcher.control_address(server.node)
        try:
            return resolve_control_address(name, server, clients)
        except UsageError:
            if not spec.has_built_in_cells:  # A program such as mpirun may never use it.
                return name
            raise

    def _by_machine(self, ranks: Iterable[str]) -> list[list[str]]:
        machines: dict[str | None, list[str]] = {}
        for rank in ranks:
            machines.setdefault(machine_of(self.placements[rank].sysfs), []).append(rank)
        return list(machines.values())

    def is_one_machine(self, ranks: Iterable[str]) -> bool:
        return len(self._by_machine(ranks)) == 1

    def configure(self, spec: TestbedSpec) -> None:
        """Apply new meters and times, without moving the ranks."""
        self.spec = spec
        self.meters: dict[str, Meters] = {}
        for ranks in self._by_machine(self.placements):
            for index, rank in enumerate(ranks):
                earlier = [self.meters[other] for other in ranks[:index]]
                self.meters[rank] = Meters(self.placements[rank], spec, earlier)
        if spec.neighbour and not any(meters.neighbour for meters in self.meters.values()):
            raise UsageError(
                f"--neighbour {spec.neighbour}: there is no such card. See `lspci -D`."
            )

    @property
    def alongside_node(self) -> Node:
        """Return the node for the user's check: the server's, unless another has the neighbour."""
        server = self.placements[SERVER]
        places = (server, *self.placements.values())
        return next((place for place in places if place.neighbour_path), server).node

    def _host(self, ranks: list[str]) -> Host:
        host = self.placements[ranks[0]].host()
        if len(self.placements) > 2:
            host.reached_as = ",".join(dict.fromkeys(self.placements[r].node.name for r in ranks))
        for rank in ranks:
            placement, meters = self.placements[rank], self.meters[rank]
            host.peer_cpus[rank] = cpus.format_list(placement.cpus)
            host.peer_watches[rank] = meters.watch
            host.neighbour = host.neighbour or meters.neighbour
            if placement.nic:
                host.peer_nics[rank] = placement.nic
        return host

    def hosts(self) -> list[Host]:
        return [self._host(ranks) for ranks in self._by_machine(self.placements)]


@contextmanager
def open_testbeds(
    launcher: Launcher, spec: TestbedSpec, ranks: int, most: int, *, whole: bool = False
) -> Iterator[tuple[list[Testbed], float]]:
    """Give up to `most` testbeds for trials of so many ranks, and the seconds spent queueing.

    With `whole` there is one, of all nodes, since a user's own launcher may use any of them.
    """
    with ExitStack() as stack:

        def connect(commands: list[NodeCommand]) -> list[Node]:
            nodes = [stack.enter_context(Node(command)) for command in commands]
            for node in nodes:
                node.await_agent()
            return nodes

        def lock(nodes: list[Node]) -> float:
            return lock_machines(nodes, spec.queue) if spec.measures else 0

        real_machine = launcher.runs_on
        queued = lock(connect([real_machine()])) if real_machine else 0
        began = time.monotonic()
        commands = stack.enter_context(launcher.commands(ranks))
        queued += time.monotonic() - began
        width = len(commands) if whole else min(len(commands), ranks)
        nodes = connect(commands[: width * min(len(commands) // width, most)])
        launcher.prepare(nodes)
        queued += 0 if real_machine else lock(nodes)
        groups = (nodes[first : first + width] for first in range(0, len(nodes), width))
        yield [Testbed(launcher, group, spec, ranks) for group in groups], queued
