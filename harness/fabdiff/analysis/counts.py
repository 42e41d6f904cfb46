"""The two peers' raw counts from one trial, added up in the ways that metrics need."""

from collections.abc import Sequence
from functools import cached_property

from fabdiff.analysis.in_flight import share_of_sender
from fabdiff.analysis.pcie_model import Bus
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host, Nic, Probe
from fabdiff.model.trial import Alongside, Event, Latency, Peer


class NotMeasuredError(Exception):
    """A figure that cannot be had. The message is the reason.

    `applies` is false where the cell has no such figure, so that a gate on it is not missed.
    """

    def __init__(self, reason: str | None, *, applies: bool = True) -> None:
        super().__init__(reason)
        self.applies = applies


class NeverMeasuredError(NotMeasuredError):
    """A figure that no other trial of this cell on these nodes can give either."""


class MeasuringFailedError(NotMeasuredError):
    """The measuring itself broke, which fails a gate whatever the other trials show."""


def event_count(event: Event) -> float:
    """Scaled up for time lost to multiplexing, less what the idle machine would have counted."""
    if event.window is None:
        raise NotMeasuredError(event.reason)
    count, enabled_ns, running_ns = event.window
    if not running_ns:
        raise NotMeasuredError("the PMU never had room for this event; count fewer at once")
    idle_count, _, idle_ns = event.idle or (0, 0, 0)
    return max(0, count / running_ns - (idle_count / idle_ns if idle_ns else 0)) * enabled_ns


class Reading:
    def __init__(
        self,
        cell: Cell,
        client: Peer,
        server: Peer,
        hosts: Sequence[Host],
        alongside: Alongside | None = None,
        bus: Bus | None = None,
    ) -> None:
        self.cell = cell
        self.client = client
        self.server = server
        self.alongside = alongside
        self.bus = bus or Bus()
        self.peers = (client, server)
        # A meter that sees the whole host counts once per host.
        self.one_peer_per_host = self.peers[: len(hosts)]
        self.messages = client.messages + server.messages
        self._has_load = cell.workload.speed is not None
        self._hosts = {"client": hosts[0], "server": hosts[-1]}

    @cached_property
    def delivered(self) -> "Reading":
        """The counts to divide by `messages`: without the sender's work for those in flight."""
        if not self.cell.workload.ends_in_flight or self.client.sent <= self.messages:
            return self
        client = share_of_sender(self.client, self.messages)
        hosts = list(self._hosts.values())[: len(self.one_peer_per_host)]
        return Reading(self.cell, client, self.server, hosts, self.alongside, self.bus)

    @property
    def longest_stall_ms(self) -> float:
        return max(peer.longest_stall_ns for peer in self.peers) / 1e6

    @property
    def last_cpus(self) -> list[int | None]:
        meters = (peer.meters.get("threads") for peer in self.peers)
        return [meter.counts["last_cpu"] if meter and meter.counts else None for meter in meters]

    @property
    def share_a_core(self) -> bool:
        client, server = self.last_cpus
        return len(self.one_peer_per_host) == 1 and client is not None and client == server

    def _require_load(self) -> None:
        if not self._has_load:
            raise NeverMeasuredError("this workload carries no load", applies=False)

    def message_rate(self) -> float:
        self._require_load()
        client, server = self.peers
        return 1e9 * client.messages / client.window_ns + 1e9 * server.messages / server.window_ns

    def per_message(self, total: float) -> float:
        if self.messages and self._has_load:
            return total / self.messages
        self._require_load()
        raise NotMeasuredError("no message arrived in the window")

    def per_unit(self, total: float) -> float:
        """Per message; per second if the workload carries no load."""
        return self.per_message(total) if self._has_load else self.per_second(total)

    def per_second(self, total: float) -> float:
        return 2e9 * total / (self.client.window_ns + self.server.window_ns)

    def queue(self, name: str) -> int:
        return self.client.queues[name] + self.server.queues[name]

    def figure(self, name: str) -> int:
        """One of the workload's own counts, from whichever peers have it."""
        if not (found := [peer.figures[name] for peer in self.peers if name in peer.figures]):
            raise NotMeasuredError(f"neither peer recorded its {name}")
        return sum(found)

    def syscalls_seen(self, name: str) -> int:
        """Of a call that libc makes itself, which only perf can see."""
        counts = self.counts("syscalls")
        if any(peer.meters["syscalls"].method != "perf" for peer in self.peers):
            raise NotMeasuredError(f"{name} calls can be counted only with perf tracepoints")
        return counts.get(name, 0)

    def latency(self) -> Latency:
        if self.client.latency is None:
            raise NotMeasuredError("this workload times no single message", applies=False)
        return self.client.latency

    def _gap(self, meter: str, reason: str) -> NotMeasuredError:
        if meter == "verbs" and not self.cell.uses_verbs:
            return NeverMeasuredError(reason, applies=False)
        return NotMeasuredError(reason)

    def counts(self, meter: str, peers: Sequence[Peer] = ()) -> dict[str, int]:
        """A meter's counts, added over the peers. One that either peer lacks is left out."""
        totals: dict[str, int] = {}
        gaps = set()
        for peer in peers or self.peers:
            found = peer.meters.get(meter)
            if found is None or found.counts is None:
                raise self._gap(meter, (found and found.reason) or f"the {meter} meter was off")
            for name, count in found.counts.items():
                if count is None:
                    gaps.add(name)
                else:
                    totals[name] = totals.get(name, 0) + count
        return {k: v for k, v in totals.items() if k not in gaps} if gaps else totals

    def count(self, meter: str, name: str, peers: Sequence[Peer] = ()) -> int:
        total = 0
        for peer in peers or self.peers:
            found = peer.meters.get(meter)
            count = found.counts.get(name) if found and found.counts else None
            if count is None:
                raise self._gap(meter, (found and found.reason) or f"{name} was not counted")
            total += count
        return total

    def device_counts(self) -> dict[str, int]:
        """The sysfs counters. Each device is read by one peer only, so none counts twice."""
        readers = [peer for peer in self.peers if "sysfs" in peer.meters]
        return self.counts("sysfs", readers) if readers else {}

    def nic(self, role: str) -> Nic | None:
        return self._hosts[role].peer_nics.get(role)

    def require(self, what: str) -> None:
        """Raise the reason that was noted, before the run, for not counting this."""
        for role, host in self._hosts.items():
            if role in host.peer_watches and (gap := host.peer_watches[role].gaps.get(what)):
                raise NeverMeasuredError(gap)

    def probes(self, card: str) -> dict[str, Probe]:
        """By role, the counters on the "pcie" or "neighbour" root port."""
        self.require(card)
        found = {
            role: host.peer_watches[role].probes[card]
            for role, host in self._hosts.items()
            if role in host.peer_watches and card in host.peer_watches[role].probes
        }
        if not found:
            raise NeverMeasuredError("that card was not watched")
        return found

    def event(self, label: str, role: str | None = None) -> float:
        """An event's count over both peers, or one. Labels that differ only after "#" add up."""
        events = [
            event
            for peer in ([getattr(self, role)] if role else self.peers)
            for meter in peer.meters.values()
            for name, event in meter.events.items()
            if name.partition("#")[0] == label
        ]
        if not events:
            raise NotMeasuredError(
                "this cell does not use the NIC" if role else f"{label} was not counted",
                applies=not role,
            )
        return sum(map(event_count, events))
