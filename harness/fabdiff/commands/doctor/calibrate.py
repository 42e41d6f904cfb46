"""Moving a known number of bytes, to see whether the PCIe counters see them."""

from collections.abc import Iterator
from contextlib import closing

from fabdiff.analysis import pcie_measured
from fabdiff.analysis.counts import TrialCounts
from fabdiff.base.errors import NotMeasuredError
from fabdiff.commands.doctor.result import Finding, not_measured
from fabdiff.drivers.driver import Job, Times
from fabdiff.drivers.native.driver import NativeTestbed
from fabdiff.model.cells import Cell
from fabdiff.model.run import Side
from fabdiff.model.trial import ROLES
from fabdiff.nodes.hardware.uncore import find_uncore
from fabdiff.nodes.testbed import Testbed

CHECK = "pcie counters"
# In large writes, descriptors and completions add well under 1% to the payload.
_TRAFFIC: dict[str, str | int] = {"workload": "write", "wait": "spin", "size": 2**16}
_SECONDS = 0.5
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


def judge(role: str, shares: dict[str | None, float]) -> Finding:
    """Judge the best of `shares`, which has one for each --pcie-pmu tried (None: the kernel's)."""
    pmu = min(shares, key=lambda name: abs(shares[name] - 1))
    text = f"the {role}'s NIC was seen to {_EXPECTED[role][1]} {shares[pmu]:.1%} of the bytes moved"
    if abs(shares[pmu] - 1) <= _TOLERANCE:
        return Finding(CHECK, True, f"{text}; give --pcie-pmu {pmu} for this node" if pmu else text)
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
        if card and not uncore.is_mapped(card) and not testbed.settings.pcie_pmu:
            searched += [name for name in uncore.candidates() if name not in searched]
    return searched or [None]


def _move_bytes(driven: NativeTestbed, cell: Cell, version: str) -> TrialCounts:
    seconds = driven.testbed.settings.duration or _SECONDS
    times = Times(seconds, driven.testbed.settings.warmup)
    job = Job(cell, Side(version, version, version), "timing", 0, times)
    with closing(driven.run([job])) as all_finished:
        (trial,) = (finished.trial for finished in all_finished)
    if trial.status != "ok" or not trial.client or not trial.server:
        raise NotMeasuredError(f"the traffic did not run: {trial.reason}")
    return TrialCounts(cell, [trial.client, trial.server], driven.hosts())


def calibrate(driven: NativeTestbed, version: str, provider: str) -> Iterator[Finding]:
    cell, testbed = Cell(_TRAFFIC | {"provider": provider}), driven.testbed
    settings = testbed.settings
    shares: dict[str, dict[str | None, float]] = {role: {} for role in ROLES}
    try:
        for choice in _choices(testbed):
            testbed.configure(settings.replace(pcie_pmu=choice or settings.pcie_pmu))
            counts = _move_bytes(driven, cell, version)
            for role in ROLES:
                shares[role][choice] = seen_share(counts, role)
    except NotMeasuredError as gap:
        yield not_measured(CHECK, str(gap))
        return
    yield from (judge(role, shares[role]) for role in ROLES)
