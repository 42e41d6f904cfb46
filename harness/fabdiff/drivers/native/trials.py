"""Running trials on a testbed, one at a time."""

import re
import secrets
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fabdiff.base.units import format_exact_time
from fabdiff.drivers.native import alongside, failures, profile
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.model.cells import Cell
from fabdiff.model.run import Side
from fabdiff.model.settings import Settings
from fabdiff.model.trial import Kind, Status, Trial
from fabdiff.model.workloads import FANIN_WINDOW
from fabdiff.nodes.agent import NodeLostError, Process, wait_until
from fabdiff.nodes.launchers.launcher import Site
from fabdiff.nodes.placement import ROLES
from fabdiff.nodes.testbed import Testbed

_LISTENING = re.compile(rb"listening on \S+:(\d+)\n")
# After one peer fails, the other has this long to give its own account.
_LAST_WORDS_SECONDS = 0.3
# The peers' own watchdogs should fire first, since they know where it hung.
_WATCHDOG_GRACE_SECONDS = 3
# What the watchdog allows for the parts of a job. Spinning threads queue for whole time slices.
_SLOWEST_BYTES_PER_SECOND = 1e8
_SECONDS_PER_PAYLOAD = 1e-4
_SECONDS_PER_THREAD = 0.5
_SECONDS_PER_CONNECTION = 0.03


@dataclass(frozen=True)
class Job:
    cell: Cell
    side: Side
    kind: Kind
    round: int

    def new_trial(self, status: Status, reason: str | None = None) -> Trial:
        return Trial(
            cell=self.cell.id,
            side=self.side.label,
            kind=self.kind,
            round=self.round,
            status=status,
            reason=reason,
            started=round(time.time(), 3),
            seconds=0,
        )


def window_seconds(cell: Cell, settings: Settings, site: Site) -> float:
    return settings.duration or max(cell.workload.seconds, 0.05 * site.slowness)


def timeout_seconds(cell: Cell, settings: Settings, site: Site) -> float:
    """How long overdue a trial may be: the user's timeout, and more for a large job."""
    size, window, threads, connections = (
        int(cell.values.get(axis, 1)) for axis in ("size", "window", "threads", "connections")
    )
    in_flight = max(window, FANIN_WINDOW * connections) if connections > 1 else window
    # What is in flight is drained twice, and the buffers are filled and checked several times.
    payloads = 2 * in_flight + 16
    return site.slowness * (
        settings.timeout
        + payloads * (size / _SLOWEST_BYTES_PER_SECOND + _SECONDS_PER_PAYLOAD)
        + (threads - 1) * _SECONDS_PER_THREAD
        + (connections - 1) * _SECONDS_PER_CONNECTION
    )


class _Pair:
    """Both peers of one trial, loaded and waiting for their turn."""

    def __init__(self, testbed: Testbed, job: Job) -> None:
        self._testbed = testbed
        self._job = job
        settings = testbed.settings
        self._times = {
            "duration": window_seconds(job.cell, settings, testbed.site),
            "warmup": settings.warmup,
            "timeout": timeout_seconds(job.cell, settings, testbed.site),
        }
        self._check: Process | None = None
        self.processes = [self._spawn(role) for role in ROLES]

    def _deployment(self, role: str) -> Deployment:
        return self._testbed.deployment(role, getattr(self._job.side, role))

    def _spawn(self, role: str) -> Process:
        job, deployment = self._job, self._deployment(role)
        argv = [
            *deployment.argv,
            "--held",
            *(f"--{axis.replace('_', '-')}={value}" for axis, value in job.cell.values.items()),
            *(f"--{name}={format_exact_time(seconds)}" for name, seconds in self._times.items()),
            *self._testbed.options(role, job.cell, job.kind),
            *(["--counting"] if job.kind == "counting" else []),
            *(["--mixed"] if job.side.client != job.side.server else []),
        ]
        env = deployment.environment(counting=job.kind == "counting")
        if self._testbed.settings.profile:
            argv, env = profile.wrap(argv, env)
        return self._testbed.stations[role].node.spawn(argv, env)

    def is_loaded(self) -> bool:
        return all(process.done or b"held\n" in process.errors for process in self.processes)

    def _is_done(self) -> bool:
        return all(process.done for process in self.processes)

    def _has_failed(self) -> bool:
        return any(process.returncode for process in self.processes)

    def _start_check(self, command: str, limit: float) -> None:
        client = self.processes[0]
        wait_until(
            self._testbed.nodes,
            lambda: b"measuring\n" in client.errors or self._has_failed(),
            limit,
        )
        variables = {
            "FABDIFF_VERSION": self._job.side.label,
            "FABDIFF_CELL": self._job.cell.id,
            "FABDIFF_SECONDS": f"{self._times['duration']:g}",
        }
        if not self._has_failed():
            self._check = alongside.start(self._testbed.alongside_node, command, variables)

    def _release(self) -> None:
        client, server = self.processes
        nodes = self._testbed.nodes
        limit = sum(self._times.values()) + _WATCHDOG_GRACE_SECONDS
        token = secrets.token_hex(16)
        server.write(f"{token}\n".encode())
        wait_until(nodes, lambda: server.done or _LISTENING.search(server.errors), limit)
        if port := _LISTENING.search(server.errors):
            client.write(f"{token}\n{self._testbed.control_address}:{int(port[1])}\n".encode())
            if command := self._testbed.settings.alongside:
                self._start_check(command, limit)
            wait_until(nodes, lambda: self._is_done() or self._has_failed(), limit)
            wait_until(nodes, self._is_done, _LAST_WORDS_SECONDS * self._testbed.site.slowness)
        _end(self._testbed, self.processes)

    def run(self, since: float) -> Trial:
        trial = self._job.new_trial("ok")
        try:
            self._release()
            if self._check:
                patience = self._testbed.settings.timeout * self._testbed.site.slowness
                trial.alongside = alongside.finish(self._check, patience)
        except NodeLostError as error:
            trial.status, trial.reason = "lost", str(error)
        else:
            self._collect(trial)
        trial.seconds = round(time.monotonic() - since, 4)
        return trial

    def _collect(self, trial: Trial) -> None:
        peers = [failures.read_record(process) for process in self.processes]
        trial.client, trial.server = peers
        if self._testbed.settings.profile:
            trial.stacks = dict(zip(ROLES, map(profile.stacks, self.processes), strict=True))
        ended = (
            failures.Ended(role, process, peer, self._deployment(role).library)
            for role, process, peer in zip(ROLES, self.processes, peers, strict=True)
        )
        if cause := failures.find_cause(*ended):
            trial.status, trial.reason, trial.output = (
                cause.status,
                cause.reason,
                cause.output or None,
            )
            trial.failure = cause.failure if cause.status == "failed" else None
            trial.transient = cause.transient


def _end(testbed: Testbed, processes: Sequence[Process]) -> None:
    for process in processes:
        process.kill()
    seconds = testbed.settings.timeout * testbed.site.slowness
    if not wait_until(testbed.nodes, lambda: all(p.done for p in processes), seconds):
        raise next(p for p in processes if not p.done).node.lost("it stopped answering")


def run_trials(testbed: Testbed, jobs: Sequence[Job]) -> Generator[Trial, None, None]:
    """Load every job's peers at once, then run the jobs in order. Close it to drop the rest.

    The jobs share a cell and a kind: a waiting peer's tracepoints would slow a timing trial.
    A lost node yields a "lost" trial and then raises.
    """
    if refusal := testbed.refusal(jobs[0].cell):
        yield from (job.new_trial("unsupported", refusal) for job in jobs)
        return
    since = time.monotonic()
    pairs = [_Pair(testbed, job) for job in jobs]
    patience = (testbed.settings.timeout + len(jobs)) * testbed.site.slowness
    try:
        try:
            wait_until(testbed.nodes, lambda: all(pair.is_loaded() for pair in pairs), patience)
        except NodeLostError as error:
            yield jobs[0].new_trial("lost", str(error))
            raise
        for pair in pairs:
            trial = pair.run(since)
            since = time.monotonic()
            yield trial
            if trial.status == "lost":
                raise NodeLostError(trial.reason)
    except GeneratorExit:
        with suppress(NodeLostError):  # The next trial will find that out, if there is one.
            _end(testbed, [process for pair in pairs for process in pair.processes])
        raise
