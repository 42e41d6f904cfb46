"""What a reader should know before trusting a comparison."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fabdiff.analysis import output_notes
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.base.text import plural
from fabdiff.base.units import format_number
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.flags import as_flags
from fabdiff.model.providers import provider_of
from fabdiff.model.run import Header
from fabdiff.model.settings import ProgramSettings, Settings, declared_in
from fabdiff.model.version import Version, name_for
from fabdiff.stats.bimodality import slow_group, split_in_two

# These are the names of a working tree, and of a night's versions.
_MADE_UP_NAMES = "working-tree|baseline|previous|tonight"
_SHARE_OF_SLOW_ROUNDS = 0.75
_WIDE_SPREAD = 5


def describe_side(header: Header, side: Side) -> str:
    def describe(name: str) -> str:
        version = header.versions[name].version
        if header.is_imported:
            return "output that was saved without fabdiff"
        if version.is_raw:
            return "plain TCP or verbs, with no libfabric"
        state = "with uncommitted changes (dirty)" if version.dirty else "with no changes"
        tree = f", commit {version.commit[:12]} {state}," if version.commit else ""
        parts = [f"libfabric {version.release}{tree} from {version.source}"]
        parts += [f"API {version.api}"] if version.api else []
        return ", ".join(parts + [f"{key}={value}" for key, value in version.env.items()])

    if side.client == side.server:
        return describe(side.client)
    return f"client {describe(side.client)}; server {describe(side.server)}"


def difference(what: str, by_version: dict[str, str | None]) -> list[str]:
    if len(set(by_version.values())) < 2:
        return []
    listed = "; ".join(f"{name} has {value or 'none'}" for name, value in by_version.items())
    return [f"The {what} differs, and may account for a change: {listed}."]


def _meter_notes(run: RunSamples) -> list[str]:
    notes, has_a_nic = set(), any(host.peer_nics for host in run.header.hosts)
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
                (cell.uses_verbs or (cell.uses_nic and has_a_nic))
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


def _rdma_core_notes(run: RunSamples) -> list[str]:
    """Compare the paths if the names agree, since two builds of one release may differ."""
    first = run.header.sides[0].label
    if not any(
        cell.uses_verbs or provider_of(run.of(key, first).facts.get("info:provider")).uses_verbs
        for key, cell in run.cells.items()
    ):
        return []
    paths = {name: setup.libibverbs for name, setup in run.header.versions.items()}
    names = {name: path and Path(path).name for name, path in paths.items()}
    return difference("rdma-core", names) or difference("copy of rdma-core", paths)


def run_notes(run: RunSamples) -> list[str]:
    if run.header.is_imported:
        return list(output_notes.of_saved_output(run))
    header, notes = run.header, [*output_notes.of_programs(run), *_uneven_programs(run)]
    setups = header.versions
    if header.emulated and header.is_timed:
        notes.append(
            "Times are emulated. Counts decide, and times only when they differ threefold."
        )
    notes += [
        f"{name} has no headers, so the benchmark was built against those of {borrowed}."
        for name, setup in setups.items()
        if (borrowed := setup.version.borrowed_headers)
        and not all(cell.workload.is_program for cell in run.cells.values())
    ]
    notes += [
        f"{host.name}'s frequency governor is {host.governor}, which adds noise; use performance."
        for host in header.hosts
        if host.governor not in (None, "performance") and header.is_timed
    ]
    if dropped := sorted({name for setup in setups.values() for name in setup.dropped}):
        notes.append(
            f"The ranks did not inherit {', '.join(dropped)}. To give every version such "
            f"variables, add --keep-env {dropped[0]}, or a pattern such as 'FI_*'."
        )
    if len(run.benchmarks) > 1:
        notes.append(
            "fabdiff's benchmark changed before the run was resumed. No pair mixes the two."
        )
    notes += difference("compiler", {name: setup.compiler for name, setup in setups.items()})
    return [*notes, *_rdma_core_notes(run), *_meter_notes(run), *_neighbour_notes(header)]


def _is_typed_as_source(version: Version) -> bool:
    """Say whether fabdiff made up the version's name, so that no command would know it."""
    # A git: source is stored with its hash, and was named after the ref that the user typed.
    own = r"git-.+" if version.git_commit else re.escape(name_for(version.source))
    is_unnamed = re.fullmatch(rf"({own}|{_MADE_UP_NAMES})(-\d+)?", version.name)
    has_users_env = version.env and not version.source.startswith("module:")
    return bool(is_unnamed) and not (has_users_env or version.api)


def as_typed(header: Header, labels: Sequence[str]) -> list[str]:
    """Give the words that name these sides on a command line, with any --build that they need."""
    words, builds = [], set()
    for side in map(header.side, labels):
        halves = []
        for name in dict.fromkeys((side.client, side.server)):
            if _is_typed_as_source(version := header.versions[name].version):
                builds.add(version.build)
                name = version.source
            halves.append(name)
        words.append(":".join(halves))
    return [*words, *(f"--build={command}" for command in builds if command)]


def _hunt_command(header: Header, cell: Cell, label: str) -> str:
    own = {name: getattr(header.config, name) for name in declared_in(ProgramSettings)}
    where = Settings(on=header.on, duration=header.config.duration, **own)
    flags = as_flags("hunt", where, cell)
    return shlex.join(["fabdiff", "hunt", *as_typed(header, [label]), *flags])


@dataclass(frozen=True)
class _SlowStarts:
    rounds: set[int]
    total: int
    factor: float

    def __str__(self) -> str:
        slower = f"{format_number(self.factor)}x slower than the rest"
        return f"{len(self.rounds)} of {self.total} were {slower}"


def _slow_starts(header: Header, cell: Cell, samples: Samples) -> _SlowStarts | None:
    if cell.workload.speed not in samples.series or not header.method.rules.is_paired:
        return None
    metric = header.metric_by_name[cell.workload.speed]
    by_round = samples.series[metric.name].by_round()
    values = np.maximum(list(by_round.values()), metric.resolution)
    speeds = values if metric.more_is_better else 1 / values
    if not (split := split_in_two(speeds) or slow_group(speeds)):
        return None
    slowest = np.array(list(by_round))[np.argsort(speeds)[: split[0]]]
    return _SlowStarts(set(slowest.tolist()), len(values), split[1])


def _kinds_of_start(header: Header, cell: Cell, sides: dict[str, Samples]) -> Iterator[str]:
    slow = {k: found for k, one in sides.items() if (found := _slow_starts(header, cell, one))}
    if len(slow) == len(sides):
        first, second = slow.values()
        shared, either = first.rounds & second.rounds, first.rounds | second.rounds
        if len(shared) > 1 and len(shared) >= _SHARE_OF_SLOW_ROUNDS * len(either):
            yield (
                f"Both versions' starts were slow in the same rounds: {first}. That points to the "
                "machine, and each pair met it alike."
            )
            return
    for label, starts in slow.items():
        loaded = len(sides[label].under_load & starts.rounds)
        if 2 * loaded > len(starts.rounds):
            yield (
                f"Other load on the machine split {label}'s starts: {starts}, and {loaded} of "
                "those ran beside that load. Repeat the run on a quiet machine; `fabdiff doctor` "
                "shows load."
            )
        else:
            command = _hunt_command(header, cell, label)
            yield f"{label} has two kinds of start: {starts}. Look into that with `{command}`."


def _uneven_programs(run: RunSamples) -> Iterator[str]:
    """Tell of each program's slow starts once, however many rows it prints."""
    told = set()
    for cell, side in itertools.product(run.cells.values(), run.header.sides):
        if not cell.workload.is_program or cell.start in told:
            continue
        samples = run.of(cell.id, side.label)
        figures = samples.values(cell.workload.speed or "")
        is_wide = len(figures) > 2 and max(figures) > _WIDE_SPREAD * min(figures) > 0
        if (starts := _slow_starts(run.header, cell, samples)) or is_wide:
            told.add(cell.start)
            how = starts or f"they differ by {format_number(max(figures) / min(figures))}x"
            yield (
                f"The starts of {cell.start} on {side.label} are uneven: {how}. fabdiff pins no "
                "program, so other load, or two spinning processes on one core, can do that. Give "
                "each process a core with taskset, on a quiet machine. If it stays, look into it "
                f"with `{_hunt_command(run.header, cell, side.label)}`."
            )


def _gaps_in_gates(header: Header, cell: Cell, label: str, samples: Samples) -> Iterator[str]:
    """Warn of trials that lack a gate: they drop out of its pairs, and may be the worst ones."""
    metrics = header.metric_by_name
    for name in header.gates_of(cell):
        if name in samples.series and name in samples.reasons and name not in samples.broken:
            trials = len(samples.done[metrics[name].kind])
            yield (
                f"{label}: {name} was measured in only {len(samples.values(name))} of {trials} "
                f"trials: {samples.reasons[name]}."
            )


def cell_notes(run: RunSamples, cell: Cell, sides: dict[str, Samples]) -> list[str]:
    header = run.header
    providers: dict[str, str | None] = {
        label: str(provider)
        for label, samples in sides.items()
        if (provider := samples.facts.get("info:provider"))
    }
    notes = difference("provider", providers)
    if reason := run.no_turns.get(cell.id):
        notes.append(f"Turns were given up for separate starts, because {reason}.")
    if (most := cell.workload.max_in_flight) and int(cell.changed.get("window", 0)) > most:
        notes.append(
            f"{cell.workload.name} keeps at most {most} messages in flight on a connection."
        )
    if not cell.workload.is_program:
        notes += _kinds_of_start(header, cell, sides)
    for label, samples in sides.items():
        notes += _gaps_in_gates(header, cell, label, samples)
    notes += [
        f"{label}: a trial failed, and was repeated on resuming or by --retries: {trial.reason}."
        + (f" So did {len(samples.retried) - 1} more." if samples.retried[1:] else "")
        for label, samples in sides.items()
        for trial in samples.retried[:1]
    ]
    if disturbed := sum((samples.disturbances for samples in sides.values()), Counter()):
        listed = ", ".join(f"{count} had {what}" for what, count in disturbed.most_common())
        trials = sum(samples.trials for samples in sides.values())
        notes.append(f"Of {plural(trials, 'trial')}, {listed}. None was dropped.")
    return notes
