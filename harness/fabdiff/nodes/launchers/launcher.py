"""Where a run's peers live. A launcher only says how to start an agent on each node."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from fabdiff.nodes.agent import Node, NodeCommand
from fabdiff.versions import benchmark


@dataclass(frozen=True)
class Site:
    # One node for both peers, or each pair's client and server. Entered only for a real run.
    commands: Callable[[], AbstractContextManager[list[NodeCommand]]]
    control_address: Callable[[Node], str] = lambda node: "127.0.0.1"
    emulated: bool = False
    slowness: float = 1  # stretches timeouts and default windows
    trial_overhead: float = 0.12  # typical seconds to start, connect and close; for estimates
    variables: Mapping[str, str] = field(default_factory=dict)  # for all versions alike
    copies_files: bool = False  # whether a node may lack this machine's file system
    renewable: bool = False  # whether lost nodes can be replaced by asking again
    runs_on: Callable[[], NodeCommand] | None = None  # the real machine, if the nodes are virtual


def this_machine() -> NodeCommand:
    return NodeCommand("this machine", [str(benchmark.agent())])
