"""A node's CPUs, and which of them to use first."""

import re
from collections.abc import Sequence

from fabdiff.base.errors import UsageError
from fabdiff.model.trial import ROLES
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

_TOPOLOGY = "/sys/devices/system/cpu/cpu{}/topology/{}"
PATTERNS = (
    "/proc/self/status",
    *(_TOPOLOGY.format("[0-9]*", name) for name in ("thread_siblings_list", "physical_package_id")),
)
_MAX_CPUS = 1024


def parse_list(text: str) -> list[int]:
    cpus: list[int] = []
    for part in text.replace(" ", "").split(","):
        span = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part, re.ASCII)
        if not span or not int(span[1]) <= int(span[2] or span[1]):
            raise UsageError(f'"{text}" is not a list of CPUs. Write it like 2,4-5.')
        cpus += range(int(span[1]), int(span[2] or span[1]) + 1)
    return [cpu for cpu in cpus if cpu < _MAX_CPUS]


def as_listed(text: str | None) -> list[int]:
    """Parse a CPU list as the kernel writes it. Missing or unreadable text gives none."""
    try:
        return parse_list(text or "")
    except UsageError:
        return []


def format_list(cpus: Sequence[int]) -> str:
    return ",".join(map(str, cpus))


def allowed(sysfs: SysfsSnapshot) -> list[int]:
    found = re.search(r"Cpus_allowed_list:\s*(\S+)", sysfs.text("/proc/self/status") or "")
    return as_listed(found[1] if found else None) or [0]


def model(sysfs: SysfsSnapshot) -> str | None:
    found = re.search(r"^(?:model name|cpu)\s*: (.+)", sysfs.text("/proc/cpuinfo") or "", re.M)
    return found[1] if found else None


def package_of(sysfs: SysfsSnapshot, cpu: int) -> int | None:
    return sysfs.number(_TOPOLOGY.format(cpu, "physical_package_id"))


def best_first(sysfs: SysfsSnapshot, near: Sequence[int] = ()) -> list[int]:
    """Sort the allowed CPUs: near the NIC first, then one to a core, and CPU 0 last.

    CPU 0 does the kernel's housekeeping.
    """
    usable = allowed(sysfs)

    def rank(cpu: int) -> tuple[bool, bool, bool, int]:
        listed = sysfs.text(_TOPOLOGY.format(cpu, "thread_siblings_list"))
        siblings = [other for other in as_listed(listed) if other in usable] or [cpu]
        return bool(near) and cpu not in near, cpu != siblings[0], cpu == 0, cpu

    return sorted(usable, key=rank)


def parse_choice(text: str, role: str, sysfs: SysfsSnapshot) -> list[int]:
    """Read one role's part of `--cpus CLIENT:SERVER`, and check that its node allows that."""
    if text.count(":") != 1:
        raise UsageError(
            f"--cpus \"{text}\": name the client's and the server's, like 2:3 or 2-3:4-5."
        )
    cpus = [parse_list(part) for part in text.split(":")][ROLES.index(role)]
    if not cpus or not set(cpus) <= set(allowed(sysfs)):
        raise UsageError(f'--cpus "{text}": the node allows only {format_list(allowed(sysfs))}.')
    return cpus
