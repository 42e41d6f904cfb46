"""The raw counts of one trial's ranks, added up in the ways that metrics need."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from fabdiff.analysis.in_flight import share_of_sender
from fabdiff.analysis.pcie_model import Bus
from fabdiff.base.errors import NeverMeasuredError, NotMeasuredError
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host, Nic, Probe, host_of
from fabdiff.model.profile import Tallies
from fabdiff.model.trial import Alongside, Event, Latency, RankRecord, Turns, rank_names


def event_count(event: Event) -> float:
    """Scale a count up for multiplexing, and subtract what the idle machine would have counted."""
    if event.window is None:
        raise NotMeasuredError(event.reason)
    count, enabled_ns, running_ns = event.window
    if not running_ns:
        raise NotMeasuredError("the PMU never had room for this event; count fewer at once")
    idle_count, _, idle_ns = event.idle or (0, 0, 0)
    return max(0, count / running_ns - (idle_count / idle_ns if idle_ns else 0)) * enabled_ns


Read = Callable[["TrialCounts"], float]


class TrialCounts:
    def __init__(
        self,
        cell: Cell,
        records: Sequence[RankRecord],
        hosts: Sequence[Host],
        alongside: Alongside | None = None,
        bus: Bus | None = None,
        tallies: Tallies | None = None,
        printed: Mapping[str, float] = {},
    ) -> None:
        """The records are in the order of rank_names()."""
        self.cell = cell
        self.records = records
        self.client, self.server = records[:2]
        self.clients = [self.client, *records[2:]]
        self.alongside = alongside
        self.bus = bus or Bus()
        self.tallies = tallies
        self.printed = printed  # the figures in a program's output, for this cell
        self.messages = sum(record.messages for record in records)
        self._has_load = cell.workload.speed is not None
        self._windows_ns = sum(record.window_ns for record in records)
        self._all_hosts = hosts
        self._hosts = {name: host_of(name, hosts) for name in rank_names(len(records))}

    @property
    def by_name(self) -> dict[str, RankRecord]:
        return dict(zip(self._hosts, self.records, strict=True))

    @property
    def one_per_host(self) -> list[RankRecord]:
        """A meter that sees a whole host must be counted from only one rank there."""
        firsts: dict[int, RankRecord] = {}
        for host, record in zip(self._hosts.values(), self.records, strict=True):
            firsts.setdefault(id(host), record)
        return list(firsts.values())

    @property
    def sent(self) -> int:
        return sum(client.sent for client in self.clients)

    @property
    def delivered(self) -> "TrialCounts":
        """Return the counts without the senders' work for messages that were still in flight."""
        # Caching `self` would make a cycle, and keep every trial until the collector runs.
        is_short = self.cell.workload.ends_in_flight and self.sent > self.messages
        return self._of_delivered_messages if is_short else self

    @cached_property
    def _of_delivered_messages(self) -> "TrialCounts":
        first, *others = (
            share_of_sender(one, self.messages * one.sent / self.sent) for one in self.clients
        )
        records = [first, self.server, *others]
        return TrialCounts(self.cell, records, self._all_hosts, self.alongside, self.bus)

    @property
    def longest_stall_ms(self) -> float:
        return max(record.longest_stall_ns for record in self.records) / 1e6

    @property
    def last_cpus(self) -> list[int | None]:
        meters = [record.meters.get("threads") for record in self.records]
        return [meter.counts["last_cpu"] if meter and meter.counts else None for meter in meters]

    @property
    def on_a_shared_core(self) -> list[bool]:
        """Say of each rank whether another rank was on the same core when the window ended."""
        cores = list(zip(map(id, self._hosts.values()), self.last_cpus, strict=True))
        return [core[1] is not None and cores.count(core) > 1 for core in cores]

    def _require_load(self) -> None:
        if not self._has_load:
            raise NeverMeasuredError("this workload carries no load", applies=False)

    @property
    def turns(self) -> list[Turns]:
        """List each rank's turns. The list is empty for a separate start."""
        return [record.turns for record in self.records if record.turns]

    def _rate_in(self, window_ns: Callable[[RankRecord], float]) -> float:
        self._require_load()
        return sum(1e9 * record.messages / window_ns(record) for record in self.records)

    def message_rate(self) -> float:
        """Give the rate of a typical turn, or of the whole window; in a long trial, of its end."""

        def window_ns(record: RankRecord) -> float:
            if record.late:
                return record.late.window_ns
            return record.turns.typical_window_ns if record.turns else record.window_ns

        return self._rate_in(window_ns)

    def overall_message_rate(self) -> float:
        """Count every stall, less the time for which other programs had a rank's core."""
        displaced_ns = sum(turns.displaced_ns for turns in self.turns)

        def window_ns(record: RankRecord) -> float:
            typical_ns = record.turns.typical_window_ns if record.turns else record.window_ns
            return max(record.window_ns - displaced_ns, min(record.window_ns, typical_ns))

        return self._rate_in(window_ns)

    def per_message(self, total: float) -> float:
        if self.messages > 0 and self._has_load:
            return total / self.messages
        self._require_load()
        if self.messages < 0:
            raise NotMeasuredError("the program's messages were not counted")
        raise NotMeasuredError("no message arrived in the window")

    def per_unit(self, total: float) -> float:
        """Divide by the messages, or by the seconds if the workload carries no load."""
        return self.per_message(total) if self._has_load else self.per_second(total)

    def per_second(self, total: float) -> float:
        return len(self.records) * 1e9 * total / self._windows_ns

    def queue(self, name: str) -> int:
        if self.cell.workload.is_program and name not in self.client.queues:
            raise NotMeasuredError(f"a program's {name} are not counted")
        return sum(record.queues[name] for record in self.records)

    def counter(self, name: str) -> int:
        """Add up one of the workload's own counters, over the ranks that have it."""
        if not (found := [one.figures[name] for one in self.records if name in one.figures]):
            raise NotMeasuredError(f"no rank recorded its {name}")
        return sum(found)

    def syscalls_seen(self, name: str) -> int:
        """Count a call that libc makes itself, which only perf can see."""
        counts = self.counts("syscalls")
        if any(record.meters["syscalls"].method != "perf" for record in self.records):
            raise NotMeasuredError(f"{name} calls can be counted only with perf tracepoints")
        return counts.get(name, 0)

    def latency(self) -> Latency:
        """Give the latencies of all clients together."""
        latency = self.server.clients_latency if self.records[2:] else self.client.latency
        if latency is None:
            raise NotMeasuredError("this workload times no single message", applies=False)
        return latency

    def _gap(self, meter: str, reason: str) -> NotMeasuredError:
        if meter == "verbs" and not self.cell.uses_verbs:
            return NeverMeasuredError(reason, applies=False)
        return NotMeasuredError(reason)

    def counts(self, meter: str, records: Sequence[RankRecord] = ()) -> dict[str, int]:
        """Add up a meter's counts over the ranks. A count that any rank lacks is left out."""
        totals: dict[str, int] = {}
        gaps = set()
        for record in records or self.records:
            found = record.meters.get(meter)
            if found is None or found.counts is None:
                raise self._gap(meter, (found and found.reason) or f"the {meter} meter was off")
            for name, count in found.counts.items():
                if count is None:
                    gaps.add(name)
                else:
                    totals[name] = totals.get(name, 0) + count
        return {k: v for k, v in totals.items() if k not in gaps} if gaps else totals

    def count(self, meter: str, name: str, records: Sequence[RankRecord] = ()) -> int:
        total = 0
        for record in records or self.records:
            found = record.meters.get(meter)
            count = found.counts.get(name) if found and found.counts else None
            if count is None:
                raise self._gap(meter, (found and found.reason) or f"{name} was not counted")
            total += count
        return total

    def device_counts(self) -> dict[str, int]:
        """Add up the sysfs counters. Only one rank reads each device, so none counts twice."""
        readers = [record for record in self.records if "sysfs" in record.meters]
        return self.counts("sysfs", readers) if readers else {}

    def nic(self, rank: str) -> Nic | None:
        return self._hosts[rank].peer_nics.get(rank)

    def gap(self, what: str) -> str | None:
        """Say why the run found beforehand that it cannot count `what`, if it did."""
        watches = (host.peer_watches.get(rank) for rank, host in self._hosts.items())
        return next((one.gaps[what] for one in watches if one and one.gaps.get(what)), None)

    def require(self, what: str) -> None:
        if gap := self.gap(what):
            raise NeverMeasuredError(gap)

    def probes(self, card: str) -> dict[str, Probe]:
        """Give by rank the counters on the "pcie" or "neighbour" root port."""
        self.require(card)
        found = {
            rank: host.peer_watches[rank].probes[card]
            for rank, host in self._hosts.items()
            if rank in host.peer_watches and card in host.peer_watches[rank].probes
        }
        if not found:
            raise NeverMeasuredError("that card was not watched")
        return found

    def event(self, label: str, rank: str | None = None) -> float:
        """Count an event over all ranks, or one. Labels that differ only after "#" add up."""
        events = [
            event
            for record in ([self.by_name[rank]] if rank else self.records)
            for meter in record.meters.values()
            for name, event in meter.events.items()
            if name.partition("#")[0] == label
        ]
        if not events:
            raise NotMeasuredError(
                "this cell does not use the NIC" if rank else f"{label} was not counted",
                applies=not rank,
            )
        return sum(map(event_count, events))
