"""A node's RDMA ports, as sysfs describes them, and the choice of one."""

import ipaddress
from contextlib import suppress

from fabdiff.base.errors import UsageError, choose
from fabdiff.model.hosts import Nic
from fabdiff.nodes.hardware import cpus, pci
from fabdiff.nodes.hardware.sysfs import Tree

DEVICES = "/sys/class/infiniband"
PATTERNS = (
    *(
        f"{DEVICES}/*/{name}"
        for name in (
            "fw_ver",
            "device",
            "device/numa_node",
            "device/local_cpulist",
            "device/net/*/dev_port",
            "ports/*/state",
            "ports/*/link_layer",
            "ports/*/rate",
            "ports/*/counters/*",
            "ports/*/hw_counters/*",
            "ports/*/gids/*",
            "ports/*/gid_attrs/ndevs/*",
        )
    ),
    "/sys/class/net/*/mtu",
)


def _gids(tree: Tree, port: str) -> list[tuple[ipaddress.IPv6Address, str | None]]:
    """Each GID in use with its interface; IPv4 ones first, since rdma_cm would pick those."""
    found = []
    for path in tree.glob(f"{port}/gids/*"):
        with suppress(ValueError):
            gid, index = ipaddress.IPv6Address(tree.text(path) or ""), int(path.rpartition("/")[2])
            if int(gid) % 2**64:
                found.append(
                    (not gid.ipv4_mapped, index, gid, tree.text(f"{port}/gid_attrs/ndevs/{index}"))
                )
    return [(gid, interface) for _, _, gid, interface in sorted(found)]


def _ipoib_interface(tree: Tree, device: str, port: int) -> str | None:
    paths = sorted(tree.glob(f"{DEVICES}/{device}/device/net/*/dev_port"))
    return next((p.split("/")[-2] for p in paths if tree.number(p) == port - 1), None)


def _describe(tree: Tree, device: str, port: int, address: str | None) -> tuple[Nic, bool]:
    """The port, and whether it has this address or interface."""
    base = f"{DEVICES}/{device}"
    here = f"{base}/ports/{port}"
    gids = _gids(tree, here)
    named = [
        (g, name) for g, name in gids if address and address in (name, str(g.ipv4_mapped or g))
    ]
    gid, interface = next(iter(named or gids), (None, None))
    interface = interface or _ipoib_interface(tree, device, port)
    nic = Nic(
        device=device,
        port=port,
        state=(tree.text(f"{here}/state") or "unknown").rpartition(" ")[2],
        link_layer=tree.text(f"{here}/link_layer"),
        rate=tree.text(f"{here}/rate"),
        interface=interface,
        mtu=tree.number(f"/sys/class/net/{interface}/mtu"),
        gid=gid.exploded if gid else None,
        firmware=tree.text(f"{base}/fw_ver"),
        numa_node=tree.number(f"{base}/device/numa_node"),
        card=pci.describe(tree, tree.real(f"{base}/device") or ""),
    )
    return nic, bool(named) or (address is not None and address == interface)


def _port_numbers(tree: Tree) -> list[tuple[str, int]]:
    parts = [path.split("/") for path in tree.glob(f"{DEVICES}/*/ports/*/state")]
    return sorted((part[-4], int(part[-2])) for part in parts if part[-2].isdigit())


def all_ports(tree: Tree) -> list[Nic]:
    return [_describe(tree, device, port, None)[0] for device, port in _port_numbers(tree)]


def choose_port(
    tree: Tree, device: str | None, port: int | None, address: str | None
) -> Nic | None:
    """The port that was asked for, or the first active one. None if that cannot be told."""
    numbers = _port_numbers(tree)
    if device and not numbers:
        raise UsageError(f"there is no RDMA device here, so leave out --device {device}.")
    if device:
        device = choose("device", device, dict.fromkeys(name for name, _ in numbers))
    fitting = [(d, p) for d, p in numbers if device in (None, d) and port in (None, p)]
    if port and not fitting:
        raise UsageError(f"{device or 'this node'} has no RDMA port {port}. Ports count from 1.")
    described = [_describe(tree, d, p, address) for d, p in fitting]
    active = [nic for nic, _ in described if nic.state == "ACTIVE"]
    if (device or port) and not active:
        nic = described[0][0]
        raise UsageError(
            f"{nic.device} port {nic.port} is {nic.state}. Bring it up, or choose another."
        )
    if with_address := [nic for nic, has_address in described if has_address]:
        return with_address[0]
    # An IPoIB address is not in sysfs, so among several ports its owner is unknown.
    if address and len(active) > 1:
        return None
    return min(active, key=lambda nic: nic.interface is None, default=None)


def near_cpus(tree: Tree, nic: Nic | None) -> list[int]:
    listed = tree.text(f"{DEVICES}/{nic.device}/device/local_cpulist") if nic else None
    return cpus.as_listed(listed)
