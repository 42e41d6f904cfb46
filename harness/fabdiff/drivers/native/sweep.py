"""Sweeps: the ranks of a start stay alive, and run one trial after another."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from fabdiff.drivers.driver import Job
from fabdiff.drivers.native.arguments import options_of
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.drivers.native.messages import PROTOCOL_OPTION, Idle, Messages
from fabdiff.drivers.native.trial import LoadedTrial, end_processes
from fabdiff.model.experiment import Side
from fabdiff.model.trial import ROLES, rank_names
from fabdiff.nodes.agent import Node, Process, wait_until
from fabdiff.nodes.testbed import Testbed

# Some builds sleep for 0.2 s as they load, so this many starts are loaded at once.
_SPARE_STARTS = 3


class SweptTrial(LoadedTrial):
    """Its ranks have their options already. Each is done once it is idle, or has exited."""

    def __init__(
        self,
        testbed: Testbed,
        job: Job,
        deployments: Mapping[str, Deployment],
        processes: Mapping[str, Process],
        next_orders: Mapping[str, bytes],
    ) -> None:
        self._given, self._next_orders = processes, next_orders
        super().__init__(testbed, job, deployments)

    def _spawn(self, rank: str) -> Process:
        self._given[rank].errors.clear()
        return self._given[rank]

    def _after_last_input(self) -> None:
        """A rank must know what follows, so that a failure to close is this trial's own."""
        for rank, order in self._next_orders.items():
            self._given[rank].write(order)

    def _at_work(self) -> list[Process]:
        busy = (one.process for one in self._ranks.values() if one.latest(Idle) is None)
        return [process for process in busy if not process.done]


class Sweeper:
    """A sweeper holds the ranks of the current start, and spare ones for the next."""

    def __init__(self, testbed: Testbed, deployment: Callable[[str, Side], Deployment]) -> None:
        self._testbed = testbed
        self._deployment = deployment  # by a rank's name
        self._spares: dict[tuple[Node, str], list[Messages]] = defaultdict(list)
        self._staying: dict[tuple[Side, str], Process] = {}  # each has its next trial's options
        self._running: list[Process] = []
        self._trials = 0  # those that each version has run in this start

    def _spares_for(self, rank: str, side: Side) -> list[Messages]:
        deployment = self._deployment(rank, side)
        return self._spares[deployment.node, deployment.version.name]

    def _load(self, ranks: Sequence[tuple[Side, str]]) -> None:
        """Make sure of a spare for each of these ranks, and let nothing load beside a trial."""
        pools = [self._spares_for(rank, side) for side, rank in ranks]
        if all(len(pool) >= sum(other is pool for other in pools) for pool in pools):
            return
        loading = []
        for (side, rank), pool in zip(ranks, pools, strict=True):
            own = self._deployment(rank, side)
            for _ in range(_SPARE_STARTS if rank in ROLES else 1):
                process = own.node.spawn([*own.argv, PROTOCOL_OPTION, "--sweep"], own.env)
                loading.append(Messages(process))
                pool.append(loading[-1])
        testbed = self._testbed
        patience = (testbed.spec.timeout + len(loading) / 2) * testbed.launcher.slowness
        wait_until(
            testbed.nodes, lambda: all(m.process.done or m.latest(Idle) for m in loading), patience
        )

    def _order(self, job: Job | None, rank: str) -> bytes:
        """Encode a rank's command line. An empty one ends the rank."""
        if not job:
            return b"\0"
        argv = self._deployment(rank, job.side).argv
        words = [*argv, PROTOCOL_OPTION, *options_of(self._testbed, job, rank), ""]
        return b"".join(os.fsencode(word) + b"\0" for word in words)

    def _trial(self, job: Job, later: Iterable[Job]) -> SweptTrial:
        side, processes, next_orders = job.side, {}, {}
        own = [one for one in later if one.start == job.start and one.side == side]
        for number, rank in enumerate(rank_names(job.cell.ranks)):
            if not (process := self._staying.pop((side, rank), None)):
                process = self._spares_for(rank, side).pop().process
                process.write(self._order(job, rank))
            processes[rank] = process
            following = next((one for one in own if number < one.cell.ranks), None)
            next_orders[rank] = self._order(following, rank)
            if following:
                self._staying[side, rank] = process
        self._running += processes.values()
        deployments = {rank: self._deployment(rank, side) for rank in processes}
        trial = SweptTrial(self._testbed, job, deployments, processes, next_orders)
        trial.trial.earlier_trials = self._trials
        return trial

    def take(self, jobs: Sequence[Job], later: Sequence[Job]) -> list[LoadedTrial]:
        """Give the trials of one cell's round, which the `later` jobs are to follow."""
        self._trials = self._trials + 1 if self._staying else 0
        ranks = [(job.side, rank) for job in jobs for rank in rank_names(job.cell.ranks)]
        self._load([rank for rank in ranks if rank not in self._staying])
        self._running = []
        return [self._trial(job, later) for job in jobs]

    def end_start(self) -> None:
        """End every version's ranks, so that all meet the next cell alike: in a new start."""
        processes, self._staying = [*self._running, *self._staying.values()], {}
        end_processes(self._testbed, processes)
