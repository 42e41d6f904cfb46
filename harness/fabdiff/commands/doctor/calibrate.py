"""Moving a known number of bytes, to see whether the PCIe counters see them."""

import dataclasses
from collections.abc import Iterator

from fabdiff.analysis import pcie_measured
from fabdiff.analysis.counts import TrialCounts
from fabdiff.base.errors import NotMeasuredError
from fabdiff.commands.doctor.result import Finding, not_measured
from fabdiff.commands.doctor.traffic import Traffic, large_stream
from fabdiff.model.cells import Cell
from fabdiff.model.survey import Offer
from fabdiff.model.trial import ROLES
from fabdiff.nodes.hardware import found_pmus
from fabdiff.nodes.hardware.uncore import find_uncore
from fabdiff.nodes.testbed import Testbed

CHECK = "pcie counters"
_SECONDS = 0.5
# In large messages, descriptors and completions add well under 1% to the payload.
_TOLERANCE = 0.1
_EXPECTED = {"client": ("device_read_bytes", "read"), "server": ("device_write_bytes", "write")}


def seen_share(counts: TrialCounts, role: str) -> float:
    """Divide counted by moved bytes. The client's NIC reads them, and the server's writes them."""
    totals = pcie_measured.by_rank(counts, _EXPECTED[role][:1])
    moved = counts.client.bytes + counts.server.bytes
    if not moved:
        raise NotMeasuredError("no payload was moved")
    # Two ranks behind one root port share the client's counters.
    return totals.get(role, totals["client"]) / moved


def _best(shares: dict[str | None, float]) -> str | None:
    return min(shares, key=lambda name: abs(shares[name] - 1))


def judge(role: str, shares: dict[str | None, float]) -> Finding:
    """Judge the best of `shares`, which has one for each --pcie-pmu tried (None: the kernel's)."""
    pmu = _best(shares)
    text = f"the {role}'s NIC was seen to {_EXPECTED[role][1]} {shares[pmu]:.1%} of the bytes moved"
    if abs(shares[pmu] - 1) <= _TOLERANCE:
        kept = f"; --pcie-pmu {pmu} is now remembered for nodes like this one" if pmu else ""
        return Finding(CHECK, True, text + kept)
    fix = (
        "stop other traffic on that root port, or check this CPU's scale in uncore.toml"
        if shares[pmu] > 1
        else "check that --device carries the traffic, and name its counters with --pcie-pmu"
    )
    return Finding(CHECK, False, f"{text}, at best" if pmu else text, fix)


def _choices(testbed: Testbed) -> list[str | None]:
    """List the --pcie-pmu values to try: all, where the kernel does not map cards to PMUs."""
    searched: list[str | None] = []
    for placement in testbed.placements.values():
        uncore, card = find_uncore(placement.sysfs), placement.nic and placement.nic.card
        if card and not uncore.is_mapped(card) and not testbed.spec.pcie_pmu:
            searched += [name for name in uncore.candidates() if name not in searched]
    return searched or [None]


def _move_bytes(traffic: Traffic, cell: Cell, version: str) -> TrialCounts:
    trial = traffic.run(cell, version, _SECONDS)
    if not (counts := traffic.counts_of(cell, trial)):
        raise NotMeasuredError(f"the traffic did not run: {trial.reason}")
    return counts


def conclude(testbed: Testbed, role: str, shares: dict[str | None, float]) -> Finding:
    """Judge a role's shares, and remember a unit that was searched for and found."""
    finding, placement = judge(role, shares), testbed.placements[role]
    if finding.ok and (pmu := _best(shares)) and placement.nic and placement.nic.card:
        found_pmus.remember(placement.sysfs, placement.nic.card, pmu)
    return finding


def calibrate(traffic: Traffic, version: str, offer: Offer) -> Iterator[Finding]:
    cell, testbed = large_stream(offer), traffic.driven.testbed
    spec = testbed.spec
    shares: dict[str, dict[str | None, float]] = {role: {} for role in ROLES}
    try:
        for choice in _choices(testbed):
            testbed.configure(dataclasses.replace(spec, pcie_pmu=choice or spec.pcie_pmu))
            counts = _move_bytes(traffic, cell, version)
            for role in ROLES:
                shares[role][choice] = seen_share(counts, role)
    except NotMeasuredError as gap:
        yield not_measured(CHECK, str(gap))
    else:
        yield from (conclude(testbed, role, shares[role]) for role in ROLES)
    testbed.configure(spec)


def is_possible(testbed: Testbed) -> bool:
    """Say whether both ends have a card, and a PMU that might count it."""
    try:
        placements = [testbed.placements[role] for role in ROLES]
        return all(find_uncore(one.sysfs) and one.nic and one.nic.card for one in placements)
    except NotMeasuredError:
        return False
