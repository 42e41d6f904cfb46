"""Running a program's server and its command, and ending all that they start."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.units import format_exact_time
from fabdiff.drivers.driver import Job
from fabdiff.drivers.native import alongside, perf
from fabdiff.drivers.native.driver import NativeTestbed
from fabdiff.drivers.native.failures import Failure
from fabdiff.drivers.native.trial import end_processes
from fabdiff.drivers.program import backtraces, profile
from fabdiff.drivers.program.environment import Stage
from fabdiff.drivers.program.witnesses import Report
from fabdiff.model.program import Program, parse_pattern
from fabdiff.model.program_cells import ProgramCell
from fabdiff.model.trial import CLIENT, SERVER, Alongside
from fabdiff.nodes.agent import Process, wait_until

MOST_OUTPUT_BYTES = 16 * 2**20
# A server that ends by itself does so within the first time. SIGKILL follows SIGTERM by the second.
_SERVER_ENDING_SECONDS, _GRACE_SECONDS = 0.2, 3
_IN_DIRECTORY = 'cd "$0" 2>/dev/null; exec "$@"'


@dataclass(frozen=True)
class Surroundings:
    """What all starts of programs on one testbed share."""

    native: NativeTestbed
    stage: Stage
    variables: Mapping[str, str]


class Commands:
    def __init__(self, surroundings: Surroundings, program: Program, job: Job) -> None:
        assert isinstance(job.cell, ProgramCell)
        self._testbed, self._stage = surroundings.native.testbed, surroundings.stage
        self._program, self._job = program, job
        self._variables = {**job.cell.parameters, **surroundings.variables}
        self._limit = job.timeout_factor * self._testbed.spec.run_limit
        self.versions = {CLIENT: job.side.client, SERVER: job.side.server}
        self.processes: dict[str, Process] = {}  # each role's escort, in the order of starting
        self.alongside: Alongside | None = None

    def text_of(self, role: str) -> str:
        process = self.processes[role]
        return b"\n".join([perf.without_samples(process), process.errors]).decode(errors="replace")

    def is_flooding(self) -> bool:
        is_sampled = self._job.kind == "sampled" or self._job.keeps_stacks
        sizes = (len(process.output) for process in self.processes.values())
        return not is_sampled and max(sizes) > MOST_OUTPUT_BYTES

    def _spawn(self, role: str, command: str) -> Process:
        node, stage = self._testbed.placements[role].node, self._stage
        grace = round(_GRACE_SECONDS * self._testbed.launcher.slowness)
        argv = [
            *(node.agent_path, "--escort", f"{stage.path}/{role}.report", str(grace)),
            *("sh", "-c", _IN_DIRECTORY, str(Path.cwd())),
            *(*stage.entry(role), "sh", "-c", command),
        ]
        env = stage.environment(node, role) | self._variables
        env["FABDIFF_VERSION"] = self.versions[role]
        self.processes[role] = node.spawn(*profile.wrap(self._job, argv, env))
        return self.processes[role]

    def _overdue(self, what: str, advice: str) -> Failure:
        limit = format_exact_time(self._limit)
        return Failure("hang", f"{what} after {limit}; if need be, {advice}")

    def _await_server(self, command: str) -> Failure | None:
        server, pattern = self._spawn(SERVER, command), parse_pattern(self._program.ready or "")
        node, nodes = server.node, self._testbed.nodes
        waiter = node.spawn([node.agent_path, "--await", f"{self._stage.path}/ready"])

        def is_ready() -> bool:
            return bool(pattern.search(self.text_of(SERVER))) if pattern.pattern else waiter.done

        wait_until(nodes, lambda: is_ready() or server.done or self.is_flooding(), self._limit)
        was_ready = is_ready()
        end_processes(self._testbed, [waiter])
        if was_ready:
            return None
        if server.done:
            return Failure("error", "the server ended before it was ready")
        return self._overdue("the server was not ready", "say what it prints with --ready")

    def _has_failed(self, role: str) -> bool:
        path = f"{self._stage.path}/{role}.report"
        return bool(Report(self.processes[role].node.read_files([path]).content(path))["status"])

    def _await_client(self) -> Failure | None:
        testbed, job, check = self._testbed, self._job, None
        if (command := testbed.spec.alongside) and job.kind not in ("sampled", "logged"):
            variables = {"FABDIFF_VERSION": job.side.label, "FABDIFF_CELL": job.cell.id}
            check = alongside.start(testbed.alongside_node, command, variables)
        client = self._spawn(CLIENT, self._program.run)
        server, slowness = self.processes.get(SERVER, client), testbed.launcher.slowness

        def is_over() -> bool:
            return client.done or self.is_flooding()

        in_time = wait_until(testbed.nodes, lambda: is_over() or server.done, self._limit)
        # A client may go on after its server has ended well, but not after that has failed.
        if in_time and not is_over() and not self._has_failed(SERVER):
            in_time = wait_until(testbed.nodes, is_over, self._limit)
        wait_until(testbed.nodes, lambda: server.done, _SERVER_ENDING_SECONDS * slowness)
        if check:
            self.alongside = alongside.finish(check, testbed.spec.timeout * slowness)
        if in_time:
            return None
        return self._overdue("the program was still running", "raise --run-limit")

    def _stop(self) -> None:
        testbed, processes = self._testbed, list(self.processes.values())
        for process in processes:
            process.close_input()
        patience = (_GRACE_SECONDS + testbed.spec.timeout) * testbed.launcher.slowness
        wait_until(testbed.nodes, lambda: all(process.done for process in processes), patience)
        end_processes(testbed, processes)
        for node in testbed.nodes:
            node.run([node.agent_path, "--end-witnessed", self._stage.path])

    def run(self) -> Failure | None:
        """Return only a failure that no exit status shows."""
        failure = self._await_server(self._program.server) if self._program.server else None
        failure = failure or self._await_client()
        if failure and failure.failure == "hang":
            backtraces.ask_for(self._testbed, self._stage.path)
        self._stop()
        return failure
