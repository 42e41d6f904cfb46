"""Running batches of trials of fabdiff's own benchmark on a testbed."""

import itertools
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from fabdiff.base.compiler import benchmark_digest, compiler
from fabdiff.drivers.driver import Connection, Finished, Job, TestbedRequest
from fabdiff.drivers.native import profile
from fabdiff.drivers.native.deploy import Deployment, deploy
from fabdiff.drivers.native.trial import LoadedTrial, end_processes
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host
from fabdiff.model.run import Setup
from fabdiff.model.trial import CLIENT, SERVER, rank_names
from fabdiff.model.version import Version
from fabdiff.nodes.agent import Node, NodeLostError, wait_until
from fabdiff.nodes.testbed import Testbed, open_testbeds
from fabdiff.versions import benchmark, staging

# Trials are loaded together, up to this many processes, since some builds take 0.3 s to load.
_MOST_LOADED_RANKS = 32


class NativeTestbed:
    def __init__(self, testbed: Testbed) -> None:
        self.testbed = testbed
        self._deployments: dict[tuple[Node, str], Deployment] = {}
        for node in testbed.nodes if testbed.settings.profile else ():
            profile.check(node)

    def add(self, version: Version) -> None:
        launcher = self.testbed.launcher
        version = msgspec.structs.replace(version, env={**launcher.variables, **version.env})
        for node in self.testbed.nodes:
            there = version, str(benchmark.directory_of(version))
            if launcher.copies_files:
                there = staging.stage(node, version)
            self._deployments[node, version.name] = deploy(node, *there)

    def deployment(self, rank: str, version_name: str) -> Deployment:
        return self._deployments[self.testbed.placements[rank].node, version_name]

    def setup_of(self, version: Version) -> Setup:
        description = self.deployment(CLIENT, version.name).description
        return Setup(
            version=version,
            compiler=compiler()[1],
            libibverbs=description.library.libibverbs,
            parameters=description.parameters or {},
        )

    def hosts(self) -> list[Host]:
        return self.testbed.hosts()

    def check_nodes(self) -> None:
        for node in self.testbed.nodes:
            node.run(["sleep", "1"])

    def _refusal(self, cell: Cell) -> str | None:
        """Say why a cell cannot run here, where the ranks would find that out only by hanging."""
        if cell.values["provider"] != "shm" or self.testbed.is_one_machine(rank_names(cell.ranks)):
            return None
        return f"provider shm needs {'both peers' if cell.ranks == 2 else 'all ranks'} on one node"

    def _load(self, job: Job) -> LoadedTrial:
        deployments = {
            rank: self.deployment(rank, job.side.server if rank == SERVER else job.side.client)
            for rank in rank_names(job.cell.ranks)
        }
        return LoadedTrial(self.testbed, job, deployments)

    def _run_together(self, jobs: Sequence[Job]) -> Generator[Finished, None, None]:
        testbed, since = self.testbed, time.monotonic()
        trials = [self._load(job) for job in jobs]
        processes = [process for trial in trials for process in trial.processes]
        patience = (testbed.settings.timeout + len(processes) / 2) * testbed.launcher.slowness
        try:
            try:
                wait_until(testbed.nodes, lambda: all(one.is_loaded() for one in trials), patience)
            except NodeLostError as error:
                yield Finished(jobs[0].new_trial("lost", str(error)))
                raise
            for trial in trials:
                finished = trial.run()
                finished.trial.seconds = round(time.monotonic() - since, 4)
                since = time.monotonic()
                yield finished
                if finished.trial.status == "lost":
                    raise NodeLostError(finished.trial.reason)
        except GeneratorExit:
            with suppress(NodeLostError):  # Any next trial will notice the lost node.
                end_processes(testbed, processes)
            raise

    def run(self, jobs: Sequence[Job]) -> Generator[Finished, None, None]:
        """The jobs share a kind, since a waiting rank's tracepoints would slow a timing trial."""
        if refusal := self._refusal(jobs[0].cell):
            yield from (Finished(job.new_trial("unsupported", refusal)) for job in jobs)
            return
        count = max(1, _MOST_LOADED_RANKS // jobs[0].cell.ranks)
        for first in range(0, len(jobs), count):
            yield from self._run_together(jobs[first : first + count])


@contextmanager
def open_native(request: TestbedRequest) -> Iterator[tuple[list[NativeTestbed], float]]:
    """Give the testbeds with every version ready, and the time at which the run began."""
    # Compiling comes first: a missing compiler should cost no boot, and a slow one no budget.
    for version in request.versions:
        benchmark.directory_of(version)
    began = time.monotonic()
    opening = open_testbeds(
        request.launcher, request.settings, request.ranks, request.most_testbeds
    )
    with opening as (testbeds, queued):
        driven = [NativeTestbed(testbed) for testbed in testbeds]
        for testbed, version in itertools.product(driven, request.versions):
            testbed.add(version)
        yield driven, began + queued


class NativeDriver:
    def digest(self) -> str:
        return benchmark_digest()

    def clock(self) -> float:
        return time.monotonic()

    @contextmanager
    def connect(self, request: TestbedRequest) -> Iterator[Connection]:
        with open_native(request) as (testbeds, began):
            yield Connection(testbeds, began)
