"""Events as perf and PAPI name them, encoded for the benchmark by the node's own sysfs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from fabdiff.base.errors import NotMeasuredError, UsageError
from fabdiff.nodes.hardware import cpus
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

PMUS = "/sys/bus/event_source/devices"
_TRACEPOINTS = "/sys/kernel/tracing/events"
PATTERNS = tuple(f"{PMUS}/*/{name}" for name in ("type", "cpumask", "format/*", "events/*", "die*"))

_HARDWARE, _SOFTWARE, _TRACEPOINT, _RAW = 0, 1, 2, 4
# perf's own names, in the order of their numbers in linux/perf_event.h.
_GENERIC = {
    name: (kind, number)
    for kind, names in (
        (_HARDWARE, "cycles instructions cache-references cache-misses branches branch-misses"),
        (_SOFTWARE, "cpu-clock task-clock page-faults context-switches cpu-migrations"),
    )
    for number, name in enumerate(names.split())
}
# PAPI's names for the generic events, so that perf can stand in where PAPI cannot count.
_PAPI_GENERIC = {f"perf::{name}": encoding for name, encoding in _GENERIC.items()} | {
    "papi_tot_cyc": _GENERIC["cycles"],
    "papi_tot_ins": _GENERIC["instructions"],
    "papi_br_ins": _GENERIC["branches"],
    "papi_br_msp": _GENERIC["branch-misses"],
}
_CONFIGS = ("config", "config1", "config2")


@dataclass(frozen=True)
class Event:
    label: str
    cpu: int | None = None  # None: the rank's own process
    papi: str = ""
    encoding: tuple[int, ...] = ()  # the PMU's type, and up to three configs


def parse_terms(text: str) -> dict[str, int]:
    """Parse the terms of a perf event, such as "event=0x83,umask=4,edge"."""
    terms = {}
    for term in text.split(","):
        found = re.fullmatch(
            r"\s*([\w-]+)(?:=(0x[0-9a-f]{1,16}|\d{1,19}))?\s*", term.lower(), re.ASCII
        )
        if not found:
            raise UsageError(f'"{term}" is not a term of a perf event. Write it like umask=0x04.')
        terms[found[1]] = int(found[2] or "1", 16 if "x" in (found[2] or "") else 10)
    return terms


def encode(sysfs: SysfsSnapshot, pmu: str, terms: Mapping[str, int]) -> tuple[int, ...]:
    """Encode terms by the PMU's format files, where a field may span several ranges of bits."""
    if (kind := sysfs.number(f"{PMUS}/{pmu}/type")) is None:
        raise NotMeasuredError(f"this node has no PMU {pmu}; see `perf list`")
    configs = dict.fromkeys(_CONFIGS, 0)
    for name, value in terms.items():
        layout = f"{name}:0-63" if name in configs else sysfs.text(f"{PMUS}/{pmu}/format/{name}")
        config, _, ranges = (layout or "").partition(":")
        if config not in configs:
            raise NotMeasuredError(f"PMU {pmu} has no event or term {name}; see `perf list`")
        bits = cpus.as_listed(ranges)
        if value >> len(bits):
            raise NotMeasuredError(f"{name}={value:#x} does not fit PMU {pmu}'s {len(bits)} bits")
        configs[config] |= sum((value >> index & 1) << bit for index, bit in enumerate(bits))
    return kind, *configs.values()


def socket_cpus(sysfs: SysfsSnapshot, pmu: str) -> list[int]:
    """List one CPU for each die of an uncore PMU, or none for a PMU that follows processes."""
    return cpus.as_listed(sysfs.text(f"{PMUS}/{pmu}/cpumask"))


def tracepoint_patterns(names: list[str]) -> list[str]:
    return [
        f"{_TRACEPOINTS}/{n.replace(':', '/')}/id" for n in names if re.fullmatch(r"\w+:\w+", n)
    ]


def _on_pmu(sysfs: SysfsSnapshot, name: str, pmu: str, body: str) -> list[Event]:
    alias = sysfs.text(f"{PMUS}/{pmu}/events/{body}")
    encoding = encode(sysfs, pmu, parse_terms(alias or body))
    dies = socket_cpus(sysfs, pmu)
    return [Event(f"{name}#{cpu}", cpu, "", encoding) for cpu in dies] or [
        Event(name, None, "", encoding)
    ]


def resolve(sysfs: SysfsSnapshot, name: str) -> list[Event]:
    """Resolve a user's `--event`. A name that perf would not recognise is left to PAPI."""
    if name.lower() in _GENERIC:
        return [Event(name, encoding=_GENERIC[name.lower()])]
    if re.fullmatch(r"r[0-9a-f]{1,16}", name):
        return [Event(name, encoding=(_RAW, int(name[1:], 16)))]
    if on_pmu := re.fullmatch(r"(\w+)/([^/]+)/?", name):
        return _on_pmu(sysfs, name, on_pmu[1], on_pmu[2])
    if number := next(filter(None, map(sysfs.number, tracepoint_patterns([name]))), None):
        return [Event(name, encoding=(_TRACEPOINT, number))]
    cpu = re.search(r":cpu=(\d+)", name)
    return [Event(name, int(cpu[1]) if cpu else None, name, _PAPI_GENERIC.get(name.lower(), ()))]


def has_core_pmu(sysfs: SysfsSnapshot) -> bool:
    return any(sysfs.glob(f"{PMUS}/{pmu}/type") for pmu in ("cpu", "cpu_core", "armv*"))


def core_events(sysfs: SysfsSnapshot) -> list[Event]:
    """List cycles, instructions and cache misses, each for PAPI with perf as the fallback."""
    if not has_core_pmu(sysfs):
        raise NotMeasuredError("this machine has no core PMU; use bare metal, or a VM with one")
    papi = {
        "cycles": "PAPI_TOT_CYC",
        "instructions": "PAPI_TOT_INS",
        "cache-misses": "perf::CACHE-MISSES",
    }
    return [Event(f"core:{name}", None, preset, _GENERIC[name]) for name, preset in papi.items()]
