"""The table behind `--on`."""

from collections.abc import Callable
from contextlib import nullcontext

from fabdiff.errors import UsageError, choose
from fabdiff.launch import lab, slurm, ssh
from fabdiff.launch.site import Site, this_machine
from fabdiff.matrix.settings import Settings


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
