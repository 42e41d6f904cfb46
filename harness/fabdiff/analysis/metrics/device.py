"""The NIC and the bus, in three views: counted at the verbs boundary, measured, and modelled."""

import functools
from collections.abc import Callable

from fabdiff.analysis import pcie_measured, pcie_model
from fabdiff.analysis.counts import Read, TrialCounts
from fabdiff.base.errors import NeverMeasuredError, NotMeasuredError
from fabdiff.model.hosts import PCIE_BYTES, PCIE_TRANSACTIONS

# These counters hold the sender's receiver-not-ready NAKs, on mlx5 and on Soft-RoCE.
_RNR_COUNTERS = ("hw:rnr_nak_retry_err", "hw:rcvd_rnr_err")


def _tapped(count: str) -> Read:
    return lambda c: c.per_message(c.delivered.count("verbs", count))


def _share(part: int, whole: int) -> float:
    if not whole:
        raise NotMeasuredError("the client sent nothing in the window")
    return part / whole


def _inline_share(c: TrialCounts) -> float:
    """Return the inlined share of the clients' payload bytes, leaving out control messages."""
    counts = c.counts("verbs", c.clients)
    inline = max(0, counts["inline_bytes"] - sum(client.ctrl_length for client in c.clients))
    return _share(inline, inline + counts["gathered_bytes"])


def _signalled_share(c: TrialCounts) -> float:
    counts = c.counts("verbs", c.clients)
    return _share(counts["signalled"], counts["requests"])


def rnr_naks(c: TrialCounts) -> int:
    c.require("nic")
    counts = c.device_counts()
    if not any(name in counts for name in _RNR_COUNTERS):
        raise NotMeasuredError(
            "this cell does not use the NIC, or it has no RNR counter", applies=c.cell.uses_verbs
        )
    return sum(counts.get(name, 0) for name in _RNR_COUNTERS)


def _errors(label: str) -> Read:
    def read(c: TrialCounts) -> float:
        found = [n for key, n in c.device_counts().items() if key.startswith(f"{label}:")]
        if not found:
            is_watched = any("sysfs" in record.meters for record in c.records)
            gap_type = NotMeasuredError if is_watched else NeverMeasuredError
            raise gap_type("no such card with AER counters was watched")
        if not any(found) and (gap := c.gap(f"{label} errors")):
            raise NotMeasuredError(gap)
        return sum(found)

    return read


def _measured(*quantities: str) -> Read:
    return lambda c: pcie_measured.per_message(c, quantities)


@functools.lru_cache(maxsize=1)
def _traffic(c: TrialCounts) -> pcie_model.Traffic:
    return pcie_model.model([c.counts("verbs", [record]) for record in c.records], c.bus)


def _modelled(total: Callable[[pcie_model.Traffic], float]) -> Read:
    return lambda c: c.per_message(total(_traffic(c.delivered)))


def _neighbour_bytes_per_s(c: TrialCounts) -> float:
    return c.per_second(sum(pcie_measured.by_rank(c, PCIE_BYTES, "neighbour").values()))


READERS: dict[str, Read] = {
    "doorbells_per_msg": _tapped("doorbells"),
    "work_requests_per_msg": _tapped("requests"),
    "sges_per_msg": _tapped("sges"),
    "cqes_per_msg": _tapped("cqes"),
    "empty_polls_per_msg": _tapped("empty_polls"),
    "arms_per_msg": _tapped("arms"),
    "cq_events_per_msg": _tapped("events"),
    "registrations_per_msg": _tapped("registrations"),
    "inline_share": _inline_share,
    "signalled_share": _signalled_share,
    "rnr_naks": rnr_naks,
    "pcie_bytes_per_msg": _measured(*PCIE_BYTES),
    **{f"pcie_{what}_per_msg": _measured(what) for what in (*PCIE_BYTES, *PCIE_TRANSACTIONS)},
    "pcie_bytes_per_s": lambda c: max(pcie_measured.rates(c).values()),
    "pcie_link_share": pcie_measured.busiest_link_share,
    "pcie_errors": _errors("aer"),
    "pcie_model_bytes_per_msg": _modelled(lambda t: t.to_device + t.to_host),
    "pcie_model_to_device_bytes_per_msg": _modelled(lambda t: t.to_device),
    "pcie_model_to_host_bytes_per_msg": _modelled(lambda t: t.to_host),
    "pcie_model_data_bytes_per_msg": _modelled(lambda t: t.data),
    "pcie_model_tlps_per_msg": _modelled(lambda t: t.tlps),
    "pcie_model_payload_reads_per_msg": _modelled(lambda t: t.payload_reads),
    "neighbour_bytes_per_s": _neighbour_bytes_per_s,
    "neighbour_errors": _errors("neighbour"),
}
