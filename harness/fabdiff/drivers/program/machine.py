"""The NIC's and the bus's counters while a program runs. The benchmark holds them open."""

from fabdiff.drivers.driver import Job
from fabdiff.drivers.native.arguments import event_options
from fabdiff.drivers.native.driver import NativeTestbed
from fabdiff.drivers.native.messages import PROTOCOL_OPTION, Measuring, Messages
from fabdiff.model.trial import ROLES, Meter, RankRecord
from fabdiff.nodes.agent import wait_until

_KEPT = ("sysfs", "machine_events")


class MachineMeters:
    def __init__(self, native: NativeTestbed, job: Job) -> None:
        self._testbed = testbed = native.testbed
        self._patience = testbed.spec.timeout * testbed.launcher.slowness
        self._watchers: dict[str, Messages] = {}
        for role in ROLES:
            events, counters = testbed.meters[role].wanted(job.kind, uses_nic=True)
            # An event with no CPU follows one process, which would be the watcher.
            if options := event_options([e for e in events if e.cpu is not None], counters):
                there = native.deployment(role, job.side.client)
                argv = [*there.argv, PROTOCOL_OPTION, "--watch", *options]
                self._watchers[role] = Messages(there.node.spawn(argv, there.env))
        watchers = self._watchers.values()
        wait_until(
            testbed.nodes,
            lambda: all(one.process.done or one.latest(Measuring) for one in watchers),
            self._patience,
        )

    def finish(self) -> dict[str, dict[str, Meter]]:
        """Give the meters of each role's node."""
        processes = [one.process for one in self._watchers.values()]
        for process in processes:
            process.close_input()
        wait_until(self._testbed.nodes, lambda: all(p.done for p in processes), self._patience)
        for process in processes:
            process.kill()
        return {
            role: {name: meter for name, meter in record.meters.items() if name in _KEPT}
            for role, watcher in self._watchers.items()
            if (record := watcher.latest(RankRecord))
        }
