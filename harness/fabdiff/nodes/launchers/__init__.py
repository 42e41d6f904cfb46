"""The table behind `--on`."""

from collections.abc import Callable
from contextlib import nullcontext

from fabdiff.base.errors import UsageError, choose
from fabdiff.model.settings import NodeSettings
from fabdiff.model.testbed import TestbedSpec
from fabdiff.nodes.agent import this_machine
from fabdiff.nodes.launchers import lab, slurm, ssh
from fabdiff.nodes.launchers.launcher import Launcher


def _local(argument: str, spec: NodeSettings) -> Launcher:
    if argument:
        raise UsageError("--on local takes nothing after it.")
    return Launcher(lambda ranks: nullcontext([this_machine()]))


LAUNCHERS: dict[str, Callable[[str, TestbedSpec], Launcher]] = {
    "local": _local,
    "lab": lab.launcher,
    "ssh": ssh.launcher,
    "slurm": slurm.launcher,
}


def find_launcher(spec: TestbedSpec) -> Launcher:
    name, _, argument = spec.on.partition(":")
    return LAUNCHERS[choose("--on", name, LAUNCHERS)](argument, spec)
