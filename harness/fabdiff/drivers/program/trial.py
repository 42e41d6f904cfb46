"""One start of a user's program as a trial: its figures and counts, or its cause of failure."""

import re
import signal
from collections.abc import Iterator, Sequence
from itertools import islice

from fabdiff.base.text import last_lines
from fabdiff.drivers.driver import Finished, Job
from fabdiff.drivers.native import backtraces
from fabdiff.drivers.native.failures import Failure, ending_by, tells_of_broken_heap
from fabdiff.drivers.program import hosts, profile, proof, witnesses
from fabdiff.drivers.program.backtraces import dumps_in
from fabdiff.drivers.program.commands import MOST_OUTPUT_BYTES, Commands, Surroundings
from fabdiff.drivers.program.environment import counts_calls
from fabdiff.drivers.program.machine import MachineMeters
from fabdiff.drivers.program.witnesses import Report
from fabdiff.model import log_lines
from fabdiff.model.program import Program
from fabdiff.model.program_cells import ProgramCell, index_of, wrong_data_in
from fabdiff.model.program_rows import MOST_ROWS, as_rows, change_of_unit, named_as_planned
from fabdiff.model.providers import provider_of
from fabdiff.model.trial import CLIENT, ROLES, SERVER, WRONG_DATA, Meter, RankRecord, Row

_KEPT_OUTPUT_BYTES = 2**16
_QUOTED_LINES = 8
_RULED_LINE = re.compile(r"^#?-{20,}$", re.MULTILINE)
# Every libfabric has this in its help for FI_PROVIDER.
_MARK_OF_LIBFABRIC = "Only use specified provider"
_MOST_SEARCHED_FILES = 500


class ProgramTrial:
    def __init__(self, surroundings: Surroundings, program: Program, job: Job) -> None:
        self._native, self._stage = surroundings.native, surroundings.stage
        self._program, self._job = program, job
        self._commands = Commands(surroundings, program, job)
        self._deployments = self._stage.deployments_of(self._commands.versions.values())
        self._is_counting = counts_calls(job.kind)
        self._escorts: dict[str, Report] = {}  # by role
        self._unreadable: str | None = None  # why its figures cannot be taken
        self.testimony = proof.Testimony()

    def _hear_witnesses(self) -> None:
        patterns = [f"{self._stage.path}/{name}" for name in ("process-*", "others", "*.report")]
        nodes = self._native.testbed.nodes
        snapshots = [node.read_files([*patterns, *hosts.PATTERNS]) for node in nodes]
        # Two nodes may be one machine, which then gives the same files twice.
        files = dict.fromkeys(
            (path.rpartition("/")[2], found.content(path))
            for found in snapshots
            for pattern in patterns
            for path in found.glob(pattern)
        )
        self._escorts = {n.partition(".")[0]: Report(c) for n, c in files if n.endswith(".report")}
        self.testimony = proof.Testimony(
            [Report(content) for name, content in files if name.startswith("process-")],
            witnesses.bystanders_in(b"".join(c for name, c in files if name == "others")),
            list(self._commands.processes),
            [self._stage.library_of(name) for name in self._commands.versions.values()],
            {path for one in self._deployments for path in one.plugins},
            *hosts.used_and_spare(snapshots, patterns[0]),
        )

    def may_have_met_an_rpath(self) -> bool:
        """Say whether a process got another libfabric or rdma-core than the benchmark does."""
        ours = {one.description.library.libibverbs for one in self._deployments}
        theirs = {one.text("libibverbs") for one in self.testimony.witnesses} - {""}
        output = "\n".join(map(self._commands.text_of, self._commands.processes))
        return bool(
            self.testimony.foreign_library()
            or (all(ours) and theirs - ours)
            or f"not found (required by {self._stage.path}/" in output
        )

    def _static_copy(self, paths: Sequence[str]) -> str | None:
        files = list(dict.fromkeys(paths))[:_MOST_SEARCHED_FILES]
        node = self._native.testbed.placements[CLIENT].node
        found = node.run(["grep", "-lsF", "-e", _MARK_OF_LIBFABRIC, "/dev/null", *files])
        return next(iter(found.new_lines()), None)

    def _exits(self) -> Iterator[tuple[str, Failure]]:
        for role in self._commands.processes:
            who = "the server" if role == SERVER else "the program"
            if not (escort := self._escorts.get(role)):
                yield role, Failure("killed", f"{who} was killed, with fabdiff's escort")
            elif (status := escort["status"]) and not escort["was_stopped"]:
                # A shell gives the signal that ended its command as 128 and its number.
                number = -status if status < 0 else status - 128
                kind, what = "error", f"exited with status {status}"
                if 0 < number < signal.SIGRTMIN:
                    kind, what = ending_by(number)
                if kind != "killed" and tells_of_broken_heap(self._commands.text_of(role)):
                    kind, what = "memory_error", f"{what}, since malloc found its heap broken"
                yield role, Failure(kind, f"{who} {what}")

    def _missing_figures(self, rows: Sequence[Row]) -> Iterator[str]:
        index = index_of(rows, self._job.cell.workload)
        for cell, names in self._job.expected:
            assert isinstance(cell, ProgramCell)
            row = cell.row_in(index)
            if row and row.is_wrong:
                continue
            if lacking := set(names).difference(row.figures if row else ()):
                yield f"no {min(lacking)}" + f" for {cell.label()}" * (cell.label() != cell.start)
        if self._job.expected and rows and not self._job.cell.workload.printed:
            yield "figures, but none in its first start; run the command again"
        if self._program.parse not in (None, "none") and not rows:
            yield f"no figure in the format {self._program.parse}"

    def _wrong_data(self, rows: Sequence[Row], failure: Failure | None) -> Failure | None:
        """Fail the whole start on wrong data, unless it ran to its end and has other cells."""
        if not (failure or self._job.expected):
            return None  # A first start only has to show the rows.
        cells = [cell for cell, _ in self._job.expected if isinstance(cell, ProgramCell)]
        reason = wrong_data_in(rows, cells if cells[1:] and not failure else ())
        return Failure(WRONG_DATA, reason) if reason else None

    def _cause(self, early: Failure | None, rows: Sequence[Row]) -> tuple[str, Failure | None]:
        """Give the role whose output shows it, and the failure that led to any others."""
        commands, testimony = self._commands, self.testimony
        last = list(commands.processes)[-1]
        if commands.is_flooding():
            return last, Failure("error", f"the program printed over {MOST_OUTPUT_BYTES >> 20} MiB")
        # A hung program that is asked for its stacks may wake, and exit by itself.
        has_hung = early and early.failure == "hang"
        role, failure = (last, early) if has_hung else next(self._exits(), (last, early))
        if not failure or testimony.foreign_library() or testimony.foreign_plugin():
            failure = proof.failure_of(testimony, self._static_copy)
        if not failure and self._unreadable and self._job.expected:
            failure = Failure("missing_figure", self._unreadable)
        if not failure and (what := next(self._missing_figures(rows), None)):
            failure = Failure("missing_figure", f"the program printed {what}")
        failure = self._wrong_data(rows, failure) or failure
        if failure and not any(one["messages"] for one in testimony.witnesses):
            output = "\n".join(map(commands.text_of, commands.processes))
            failure = proof.too_old(testimony, output) or failure
        return role, failure

    def _log(self) -> str | None:
        texts = map(self._commands.text_of, self._commands.processes)
        return log_lines.distinct_in(texts) if self._job.kind == "logged" else None

    def _failed(self, role: str, failure: Failure) -> Finished:
        trial, commands = self._job.new_trial(failure.status, failure.reason), self._commands
        texts = {one: commands.text_of(one)[-_KEPT_OUTPUT_BYTES:] for one in commands.processes}
        trial.failure = failure.failure if failure.status == "failed" else None
        trial.transient = failure.transient
        trial.output = last_lines(_RULED_LINE.sub("", texts[role]), _QUOTED_LINES) or None
        dumps = dumps_in(self._native.testbed.nodes, self._stage.path, role)
        versions = [deployment.version for deployment in self._deployments]
        trial.backtraces, trial.log = backtraces.read(dumps, failure.failure, versions), self._log()
        files = {f"{one}.output": text.encode() for one, text in texts.items() if text.strip()}
        return Finished(trial, files if trial.failure else {})

    def _record(self, role: str, of_machine: dict[str, Meter]) -> RankRecord:
        escort, wall_ns = self._escorts.get(role), self._escorts[CLIENT]["wall_ns"]
        everyone, spec = self.testimony.witnesses, self._native.testbed.spec
        record = witnesses.record_of(role, escort, everyone, wall_ns, counting=self._is_counting)
        if provider_of(record.info["provider"]).drives_a_nic or spec.device or spec.neighbour:
            record.meters |= of_machine
        return record

    def run(self, *, preloading: bool) -> Finished:
        job, commands, trial = self._job, self._commands, self._job.new_trial("ok")
        self._stage.set(commands.versions, job.kind, preloading=preloading)
        machine = MachineMeters(self._native, job)
        early, of_machines = commands.run(), machine.finish()
        self._hear_witnesses()
        texts = [] if commands.is_flooding() else [*map(commands.text_of, commands.processes)]
        printed = self._program.read(texts)
        layout = job.cell.workload.layout
        rows = as_rows(named_as_planned(printed.readings, layout))
        trial.rows = list(islice(rows, 2 * MOST_ROWS))
        changed = change_of_unit(printed.readings, layout)
        self._unreadable = printed.problem or (changed and f"the program printed {changed}")
        trial.alongside = commands.alongside
        role, failure = self._cause(early, trial.rows)
        if failure:
            return self._failed(role, failure)
        trial.client, trial.server = (self._record(r, of_machines.get(r, {})) for r in ROLES)
        trial.ran_on, trial.log = list(self.testimony.hosts), self._log()
        if job.kind == "counting":
            trial.usage = witnesses.usage_of(self.testimony.witnesses)
        versions = (self._native.deployment(*one).version for one in commands.versions.items())
        preloads = [version.env.get("LD_PRELOAD", "") for version in versions]
        profile.collect(job, trial, commands.processes, preloads)
        return Finished(trial, output=printed)
