"""The two peers' raw counts from one trial, added up in the ways that metrics need."""

from fabdiff.matrix.cells import Cell
from fabdiff.store.records import Latency, Peer


class NotMeasuredError(Exception):
    """A figure that this trial does not have. The message is the reason."""


class Reading:
    def __init__(self, cell: Cell, client: Peer, server: Peer, *, one_host: bool) -> None:
        self.cell = cell
        self.client = client
        self.server = server
        self.peers = (client, server)
        # A meter that sees the whole host counts once per host.
        self.hosts = (client,) if one_host else self.peers
        self.messages = client.messages + server.messages

    def _require_load(self) -> None:
        if self.cell.workload.speed is None:
            raise NotMeasuredError("this workload carries no load")

    def message_rate(self) -> float:
        self._require_load()
        return sum(1e9 * peer.messages / peer.window_ns for peer in self.peers)

    def per_message(self, total: float) -> float:
        self._require_load()
        if not self.messages:
            raise NotMeasuredError("no message arrived in the window")
        return total / self.messages

    def per_second(self, total: float) -> float:
        return 2e9 * total / (self.client.window_ns + self.server.window_ns)

    def queue(self, name: str) -> int:
        return self.client.queues[name] + self.server.queues[name]

    def latency(self) -> Latency:
        if self.client.latency is None:
            raise NotMeasuredError("this workload times no single message")
        return self.client.latency

    def counts(self, meter: str, peers: tuple[Peer, ...] | None = None) -> dict[str, int]:
        """A meter's counts, added over the peers. One that either peer lacks is left out."""
        totals: dict[str, int] = {}
        gaps = set()
        for peer in peers or self.peers:
            found = peer.meters.get(meter)
            if found is None or found.counts is None:
                raise NotMeasuredError((found and found.reason) or f"the {meter} meter was off")
            for name, count in found.counts.items():
                if count is None:
                    gaps.add(name)
                else:
                    totals[name] = totals.get(name, 0) + count
        return {k: v for k, v in totals.items() if k not in gaps} if gaps else totals

    def count(self, meter: str, name: str, peers: tuple[Peer, ...] | None = None) -> int:
        total = 0
        for peer in peers or self.peers:
            found = peer.meters.get(meter)
            count = found.counts.get(name) if found and found.counts else None
            if count is None:
                raise NotMeasuredError((found and found.reason) or f"{name} was not counted")
            total += count
        return total
