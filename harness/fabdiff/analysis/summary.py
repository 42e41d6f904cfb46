"""Reducing a judged run to the few figures that a history needs."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from fabdiff.analysis.gates import paired_values
from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.standing import Standing
from fabdiff.base.units import format_exact_time
from fabdiff.model.experiment import Side
from fabdiff.model.program_cells import programs_of
from fabdiff.model.run import Header
from fabdiff.model.summary import WORKLOAD_FACT, Figure, Judged, Summary
from fabdiff.model.version import Version


def identity(version: Version) -> str:
    settings = [f"{key}={value}" for key, value in sorted(version.env.items())]
    settings += [f"API {version.api}"] if version.api else []
    return " ".join([version.release, f"({(version.origin or version.sha256)[:12]})", *settings])


def _identity_of_side(header: Header, side: Side) -> str:
    client, server = (identity(setup.version) for setup in header.setups_of(side))
    return client if client == server else f"{client} to a server on {server}"


def _commit_under_test(header: Header, side: Side) -> str | None:
    """Give the side's commit. In a mixed pair, that is of the half that the base lacks."""
    client, server = header.setups_of(side)
    base = header.sides[0]
    is_servers = side.client == base.client and side.server != base.server
    return (server if is_servers else client).version.git_commit


def _machine(header: Header) -> Iterator[tuple[str, str | None]]:
    for host in header.all_hosts():
        yield from {
            "nodes": host.name,
            "kernel": host.kernel,
            "CPU": host.cpu,
            "governor": host.governor,
        }.items()
        for nic in host.peer_nics.values():
            yield from {
                "firmware": nic.firmware,
                "link rate": nic.rate,
                "MTU": str(nic.mtu or ""),
            }.items()
    for setup in header.setups_of(header.sides[0]):
        yield "rdma-core", setup.libibverbs and Path(setup.libibverbs).name
        yield "compiler", setup.compiler


def machine_facts(header: Header) -> dict[str, str]:
    facts: dict[str, set[str]] = {}
    for name, fact in _machine(header):
        facts.setdefault(name, set()).update([fact] if fact else [])
    return {name: ", ".join(sorted(values)) for name, values in facts.items() if values}


def _digest_of_programs(header: Header) -> str:
    commands = {n: (one.run, one.server) for n, one in programs_of(header.config).items()}
    return hashlib.sha256(repr(commands).encode()).hexdigest()[:12] if commands else ""


def _digest_of_builds(header: Header) -> str:
    """Hash how the versions were built, since a rebuilt baseline keeps its identity."""
    versions = (setup.version for setup in header.versions.values())
    ways = sorted({ascii((v.build, v.built_with)) for v in versions if v.built_with})
    return hashlib.sha256(repr(ways).encode()).hexdigest()[:12] if ways else ""


def _joined(digests: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, digests)))


def digest_of_workload(header: Header, name: str) -> str:
    return _joined(benchmark.workloads.get(name) for benchmark in header.benchmarks)


def _workload_facts(header: Header) -> dict[str, str]:
    digests = {name: digest_of_workload(header, name) for name in header.catalogue.workload_by_name}
    return {WORKLOAD_FACT + name: digest for name, digest in digests.items() if digest}


def method_facts(header: Header) -> dict[str, str]:
    """Describe how all cells are measured, which can move a figure as libfabric can."""
    method = header.method
    facts = {
        "benchmark": _joined(benchmark.shared for benchmark in header.benchmarks),
        "build": _digest_of_builds(header),
        "driver": header.method.driver,
        "exact": "" if header.is_timed else "on",
        "programs": _digest_of_programs(header),
        "turns": "on" if header.method.turns else "off",
        "warm-up": format_exact_time(method.warmup_in_turns if method.turns else method.warmup),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _word_for(gate: MetricResult) -> str:
    """A summary has the verdict of a gate that is open or bounded, as the exports do."""
    is_plain = gate.standing in (None, Standing.OPEN, Standing.BOUNDED)
    return gate.verdict if is_plain else str(gate.standing)


def _judged(gate: MetricResult, base: float, new: float) -> Judged:
    shown = base * gate.ratio if base and gate.ratio else new
    return Judged(_word_for(gate), base, shown, gate.ratio, gate.low, gate.high, gate.pairs)


def _own_ratio(run: RunSamples, cell: CellResult, name: str) -> float | None:
    if not (gate := cell.metrics[name]).earlier_pairs:
        return gate.ratio
    base, new = paired_values(run.of(cell.id, cell.base), run.of(cell.id, cell.new), name)
    return float(np.median(new / base)) if len(base) and base.all() else None


def _figures(run: RunSamples, cell: CellResult) -> Iterator[tuple[str, Figure]]:
    header = run.header
    for name, gate in cell.gates().items():
        if gate.base is None or gate.new is None:
            continue
        if gate.exact and gate.low and gate.high and gate.high / gate.low > 1 + gate.margin:
            continue  # A history takes each exact figure at its word, and this one varies.
        least = header.metric_by_name[name].resolution
        base, value = max(gate.base, least), max(gate.new, least)
        was_raised = (base, value) != (gate.base, gate.new)
        ratio = (None if was_raised else _own_ratio(run, cell, name)) or value / base
        ratio = 1 if gate.exact and abs(gate.new - gate.base) < least else ratio
        over = cell.floor.metrics.get(name) if cell.floor else None
        raw = max(over.raw, least) if over else None
        windows = header.method.turns if cell.turns else header.method.windows
        judged = _judged(gate, gate.base, gate.new)
        yield name, Figure(base, ratio, gate.margin, raw, windows[cell.id], judged)


def summarise(
    run: RunSamples, result: Result, trials_bytes: int = 0, side: Side | None = None
) -> Summary:
    """Summarise a side, or else the second, against the first."""
    header = run.header
    new = side or header.sides[1]
    measured = [cell for cell in result.cells if cell.new == new.label and cell.has_pairs()]
    cells = {cell.id: dict(_figures(run, cell)) for cell in measured}
    unsettled = [
        cell
        for cell in result.cells
        if cell.new == new.label and not cell.standing.passes and cell.verdict != "worse"
    ]
    gates = {name for figures in cells.values() for name in figures}
    return Summary(
        trials_bytes=trials_bytes,
        created=header.created,
        emulated=header.emulated,
        baseline=_identity_of_side(header, header.sides[0]),
        version=_identity_of_side(header, new),
        commit=_commit_under_test(header, new),
        machine=machine_facts(header),
        method=method_facts(header) | _workload_facts(header),
        cells=cells,
        labels={cell.id: cell.label for cell in (*measured, *unsettled)},
        unsettled={cell.id: cell.standing for cell in unsettled},
        metrics=[metric for metric in header.metrics if metric.name in gates],
    )
