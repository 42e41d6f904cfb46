"""What a reader should know before trusting a comparison."""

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


def _counting_notes(run: RunSamples) -> list[str]:
    methods = {
        (facts["syscalls:method"], facts["syscalls:blind_spots"])
        for cell in run.cells
        for side in run.header.sides
        if (facts := run.of(cell, side.label).facts).get("syscalls:blind_spots")
    }
    return sorted(
        f"Syscalls were counted through {how}, which misses {gap}." for how, gap in methods
    )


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
    return notes + _counting_notes(run)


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
