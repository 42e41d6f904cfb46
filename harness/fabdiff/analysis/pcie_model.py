"""A model of what verbs work costs on PCIe, for an mlx5-like NIC.

docs/internals/pcie-model.md has its sources.
It leaves out the NIC's own cache misses and any refetching, so it is a lower bound.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from fabdiff.model.settings import MeterSettings

_LINE = 64
_DOORBELL = 8
_SEGMENT = 16
_BLUEFLAME_BYTES = 256
_SCATTER_TO_CQE_BYTES = 32
_INTERRUPT = 4


@dataclass(frozen=True)
class Bus:
    max_payload: int = 256
    max_read_request: int = 512
    completion_bytes: int = 256  # where the host splits the data of a read
    request_overhead: int = 24
    completion_overhead: int = 20


@dataclass
class Traffic:
    """Totals in both directions. `data` leaves headers out, as the uncore's counters do."""

    bus: Bus
    to_device: float = 0
    to_host: float = 0
    tlps: float = 0
    data: float = 0
    payload_reads: float = 0

    def _writes(self, count: float, size: float, most: int) -> float:
        packets = count * math.ceil(size / most)
        self.tlps += packets
        self.data += count * size
        return count * size + packets * self.bus.request_overhead

    def mmio_write(self, count: float, size: float) -> None:
        """The CPU's write-combining buffers send one line at a time."""
        self.to_device += self._writes(count, size, _LINE)

    def dma_write(self, count: float, size: float) -> None:
        self.to_host += self._writes(count, size, self.bus.max_payload)

    def dma_read(self, count: float, size: float) -> None:
        requests = count * math.ceil(size / self.bus.max_read_request)
        completions = count * math.ceil(size / self.bus.completion_bytes)
        self.to_host += requests * self.bus.request_overhead
        self.to_device += count * size + completions * self.bus.completion_overhead
        self.tlps += requests + completions
        self.data += count * size

    def post(self, posts: float, requests_each: float, wqe_bytes: float) -> None:
        """A lone request that fits is written straight to the NIC; the rest are fetched."""
        padded = _LINE * math.ceil(wqe_bytes / _LINE)
        if requests_each == 1 and padded <= _BLUEFLAME_BYTES:
            self.mmio_write(posts, padded)
        else:
            self.mmio_write(posts, _DOORBELL)
            self.dma_read(posts, requests_each * padded)


def _mean(counts: Mapping[str, int], total: str, number: str) -> int:
    return round(counts[total] / counts[number]) if counts[number] else 0


def _add_posting(traffic: Traffic, counts: Mapping[str, int]) -> None:
    requests, lone, inline = counts["requests"], counts["lone_requests"], counts["inline_requests"]
    if not requests:
        return
    # Every request starts with a control segment, and an RDMA one with an address too.
    is_rdma = 2 * (counts["read_requests"] + counts["write_requests"]) > requests
    header = _SEGMENT * (1 + is_rdma)
    chains = counts["doorbells"] - lone
    for number, wqe_bytes in (
        (inline, header + 4 + _mean(counts, "inline_bytes", "inline_requests")),
        (requests - inline, header + _SEGMENT * _mean(counts, "sges", "requests")),
    ):
        traffic.post(lone * number / requests, 1, wqe_bytes)
        if chains:
            traffic.post(chains * number / requests, (requests - lone) / chains, wqe_bytes)


def _add_payloads(traffic: Traffic, counts: Mapping[str, int]) -> None:
    """Add the payloads' DMA at both ends, since the target of an RDMA makes no verbs call."""
    for kind in ("inline", "gathered", "read"):
        number, size = (
            counts[f"{kind}_requests"],
            _mean(counts, f"{kind}_bytes", f"{kind}_requests"),
        )
        if kind != "inline":
            traffic.dma_read(number, size)
            traffic.payload_reads += number
        # A small send arrives inside its CQE.
        if size > _SCATTER_TO_CQE_BYTES or kind == "read" or counts["write_requests"]:
            traffic.dma_write(number, size)


def model(ranks: list[Mapping[str, int]], bus: Bus) -> Traffic:
    """Model all hosts' traffic for the work that the tap counted on each rank."""
    traffic = Traffic(bus)
    for counts in ranks:
        _add_posting(traffic, counts)
        _add_payloads(traffic, counts)
        traffic.dma_read(counts["receives"], _SEGMENT)
        traffic.dma_write(counts["cqes"] + counts["events"], _LINE)
        traffic.dma_write(counts["events"], _INTERRUPT)
        traffic.mmio_write(counts["arms"], _DOORBELL)
    return traffic


def bus_of(settings: MeterSettings) -> Bus:
    return Bus(settings.max_payload, settings.max_read_request, settings.max_payload)
