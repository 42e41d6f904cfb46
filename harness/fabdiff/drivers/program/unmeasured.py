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
from fabdiff.versions.install import SONAME

_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def _variables(version: Version, scratch: Path) -> dict[str, str]:
    directory = benchmark.directory_of(version)
    if re.search(r"\s", str(directory)):  # The loader splits LD_PRELOAD at spaces.
        (link := scratch / "version").symlink_to(directory)
        directory = link
    with Node(this_machine()) as node:
        node.await_agent()
        env = deploy(node, version, str(directory)).env
    # Only a preload beats a program's RPATH.
    preloads = env.get("LD_PRELOAD"), f"{directory}/{benchmark.LIBRARIES}/{SONAME}"
    own = {k: env[k] for k in (*version.env, "LD_LIBRARY_PATH", "FI_PROVIDER_PATH") if k in env}
    own["LD_PRELOAD"] = ":".join(filter(None, [*preloads, os.environ.get("LD_PRELOAD")]))
    words = [f"{name}={value}" for name, value in own.items() if not re.search(r"\s", value)]
    return own | launcher_variables(" ".join(["env", *words]))


def run_under(version: Version, command: Sequence[str]) -> int:
    """Return the command's exit code, as a shell gives it."""
    if version.is_raw:
        raise UsageError("raw has no libfabric. Name a version.")
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | _variables(version, Path(scratch))
        try:
            process = subprocess.Popen(command, env=env, close_fds=False)
        except OSError as error:
            print(f"fabdiff: cannot run {command[0]}: {error.strerror}.", file=sys.stderr)
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
        # A terminal sends its Ctrl-C to the command too.
        signal.signal(signal.SIGINT, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: process.send_signal(received))
        status = process.wait()
    return 128 - status if status < 0 else status
