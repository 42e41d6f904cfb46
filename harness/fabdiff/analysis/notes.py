"""What a reader should know before trusting a comparison."""

from collections.abc import Iterator
from pathlib import Path

from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.store.header import Header, Side
from fabdiff.units import plural


def describe_side(header: Header, side: Side) -> str:
    def describe(name: str) -> str:
        version = header.versions[name].version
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
    notes += _difference("compiler", {name: setup.compiler for name, setup in setups.items()})
    if any(cell.uses_verbs for cell in run.cells.values()):
        notes += _difference(
            "rdma-core", {n: s.libibverbs and Path(s.libibverbs).name for n, s in setups.items()}
        )
    return [*notes, *_meter_notes(run), *_neighbour_notes(header)]


def cell_notes(sides: dict[str, Samples]) -> list[str]:
    providers = {
        label: str(provider)
        for label, samples in sides.items()
        if (provider := samples.facts.get("info:provider"))
    }
    return _difference("provider", dict(providers)) + [
        f"{label}: {what} in {count} of {plural(samples.trials, 'trial')}."
        for label, samples in sides.items()
        for what, count in sorted(samples.disturbances.items())
    ]
