"""One trial: its ranks are loaded, started together, and collected."""

import secrets
import time
from collections.abc import Mapping, Sequence

from fabdiff.drivers.driver import Finished, Job
from fabdiff.drivers.native import alongside, backtraces, late, profilers, reach
from fabdiff.drivers.native.arguments import options_of, times_of
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.drivers.native.failures import Ended, Failure, find_cause, whole_errors
from fabdiff.drivers.native.messages import (
    PROTOCOL_OPTION,
    Listening,
    Loaded,
    Measuring,
    Messages,
    Ready,
)
from fabdiff.model import log_lines
from fabdiff.model.scenario import Listing
from fabdiff.model.trial import CLIENT, KINDS, SERVER, Frame, RankRecord, Trial
from fabdiff.nodes.agent import Process, wait_until
from fabdiff.nodes.testbed import Testbed

# After one rank fails, the others have this long to give their own accounts.
_LAST_WORDS_SECONDS = 0.3
# The ranks' own watchdogs should fire first, since they know where the trial hung.
_WATCHDOG_GRACE_SECONDS = 3
_SECONDS_FOR_STACKS = 1
# A busy node may reap a killed rank late, and a short --timeout must not make it a lost one.
_SECONDS_TO_REAP = 10


def end_processes(testbed: Testbed, processes: Sequence[Process]) -> None:
    for process in processes:
        process.kill()
    seconds = max(testbed.spec.timeout, _SECONDS_TO_REAP) * testbed.launcher.slowness
    if not wait_until(testbed.nodes, lambda: all(p.done for p in processes), seconds):
        raise next(p for p in processes if not p.done).node.lost("it stopped answering")


def _drop_details_of_sound_scenario(trial: Trial) -> None:
    """A search has thousands of these, and nothing reads their calls or their records."""
    if trial.listing and not trial.memory_faults:
        trial.listing = Listing(trial.listing.parts)
        trial.client = trial.server = bare = RankRecord(status="ok")
        trial.more_ranks = [bare for _ in trial.more_ranks]


class LoadedTrial:
    """The ranks of a loaded trial have been spawned, and wait to be started."""

    def __init__(self, testbed: Testbed, job: Job, deployments: Mapping[str, Deployment]) -> None:
        self._testbed = testbed
        self.job = job
        self._deployments = deployments  # by the name of each rank
        self._check: Process | None = None
        self.trial = job.new_trial("ok")
        self.limit = sum(times_of(testbed, job).values()) + _WATCHDOG_GRACE_SECONDS
        self._ranks = {rank: Messages(self._spawn(rank)) for rank in deployments}
        self.processes = [messages.process for messages in self._ranks.values()]

    def _spawn(self, rank: str) -> Process:
        deployment = self._deployments[rank]
        argv = [*deployment.argv, PROTOCOL_OPTION, *options_of(self._testbed, self.job, rank)]
        argv += reach.options(self.job.points, deployment)
        env = deployment.environment(self.job.kind)
        return deployment.node.spawn(*profilers.wrap(self.job, argv, env))

    def is_loaded(self) -> bool:
        return all(one.process.done or one.latest(Loaded) for one in self._ranks.values())

    def _at_work(self) -> list[Process]:
        return [process for process in self.processes if not process.done]

    def _after_last_input(self) -> None:
        """This is called once the ranks have been told all that the trial needs."""

    def is_done(self) -> bool:
        return not self._at_work()

    def has_failed(self) -> bool:
        return any(process.returncode for process in self.processes)

    def _start_check(self, command: str, limit: float) -> None:
        client = self._ranks[CLIENT]
        wait_until(
            self._testbed.nodes, lambda: client.latest(Measuring) or self.has_failed(), limit
        )
        variables = {
            "FABDIFF_VERSION": self.job.side.label,
            "FABDIFF_CELL": self.job.cell.id,
            "FABDIFF_SECONDS": f"{self.job.times.window:g}",
        }
        if not self.has_failed():
            self._check = alongside.start(self._testbed.alongside_node, command, variables)

    def _start(self) -> bool:
        """Let the ranks meet. Return False if the server never listened."""
        testbed, server = self._testbed, self._ranks[SERVER]
        self.trial.started = round(time.time(), 3)
        token = secrets.token_hex(16)
        server.process.write(f"{token}\n".encode())
        wait_until(
            testbed.nodes, lambda: server.process.done or server.latest(Listening), self.limit
        )
        if not (listening := server.latest(Listening)):
            return False
        start = f"{token}\n{testbed.control_address}:{listening.port}\n".encode()
        for process in self.processes:
            if process is not server.process:
                process.write(start)
        return True

    def start(self) -> bool:
        if has_started := self._start():
            self._after_last_input()
        if has_started and (command := self._testbed.spec.alongside) and self.job.kind in KINDS:
            self._start_check(command, self.limit)
        return has_started

    def get_ready_for_turns(self) -> str | None:
        """Connect the ranks. Return the name of the client's slot, or None if that failed."""
        client = self._ranks[CLIENT]
        if self._start():
            wait_until(
                self._testbed.nodes, lambda: client.latest(Ready) or self.has_failed(), self.limit
            )
        ready = client.latest(Ready)
        return ready.slot if ready and not self.has_failed() else None

    def tell_client(self, line: str) -> None:
        self._ranks[CLIENT].process.write(f"{line}\n".encode())
        self._after_last_input()

    def _ask_for_stacks(self, stuck: Sequence[Process]) -> None:
        for process in stuck:
            process.ask_for_stacks()
        wait_until(
            self._testbed.nodes,
            lambda: all(p.done or backtraces.is_complete(p.output) for p in stuck),
            _SECONDS_FOR_STACKS * self._testbed.launcher.slowness,
        )

    def _backtraces(self, ended: Sequence[Ended], cause: Failure) -> dict[str, list[Frame]]:
        ranks = sorted(ended, key=lambda one: one.rank != cause.rank)
        dumps = [backtraces.Dump(r.rank, r.process.node, bytes(r.process.output)) for r in ranks]
        versions = [deployment.version for deployment in self._deployments.values()]
        return backtraces.read(dumps, cause.failure, versions)

    def finish(self) -> Finished:
        """End what is left of the trial, and read its records."""
        testbed, trial = self._testbed, self.trial
        wait_until(testbed.nodes, self.is_done, _LAST_WORDS_SECONDS * testbed.launcher.slowness)
        stuck = self._at_work()
        # The records are taken first, since a rank that is asked for its stacks may wake and fail.
        ended = [
            Ended(rank, one.process, one.latest(RankRecord), own.library, own.plugins)
            for (rank, one), own in zip(
                self._ranks.items(), self._deployments.values(), strict=True
            )
        ]
        self._ask_for_stacks(stuck)
        end_processes(testbed, stuck)
        if self._check:
            patience = testbed.spec.timeout * testbed.launcher.slowness
            trial.alongside = alongside.finish(self._check, patience)
        if self.job.kind == "logged":
            errors = (process.errors.decode(errors="replace") for process in self.processes)
            trial.log = log_lines.distinct_in(errors)
        trial.client, trial.server, *trial.more_ranks = (one.record for one in ended)
        trial.listing = self._ranks[SERVER].latest(Listing)
        hits = reach.hits_in((bytes(one.output) for one in self.processes), self.job.points)
        if not (cause := profilers.collect(self.job, trial, ended, find_cause(ended))):
            _drop_details_of_sound_scenario(trial)
            return Finished(trial, hits=hits)
        trial.status, trial.reason, trial.output = cause.status, cause.reason, cause.output or None
        trial.failure = cause.failure if cause.status == "failed" else None
        trial.transient, trial.backtraces = cause.transient, self._backtraces(ended, cause)
        return Finished(trial, whole_errors(ended) if trial.failure else {}, hits=hits)


def run_side_by_side(testbed: Testbed, trials: Sequence[LoadedTrial]) -> list[Finished]:
    """Run trials to their ends. Only those in lockstep may be several, since load disturbs none."""
    running = [trial for trial in trials if trial.start()]
    wait_until(
        testbed.nodes,
        lambda: all(trial.is_done() or trial.has_failed() for trial in running),
        trials[0].limit,
    )
    finished = [trial.finish() for trial in trials]
    for result in finished:
        late.keep_late_rate(result.trial)
    return finished
