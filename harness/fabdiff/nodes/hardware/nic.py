"""A node's RDMA ports, as sysfs describes them, and the choice of one."""

import ipaddress
from contextlib import suppress

from fabdiff.base.errors import UsageError, choose
from fabdiff.model.hosts import Nic
from fabdiff.nodes.hardware import cpus, pci
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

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


def _gids(sysfs: SysfsSnapshot, port: str) -> list[tuple[ipaddress.IPv6Address, str | None]]:
    """List the GIDs in use with their interfaces; IPv4 first, since rdma_cm would pick those."""
    found = []
    for path in sysfs.glob(f"{port}/gids/*"):
        with suppress(ValueError):
            gid, index = ipaddress.IPv6Address(sysfs.text(path) or ""), int(path.rpartition("/")[2])
            if int(gid) % 2**64:
                found.append(
                    (not gid.ipv4_mapped, index, gid, sysfs.text(f"{port}/gid_attrs/ndevs/{index}"))
                )
    return [(gid, interface) for _, _, gid, interface in sorted(found)]


def _ipoib_interface(sysfs: SysfsSnapshot, device: str, port: int) -> str | None:
    paths = sorted(sysfs.glob(f"{DEVICES}/{device}/device/net/*/dev_port"))
    return next((p.split("/")[-2] for p in paths if sysfs.number(p) == port - 1), None)


def _describe(
    sysfs: SysfsSnapshot, device: str, port: int, address: str | None
) -> tuple[Nic, bool]:
    """Describe a port, and say whether it has this address or interface."""
    base = f"{DEVICES}/{device}"
    here = f"{base}/ports/{port}"
    gids = _gids(sysfs, here)
    named = [
        (g, name) for g, name in gids if address and address in (name, str(g.ipv4_mapped or g))
    ]
    gid, interface = next(iter(named or gids), (None, None))
    interface = interface or _ipoib_interface(sysfs, device, port)
    nic = Nic(
        device=device,
        port=port,
        state=(sysfs.text(f"{here}/state") or "unknown").rpartition(" ")[2],
        link_layer=sysfs.text(f"{here}/link_layer"),
        rate=sysfs.text(f"{here}/rate"),
        interface=interface,
        mtu=sysfs.number(f"/sys/class/net/{interface}/mtu"),
        gid=gid.exploded if gid else None,
        firmware=sysfs.text(f"{base}/fw_ver"),
        numa_node=sysfs.number(f"{base}/device/numa_node"),
        card=pci.describe(sysfs, sysfs.real(f"{base}/device") or ""),
    )
    return nic, bool(named) or (address is not None and address == interface)


def _port_numbers(sysfs: SysfsSnapshot) -> list[tuple[str, int]]:
    parts = [path.split("/") for path in sysfs.glob(f"{DEVICES}/*/ports/*/state")]
    return sorted((part[-4], int(part[-2])) for part in parts if part[-2].isdigit())


def all_ports(sysfs: SysfsSnapshot) -> list[Nic]:
    return [_describe(sysfs, device, port, None)[0] for device, port in _port_numbers(sysfs)]


def choose_port(
    sysfs: SysfsSnapshot, device: str | None, port: int | None, address: str | None
) -> Nic | None:
    """Return the port that was asked for, or the first active one, or None if that is unclear."""
    numbers = _port_numbers(sysfs)
    if device and not numbers:
        raise UsageError(f"there is no RDMA device here, so leave out --device {device}.")
    if device:
        device = choose("device", device, dict.fromkeys(name for name, _ in numbers))
    fitting = [(d, p) for d, p in numbers if device in (None, d) and port in (None, p)]
    if port and not fitting:
        raise UsageError(f"{device or 'this node'} has no RDMA port {port}. Ports count from 1.")
    described = [_describe(sysfs, d, p, address) for d, p in fitting]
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


def near_cpus(sysfs: SysfsSnapshot, nic: Nic | None) -> list[int]:
    listed = sysfs.text(f"{DEVICES}/{nic.device}/device/local_cpulist") if nic else None
    return cpus.as_listed(listed)
