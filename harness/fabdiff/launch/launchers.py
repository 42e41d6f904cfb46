"""The table behind `--on`."""

from collections.abc import Callable

from fabdiff.errors import UsageError, choose
from fabdiff.launch import lab, ssh
from fabdiff.launch.node import NodeCommand
from fabdiff.launch.site import Site
from fabdiff.versions import build


def _local(argument: str) -> Site:
    if argument:
        raise UsageError("--on local takes nothing after it.")
    return Site(lambda: [NodeCommand("this machine", [str(build.agent())])])


LAUNCHERS: dict[str, Callable[[str], Site]] = {"local": _local, "lab": lab.site, "ssh": ssh.site}


def find_site(where: str) -> Site:
    name, _, argument = where.partition(":")
    return LAUNCHERS[choose("--on", name, LAUNCHERS)](argument)
