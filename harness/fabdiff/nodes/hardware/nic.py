"""A node's RDMA and Slingshot ports, as sysfs describes them, and the choice of one."""

import ipaddress
import re
from contextlib import suppress

import msgspec

from fabdiff.base.errors import UsageError, choose
from fabdiff.model.hosts import Nic
from fabdiff.nodes.hardware import cpus, pci
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

DEVICES = "/sys/class/infiniband"
_SLINGSHOT_DEVICES, _SLINGSHOT = "/sys/class/cxi", "Slingshot"
_ROUTES, _IPV6_ADDRESSES = "/proc/net/route", "/proc/net/if_inet6"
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
    *(
        f"{_SLINGSHOT_DEVICES}/*/device{name}"
        for name in ("", "/numa_node", "/local_cpulist", "/net/*/operstate", "/net/*/speed")
    ),
    "/sys/class/net/*/mtu",
    _ROUTES,
    _IPV6_ADDRESSES,
)


def device_link(nic: Nic) -> str:
    return f"{_SLINGSHOT_DEVICES if nic.link_layer == _SLINGSHOT else DEVICES}/{nic.device}/device"


def all_device_links(sysfs: SysfsSnapshot) -> list[str]:
    return [*sysfs.glob(f"{DEVICES}/*/device"), *sysfs.glob(f"{_SLINGSHOT_DEVICES}/*/device")]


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


def _describe_slingshot(sysfs: SysfsSnapshot, link: str, address: str | None) -> tuple[Nic, bool]:
    """A Slingshot card has one port, whose state and rate are its Ethernet interface's."""
    net = next((path.rpartition("/")[0] for path in sysfs.glob(f"{link}/net/*/operstate")), "")
    interface, megabits = net.rpartition("/")[2] or None, sysfs.number(f"{net}/speed")
    nic = Nic(
        device=link.split("/")[-2],
        port=1,
        state="DOWN" if sysfs.text(f"{net}/operstate") == "down" else "ACTIVE",
        link_layer=_SLINGSHOT,
        rate=f"{megabits / 1000:g} Gb/sec" if megabits else None,
        interface=interface,
        mtu=sysfs.number(f"/sys/class/net/{interface}/mtu"),
        numa_node=sysfs.number(f"{link}/numa_node"),
        card=pci.describe(sysfs, sysfs.real(link) or ""),
    )
    return nic, address is not None and address in (interface, nic.device)


def _in_natural_order(nic: Nic) -> tuple[str, int]:
    """Sort mlx5_2 before mlx5_10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(8), nic.device), nic.port


def _described(sysfs: SysfsSnapshot, address: str | None) -> list[tuple[Nic, bool]]:
    parts = [path.split("/") for path in sysfs.glob(f"{DEVICES}/*/ports/*/state")]
    found = [
        _describe(sysfs, part[-4], int(part[-2]), address) for part in parts if part[-2].isdigit()
    ]
    links = sysfs.glob(f"{_SLINGSHOT_DEVICES}/*/device")
    found += [_describe_slingshot(sysfs, link, address) for link in links]
    return sorted(found, key=lambda one: _in_natural_order(one[0]))


def all_ports(sysfs: SysfsSnapshot) -> list[Nic]:
    return [nic for nic, _ in _described(sysfs, None)]


def has_ip_address(sysfs: SysfsSnapshot, nic: Nic) -> bool:
    """Say whether rdma_cm could reach the port. A link-local address does not count."""
    if not nic.interface:
        return False
    if nic.link_layer == "Ethernet":  # RoCE has a GID for each of the interface's addresses.
        return not (nic.gid or "fe80").startswith("fe80")
    name = re.escape(nic.interface)
    has_route = re.search(rf"^{name}\s", sysfs.text(_ROUTES) or "", re.MULTILINE)
    # The fourth column is the scope, and 00 is global.
    is_global = re.search(rf"^(\w+ ){{3}}00 \w+ +{name}$", sysfs.text(_IPV6_ADDRESSES) or "", re.M)
    return bool(has_route or is_global)


def _best(sysfs: SysfsSnapshot, active: list[Nic], *, needs_ip: bool) -> Nic:
    def rank(nic: Nic) -> tuple[bool, float, bool]:
        lacks_ip = needs_ip and not has_ip_address(sysfs, nic)
        return lacks_ip, -(nic.gigabits or 0), nic.interface is None

    best = min(active, key=rank)
    return msgspec.structs.replace(best, passed_over=[n.label for n in active if n is not best])


def choose_port(
    sysfs: SysfsSnapshot,
    device: str | None,
    port: int | None,
    address: str | None,
    *,
    needs_ip: bool = True,
) -> Nic | None:
    """Return the port that was asked for, or the best active one, or None if that is unclear."""
    ports = _described(sysfs, address)
    if device and not ports:
        raise UsageError(f"there is no RDMA device here, so leave out --device {device}.")
    if device:
        device = choose("device", device, dict.fromkeys(nic.device for nic, _ in ports))
    described = [
        one for one in ports if device in (None, one[0].device) and port in (None, one[0].port)
    ]
    if port and not described:
        raise UsageError(f"{device or 'this node'} has no RDMA port {port}. Ports count from 1.")
    active = [nic for nic, _ in described if nic.state == "ACTIVE"]
    if (device or port) and not active:
        nic = described[0][0]
        raise UsageError(
            f"{nic.device} port {nic.port} is {nic.state}. Bring it up, or choose another."
        )
    if with_address := [nic for nic, has_address in described if has_address]:
        return with_address[0]
    # An IPoIB address is not in sysfs, so among several ports its owner is unknown.
    if not active or (address and len(active) > 1):
        return None
    return _best(sysfs, active, needs_ip=needs_ip)


def near_cpus(sysfs: SysfsSnapshot, nic: Nic | None) -> list[int]:
    return cpus.as_listed(sysfs.text(f"{device_link(nic)}/local_cpulist") if nic else None)
