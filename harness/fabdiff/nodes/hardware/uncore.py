"""Finding the uncore events that count a card's root port."""

from dataclasses import dataclass

from fabdiff.base import paths
from fabdiff.base.errors import NotMeasuredError
from fabdiff.model.hosts import Card, Probe
from fabdiff.nodes.hardware import cpus, uncore_table
from fabdiff.nodes.hardware.perf_events import PMUS, Event, encode, parse_terms, socket_cpus
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot


@dataclass(frozen=True)
class Uncore:
    """A node's PCIe PMUs."""

    sysfs: SysfsSnapshot
    cpu: uncore_table.Cpu
    events: uncore_table.Events
    units: list[str]

    def candidates(self) -> list[str]:
        """List every `--pcie-pmu` that could be a card's."""
        if self.cpu.first_device is not None:
            return self.units
        return [f"{unit}:{part}" for unit in self.units for part in range(self.cpu.parts)]

    def _mapped(self, card: Card) -> tuple[str, int] | None:
        """Find the PMU whose dieN file names the card's root bus, and that die's CPU."""
        for unit in self.units:
            for die, cpu in enumerate(socket_cpus(self.sysfs, unit)):
                if self.sysfs.text(f"{PMUS}/{unit}/die{die}") == card.root_bus:
                    return unit, cpu
        return None

    def is_mapped(self, card: Card) -> bool:
        return self._mapped(card) is not None

    def _named(self, unit: str, package: int | None) -> tuple[str, int]:
        if unit not in self.units:
            raise NotMeasuredError(f"this node has no PMU {unit}; it has {', '.join(self.units)}")
        dies = socket_cpus(self.sysfs, unit) or [0]
        # Match by package, since sub-NUMA clustering gives one package several NUMA nodes.
        return unit, next((c for c in dies if cpus.package_of(self.sysfs, c) == package), dies[0])

    def locate(self, card: Card, package: int | None, choice: str | None) -> Probe:
        name, _, part_text = (choice or "").partition(":")
        found = self._named(name, package) if name else self._mapped(card)
        part = int(part_text) if part_text else None
        if part is None and self.cpu.first_device is not None:
            part = int(card.path[0][-4:-2], 16) - self.cpu.first_device
        if not found or part is None:
            raise NotMeasuredError(
                f"the kernel does not say which {self.cpu.pmu} counts {card.address}; "
                "`fabdiff doctor --calibrate` finds out and remembers it, or give --pcie-pmu"
            )
        if not 0 <= part < self.cpu.parts:
            raise NotMeasuredError(
                f"root port {card.path[0]} is none of {found[0]}'s {self.cpu.parts} parts; "
                f"name one, as in --pcie-pmu {found[0]}:0"
            )
        return Probe(
            found[0], part, found[1], {count.what: count.scale for count in self.events.counts}
        )

    def events_of(self, probe: Probe, prefix: str) -> list[Event]:
        found = []
        for index, count in enumerate(self.events.counts):
            terms = parse_terms(count.perf)
            if self.events.part_bit:
                terms[self.events.part_bit] = 1 << probe.part
            terms["event"] = terms.get("event", 0) + self.events.part_step * probe.part
            papi = ""
            if self.cpu.papi and count.papi:
                papi = f"{self.cpu.papi}:cpu={probe.cpu}"
                unit = probe.pmu.rpartition("_")[2]
                for key, value in (("unit", unit), ("event", count.papi), ("part", probe.part)):
                    papi = papi.replace(f"{{{key}}}", str(value))
            encoding = encode(self.sysfs, probe.pmu, terms)
            found.append(Event(f"{prefix}:{count.what}#{index}", probe.cpu, papi, encoding))
        return found


def find_uncore(sysfs: SysfsSnapshot) -> Uncore:
    names = sorted(path.split("/")[-2] for path in sysfs.glob(f"{PMUS}/*/type"))
    entry = uncore_table.find(sysfs.text("/proc/cpuinfo") or "")
    if entry:
        # uncore_iio_free_running_N is another kind of PMU.
        stem = entry[0].pmu
        if units := [n for n in names if n == stem or n.removeprefix(f"{stem}_").isdigit()]:
            return Uncore(sysfs, *entry, units)
    if entry or not any(name.startswith(("uncore_", "amd_df")) for name in names):
        raise NotMeasuredError(
            "this machine shows no PCIe PMU; use bare metal, with the uncore driver loaded"
        )
    own_table = paths.data_home() / uncore_table.FILE_NAME
    raise NotMeasuredError(f"this CPU's PCIe events are not known; add them to {own_table}")
