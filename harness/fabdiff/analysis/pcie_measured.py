"""PCIe traffic as the uncore counted it."""

from fabdiff.analysis.counts import NotMeasuredError, Reading

# Data that a device reads travels towards it, as MMIO writes do.
DIRECTIONS = {
    "to_device": ("device_read_bytes", "mmio_write_bytes"),
    "to_host": ("device_write_bytes",),
}
BYTES = tuple(what for quantities in DIRECTIONS.values() for what in quantities)
TRANSACTIONS = ("device_reads", "device_writes", "mmio_writes")


def by_role(reading: Reading, quantities: tuple[str, ...], card: str = "pcie") -> dict[str, float]:
    """The sum of these quantities in the window, for each peer that watched a root port.

    A quantity that the CPU cannot count, as AMD's cannot MMIO, is left out of the sum.
    """
    totals = {}
    for role, probe in reading.probes(card).items():
        known = [what for what in quantities if what in probe.scales]
        if not known:
            raise NotMeasuredError(f"{probe.pmu} has no event for {' or '.join(quantities)}")
        totals[role] = sum(
            probe.scales[what] * reading.event(f"{card}:{what}", role) for what in known
        )
    return totals


def per_message(reading: Reading, quantities: tuple[str, ...]) -> float:
    return reading.per_message(sum(by_role(reading, quantities).values()))


def rates(reading: Reading) -> dict[tuple[str, str], float]:
    """Bytes a second, by role and direction."""
    return {
        (role, direction): reading.per_second(total)
        for direction, quantities in DIRECTIONS.items()
        for role, total in by_role(reading, quantities).items()
    }


def link_share(reading: Reading, role: str, bytes_per_second: float) -> float:
    nic = reading.nic(role)
    if not nic or not nic.card or not nic.card.link:
        raise NotMeasuredError("sysfs gives no speed or width for the NIC's link")
    return nic.card.link.share(bytes_per_second)


def busiest_link_share(reading: Reading) -> float:
    return max(link_share(reading, role, rate) for (role, _), rate in rates(reading).items())
