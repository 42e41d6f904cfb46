"""Finding the nodes on which a program ran."""

from collections.abc import Sequence

from fabdiff.drivers.program.witnesses import Report
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot
from fabdiff.nodes.placement import BOOT_ID, machine_of

_NAME = "/proc/sys/kernel/hostname"
PATTERNS = (_NAME, BOOT_ID)


def used_and_spare(nodes: Sequence[SysfsSnapshot], pattern: str) -> tuple[list[str], list[str]]:
    """Name the nodes that have the file of a witness with an endpoint, and the other nodes.

    The file's place decides, since cloned machines share a name and a container has its own.
    Nodes of one machine all show the file, and then its host's name decides.
    """
    names = {node.text(_NAME) or "" for node in nodes}
    was_used = {}
    for node in nodes:
        name = node.text(_NAME) or ""
        reports = (Report(node.content(path)) for path in node.glob(pattern))
        hosts = {one.text("host") for one in reports if one.text("endpoint")}
        was_used[name, machine_of(node)] = bool(hosts - (names - {name}))
    return (
        [name for (name, _), is_so in was_used.items() if is_so],
        [name for (name, _), is_so in was_used.items() if not is_so],
    )
