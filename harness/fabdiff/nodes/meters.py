"""Deciding what each rank counts beyond its own work: the NIC, the bus, and events by name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fabdiff.base.errors import NotMeasuredError, UsageError
from fabdiff.model.hosts import PCIE_BYTES, Card, Neighbour, Watch
from fabdiff.model.settings import MeterSettings
from fabdiff.model.trial import TROUBLE, Kind
from fabdiff.nodes.hardware import cpus, found_pmus, nic, pci, perf_events, uncore
from fabdiff.nodes.hardware.perf_events import Event
from fabdiff.nodes.placement import Placement, of_role

# Each file in counters/ costs a call to the firmware, so only these and those of trouble are read.
_PORT_TRAFFIC = ("port_xmit_data", "port_rcv_data")
# mlx5 counts errors on its PCIe link itself, which helps where the firmware hides AER.
_MLX5_LINK_ERRORS = ("rx_pci_signal_integrity", "tx_pci_signal_integrity")


class Meters:
    """One rank's meters. Only a machine's first rank has those that see the whole machine."""

    def __init__(
        self, placement: Placement, settings: MeterSettings, earlier: Sequence["Meters"] = ()
    ) -> None:
        self._placement = placement
        self._sysfs = placement.sysfs
        self._earlier = earlier  # the meters of earlier ranks on the same machine
        self.watch = Watch()
        self.neighbour: Neighbour | None = None
        self._events: list[Event] = []
        self._nic_events: list[Event] = []
        self._counters: dict[str, str] = {}
        self._nic_counters: dict[str, str] = {}
        with self._or_gap("core"):
            self._events += perf_events.core_events(self._sysfs)
        for name in settings.events:
            with self._or_gap(name):
                events = perf_events.resolve(self._sysfs, name)
                self._events += [e for e in events if e.cpu is None or not earlier]
        with self._or_gap("nic"):
            self._watch_nic()
        with self._or_gap("pcie"):
            self._watch_bus(of_role(settings.pcie_pmu, placement.rank))
        if placement.neighbour_path and not earlier:
            with self._or_gap("neighbour"):
                self._watch_neighbour(placement.neighbour_path, settings.neighbour_pmu)

    @contextmanager
    def _or_gap(self, what: str) -> Iterator[None]:
        try:
            yield
        except NotMeasuredError as gap:
            self.watch.gaps[what] = str(gap)

    def _package_near(self, path: str | None) -> int | None:
        near = cpus.as_listed(self._sysfs.text(f"{path}/local_cpulist")) or [0]
        return cpus.package_of(self._sysfs, near[0])

    def _error_counters(self, label: str, path: str) -> dict[str, str]:
        if not pci.kernel_hears_of_errors(self._sysfs, path) and pci.hops(path):
            self.watch.gaps[f"{label} errors"] = (
                "the firmware handles this root port's errors, so the kernel's count of 0 proves "
                "nothing; see the BMC's log"
            )
        files = [f"{hop}/{name}" for hop in pci.hops(path) for name in pci.AER_FILES]
        return {f"{label}:{':'.join(f.split('/')[-2:])}": f for f in files if self._sysfs.text(f)}

    def _watch_nic(self) -> None:
        port = self._placement.nic
        if not port:
            raise NotMeasuredError("no RDMA port was found or chosen; name one with --device")
        base = f"{nic.DEVICES}/{port.device}/ports/{port.port}"
        counters = {
            f"{label}:{path.rpartition('/')[2]}": path
            for label, folder in (("hw", "hw_counters"), ("port", "counters"))
            for path in sorted(self._sysfs.glob(f"{base}/{folder}/*"))
            if self._sysfs.number(path) is not None and not path.endswith("/lifespan")
        }
        counters = {label: path for label, path in counters.items() if _is_used(label)}
        if port.device.startswith("mlx5") and port.interface:
            counters |= {f"hw:{n}": f"ethtool:{port.interface}:{n}" for n in _MLX5_LINK_ERRORS}
        counters = self._error_counters("aer", self._placement.nic_path or "") | counters
        taken = {path for other in self._earlier for path in other._nic_counters.values()}
        self._nic_counters = {label: path for label, path in counters.items() if path not in taken}

    def _watch_bus(self, choice: str | None) -> None:
        pmus = uncore.find_uncore(self._sysfs)
        card = self._placement.nic.card if self._placement.nic else None
        if not card:
            raise NotMeasuredError("no RDMA device on a PCI bus was found; name one with --device")
        if not choice and not pmus.is_mapped(card):
            choice = found_pmus.recall(self._sysfs, card)
        probe = pmus.locate(card, self._package_near(self._placement.nic_path), choice)
        if all(probe != other.watch.probes.get("pcie") for other in self._earlier):
            self._nic_events = pmus.events_of(probe, "pcie")
            self.watch.probes["pcie"] = probe

    def _shares(self, card: Card, path: str) -> list[str] | None:
        own = self._placement.nic.card if self._placement.nic else None
        same_socket = self._package_near(path) == self._package_near(self._placement.nic_path)
        return pci.shared_by(own, card, same_socket=same_socket) if own else None

    def _watch_neighbour(self, path: str, choice: str | None) -> None:
        card = pci.describe(self._sysfs, path)
        if not card:
            raise UsageError(f"--neighbour: {path} is not on a PCI bus. See `lspci -D`.")
        self.neighbour = Neighbour(card, self._shares(card, path))
        self._counters = self._error_counters("neighbour", path)
        pmus = uncore.find_uncore(self._sysfs)
        if not choice and not pmus.is_mapped(card):
            raise NotMeasuredError(
                "the kernel does not say which PMU counts it; give --neighbour-pmu"
            )
        probe = pmus.locate(card, self._package_near(path), choice)
        if probe == self.watch.probes.get("pcie"):
            raise NotMeasuredError("it shares the NIC's counters, which cannot tell the two apart")
        self._events += [e for e in pmus.events_of(probe, "neighbour") if _counts_bytes(e)]
        self.watch.probes["neighbour"] = probe

    def wanted(self, kind: Kind, *, uses_nic: bool) -> tuple[list[Event], dict[str, str]]:
        """List the events, and the counters' files by label.

        Bytes are counted in timing trials and transactions in the others, so each set fits a PMU.
        """
        timing = kind in ("timing", "long")
        events = list(self._events) if timing else []
        counters = dict(self._counters)
        if uses_nic:
            events += [event for event in self._nic_events if _counts_bytes(event) == timing]
            counters |= self._nic_counters
        return events, counters


def _is_used(label: str) -> bool:
    folder, _, name = label.partition(":")
    return folder == "hw" or name in _PORT_TRAFFIC or bool(TROUBLE.search(name))


def _counts_bytes(event: Event) -> bool:
    return any(what in event.label for what in PCIE_BYTES)
