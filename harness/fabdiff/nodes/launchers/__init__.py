"""The table behind `--on`."""

from collections.abc import Callable
from contextlib import nullcontext

from fabdiff.base.errors import UsageError, choose
from fabdiff.model.settings import NodeSettings, Settings
from fabdiff.nodes.agent import this_machine
from fabdiff.nodes.launchers import lab, slurm, ssh
from fabdiff.nodes.launchers.launcher import Launcher


def _local(argument: str, settings: NodeSettings) -> Launcher:
    if argument:
        raise UsageError("--on local takes nothing after it.")
    return Launcher(lambda ranks: nullcontext([this_machine()]))


LAUNCHERS: dict[str, Callable[[str, Settings], Launcher]] = {
    "local": _local,
    "lab": lab.launcher,
    "ssh": ssh.launcher,
    "slurm": slurm.launcher,
}


def find_launcher(settings: Settings) -> Launcher:
    name, _, argument = settings.on.partition(":")
    return LAUNCHERS[choose("--on", name, LAUNCHERS)](argument, settings)
