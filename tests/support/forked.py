"""Running fabdiff in a fork of a process that has imported it, which saves a second a command."""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fabdiff

# The first would run a command, and the second starts threads.
_LEFT_OUT = ("fabdiff.__main__", "fabdiff.versions.conda")
_MODULES = [module.name for module in pkgutil.walk_packages(fabdiff.__path__, "fabdiff.")]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("pytest", "numpy.ma", "scipy.stats", "bs4", "ftfy", "typer._adapters"),
        *(name for name in _MODULES if name not in _LEFT_OUT),
    ]
)


def _become_fabdiff(arguments, env, cwd, outputs):
    from fabdiff.cli import main

    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = ["fabdiff", *arguments]
    main()


def run(arguments, env, cwd):
    with tempfile.TemporaryDirectory() as directory:
        outputs = [Path(directory, name) for name in ("stdout", "stderr")]
        process = _CONTEXT.Process(target=_become_fabdiff, args=(arguments, env, cwd, outputs))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(path.read_text() for path in outputs)
        )
