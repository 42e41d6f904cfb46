"""Keeping two runs, of any users, from measuring on one machine at once."""

import logging
import time
from collections.abc import Sequence

from fabdiff.base.errors import FabdiffError
from fabdiff.base.text import last_lines
from fabdiff.base.units import format_rough_time
from fabdiff.nodes.agent import Node, wait_until
from fabdiff.nodes.placement import BOOT_ID

_QUIETLY_SECONDS = 1


def _lock(node: Node, patience: float) -> None:
    """Lock a node through a child of its agent, so that the lock ends with the connection."""
    holder = node.spawn(["/proc/self/exe", "--lock"])

    def answered() -> bool:
        return holder.done or bool(holder.output)

    if not wait_until([node], answered, _QUIETLY_SECONDS):
        logging.getLogger("fabdiff").warning(
            "waiting for another fabdiff to finish on %s, for up to %s (--queue)",
            node.name,
            format_rough_time(patience),
        )
        if not wait_until([node], answered, patience):
            raise FabdiffError(
                f"another fabdiff was still measuring on {node.name} after "
                f"{format_rough_time(patience)}. Try later, or a longer --queue."
            )
    if holder.done:
        raise FabdiffError(f"cannot lock {node.name}: {last_lines(holder.errors)}")


def lock_machines(nodes: Sequence[Node], patience: float) -> float:
    """Lock each machine once, in a fixed order against deadlock. Return the seconds waited."""
    began = time.monotonic()
    machines = {node.read_files([BOOT_ID]).text(BOOT_ID) or node.name: node for node in nodes}
    for _, node in sorted(machines.items()):
        _lock(node, patience)
    return time.monotonic() - began
