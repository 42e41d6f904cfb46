"""`--on ssh:A,B`: the client on A and the server on B, through the user's own OpenSSH."""

import os
import re
import shlex
from contextlib import nullcontext

from fabdiff.base.errors import UsageError
from fabdiff.model.settings import NodeSettings
from fabdiff.nodes.agent import Node, NodeCommand
from fabdiff.nodes.launchers.bootstrap import bootstrap, fixes_for_a_mismatch
from fabdiff.nodes.launchers.launcher import Launcher

# No prompts, since nobody may be there to answer; and a dead link is noticed in 15 s.
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=5", "ServerAliveCountMax=3")
_MOST_HOSTS = 128


def _command(host: str) -> NodeCommand:
    try:
        ssh = shlex.split(os.environ.get("FABDIFF_SSH", "")) or ["ssh"]
    except ValueError as error:
        raise UsageError(f"FABDIFF_SSH: {error}. Correct the quoting.") from None
    remote, agent = bootstrap()
    argv = [*ssh, "-T", *(f"-o{option}" for option in _OPTIONS), "--", host, shlex.join(remote)]
    fix = (
        f"Check that `ssh {host} true` works with no prompt, and that programs may run from "
        "$TMPDIR there."
    )
    fixes = fixes_for_a_mismatch(host, "Install and run fabdiff on that node instead.")
    return NodeCommand(host, argv, first_input=agent, fix=fix, fix_by_symptom=fixes, far=True)


def _address_that_ssh_reached(node: Node) -> str:
    fields = node.environment.get("SSH_CONNECTION", "").split()
    return fields[2] if len(fields) == 4 else node.name.rpartition("@")[2]


def launcher(argument: str, settings: NodeSettings) -> Launcher:
    hosts = [host.strip() for host in argument.split(",")]
    # ssh may paste a host's name into a ProxyCommand, where a shell would read it.
    if len(hosts) > _MOST_HOSTS or not all(re.fullmatch(r"\w[\w.@:%+-]*", host) for host in hosts):
        raise UsageError(
            f'--on "ssh:{argument}": name two hosts or more as ssh knows them, '
            "like ssh:node1,me@node2."
        )
    return Launcher(
        lambda ranks: nullcontext([_command(host) for host in dict.fromkeys(hosts)]),
        control_address=_address_that_ssh_reached,
        copies_files=True,
    )
