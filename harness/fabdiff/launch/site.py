"""Where a run's peers live. A launcher only says how to start an agent on each node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fabdiff.launch.node import Node, NodeCommand


@dataclass(frozen=True)
class Site:
    # One node for both peers, or the client's and then the server's. Called only for a real run.
    commands: Callable[[], list[NodeCommand]]
    control_address: Callable[[Node], str] = lambda node: "127.0.0.1"
    emulated: bool = False
    slowness: float = 1  # stretches timeouts and default windows
    trial_overhead: float = 0.12  # typical seconds to start, connect and close; for estimates
    variables: Mapping[str, str] = field(default_factory=dict)  # for all versions alike
    copies_files: bool = False  # whether a node may lack this machine's file system
