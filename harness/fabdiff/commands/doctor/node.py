"""Checks of a node itself. They read its files through the agent, so they see what ranks do."""

import re
import time
from collections.abc import Iterator

from fabdiff.base.units import format_size
from fabdiff.commands.doctor.result import Finding, not_measured
from fabdiff.nodes.hardware import cpus, nic
from fabdiff.nodes.hardware.perf_events import PMUS, has_core_pmu
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot
from fabdiff.nodes.placement import Placement

_LIMITS = "/proc/self/limits"
_PARANOID = "/proc/sys/kernel/perf_event_paranoid"
_STAT = "/proc/stat"
PATTERNS = (_LIMITS, _PARANOID, _STAT)
_LOAD_SAMPLE_SECONDS = 0.5
_NOTICEABLE_LOAD = 0.25
_ENOUGH_LOCKED_BYTES = 2**28
_ENOUGH_DESCRIPTORS = 1024
# Capabilities, by their numbers in linux/capability.h.
_IPC_LOCK, _SYS_ADMIN, _PERFMON = 14, 21, 38


def _soft_limit(sysfs: SysfsSnapshot, name: str) -> int | None:
    """Return a soft resource limit, or None if it is unlimited."""
    found = re.search(rf"^Max {name}\s+(\d+)", sysfs.text(_LIMITS) or "", re.MULTILINE)
    return int(found[1]) if found else None


def _has(sysfs: SysfsSnapshot, capability: int) -> bool:
    found = re.search(r"CapEff:\s*([0-9a-f]+)", sysfs.text("/proc/self/status") or "")
    return bool(found and int(found[1], 16) >> capability & 1)


def _devices(sysfs: SysfsSnapshot, *, needed: bool) -> Finding:
    ports = nic.all_ports(sysfs)
    if not ports:
        fix = "use a node with a NIC and its driver loaded, or --on lab" if needed else None
        return Finding("devices", not needed, "there is no RDMA device", fix)
    listed = "; ".join(
        f"{p.device} port {p.port} is {p.state} ({p.link_layer}, {p.rate})" for p in ports
    )
    if any(port.state == "ACTIVE" for port in ports):
        return Finding("devices", True, listed)
    return Finding(
        "devices",
        False,
        listed,
        "check the cable and the interface, and on InfiniBand the subnet manager",
    )


def _port(placement: Placement, *, needs_ip: bool) -> Iterator[Finding]:
    if not (port := placement.nic):
        return
    if port.passed_over:
        others = ", ".join(port.passed_over)
        yield Finding(
            "port", True, f"{port.label} was chosen over {others}; --device names another"
        )
    text = f"{port.device}: GID {port.gid or 'none'}, interface {port.interface or 'none'}"
    # Only verbs needs an address, and it runs on InfiniBand and Ethernet ports alone.
    is_for_verbs = needs_ip and port.link_layer in ("InfiniBand", "Ethernet")
    if is_for_verbs and not nic.has_ip_address(placement.sysfs, port):
        fix = "give the port an interface with an IP address; rdma_cm connects by that"
        yield Finding("GID", False, text, fix)
    else:
        yield Finding("GID", True, text)


def _waking(placement: Placement) -> Finding:
    """These are no faults, but they set the latency of a rank that sleeps."""
    state = placement.host().deepest_idle_state
    facts = [
        f"a sleeping rank's core may enter {state[0]}, and takes {state[1]} us to wake"
        if state
        else "the kernel shows no idle states"
    ]
    if interrupt := placement.nic and placement.nic.interrupt:
        facts.append(
            f"the NIC's completion interrupt {interrupt.number} is on CPU {interrupt.cpus}"
        )
    return Finding("waking", True, "; ".join(facts))


def _locked_memory(placement: Placement, sysfs: SysfsSnapshot) -> Finding:
    limit = None if _has(sysfs, _IPC_LOCK) else _soft_limit(sysfs, "locked memory")
    text = f"peers may lock {'any amount' if limit is None else format_size(limit)}"
    if limit is None or limit >= _ENOUGH_LOCKED_BYTES or not placement.nic:
        return Finding("locked memory", True, text)
    fix = "raise the hard limit: memlock in limits.conf, or under Slurm slurmd's LimitMEMLOCK"
    return Finding("locked memory", False, text, fix)


def _descriptors(sysfs: SysfsSnapshot) -> Finding:
    limit = _soft_limit(sysfs, "open files")
    enough = limit is None or limit >= _ENOUGH_DESCRIPTORS
    fix = None if enough else f"raise `ulimit -n` to {_ENOUGH_DESCRIPTORS} or more"
    return Finding("descriptors", enough, f"peers may open {limit or 'any number'}", fix)


def _counters(sysfs: SysfsSnapshot) -> Finding:
    level = int(sysfs.text(_PARANOID) or 3)
    has_pcie = sysfs.glob(f"{PMUS}/uncore_iio*/type") or sysfs.glob(f"{PMUS}/amd_df/type")
    lacking = ["core"] * (not has_core_pmu(sysfs)) + ["PCIe"] * (not has_pcie)
    facts = [f"this node has no {' or '.join(lacking)} PMU"] if lacking else []
    if _has(sysfs, _SYS_ADMIN) or (_has(sysfs, _PERFMON) and level <= 2) or level <= 0:
        facts.append("you may count what it has" if lacking else "all perf events are allowed")
    elif has_pcie:
        facts.append(f"kernel.perf_event_paranoid is {level}, which forbids the PCIe counters")
        return Finding("counters", False, "; ".join(facts), "set it to 0, or grant CAP_PERFMON")
    else:
        facts.append(f"kernel.perf_event_paranoid is {level}")
    return Finding("counters", True, "; ".join(facts))


def _ticks(sysfs: SysfsSnapshot, cpu: int) -> tuple[int, int]:
    """Return a CPU's idle and total ticks, from the columns user to steal of proc(5)."""
    found = re.search(rf"^cpu{cpu}((?: \d+){{8}})", sysfs.text(_STAT) or "", re.MULTILINE)
    columns = [int(word) for word in found[1].split()] if found else []
    return sum(columns[3:5]), sum(columns)


def _load(placements: list[Placement], before: SysfsSnapshot) -> Finding:
    time.sleep(_LOAD_SAMPLE_SECONDS)
    after, busy = placements[0].node.read_files([_STAT]), {}
    for cpu in sorted({cpu for placement in placements for cpu in placement.cpus}):
        (idle_before, all_before), (idle, total) = _ticks(before, cpu), _ticks(after, cpu)
        if total <= all_before:
            return not_measured("load", f"{_STAT} does not count CPU {cpu}; watch it with top")
        busy[cpu] = 1 - (idle - idle_before) / (total - all_before)
    text = ", ".join(f"CPU {cpu} is {share:.0%} busy" for cpu, share in busy.items())
    if max(busy.values()) <= _NOTICEABLE_LOAD:
        return Finding("load", True, text)
    return Finding("load", False, text, "stop the other work, or choose idle CPUs with --cpus")


def _governor(placement: Placement) -> Finding:
    governor = placement.host().governor
    if governor in (None, "performance"):
        return Finding(
            "governor", True, governor or "the kernel does not scale this CPU's frequency"
        )
    return Finding(
        "governor", False, f"{governor}, which adds noise", "cpupower frequency-set -g performance"
    )


def _placement(placement: Placement) -> Finding:
    near, check = nic.near_cpus(placement.sysfs, placement.nic), "placement"
    text = f"the {placement.rank} runs on CPU {cpus.format_list(placement.cpus)}"
    if near and not set(placement.cpus) <= set(near):
        return Finding(
            check,
            False,
            f"{text}, far from the NIC",
            f"allow it one of CPUs {cpus.format_list(near)}",
        )
    return Finding(check, True, f"{text}, near the NIC" if near else text)


def check_node(
    placements: list[Placement], *, needs_rdma: bool, needs_ip: bool = True
) -> Iterator[Finding]:
    """Check one node. `placements` are the one or two ranks on it."""
    first = placements[0]
    sysfs = first.sysfs | first.node.read_files(PATTERNS)
    yield _devices(sysfs, needed=needs_rdma)
    yield from _port(first, needs_ip=needs_ip)
    yield from (
        _locked_memory(first, sysfs),
        _descriptors(sysfs),
        _counters(sysfs),
        _governor(first),
        _waking(first),
    )
    yield _load(placements, sysfs)
    yield from map(_placement, placements)
    if len(placements) == 2 and placements[0].cpus == placements[1].cpus:
        yield Finding(
            "placement", False, "both peers share one CPU", "allow two CPUs, or use two nodes"
        )
