"""One start of a user's program: its server, its command, and what they leave behind."""

import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.text import last_lines
from fabdiff.base.units import format_exact_time
from fabdiff.drivers.driver import Finished, Job
from fabdiff.drivers.native import alongside, perf
from fabdiff.drivers.native.driver import NativeTestbed
from fabdiff.drivers.native.failures import Failure, ending_by
from fabdiff.drivers.native.trial import end_processes
from fabdiff.drivers.program import profile, proof, witnesses
from fabdiff.drivers.program.environment import Stage
from fabdiff.drivers.program.machine import MachineMeters
from fabdiff.drivers.program.witnesses import Report
from fabdiff.model import outputs
from fabdiff.model.program import Program, parse_pattern
from fabdiff.model.program_cells import ProgramCell
from fabdiff.model.program_rows import as_rows
from fabdiff.model.trial import CLIENT, SERVER, Trial
from fabdiff.nodes.agent import Process, wait_until

MOST_OUTPUT_BYTES = 16 * 2**20
_KEPT_OUTPUT_BYTES = 2**16
_QUOTED_LINES = 8
# A server that ends by itself does so within the first time. SIGKILL follows SIGTERM by the second.
_SERVER_ENDING_SECONDS, _GRACE_SECONDS = 0.2, 3
_IN_DIRECTORY = 'cd "$0" 2>/dev/null; exec "$@"'
# Every libfabric has this in its help for FI_PROVIDER_PATH.
_MARK_OF_LIBFABRIC = "Search for providers in specific path"
_MOST_SEARCHED_PROGRAMS = 200
_WITHOUT_A_NIC = ("tcp", "udp", "shm", "sm2", "sockets", "net")


@dataclass(frozen=True)
class Setting:
    """What all trials of one testbed share."""

    native: NativeTestbed
    stage: Stage
    variables: Mapping[str, str]


class ProgramTrial:
    def __init__(self, setting: Setting, program: Program, job: Job, *, preloading: bool) -> None:
        assert isinstance(job.cell, ProgramCell)
        self._setting, self._testbed, self._stage = setting, setting.native.testbed, setting.stage
        self._program, self._job, self._cell = program, job, job.cell
        self._versions = {CLIENT: job.side.client, SERVER: job.side.server}
        self._is_counting = job.kind != "timing"
        self._limit = self._testbed.settings.run_limit
        self._processes: dict[str, Process] = {}
        self._trial = job.new_trial("ok")
        self._stage.set(self._versions, counting=self._is_counting, preloading=preloading)
        self.testimony = proof.Testimony((), (), ())

    def _spawn(self, role: str, command: str) -> Process:
        node, stage = self._testbed.placements[role].node, self._stage
        grace = round(_GRACE_SECONDS * self._testbed.launcher.slowness)
        argv = [node.agent_path, "--escort", f"{stage.path}/{role}.report", str(grace)]
        argv += [
            "sh",
            "-c",
            _IN_DIRECTORY,
            str(Path.cwd()),
            *stage.entry(role),
            "sh",
            "-c",
            command,
        ]
        env = stage.environment(node, role) | self._cell.parameters | {**self._setting.variables}
        env["FABDIFF_VERSION"] = self._versions[role]
        self._processes[role] = node.spawn(*profile.wrap(self._job, argv, env))
        return self._processes[role]

    def _text_of(self, role: str) -> str:
        process = self._processes[role]
        return b"\n".join([perf.without_samples(process), process.errors]).decode(errors="replace")

    def _is_flooding(self) -> bool:
        is_sampled = self._job.kind == "sampled" or self._job.keeps_stacks
        sizes = (len(process.output) for process in self._processes.values())
        return not is_sampled and max(sizes) > MOST_OUTPUT_BYTES

    def _overdue(self, what: str, advice: str = "raise --run-limit") -> Failure:
        return Failure(
            "hang", f"{what} after {format_exact_time(self._limit)}; if need be, {advice}"
        )

    def _await_server(self, command: str) -> Failure | None:
        server, pattern = self._spawn(SERVER, command), parse_pattern(self._program.ready or "")
        node, nodes = server.node, self._testbed.nodes
        waiter = node.spawn([node.agent_path, "--await", f"{self._stage.path}/ready"])

        def is_ready() -> bool:
            return bool(pattern.search(self._text_of(SERVER))) if pattern.pattern else waiter.done

        wait_until(nodes, lambda: is_ready() or server.done or self._is_flooding(), self._limit)
        failure = None
        if not is_ready():
            failure = self._overdue("the server was not ready", "say what it prints with --ready")
            failure = (
                Failure("error", "the server ended before it was ready") if server.done else failure
            )
        end_processes(self._testbed, [waiter])
        return failure

    def _run_commands(self) -> Failure | None:
        testbed, job = self._testbed, self._job
        if self._program.server and (failure := self._await_server(self._program.server)):
            return failure
        check = None
        if (command := testbed.settings.alongside) and job.kind != "sampled":
            variables = {"FABDIFF_VERSION": job.side.label, "FABDIFF_CELL": job.cell.id}
            check = alongside.start(testbed.alongside_node, command, variables)
        client = self._spawn(CLIENT, self._program.run)
        server = self._processes.get(SERVER, client)
        slowness = testbed.launcher.slowness

        def is_over() -> bool:
            return client.done or self._is_flooding()

        in_time = wait_until(testbed.nodes, lambda: is_over() or server.done, self._limit)
        # A client may go on after its server has ended well, but not after that has failed.
        if in_time and not is_over() and not self._escort_of(SERVER)["status"]:
            in_time = wait_until(testbed.nodes, is_over, self._limit)
        wait_until(testbed.nodes, lambda: server.done, _SERVER_ENDING_SECONDS * slowness)
        if check:
            self._trial.alongside = alongside.finish(check, testbed.settings.timeout * slowness)
        return None if in_time else self._overdue("the program was still running")

    def _escort_of(self, role: str) -> Report:
        path = f"{self._stage.path}/{role}.report"
        return Report(self._processes[role].node.read_files([path]).content(path))

    def _stop(self) -> None:
        testbed, processes = self._testbed, list(self._processes.values())
        for process in processes:
            process.close_input()
        patience = (_GRACE_SECONDS + testbed.settings.timeout) * testbed.launcher.slowness
        wait_until(testbed.nodes, lambda: all(process.done for process in processes), patience)
        end_processes(testbed, processes)

    def _gather(self) -> dict[str, Report]:
        """End what is left on every node, hear the witnesses, and return the escorts' reports."""
        path = self._stage.path
        files: dict[tuple[str, bytes], None] = {}
        for node in self._testbed.nodes:
            node.run([node.agent_path, "--end-witnessed", path])
            patterns = [f"{path}/{name}" for name in ("process-*", "others", "*.report")]
            found = node.read_files(patterns)
            # Two nodes may be one machine, which then gives the same files twice.
            names = (name for pattern in patterns for name in found.glob(pattern))
            files |= {(name, found.content(name)): None for name in names}
        contents = [(name.rpartition("/")[2], content) for name, content in files]
        self.testimony = proof.Testimony(
            [Report(content) for name, content in contents if name.startswith("process-")],
            witnesses.bystanders_in(b"".join(c for name, c in contents if name == "others")),
            [self._stage.library_of(name) for name in self._versions.values()],
        )
        return {n.partition(".")[0]: Report(c) for n, c in contents if n.endswith(".report")}

    def _static_copy(self, programs: Sequence[str]) -> str | None:
        files = list(dict.fromkeys(programs))[:_MOST_SEARCHED_PROGRAMS]
        node = self._processes[CLIENT].node
        found = node.run(["grep", "-lsF", "-e", _MARK_OF_LIBFABRIC, "/dev/null", *files])
        return next(iter(found.new_lines()), None)

    def _exits(self, escorts: Mapping[str, Report]) -> Iterator[tuple[str, Failure]]:
        for role in self._processes:
            who = "the server" if role == SERVER else "the program"
            if not (escort := escorts.get(role)):
                yield role, Failure("killed", f"{who} was killed, with fabdiff's escort")
            elif (status := escort["status"]) and not escort["was_stopped"]:
                # A shell gives the signal that ended its command as 128 and its number.
                number = -status if status < 0 else status - 128
                kind, what = "error", f"exited with status {status}"
                if 0 < number < signal.SIGRTMIN:
                    kind, what = ending_by(number)
                yield role, Failure(kind, f"{who} {what}")

    def _missing_figure(self) -> Failure | None:
        for cell, names in self._job.expected:
            assert isinstance(cell, ProgramCell)
            if lacking := set(names) - cell.figures_in(self._trial.rows).keys():
                where = f" for {cell.label()}" if cell.label() != cell.start else ""
                return Failure("missing_figure", f"the program printed no {min(lacking)}{where}")
        if self._job.expected and self._trial.rows and not self._cell.workload.printed:
            return Failure(
                "missing_figure", "the program printed figures, but none in its first start"
            )
        if self._program.parse not in (None, "none") and not self._trial.rows:
            return Failure(
                "missing_figure",
                f"the program printed no figure in the format {self._program.parse}",
            )
        return None

    def _cause(
        self, early: Failure | None, escorts: Mapping[str, Report]
    ) -> tuple[str, Failure | None]:
        """Give the failure that led to any others, and the role whose output shows it."""
        last = list(self._processes)[-1]
        if self._is_flooding():
            return last, Failure("error", f"the program printed over {MOST_OUTPUT_BYTES >> 20} MiB")
        role, failure = next(self._exits(escorts), (last, early))
        if not failure or self.testimony.foreign_library():
            failure = proof.doubt(self.testimony, self._static_copy) or self._missing_figure()
        if failure and not any(one["messages"] for one in self.testimony.witnesses):
            output = "\n".join(map(self._text_of, self._processes))
            failure = proof.too_old(self.testimony, output) or failure
        return role, failure

    def _fail(self, role: str, failure: Failure) -> Finished:
        trial = self._trial
        texts = {one: self._text_of(one)[-_KEPT_OUTPUT_BYTES:] for one in self._processes}
        trial.status, trial.reason, trial.transient = (
            failure.status,
            failure.reason,
            failure.transient,
        )
        trial.failure = failure.failure if failure.status == "failed" else None
        trial.output = last_lines(re.sub(r"(?m)^#?-{20,}$", "", texts[role]), _QUOTED_LINES) or None
        files = {f"{k}.output": v.encode() for k, v in texts.items() if v.strip()}
        return Finished(trial, files if trial.failure else {})

    def _fill(self, trial: Trial, escorts: Mapping[str, Report]) -> None:
        everyone, wall_ns = self.testimony.witnesses, escorts[CLIENT]["wall_ns"]
        trial.client, trial.server = (
            witnesses.record_of(
                role, escorts.get(role), everyone, wall_ns, counting=self._is_counting
            )
            for role in (CLIENT, SERVER)
        )
        if self._job.kind == "counting":
            trial.usage = witnesses.usage_of(everyone)
        preloads = (
            self._setting.native.deployment(r, v).version.env for r, v in self._versions.items()
        )
        profile.collect(
            self._job, trial, self._processes, [env.get("LD_PRELOAD", "") for env in preloads]
        )

    def run(self) -> Finished:
        trial, settings = self._trial, self._testbed.settings
        machine = MachineMeters(self._setting.native, self._job)
        early = self._run_commands()
        self._stop()
        meters, escorts = machine.finish(), self._gather()
        texts = [self._text_of(role) for role in (CLIENT, SERVER) if role in self._processes]
        text = "" if self._is_flooding() else "\n".join(reversed(texts))
        readings = outputs.read(text, self._program)
        trial.rows = as_rows(readings)
        role, failure = self._cause(early, escorts)
        if failure:
            trial.rows = []
            return self._fail(role, failure)
        self._fill(trial, escorts)
        assert trial.client and trial.server
        provider = str(trial.client.info["provider"]).partition(";")[0]
        if provider not in _WITHOUT_A_NIC or settings.device or settings.neighbour:
            trial.client.meters |= meters.get(CLIENT, {})
            trial.server.meters |= meters.get(SERVER, {})
        return Finished(trial, readings=readings)
