"""Running batches of trials of fabdiff's own benchmark on a testbed."""

import dataclasses
import itertools
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import msgspec

from fabdiff.base.compiler import compiler
from fabdiff.drivers.driver import Connection, Finished, Job, TestbedRequest
from fabdiff.drivers.native import digests, hints, profilers, turns
from fabdiff.drivers.native.deploy import Deployment, deploy
from fabdiff.drivers.native.loading import Loader
from fabdiff.drivers.native.messages import Offers
from fabdiff.drivers.native.sweep import Sweeper
from fabdiff.drivers.native.trial import LoadedTrial, run_side_by_side
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.hosts import Host
from fabdiff.model.providers import provider_of
from fabdiff.model.run import Benchmark, Setup
from fabdiff.model.survey import FirstAnswer, Offer
from fabdiff.model.trial import CLIENT, ROLES, SERVER, Kind, rank_names
from fabdiff.model.version import Version
from fabdiff.nodes import site_variables
from fabdiff.nodes.agent import Node, NodeLostError
from fabdiff.nodes.testbed import Testbed, open_testbeds
from fabdiff.versions import benchmark, debian, staging, toolchain


def _placed(jobs: Sequence[Job]) -> list[Job]:
    """Give trials in lockstep the ranks' cores by turns, so that two can run side by side."""
    return [
        dataclasses.replace(job, place=n % len(ROLES)) if job.is_in_lockstep else job
        for n, job in enumerate(jobs)
    ]


def _rounds(jobs: Sequence[Job]) -> list[list[Job]]:
    """Group the jobs that run together."""
    if jobs[0].is_in_lockstep:
        return [list(jobs[n : n + len(ROLES)]) for n in range(0, len(jobs), len(ROLES))]
    if not jobs[0].turns:
        return [[job] for job in jobs]
    return [list(group) for _, group in itertools.groupby(jobs, lambda job: job.round)]


class NativeTestbed:
    def __init__(self, testbed: Testbed) -> None:
        self.testbed = testbed
        self._deployments: dict[tuple[Node, str], Deployment] = {}
        self._loader = Loader(testbed, self._deployment_of)
        self._sweeper = Sweeper(testbed, self._deployment_of)
        self.profilers = profilers.Available(testbed)

    def add(self, version: Version) -> None:
        launcher, keep_env = self.testbed.launcher, self.testbed.spec.keep_env
        version = msgspec.structs.replace(version, env={**launcher.variables, **version.env})
        for node in self.testbed.nodes:
            there = version, str(benchmark.directory_of(version))
            if launcher.copies_files:
                there = staging.stage(node, version)
            self._deployments[node, version.name] = deploy(node, *there, keep_env)
        if fields := self.testbed.spec.hint_fields:
            hints.check(self.deployment(CLIENT, version.name), fields)

    def deployment(self, rank: str, version_name: str) -> Deployment:
        return self._deployments[self.testbed.placements[rank].node, version_name]

    def _deployment_of(self, rank: str, side: Side) -> Deployment:
        return self.deployment(rank, side.server if rank == SERVER else side.client)

    def setup_of(self, version: Version) -> Setup:
        deployment, keep_env = self.deployment(CLIENT, version.name), self.testbed.spec.keep_env
        description, nodes = deployment.description, self.testbed.nodes
        dropped = {name for n in nodes for name in site_variables.dropped(n.environment, keep_env)}
        inherited = site_variables.worth_recording(deployment.node.environment, keep_env)
        built_with = toolchain.of_library(version.library)
        return Setup(
            version=version,
            compiler=compiler()[1],
            libibverbs=description.library.libibverbs,
            library_compiler=built_with.compiler,
            library_flags=built_with.flags,
            package=debian.source_of(version),
            parameters=description.parameters or {},
            inherited={name: value for name, value in inherited.items() if name not in version.env},
            dropped=sorted(dropped - version.env.keys()),
        )

    def parameter_types(self, version: str) -> dict[str, str]:
        return self.deployment(CLIENT, version).description.parameter_types

    def offers(self, version: str, providers: Sequence[str]) -> list[Offer]:
        """A provider that crashes or hangs when asked is asked alone, and so costs only itself."""
        if not self.testbed.is_one_machine(ROLES):
            providers = [name for name in providers if not provider_of(name).in_shared_memory]
        asking = (f"--offer={provider}" for provider in providers)
        if providers and (answer := self.deployment(CLIENT, version).ask(*asking).latest(Offers)):
            return answer.offers
        alone = providers if providers[1:] else ()
        return [offer for provider in alone for offer in self.offers(version, [provider])]

    def first_answers(
        self, version: str, questions: Sequence[Mapping[str, str]]
    ) -> list[FirstAnswer]:
        return hints.first_answers(self.deployment(CLIENT, version), questions)

    def hosts(self) -> list[Host]:
        return self.testbed.hosts()

    def check_nodes(self) -> None:
        for node in self.testbed.nodes:
            node.run(["sleep", "1"])

    def _refusal(self, cell: Cell, kind: Kind) -> str | None:
        """Say why a cell cannot run here, where the ranks would find that out only by hanging."""
        if problem := (kind == "exact" and cell.why_not_exact()) or self.profilers.problem(kind):
            return problem
        provider = cell.provider
        if not provider.in_shared_memory or self.testbed.is_one_machine(rank_names(cell.ranks)):
            return None
        ranks = "both peers" if cell.ranks == 2 else "all ranks"
        return f"provider {provider.core} needs {ranks} on one node"

    def _run_round(self, trials: Sequence[LoadedTrial]) -> list[Finished]:
        """Run one trial, or a round in turns. Those that a failure cuts short start again."""
        jobs = [trial.job for trial in trials]
        if not (taking := jobs[0].turns):
            return run_side_by_side(self.testbed, trials)
        results = turns.run_round(self.testbed, trials, taking.seed)
        left = [job for job, result in zip(jobs, results, strict=True) if not result]
        again = iter(self._run_round(self._loader.take(left)) if left else ())
        return [result or next(again) for result in results]

    def _run_rounds(self, jobs: Sequence[Job], upcoming: Sequence[Job]) -> Iterator[list[Finished]]:
        """Yield the trials that ran together: one, or a round in turns."""
        self._loader.keep_only([*jobs, *upcoming])
        self._loader.keep_tracepoints(jobs[0])
        rounds = _rounds(jobs)
        for number, own in enumerate(rounds):
            later = [*itertools.chain(*rounds[number + 1 :])]
            finished = self._run_round(self._loader.take(own, [*later, *upcoming]))
            if obstacle := turns.first_obstacle(finished):
                self._loader.keep_only(upcoming)
                yield from self._run_apart([*own, *later], upcoming, obstacle)
                return
            yield finished

    def _run_apart(
        self, jobs: Sequence[Job], upcoming: Sequence[Job], obstacle: str
    ) -> Iterator[list[Finished]]:
        """Run jobs on separate starts, since their turns have met an obstacle."""
        apart = [dataclasses.replace(job, turns=None) for job in jobs]
        for finished in self._run_rounds(apart, upcoming):
            for one in finished:
                one.trial.no_turns = obstacle
            yield finished

    def _run_in_sweep(self, jobs: Sequence[Job], later: Sequence[Job]) -> list[Finished]:
        """Run one cell's round. After any trouble, the sweep goes on in a new start."""
        trials = self._sweeper.take(jobs, later)
        together = [trials] if jobs[0].turns else [[trial] for trial in trials]
        finished = [one for some in together for one in self._run_round(some)]
        obstacle = turns.first_obstacle(finished)
        if obstacle or any(one.trial.status != "ok" for one in finished):
            self._sweeper.end_start()
        return [*itertools.chain(*self._run_apart(jobs, (), obstacle))] if obstacle else finished

    def _sweep(self, jobs: Sequence[Job]) -> Iterator[list[Finished]]:
        self._loader.release()
        groups = itertools.groupby(jobs, lambda job: (job.cell, job.round))
        refusals = {job.cell: self._refusal(job.cell, job.kind) for job in jobs}
        able = [job for job in jobs if not refusals[job.cell]]
        for own in (list(group) for _, group in groups):
            if refusal := refusals[own[0].cell]:
                yield [Finished(job.new_trial("unsupported", refusal)) for job in own]
            else:
                del able[: len(own)]
                yield self._run_in_sweep(own, able)

    def run(
        self, jobs: Sequence[Job], upcoming: Sequence[Job] = ()
    ) -> Generator[Finished, None, None]:
        """The jobs share a kind, since a waiting rank's tracepoints would slow a timing trial."""
        if jobs[0].start is not None:
            rounds = self._sweep(jobs)
        elif refusal := self._refusal(jobs[0].cell, jobs[0].kind):
            yield from (Finished(job.new_trial("unsupported", refusal)) for job in jobs)
            return
        else:
            rounds = self._run_rounds(_placed(jobs), _placed(upcoming))
        since, done = time.monotonic(), 0
        try:
            for finished in rounds:
                seconds, since = time.monotonic() - since, time.monotonic()
                for one in finished:
                    one.trial.seconds = round(seconds / len(finished), 4)
                    done += 1
                    yield one
        except GeneratorExit:
            with suppress(NodeLostError):  # Any next trial will notice the lost node.
                self._sweeper.end_start()
                self._loader.keep_only(upcoming)
            raise
        except NodeLostError as error:
            yield Finished(jobs[done].new_trial("lost", str(error)))
            raise


@contextmanager
def open_native(
    request: TestbedRequest, kind: type[NativeTestbed] = NativeTestbed
) -> Iterator[tuple[list[NativeTestbed], float]]:
    """Give the testbeds with every version ready, and the time at which the run began."""
    # Compiling comes first: a missing compiler should cost no boot, and a slow one no budget.
    for version in request.versions:
        benchmark.directory_of(version)
    began = time.monotonic()
    opening = open_testbeds(
        request.launcher,
        request.spec,
        request.ranks,
        request.most_testbeds,
        whole=request.needs_all_nodes,
    )
    with opening as (testbeds, queued):
        driven = [kind(testbed) for testbed in testbeds]
        for one in driven:
            one.profilers.require(request.profilers)
        for testbed, version in itertools.product(driven, request.versions):
            testbed.add(version)
        yield driven, began + queued


class NativeDriver:
    def digest(self) -> Benchmark:
        return digests.of_our_own(left_out=digests.FOR_PROGRAMS)

    def clock(self) -> float:
        return time.monotonic()

    @contextmanager
    def connect(self, request: TestbedRequest) -> Iterator[Connection]:
        with open_native(request) as (testbeds, began):
            yield Connection(testbeds, began)
