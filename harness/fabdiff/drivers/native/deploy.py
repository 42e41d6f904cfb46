"""Making a version's benchmark runnable on a node."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.text import last_lines
from fabdiff.drivers.native.messages import PROTOCOL_OPTION, Description, Messages
from fabdiff.model.log_lines import WARNINGS
from fabdiff.model.trial import Kind
from fabdiff.model.version import Version
from fabdiff.nodes import site_variables
from fabdiff.nodes.agent import Node
from fabdiff.versions import benchmark


@dataclass(frozen=True)
class Deployment:
    node: Node
    argv: list[str]
    env: dict[str, str]
    library: str  # the file that a rank must report as mapped
    plugins: frozenset[str]  # the only providers' libraries that it may report
    description: Description
    version: Version  # as the node has it
    directory: str
    folders: list[str]  # those of `directory` in which the loader is to search

    def ask(self, *options: str) -> Messages:
        """Run the benchmark for an answer, such as that to --getinfo."""
        return Messages(self.node.run([*self.argv, PROTOCOL_OPTION, *options], self.env))

    def environment(self, kind: Kind) -> dict[str, str]:
        if kind == "logged":
            return self.env | WARNINGS
        if kind != "counting":
            return self.env
        # The tap comes last, so that it sees what the version's own preloads pass on and add.
        return self.env | {
            "LD_PRELOAD": f"{self.env.get('LD_PRELOAD', '')} {benchmark.TAP}".lstrip()
        }


def _environment(
    node: Node, version: Version, directory: str, folders: list[str], keep_env: str | None
) -> dict[str, str]:
    env = site_variables.for_a_rank(node.environment, keep_env)
    if papi := os.environ.get("FABDIFF_PAPI"):
        env["FABDIFF_PAPI"] = papi
    # Without this, libfabric would take any plug-in on the loader's path over its own provider.
    env["FI_PROVIDER_PATH"] = f"{directory}/{benchmark.PROVIDERS}"
    search = [f"{directory}/{folder}" for folder in folders]
    search += filter(None, (version.env.get("LD_LIBRARY_PATH"), env.get("LD_LIBRARY_PATH")))
    return env | version.env | {"LD_LIBRARY_PATH": ":".join(search)}


def _literally(path: str) -> str:
    return re.sub(r"([*?\[\\])", r"\\\1", path)


def _real_files(node: Node, version: Version, directory: str) -> tuple[str, frozenset[str]]:
    """Follow the links to libfabric, and to its plug-ins or those that its --env names."""
    link = f"{directory}/{benchmark.LIBRARIES}/{benchmark.soname_of(version)}"
    named = version.env.get("FI_PROVIDER_PATH", "").lstrip("@").split(":")
    folders = [f"{directory}/{benchmark.PROVIDERS}", *filter(None, named)]
    patterns = [f"{_literally(folder)}/*-fi.so" for folder in folders]
    # A name that begins with "+" is one plug-in, and no folder.
    patterns += [_literally(name[1:]) for name in named if name.startswith("+")]
    files = node.read_files([_literally(link), *patterns])
    library = files.real(link) or link
    return library, frozenset(files.all_real()) - {library}


def deploy(node: Node, version: Version, directory: str, keep_env: str | None = None) -> Deployment:
    """Make a version runnable on a node. `directory` is its build, as the node sees it."""
    argv = [f"{directory}/{benchmark.BENCH}"]
    argv += [f"--api={version.api}"] if version.api else []
    argv += ["--raw"] if version.is_raw else []
    library, plugins = _real_files(node, version, directory)
    # The node's rdma-core comes first, so that only libfabric differs.
    extras = [[], [benchmark.NO_EFA], [benchmark.RDMA_CORE]]
    for extra in extras[-1:] if version.own_rdma_core else extras:
        folders = [benchmark.LIBRARIES, *extra]
        env = _environment(node, version, directory, folders, keep_env)
        process = node.run([*argv, PROTOCOL_OPTION, "--describe"], env)
        found = Messages(process).latest(Description)
        # The loader only warns of a preload that it cannot find.
        if process.returncode == 0 and found and b"cannot be preloaded" not in process.errors:
            return Deployment(node, argv, env, library, plugins, found, version, directory, folders)
    raise UsageError(
        f'version "{version.name}" does not load on {node.name}: '
        f"{last_lines(process.errors) or f'exit status {process.returncode}'}\n"
        f"Check its --env, and that the node has what {Path(version.library).name} needs."
    )
