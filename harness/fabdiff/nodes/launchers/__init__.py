"""The table behind `--on`."""

from collections.abc import Callable
from contextlib import nullcontext

from fabdiff.base.errors import UsageError, choose
from fabdiff.model.settings import Settings
from fabdiff.nodes.launchers import lab, slurm, ssh
from fabdiff.nodes.launchers.launcher import Site, this_machine


def _local(argument: str, settings: Settings) -> Site:
    if argument:
        raise UsageError("--on local takes nothing after it.")
    return Site(lambda: nullcontext([this_machine()]))


LAUNCHERS: dict[str, Callable[[str, Settings], Site]] = {
    "local": _local,
    "lab": lab.site,
    "ssh": ssh.site,
    "slurm": slurm.site,
}


def find_site(settings: Settings) -> Site:
    name, _, argument = settings.on.partition(":")
    return LAUNCHERS[choose("--on", name, LAUNCHERS)](argument, settings)
