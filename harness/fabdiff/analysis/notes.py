"""What a reader should know before trusting a comparison."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.matrix.cells import Cell
from fabdiff.metrics import METRICS
from fabdiff.stats.humps import split_in_two
from fabdiff.store.header import Header, Side
from fabdiff.units import format_number, plural


def describe_side(header: Header, side: Side) -> str:
    def describe(name: str) -> str:
        version = header.versions[name].version
        if version.is_raw:
            return "plain TCP or verbs, with no libfabric"
        parts = [f"libfabric {version.release} from {version.source}"]
        parts += [f"API {version.api}"] if version.api else []
        return ", ".join(parts + [f"{key}={value}" for key, value in version.env.items()])

    if side.client == side.server:
        return describe(side.client)
    return f"client {describe(side.client)}; server {describe(side.server)}"


def _difference(what: str, by_version: dict[str, str | None]) -> list[str]:
    if len(set(by_version.values())) < 2:
        return []
    listed = "; ".join(f"{name} has {value or 'none'}" for name, value in by_version.items())
    return [f"The {what} differs, and may account for a change: {listed}."]


def _meter_notes(run: RunSamples) -> list[str]:
    notes = set()
    for cell in run.cells.values():
        for side in run.header.sides:
            samples = run.of(cell.id, side.label)
            if gap := samples.facts.get("syscalls:blind_spots"):
                how = samples.facts["syscalls:method"]
                notes.add(f"Syscalls were counted through {how}, which misses {gap}.")
            if samples.facts.get("events:threads"):
                notes.add("PAPI could follow only the main thread; a perf event follows all.")
            if samples.facts.get("events:domain"):
                notes.add(
                    "Events cover user mode only; kernel.perf_event_paranoid=1 adds the kernel."
                )
            if (
                cell.uses_verbs
                and cell.workload.speed
                and (gap := samples.reasons.get("pcie_bytes_per_msg"))
            ):
                notes.add(f"PCIe traffic was not measured: {gap}.")
    return sorted(notes)


def _neighbour_notes(header: Header) -> Iterator[str]:
    for host in header.hosts:
        if not (neighbour := host.neighbour):
            continue
        if neighbour.shares is None:
            relation = "cannot be placed, since no NIC is on the PCI bus"
        else:
            relation = f"shares with the NIC: {', '.join(neighbour.shares) or 'nothing'}"
        gaps = [w.gaps["neighbour"] for w in host.peer_watches.values() if "neighbour" in w.gaps]
        traffic = f" Its traffic was not measured: {gaps[0]}." if gaps else ""
        yield f"On {host.name}, the neighbour {neighbour.card.address} {relation}.{traffic}"


def run_notes(run: RunSamples) -> list[str]:
    header, notes = run.header, []
    setups = header.versions
    if header.emulated:
        notes.append(
            "Times are emulated. Counts decide, and times only when they differ threefold."
        )
    notes += [
        f"{name} has no headers, so the benchmark was built against those of {borrowed}."
        for name, setup in setups.items()
        if (borrowed := setup.version.borrowed_headers)
    ]
    notes += [
        f"{host.name}'s frequency governor is {host.governor}, which adds noise; use performance."
        for host in header.hosts
        if host.governor not in (None, "performance")
    ]
    notes += _difference("compiler", {name: setup.compiler for name, setup in setups.items()})
    if any(cell.uses_verbs for cell in run.cells.values()):
        notes += _difference(
            "rdma-core", {n: s.libibverbs and Path(s.libibverbs).name for n, s in setups.items()}
        )
    return [*notes, *_meter_notes(run), *_neighbour_notes(header)]


def _two_humps(cell: Cell, label: str, samples: Samples) -> Iterator[str]:
    if cell.workload.speed is None:
        return
    metric = METRICS[cell.workload.speed]
    values = np.maximum(samples.values(metric.name), metric.floor)
    if split := split_in_two(values if metric.more_is_better else 1 / values):
        yield (
            f"{label} has two kinds of start: {split[0]} of {len(values)} were "
            f"{format_number(split[1])}x slower than the rest. Look into that with `fabdiff hunt`."
        )


def cell_notes(cell: Cell, sides: dict[str, Samples]) -> list[str]:
    providers: dict[str, str | None] = {
        label: str(provider)
        for label, samples in sides.items()
        if (provider := samples.facts.get("info:provider"))
    }
    notes = _difference("provider", providers)
    notes += [note for label, samples in sides.items() for note in _two_humps(cell, label, samples)]
    notes += [
        f"{label}: a trial failed, and was repeated on resuming or by --retries: {trial.reason}."
        + (f" So did {len(samples.mended) - 1} more." if samples.mended[1:] else "")
        for label, samples in sides.items()
        for trial in samples.mended[:1]
    ]
    if disturbed := sum((samples.disturbances for samples in sides.values()), Counter()):
        listed = ", ".join(f"{count} had {what}" for what, count in disturbed.most_common())
        trials = sum(samples.trials for samples in sides.values())
        notes.append(f"Of {plural(trials, 'trial')}, {listed}. None was dropped.")
    return notes
