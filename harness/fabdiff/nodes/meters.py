"""Deciding what each peer counts beyond its own work: the NIC, the bus, and events by name."""

from collections.abc import Iterator
from contextlib import contextmanager

from fabdiff.analysis import pcie_measured
from fabdiff.analysis.counts import NotMeasuredError
from fabdiff.base.errors import UsageError
from fabdiff.model.hosts import Card, Neighbour, Watch
from fabdiff.model.settings import Settings
from fabdiff.model.trial import Kind
from fabdiff.nodes.hardware import cpus, nic, pci, perf_events, uncore
from fabdiff.nodes.hardware.perf_events import Event
from fabdiff.nodes.placement import Station, of_role

_MAX_COUNTERS = 128  # TEXT_LIST_MAX in the benchmark


class Meters:
    """One peer's share. What sees a whole device or machine is left to the first peer there."""

    def __init__(self, station: Station, settings: Settings, earlier: "Meters | None") -> None:
        self._station = station
        self._tree = station.tree
        self._earlier = earlier  # the other peer's, if that is on the same machine
        self.watch = Watch()
        self.neighbour: Neighbour | None = None
        self._events: list[Event] = []
        self._nic_events: list[Event] = []
        self._counters: dict[str, str] = {}
        self._nic_counters: dict[str, str] = {}
        with self._or_gap("core"):
            self._events += perf_events.core_events(self._tree)
        for name in settings.events:
            with self._or_gap(name):
                events = perf_events.resolve(self._tree, name)
                self._events += [e for e in events if e.cpu is None or not earlier]
        with self._or_gap("nic"):
            self._watch_nic()
        with self._or_gap("pcie"):
            self._watch_bus(of_role(settings.pcie_pmu, station.role))
        if station.neighbour_path and not earlier:
            with self._or_gap("neighbour"):
                self._watch_neighbour(station.neighbour_path, settings.neighbour_pmu)

    @contextmanager
    def _or_gap(self, what: str) -> Iterator[None]:
        try:
            yield
        except NotMeasuredError as gap:
            self.watch.gaps[what] = str(gap)

    def _package_near(self, path: str | None) -> int | None:
        near = cpus.as_listed(self._tree.text(f"{path}/local_cpulist")) or [0]
        return cpus.package_of(self._tree, near[0])

    def _error_counters(self, label: str, path: str) -> dict[str, str]:
        files = [f"{hop}/{name}" for hop in pci.hops(path) for name in pci.AER_FILES]
        return {f"{label}:{':'.join(f.split('/')[-2:])}": f for f in files if self._tree.text(f)}

    def _watch_nic(self) -> None:
        port = self._station.nic
        if not port:
            raise NotMeasuredError("no RDMA port was found or chosen; name one with --device")
        base = f"{nic.DEVICES}/{port.device}/ports/{port.port}"
        counters = {
            f"{label}:{path.rpartition('/')[2]}": path
            for label, folder in (("hw", "hw_counters"), ("port", "counters"))
            for path in sorted(self._tree.glob(f"{base}/{folder}/*"))
            if self._tree.number(path) is not None and not path.endswith("/lifespan")
        }
        counters = self._error_counters("aer", self._station.nic_path or "") | counters
        taken = self._earlier._nic_counters.values() if self._earlier else ()
        self._nic_counters = {label: path for label, path in counters.items() if path not in taken}

    def _watch_bus(self, choice: str | None) -> None:
        pmus = uncore.find_uncore(self._tree)
        card = self._station.nic.card if self._station.nic else None
        if not card:
            raise NotMeasuredError("no RDMA device on a PCI bus was found; name one with --device")
        probe = pmus.locate(card, self._package_near(self._station.nic_path), choice)
        if not self._earlier or probe != self._earlier.watch.probes.get("pcie"):
            self._nic_events = pmus.events_of(probe, "pcie")
            self.watch.probes["pcie"] = probe

    def _shares(self, card: Card, path: str) -> list[str] | None:
        own = self._station.nic.card if self._station.nic else None
        same_socket = self._package_near(path) == self._package_near(self._station.nic_path)
        return pci.shared_by(own, card, same_socket=same_socket) if own else None

    def _watch_neighbour(self, path: str, choice: str | None) -> None:
        card = pci.describe(self._tree, path)
        if not card:
            raise UsageError(f"--neighbour: {path} is not on a PCI bus. See `lspci -D`.")
        self.neighbour = Neighbour(card, self._shares(card, path))
        self._counters = self._error_counters("neighbour", path)
        pmus = uncore.find_uncore(self._tree)
        if not choice and not pmus.is_mapped(card):
            raise NotMeasuredError(
                "the kernel does not say which PMU counts it; give --neighbour-pmu"
            )
        probe = pmus.locate(card, self._package_near(path), choice)
        if probe == self.watch.probes.get("pcie"):
            raise NotMeasuredError("it shares the NIC's counters, which cannot tell the two apart")
        self._events += [e for e in pmus.events_of(probe, "neighbour") if _counts_bytes(e)]
        self.watch.probes["neighbour"] = probe

    def options(self, kind: Kind, *, uses_nic: bool) -> list[str]:
        """Bytes are counted in timing trials and transactions in the others, so each set fits."""
        timing = kind == "timing"
        events = list(self._events) if timing else []
        counters = dict(self._counters)
        if uses_nic:
            events += [event for event in self._nic_events if _counts_bytes(event) == timing]
            counters |= self._nic_counters
        files = [f"--counter={label}={path}" for label, path in counters.items()]
        return [event.option for event in events] + files[:_MAX_COUNTERS]


def _counts_bytes(event: Event) -> bool:
    return any(what in event.label for what in pcie_measured.BYTES)
