"""Where a run's ranks live. A launcher only says how to start an agent on each node."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from fabdiff.nodes.agent import Node, NodeCommand


@dataclass(frozen=True)
class Launcher:
    # Given the most ranks of any trial, `commands` gives the client's node, the server's, and any
    # others. Its context is entered only for a real run.
    commands: Callable[[int], AbstractContextManager[list[NodeCommand]]]
    control_address: Callable[[Node], str] = lambda node: "127.0.0.1"
    # This may adjust the nodes' environments, once all agents have answered.
    prepare: Callable[[list[Node]], None] = lambda nodes: None
    emulated: bool = False
    slowness: float = 1  # stretches timeouts and default windows
    trial_overhead: float = 0.12  # typical seconds to start, connect and close two ranks
    variables: Mapping[str, str] = field(default_factory=dict)  # for all versions alike
    copies_files: bool = False  # whether a node may lack this machine's file system
    renewable: bool = False  # whether lost nodes can be replaced by asking again
    runs_on: Callable[[], NodeCommand] | None = None  # the real machine, if the nodes are virtual
