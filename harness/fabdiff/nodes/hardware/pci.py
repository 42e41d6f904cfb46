"""Where a card sits on the bus, from sysfs."""

import re

from fabdiff.model.hosts import Card, Link
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

DEVICES = "/sys/bus/pci/devices"
AER_FILES = ("aer_dev_correctable", "aer_dev_nonfatal", "aer_dev_fatal")
_AER_SERVICE = "pcie002"
_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


def hops(path: str) -> list[str]:
    """List the sysfs directory of each device from the root port down to the card."""
    parts = path.split("/")
    return ["/".join(parts[: i + 1]) for i, part in enumerate(parts) if _ADDRESS.fullmatch(part)]


def patterns(path: str) -> list[str]:
    names = ("current_link_speed", "current_link_width", "numa_node", "local_cpulist", *AER_FILES)
    chain = hops(path)
    ends = [f"{chain[0]}/*:{_AER_SERVICE}", f"{chain[-1]}/msi_irqs/*"] if chain else []
    return [*(f"{hop}/{name}" for hop in chain for name in names), *ends]


def kernel_hears_of_errors(sysfs: SysfsSnapshot, path: str) -> bool:
    """A root port has the AER service only if the firmware left its errors to the kernel."""
    return any(sysfs.glob(f"{root}/*:{_AER_SERVICE}") for root in hops(path)[:1])


def _link(sysfs: SysfsSnapshot, hop: str) -> Link | None:
    """Read a hop's PCIe link. sysfs gives speeds as "16.0 GT/s PCIe", "8 GT/s" or "Unknown"."""
    speed = re.match(r"[0-9]{1,4}(\.[0-9]{1,4})?", sysfs.text(f"{hop}/current_link_speed") or "")
    width = sysfs.number(f"{hop}/current_link_width")
    return Link(float(speed[0]), width) if speed and float(speed[0]) and width else None


def describe(sysfs: SysfsSnapshot, path: str) -> Card | None:
    """Describe a card, or return None for a device that is on no PCI bus, such as Soft-RoCE."""
    chain = hops(path)
    root = re.search(r"/pci([0-9a-f]{4,}:[0-9a-f]{2})/", path)
    if not root or not chain:
        return None
    links = filter(None, (_link(sysfs, hop) for hop in chain))
    return Card(
        root_bus=root[1],
        path=[hop.rpartition("/")[2] for hop in chain],
        link=min(links, key=lambda link: link.bytes_per_second, default=None),
        numa_node=sysfs.number(f"{chain[-1]}/numa_node"),
    )


def shared_by(nic: Card, other: Card, *, same_socket: bool) -> list[str]:
    """List the parts of the bus that two cards share, the closest first."""
    # The root port is the first hop. A second one in common is a switch's upstream port.
    common = sum(a == b for a, b in zip(nic.path[:-1], other.path[:-1], strict=False))
    found = {
        "switch": common >= 2,
        "root port": common >= 1,
        "root complex": nic.root_bus == other.root_bus,
        "socket": same_socket or nic.root_bus == other.root_bus,
    }
    return [what for what, is_shared in found.items() if is_shared]
