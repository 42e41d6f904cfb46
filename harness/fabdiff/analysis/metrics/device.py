"""The NIC and the bus, in three views: counted at the verbs boundary, measured, and modelled."""

from collections.abc import Callable
from functools import lru_cache

from fabdiff.analysis import pcie_measured, pcie_model
from fabdiff.analysis.counts import NotMeasuredError, Reading
from fabdiff.analysis.metrics.metric import Metric

# The sender's count of receiver-not-ready NAKs, on mlx5 and on Soft-RoCE.
_RNR_COUNTERS = ("hw:rnr_nak_retry_err", "hw:rcvd_rnr_err")


def _tapped(name: str, count: str, unit: str) -> Metric:
    return Metric(
        name,
        f"{unit}/message",
        lambda r: r.per_message(r.delivered.count("verbs", count)),
        counting=True,
        is_count=True,
        floor=0.05,
    )


def _share(name: str, part: str, whole: tuple[str, ...], *, more_is_better: bool) -> Metric:
    """Of the client's work, since the server's may be only credits."""

    def read(r: Reading) -> float:
        counts = r.counts("verbs", [r.client])
        if not (total := sum(counts[key] for key in whole)):
            raise NotMeasuredError("the client sent nothing in the window")
        return counts[part] / total

    return Metric(name, "share", read, more_is_better, counting=True, is_count=True, floor=0.01)


def _rnr_naks(r: Reading) -> float:
    r.require("nic")
    counts = r.device_counts()
    if not any(name in counts for name in _RNR_COUNTERS):
        raise NotMeasuredError(
            "this cell does not use the NIC, or it has no RNR counter", applies=r.cell.uses_verbs
        )
    return sum(counts.get(name, 0) for name in _RNR_COUNTERS)


def _errors(name: str, label: str) -> Metric:
    def read(r: Reading) -> float:
        found = [n for key, n in r.device_counts().items() if key.startswith(f"{label}:")]
        if not found:
            raise NotMeasuredError("no such card with AER counters was watched")
        return sum(found)

    return Metric(name, "errors", read, is_count=True, floor=0.5)


def _measured(name: str, *quantities: str) -> Metric:
    transactions = quantities[0] in pcie_measured.TRANSACTIONS
    return Metric(
        name,
        "transactions/message" if transactions else "bytes/message",
        lambda r: pcie_measured.per_message(r, quantities),
        counting=transactions,
        is_count=True,
        floor=0.05,
    )


@lru_cache(maxsize=1)
def _traffic(r: Reading) -> pcie_model.Traffic:
    return pcie_model.model([r.counts("verbs", [peer]) for peer in r.peers], r.bus)


def _modelled(name: str, unit: str, total: Callable[[pcie_model.Traffic], float]) -> Metric:
    return Metric(
        f"pcie_model_{name}_per_msg",
        f"{unit}/message",
        lambda r: r.per_message(total(_traffic(r.delivered))),
        counting=True,
        is_count=True,
        modelled=True,
        floor=0.05,
    )


METRICS = (
    _tapped("doorbells_per_msg", "doorbells", "doorbells"),
    _tapped("work_requests_per_msg", "requests", "requests"),
    _tapped("sges_per_msg", "sges", "SGEs"),
    _tapped("cqes_per_msg", "cqes", "CQEs"),
    _tapped("empty_polls_per_msg", "empty_polls", "polls"),
    _tapped("arms_per_msg", "arms", "arms"),
    _tapped("cq_events_per_msg", "events", "events"),
    _tapped("registrations_per_msg", "registrations", "registrations"),
    _share("inline_share", "inline_bytes", ("inline_bytes", "gathered_bytes"), more_is_better=True),
    _share("signalled_share", "signalled", ("requests",), more_is_better=False),
    Metric("rnr_naks", "NAKs", _rnr_naks, is_count=True, floor=0.5),
    _measured("pcie_bytes_per_msg", *pcie_measured.BYTES),
    *(
        _measured(f"pcie_{what}_per_msg", what)
        for what in (*pcie_measured.BYTES, *pcie_measured.TRANSACTIONS)
    ),
    # Of the busiest host and direction. A cell's `pcie` has each of them.
    Metric(
        "pcie_bytes_per_s", "bytes/s", lambda r: max(pcie_measured.rates(r).values()), floor=1e3
    ),
    Metric("pcie_link_share", "share", pcie_measured.busiest_link_share),
    _errors("pcie_errors", "aer"),
    _modelled("bytes", "bytes", lambda t: t.to_device + t.to_host),
    _modelled("to_device_bytes", "bytes", lambda t: t.to_device),
    _modelled("to_host_bytes", "bytes", lambda t: t.to_host),
    _modelled("data_bytes", "bytes", lambda t: t.data),
    _modelled("tlps", "TLPs", lambda t: t.tlps),
    _modelled("payload_reads", "DMA reads", lambda t: t.payload_reads),
    Metric(
        "neighbour_bytes_per_s",
        "bytes/s",
        lambda r: r.per_second(
            sum(pcie_measured.by_role(r, pcie_measured.BYTES, "neighbour").values())
        ),
        more_is_better=True,
        floor=1e3,
    ),
    _errors("neighbour_errors", "neighbour"),
)
