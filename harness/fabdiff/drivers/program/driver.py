"""Running users' programs, and any built-in cells of the same run, on one testbed."""

import dataclasses
import ipaddress
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress

from fabdiff.drivers.driver import Connection, Finished, Job, TestbedRequest
from fabdiff.drivers.native import digests
from fabdiff.drivers.native.driver import NativeDriver, NativeTestbed, open_native
from fabdiff.drivers.program.commands import Surroundings
from fabdiff.drivers.program.environment import Stage
from fabdiff.drivers.program.trial import ProgramTrial
from fabdiff.model.hosts import Host
from fabdiff.model.run import Benchmark
from fabdiff.model.trial import SERVER
from fabdiff.model.version import Version
from fabdiff.nodes.agent import NodeLostError
from fabdiff.nodes.testbed import Testbed


def _server_address(testbed: Testbed) -> str:
    """Give the address of the server's RDMA port if it has one, since verbs can use no other."""
    place = testbed.placements[SERVER]
    if not (name := place.address_for(uses_nic=True)):
        return testbed.control_address
    with suppress(ValueError):
        return str(ipaddress.ip_address(name))
    found = place.node.run([place.node.agent_path, "--address", name]).new_lines()
    return next(filter(None, found), place.address or testbed.control_address)


class ProgramTestbed(NativeTestbed):
    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        names = () if testbed.launcher.copies_files else ("localhost",)
        variables = {
            "SERVER": _server_address(testbed),
            "NODES": ",".join(names or (node.name for node in testbed.nodes)),
        }
        self._surroundings = Surroundings(self, Stage(testbed), variables)
        self._preloading: set[str] = set()  # the programs in which an RPATH beat LD_LIBRARY_PATH

    def add(self, version: Version) -> None:
        super().add(version)
        for node in self.testbed.nodes:
            self._surroundings.stage.add(self._deployments[node, version.name])

    def hosts(self) -> list[Host]:
        """Only the ranks of built-in cells are pinned."""
        hosts = super().hosts()
        if not self.testbed.spec.has_built_in_cells:
            for host in hosts:
                host.peer_cpus = dict.fromkeys(host.peer_cpus, "")
        return hosts

    def _start(self, job: Job) -> Finished:
        """Preload libfabric only if need be, since loading it would slow every shell and mpirun."""
        preloading = (name := job.cell.workload.name) in self._preloading
        trial = ProgramTrial(self._surroundings, self.testbed.spec.programs[name], job)
        finished = trial.run(preloading=preloading)
        if preloading or not trial.may_have_met_an_rpath():
            return finished
        self._preloading.add(name)
        return self._start(job)

    def run(
        self, jobs: Sequence[Job], upcoming: Sequence[Job] = ()
    ) -> Generator[Finished, None, None]:
        if not jobs[0].cell.workload.is_program:
            yield from super().run(jobs, [j for j in upcoming if not j.cell.workload.is_program])
            return
        self._loader.release()
        for job in jobs:
            began = time.monotonic()
            try:
                refusal = self.profilers.problem(job.kind)
                one = (
                    Finished(job.new_trial("unsupported", refusal)) if refusal else self._start(job)
                )
            except NodeLostError as error:
                yield Finished(job.new_trial("lost", str(error)))
                raise
            one.trial.seconds = round(time.monotonic() - began, 4)
            yield one


class ProgramDriver(NativeDriver):
    def digest(self) -> Benchmark:
        return digests.of_our_own()

    @contextmanager
    def connect(self, request: TestbedRequest) -> Iterator[Connection]:
        whole = dataclasses.replace(request, needs_all_nodes=True)
        with open_native(whole, ProgramTestbed) as (testbeds, began):
            yield Connection(testbeds, began)
