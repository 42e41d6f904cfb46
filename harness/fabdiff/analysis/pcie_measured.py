"""PCIe traffic as the uncore counted it."""

from fabdiff.analysis.counts import TrialCounts
from fabdiff.base.errors import NotMeasuredError
from fabdiff.model.hosts import PCIE_BYTES, PCIE_DIRECTIONS, PCIE_TRANSACTIONS

# Counters that saw less of the payload than this watch another port, or another path carried it.
_LEAST_SEEN_SHARE = 0.25
_LARGEST_TLP_BYTES = 4096
_LARGEST_INLINE_BYTES = 1024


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


def _require_the_payload(counts: TrialCounts, *, in_bytes: bool) -> None:
    """Refuse counts that are far too low for the payload, which each of two NICs must carry."""
    moved = sum(record.bytes for record in counts.records)
    if moved <= 0 or not counts.cell.moves_payloads:
        return
    unit = 1 if in_bytes else _LARGEST_TLP_BYTES
    totals = by_rank(counts, PCIE_BYTES if in_bytes else PCIE_TRANSACTIONS)
    # A sender may write a small payload to its NIC by MMIO, which not every CPU counts.
    sees_mmio = all("mmio_write_bytes" in probe.scales for probe in counts.probes("pcie").values())
    is_each = not counts.records[2:] and (
        sees_mmio or moved > _LARGEST_INLINE_BYTES * counts.messages
    )
    seen = unit * (min(totals.values()) if is_each else sum(totals.values())) / moved
    if seen < _LEAST_SEEN_SHARE:
        raise NotMeasuredError(
            "the counters saw far less than the payload, so they do not watch its path; "
            "check --device, and run `fabdiff doctor --calibrate`"
        )


def per_message(counts: TrialCounts, quantities: tuple[str, ...]) -> float:
    total = sum(by_rank(counts, quantities).values())
    _require_the_payload(counts, in_bytes=quantities[0] in PCIE_BYTES)
    return counts.per_message(total)


def rates(counts: TrialCounts) -> dict[tuple[str, str], float]:
    """Return bytes a second, by rank and direction."""
    _require_the_payload(counts, in_bytes=True)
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
