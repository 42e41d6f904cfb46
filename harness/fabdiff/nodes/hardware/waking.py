"""What decides how fast a sleeping rank wakes: its core's idle states, and the NIC's interrupt."""

import re

from fabdiff.model.hosts import Interrupt
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

_STATES = "/sys/devices/system/cpu/cpu{}/cpuidle/state*"
# verbs uses completion vector 0. These are its names in mlx5, mlx4, efa, irdma, bnxt_re and hfi1.
_FIRST_VECTOR = re.compile(r"comp-?0\b|mlx4-1@|CEQ-0\b|nq-0\b|kctxt0\b", re.IGNORECASE)


def _interrupts(sysfs: SysfsSnapshot, card: str | None) -> list[int]:
    names = (path.rpartition("/")[2] for path in sysfs.glob(f"{card}/msi_irqs/*"))
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def patterns(sysfs: SysfsSnapshot, cpu: int, card: str | None) -> list[str]:
    """A card has an interrupt for each core, and the one for vector 0 is among its first."""
    return [
        *(f"{_STATES.format(cpu)}/{name}" for name in ("name", "latency", "disable")),
        *(
            path
            for number in _interrupts(sysfs, card)[:16]
            for path in (f"/sys/kernel/irq/{number}/actions", f"/proc/irq/{number}/*affinity_list")
        ),
    ]


def idle_states(sysfs: SysfsSnapshot, cpu: int) -> dict[str, int] | None:
    states = [path.rpartition("/")[0] for path in sysfs.glob(f"{_STATES.format(cpu)}/name")]
    if not states:
        return None
    return {
        name: sysfs.number(f"{state}/latency") or 0
        for state in states
        if (name := sysfs.text(f"{state}/name")) and not sysfs.number(f"{state}/disable")
    }


def completion_interrupt(sysfs: SysfsSnapshot, card: str | None) -> Interrupt | None:
    for number in _interrupts(sysfs, card):
        lists = (f"/proc/irq/{number}/{kind}_affinity_list" for kind in ("effective", "smp"))
        cpus = next(filter(None, map(sysfs.text, lists)), None)
        if cpus and _FIRST_VECTOR.search(sysfs.text(f"/sys/kernel/irq/{number}/actions") or ""):
            return Interrupt(number, cpus)
    return None
