"""Running one command under a version, with nothing measured."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.drivers.native.deploy import deploy
from fabdiff.drivers.program.environment import launcher_variables
from fabdiff.model.version import Version
from fabdiff.nodes.agent import Node, this_machine
from fabdiff.versions import benchmark

_NOT_FOUND, _NOT_RUNNABLE = 127, 126
_REMOVE_AFTER = '(while kill -0 "$0"; do sleep 0.5; done; rm -r "$1") &'


def _temporary_link(target: Path) -> Path:
    """Make a link that lasts as long as this process, also once that has become the command."""
    scratch = tempfile.mkdtemp(prefix="fabdiff.")
    subprocess.run(
        ["sh", "-c", _REMOVE_AFTER, str(os.getpid()), scratch],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        check=True,
    )
    (link := Path(scratch, "version")).symlink_to(target)
    return link


def _variables(version: Version) -> dict[str, str]:
    directory = benchmark.directory_of(version)
    if re.search(r"\s", str(directory)):  # The loader splits LD_PRELOAD at spaces.
        directory = _temporary_link(directory)
    with Node(this_machine()) as node:
        node.await_agent()
        env = deploy(node, version, str(directory)).env
    preloads = env.get("LD_PRELOAD"), *benchmark.preloads_in(str(directory))
    own = {k: env[k] for k in (*version.env, "LD_LIBRARY_PATH", "FI_PROVIDER_PATH") if k in env}
    own["LD_PRELOAD"] = ":".join(filter(None, [*preloads, os.environ.get("LD_PRELOAD")]))
    words = [f"{name}={value}" for name, value in own.items() if not re.search(r"\s", value)]
    return own | launcher_variables(" ".join(["env", *words]))


def run_under(version: Version, command: Sequence[str]) -> int:
    """Become the command, so that it gets every signal. Return a shell's code if it cannot run."""
    if version.is_raw:
        raise UsageError("raw has no libfabric. Name a version.")
    env = os.environ | _variables(version)
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), env)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it has no name"
        print(f"fabdiff: cannot run {command[0]}: {cause}.", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
