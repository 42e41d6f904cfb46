"""Trials reduced to numbers as they are read, so that a large run need not fit in memory."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from fabdiff.analysis import evidence
from fabdiff.analysis.counts import Read, TrialCounts
from fabdiff.analysis.metrics import exact, reader_of
from fabdiff.analysis.pcie_model import bus_of
from fabdiff.analysis.profiles.costs import Costs
from fabdiff.base.errors import (
    MeasuringFailedError,
    NeverMeasuredError,
    NotMeasuredError,
    UsageError,
)
from fabdiff.model.catalogue import Workload
from fabdiff.model.cells import Cell
from fabdiff.model.metrics import WORKS
from fabdiff.model.program_cells import SAYS_WRONG, ProgramCell, index_of, row_label
from fabdiff.model.run import Header
from fabdiff.model.scenario import Attempt
from fabdiff.model.trial import (
    MEMORY_CHECKS,
    PROFILED_KINDS,
    TIMED_KINDS,
    WRONG_DATA,
    BriefTrial,
    Fact,
    Kind,
    Row,
    Trial,
    Usage,
)
from fabdiff.stats.betting import Floats
from fabdiff.store.directory import (
    HEADER_FILE,
    TRIALS_FILE,
    read_header,
    read_trials,
    require_trials,
)

# A pairing key packs the round, the benchmark and the hosts, which a pair's trials must share.
_ROUND_SHIFT, _BENCHMARK_SHIFT = 24, 16
_Readers = Sequence[tuple[str, Read]]
_PrintedGates = tuple[tuple[Cell, tuple[str, ...]], ...]


class Series:
    def __init__(self) -> None:
        self._rounds = array("q")
        self._values = array("d")

    def add(self, pairing: int, value: float) -> None:
        self._rounds.append(pairing)
        self._values.append(value)

    @property
    def values(self) -> Floats:
        return np.array(self._values)

    def by_round(self) -> dict[int, float]:
        return {key >> _ROUND_SHIFT: v for key, v in zip(self._rounds, self._values, strict=True)}

    def shared_rounds(self, other: "Series") -> list[int]:
        return [key >> _ROUND_SHIFT for key in set(self._rounds) & set(other._rounds)]

    def paired_with(
        self, other: "Series", within: Sequence[int] | None = None
    ) -> tuple[Floats, Floats]:
        """Return both series' values in the rounds that they share, in round order."""
        if self._rounds == other._rounds and within is None:
            return self.values, other.values
        shared, mine, theirs = np.intersect1d(self._rounds, other._rounds, return_indices=True)
        wanted = slice(None) if within is None else np.isin(shared >> _ROUND_SHIFT, within)
        return self.values[mine[wanted]], other.values[theirs[wanted]]


class Samples:
    """Everything that was measured of one side in one cell."""

    def __init__(self, side: str, kinds: tuple[Kind, ...], *, is_scenario: bool = False) -> None:
        self.side, self.is_scenario = side, is_scenario
        self.kinds = kinds  # those that the run is judged by; the last one counts syscalls
        self.series: dict[str, Series] = defaultdict(Series)  # metrics, and evidence
        self.earlier: dict[str, list[float]] = {}  # each gate's values from the nights before
        self.reasons: dict[str, str] = {}  # why a metric was not measured
        self.rounding: dict[str, list[float]] = defaultdict(list)  # of a program's figures
        self.inapplicable: set[str] = set()  # metrics that the cell does not have
        self.broken: dict[str, str] = {}  # metrics whose measuring failed, and how
        self.under_load: set[int] = set()  # the timing rounds that other work disturbed
        self.usage: Usage | None = None  # of a program
        self.ran_on: set[str] = set()  # a program's hosts
        self.facts: dict[str, Fact] = {}
        self.disturbances: Counter[str] = Counter()
        # For each finished round, its trial's place in the order of the whole run.
        self.done: dict[Kind, dict[int, int]] = {
            kind: {}
            for kind in (
                *TIMED_KINDS,
                *PROFILED_KINDS,
                *MEMORY_CHECKS,
                "logged",
                "search",
                "mapped",
            )
        }
        self.memory_checks: dict[Kind, list[Trial]] = {kind: [] for kind in MEMORY_CHECKS}
        # In a patch check, each metric of instructions by file and line.
        self.lines: dict[str, dict[tuple[str, int], float]] = {}
        self.mapped: dict[str, int] = {}
        self.profiles: dict[Kind, list[Costs]] = {}
        self.no_profile: dict[Kind, str] = {}  # why a trial that was only to explain gave none
        self.log: str | None = None  # libfabric's warnings, once a logged trial has run
        self.seconds: dict[Kind, float] = defaultdict(float)
        self.attempts: dict[Attempt, list[Trial]] = {}  # a scenario's trials of the kind "search"
        self.trials_in_turns = 0
        self.swept: set[int] = set()  # the timing rounds that followed other cells in their start
        self.hosts = 0  # the index of the latest trial's set of hosts
        self.failures: dict[tuple[Kind, int], Trial] = {}  # failed or unsupported, by round
        self.retried: list[Trial] = []  # failed trials that were then repeated
        # a failed trial that awaits its repeat; any later trial clears it
        self.awaiting_retry: Trial | None = None
        self._readable: dict[tuple[Kind, int], tuple[_Readers, list[evidence.Source]]] = {}

    @property
    def failure(self) -> Trial | None:
        return next(iter(self.failures.values()), None)

    def reopen(self, trial: Trial) -> None:
        """Let a failed trial be run again. Until it is, it still fails its cell."""
        self.done[trial.kind].pop(trial.round, None)
        self.awaiting_retry = self.failures.pop((trial.kind, trial.round))
        self.retried.append(trial)

    @property
    def trials(self) -> int:
        return sum(len(self.done[kind]) for kind in self.kinds)

    def trial_seconds(self, kind: Kind) -> float:
        """Give the mean time that a trial of this kind has taken, or 0 before the first."""
        return self.seconds[kind] / max(1, len(self.done[kind]))

    def failed(self, kind: Kind) -> int:
        return sum(of_kind == kind for of_kind, _ in self.failures)

    def values(self, name: str) -> Floats:
        """Return a series' values. A syscall's has zeros for the trials that never made it."""
        found = self.series[name].values if name in self.series else np.empty(0)
        if not name.startswith("syscall:") or not self.facts.get("syscalls:method"):
            return found
        measured = len(self.done[self.kinds[-1]]) - self.failed(self.kinds[-1])
        return np.pad(found, (0, max(0, measured - len(found))))

    def _keep_gap(self, name: str, gap: NotMeasuredError) -> None:
        self.reasons[name] = str(gap)
        if not gap.applies:
            self.inapplicable.add(name)
        if isinstance(gap, MeasuringFailedError):
            self.broken[name] = str(gap)

    def _read(self, trial: Trial, counts: TrialCounts, all_readers: _Readers) -> None:
        """Read a trial's metrics, skipping those that can never be measured: raising is slow."""
        key = trial.kind, trial.hosts
        of_kinds = evidence.PROGRAM_SOURCES if counts.cell.workload.is_program else evidence.SOURCES
        readers, sources = self._readable.get(key) or (
            all_readers,
            () if self.is_scenario else of_kinds[trial.kind],
        )
        pairing = trial.round << _ROUND_SHIFT | trial.benchmark << _BENCHMARK_SHIFT | trial.hosts
        series = self.series
        never: list[object] = []
        for name, read in readers:
            try:
                value = read(counts)
            except NotMeasuredError as gap:
                self._keep_gap(name, gap)
                never += [name] if isinstance(gap, NeverMeasuredError) else []
            else:
                series[name].add(pairing, value)
        for source in sources:
            try:
                for name, value in source(counts):
                    series[name].add(pairing, value)
            except NotMeasuredError as gap:
                never += [source] if isinstance(gap, NeverMeasuredError) else []
        if never:
            self._readable[key] = (
                [reader for reader in readers if reader[0] not in never],
                [source for source in sources if source not in never],
            )

    def _keep_profile(self, trial: Trial, counts: TrialCounts | None) -> None:
        try:
            if counts and trial.profile:
                self.profiles.setdefault(trial.kind, []).append(Costs.of(trial.profile, counts))
        except NotMeasuredError as gap:
            self.no_profile[trial.kind] = str(gap)

    def add_explanation(self, trial: Trial, counts: TrialCounts | None, place: int) -> None:
        """Take a trial that only explains, or tries a program. Its failure is not the cell's."""
        if trial.status == "lost" or trial.round in self.done[trial.kind]:
            return
        self.done[trial.kind][trial.round] = place
        self._keep_profile(trial, counts)
        if trial.kind == "logged":
            self.log = trial.log or ""
        elif trial.kind == "mapped":
            self.mapped = trial.mapped
        elif trial.kind in MEMORY_CHECKS:
            self.memory_checks[trial.kind].append(trial)
        elif trial.attempt:
            self.seconds[trial.kind] += trial.seconds
            if trial.failure != "killed":
                self.attempts.setdefault(trial.attempt, []).append(trial)
        elif trial.reason:
            self.no_profile[trial.kind] = trial.reason

    def add(self, trial: Trial, counts: TrialCounts | None, readers: _Readers, place: int) -> None:
        if (earlier := self.failures.get((trial.kind, trial.round))) and earlier.transient:
            self.reopen(earlier)
        self.hosts = trial.hosts
        self.awaiting_retry = trial if trial.status == "lost" else None
        if self.awaiting_retry or trial.round in self.done[trial.kind]:
            return
        self.done[trial.kind][trial.round] = place
        self.seconds[trial.kind] += trial.seconds
        if trial.earlier_trials:
            self.swept.add(trial.round)
        if counts is None:
            self.failures[trial.kind, trial.round] = trial
            return
        self._read(trial, counts, readers)
        self._keep_profile(trial, counts)
        if trial.tallies and trial.tallies.windows[0].lines and not self.lines:
            self.lines = dict(exact.lines(counts))
        self.usage = self.usage or trial.usage
        self.ran_on.update(trial.ran_on)
        self.trials_in_turns += trial.kind == "timing" and bool(counts.turns)
        for what in () if self.is_scenario else evidence.disturbances(counts):
            self.disturbances[what] += 1
            if what in evidence.LOAD and trial.kind == "timing":
                self.under_load.add(trial.round)
        if len(self.done[trial.kind]) == 1:
            self.facts |= evidence.facts(counts)


class RunSamples:
    def __init__(self, header: Header, trials: Iterable[Trial] = ()) -> None:
        self.cells: dict[str, Cell] = {}
        self.extend_to(header)
        self.metrics = header.metric_by_name
        self._readers: dict[tuple[str, Kind], _Readers] = {}
        self._of_start: dict[str, list[Cell]] = defaultdict(list)
        for cell in self.cells.values():
            self._of_start[cell.start].append(cell)
        self._printed_gates: dict[str, _PrintedGates] = {}  # by start
        # By side, the rows and figures that a program printed, and that no cell has.
        self.stray_rows: dict[str, dict[str, None]] = defaultdict(dict)
        self._bus = bus_of(header.config)
        self._labels = {side.label for side in header.sides}
        self.trials = 0
        self.last_sound_place = -1  # of the latest trial that did not fail
        self.unread_trials = 0
        self.seconds = 0.0
        self.benchmarks: set[int] = set()
        self.no_turns: dict[str, str] = {}  # why a cell gave up turns, by its id
        self._samples: dict[tuple[str, str], Samples] = {}
        for cell_id, gates in header.earlier.values.items() if header.earlier else ():
            for gate, pairs in gates.items():
                for side, values in zip(header.sides, pairs, strict=False):
                    self.of(cell_id, side.label).earlier[gate] = values
        for trial in trials:
            self.add(trial)

    def extend_to(self, header: Header) -> None:
        """Take the run's header, at first and whenever cells were added to it."""
        self.header = header
        self.swept = set(header.method.swept)
        self.cells = {cell.id: self.cells.get(cell.id, cell) for cell in header.matrix()}

    def sharing_trials_with(self, cell: Cell) -> list[Cell]:
        return self._of_start[cell.start] if cell.workload.is_program else [cell]

    def printed_gates(self, cell: Cell) -> _PrintedGates:
        """List the cells that a program's start fills, each with the gates that it must print."""
        if cell.workload.is_program and cell.start not in self._printed_gates:
            printed = set(cell.workload.printed)
            self._printed_gates[cell.start] = tuple(
                (row, tuple(gate for gate in self.header.gates_of(row) if gate in printed))
                for row in self.sharing_trials_with(cell)
            )
        return self._printed_gates[cell.start] if cell.workload.is_program else ()

    def _readers_of(self, workload: Workload, kind: Kind) -> _Readers:
        if (key := (workload.name, kind)) not in self._readers:
            self._readers[key] = [
                (metric.name, reader_of(metric, workload))
                for metric in self.metrics.values()
                if metric.kind == kind
                and (metric.name == WORKS or not workload.has_seeds)
                and (metric.applies_to(workload) or not (workload.is_program or metric.of_programs))
            ]
        return self._readers[key]

    def of(self, cell_id: str, side: str) -> Samples:
        if not (samples := self._samples.get((cell_id, side))):
            is_scenario = cell_id in self.cells and self.cells[cell_id].workload.has_seeds
            samples = Samples(side, self.header.method.kinds, is_scenario=is_scenario)
            self._samples[cell_id, side] = samples
        return samples

    @property
    def finished(self) -> int:
        return sum(samples.trials for samples in self._samples.values())

    def groups(self, along: Sequence[str]) -> dict[str, list[Cell]]:
        """Group the measured built-in cells that differ only in the axes `along`, by label."""
        groups: dict[str, list[Cell]] = {}
        built_in = (cell for cell in self.cells.values() if not cell.workload.is_program)
        for cell in (cell for cell in built_in if not cell.only_has_to_work):
            if any(self.of(cell.id, side.label).series for side in self.header.sides):
                groups.setdefault(cell.label(without=along), []).append(cell)
        return groups

    def takes_turns(self, cell: Cell) -> bool:
        return cell.id in self.header.method.turns and cell.id not in self.no_turns

    def has_failed_in(self, cell: Cell) -> bool:
        sides = (self.of(cell.id, side.label) for side in self.header.sides)
        return any(trial.status == "failed" for one in sides for trial in one.failures.values())

    def may_follow(self, cell: Cell) -> bool:
        """Say whether a cell's next pair may come from a start that has served other cells."""
        return cell.id in self.swept and not self.has_failed_in(cell)

    def failed_trials(self) -> list[Trial]:
        return [trial for samples in self._samples.values() for trial in samples.failures.values()]

    def _counts(self, cell: Cell, trial: Trial, row: Row | None) -> TrialCounts | None:
        if trial.status != "ok":
            return None
        hosts, printed = self.header.host_sets()[trial.hosts], row.figures if row else {}
        records = [record for record in trial.records() if record]
        return TrialCounts(cell, records, hosts, trial.alongside, self._bus, trial.tallies, printed)

    def counts_of(self, trial: Trial) -> TrialCounts | None:
        cell = self.cells[trial.cell]
        rows = index_of(trial.rows, cell.workload)
        return self._counts(
            cell, trial, cell.row_in(rows) if isinstance(cell, ProgramCell) else None
        )

    def _mismatch(self, trial: Trial) -> str | None:
        if trial.cell not in self.cells or trial.side not in self._labels:
            what = "version" if trial.cell in self.cells else "cell"
            return f"{HEADER_FILE} does not list its {what}"
        if not 0 <= trial.hosts <= len(self.header.other_hosts):
            return f"{HEADER_FILE} does not list its hosts"
        if not 0 <= trial.benchmark < len(self.header.benchmarks):
            return f"{HEADER_FILE} does not list its benchmark"
        records = trial.records()
        if trial.status == "ok" and (
            len(records) != self.cells[trial.cell].ranks or not all(records)
        ):
            return "it lacks a rank's record"
        return None

    @contextmanager
    def checking(self, trial: Trial) -> Iterator[None]:
        """Refuse a trial that does not belong to this run, or that the block cannot read."""
        try:
            if mismatch := self._mismatch(trial):
                raise ValueError(mismatch)
            yield
        except (LookupError, ArithmeticError, ValueError) as error:
            cause = error if isinstance(error, ValueError) else repr(error)
            raise UsageError(
                f"the {trial.kind} trial of {trial.side} in round {trial.round} of cell "
                f"{trial.cell} cannot be read: {cause}. Delete its line from {TRIALS_FILE}, or "
                "restore the run from a copy."
            ) from None

    def _add_to(self, cell: Cell, trial: Trial, row: Row | None = None) -> None:
        trial = trial if trial.cell == cell.id else msgspec.structs.replace(trial, cell=cell.id)
        if row and row.is_wrong:
            trial = msgspec.structs.replace(
                trial, status="failed", failure=WRONG_DATA, reason=SAYS_WRONG
            )
        samples, counts = self.of(cell.id, trial.side), self._counts(cell, trial, row)
        if trial.kind in self.header.method.kinds:
            samples.add(trial, counts, self._readers_of(cell.workload, trial.kind), self.trials)
        else:
            samples.add_explanation(trial, counts, self.trials)
        if row and trial.kind == "timing":
            for name in row.figures:
                samples.rounding[name].append(row.rounding.get(name, 0))

    def _add_start(self, first: Cell, trial: Trial) -> None:
        """Give each cell of a program's start its row, and remember what is left over."""
        index, taken = index_of(trial.rows, first.workload), set()
        for cell in self.sharing_trials_with(first):
            row = cell.row_in(index) if isinstance(cell, ProgramCell) else None
            if not (row or first.workload.printed):  # A start with no planned rows fails with any.
                row = next((one for one in trial.rows if one.is_wrong), None)
            taken.add(id(row))
            self._add_to(cell, trial, row)
        if first.workload.layout.is_narrowed or self.header.config.gates:
            return
        printed = set(first.workload.printed)
        for row in trial.rows:
            label = row_label(row.test, row.size)
            names = [label] if id(row) not in taken and label else row.figures.keys() - printed
            self.stray_rows[trial.side] |= dict.fromkeys(sorted(names))

    def add(self, trial: Trial) -> None:
        with self.checking(trial):
            cell = self.cells[trial.cell]
            (self._add_start if cell.workload.is_program else self._add_to)(cell, trial)
        if trial.status == "ok":
            self.last_sound_place = self.trials
        self.trials += 1
        self.seconds += trial.seconds
        self.benchmarks.add(trial.benchmark)
        if trial.no_turns:
            self.no_turns.setdefault(trial.cell, trial.no_turns)

    def count_unread_trial(self) -> None:
        self.unread_trials += 1


def read_run(directory: Path, header: Header | None = None) -> RunSamples:
    run = RunSamples(header or read_header(directory))
    require_trials(directory)
    for trial in read_trials(directory, BriefTrial, run.count_unread_trial):
        run.add(trial)
    return run
