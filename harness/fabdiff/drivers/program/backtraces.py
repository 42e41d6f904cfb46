"""The stacks of a program's processes. The witness of each keeps them in a file."""

import time
from collections import Counter
from collections.abc import Sequence

from fabdiff.drivers.native.backtraces import Dump, is_complete
from fabdiff.drivers.program.witnesses import Report
from fabdiff.nodes.agent import Node, wait_until
from fabdiff.nodes.testbed import Testbed

_ANSWER_SECONDS, _POLL_SECONDS = 2, 0.02


def _files(node: Node, pattern: str) -> dict[str, bytes]:
    found = node.read_files([pattern])
    contents = {path.rpartition("/")[2]: found.content(path) for path in found.glob(pattern)}
    return {name: content for name, content in contents.items() if content}


def _have_answered(node: Node, directory: str) -> bool:
    running = [
        c for c in _files(node, f"{directory}/process-*").values() if not Report(c).has_ended
    ]
    return sum(map(is_complete, _files(node, f"{directory}/stack-*").values())) >= len(running)


def ask_for(testbed: Testbed, directory: str) -> None:
    """Have each process that still runs write its stacks, and wait a little for that."""
    nodes, deadline = testbed.nodes, time.monotonic() + _ANSWER_SECONDS * testbed.launcher.slowness
    for node in nodes:
        node.run([node.agent_path, "--ask-witnessed", directory])
    while not all(_have_answered(n, directory) for n in nodes) and time.monotonic() < deadline:
        wait_until(nodes, lambda: False, _POLL_SECONDS)


def dumps_in(nodes: Sequence[Node], directory: str, first_role: str) -> list[Dump]:
    """Read the files, which are named stack-ROLE-RANK-HOST-PID. Only an MPI's rank has a RANK."""
    # Two nodes may be one machine, which then gives the same files twice.
    files = {k: (n, text) for n in nodes for k, text in _files(n, f"{directory}/stack-*").items()}
    dumps, seen = [], Counter[str]()
    for file in sorted(files, key=lambda file: (not file.startswith(f"stack-{first_role}"), file)):
        role, _, rest = file.removeprefix("stack-").partition("-")
        name = f"rank {rank}" if (rank := rest.partition("-")[0]).isdecimal() else role
        seen[name] += 1
        dumps.append(
            Dump(f"{name}, process {seen[name]}" if seen[name] > 1 else name, *files[file])
        )
    return dumps
