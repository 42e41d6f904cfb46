"""PCIe traffic as the uncore counted it."""

from fabdiff.analysis.counts import TrialCounts
from fabdiff.base.errors import NotMeasuredError
from fabdiff.model.hosts import PCIE_DIRECTIONS


def by_rank(
    counts: TrialCounts, quantities: tuple[str, ...], card: str = "pcie"
) -> dict[str, float]:
    """Sum these quantities over the window, for each rank that watched a root port.

    A quantity that the CPU cannot count, such as MMIO on AMD, is left out of the sum.
    """
    totals = {}
    for rank, probe in counts.probes(card).items():
        known = [what for what in quantities if what in probe.scales]
        if not known:
            raise NotMeasuredError(f"{probe.pmu} has no event for {' or '.join(quantities)}")
        totals[rank] = sum(
            probe.scales[what] * counts.event(f"{card}:{what}", rank) for what in known
        )
    return totals


def per_message(counts: TrialCounts, quantities: tuple[str, ...]) -> float:
    return counts.per_message(sum(by_rank(counts, quantities).values()))


def rates(counts: TrialCounts) -> dict[tuple[str, str], float]:
    """Return bytes a second, by rank and direction."""
    return {
        (rank, direction): counts.per_second(total)
        for direction, quantities in PCIE_DIRECTIONS.items()
        for rank, total in by_rank(counts, quantities).items()
    }


def link_share(counts: TrialCounts, rank: str, bytes_per_second: float) -> float:
    nic = counts.nic(rank)
    if not nic or not nic.card or not nic.card.link:
        raise NotMeasuredError("sysfs gives no speed or width for the NIC's link")
    return nic.card.link.share(bytes_per_second)


def busiest_link_share(counts: TrialCounts) -> float:
    return max(link_share(counts, rank, rate) for (rank, _), rate in rates(counts).items())
