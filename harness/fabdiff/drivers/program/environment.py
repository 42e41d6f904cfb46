"""Giving every process of a program one version of libfabric, on whichever node it starts."""

import os
import secrets
import shlex
from collections.abc import Collection, Mapping

from fabdiff.base.errors import FabdiffError
from fabdiff.base.text import last_lines
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.model.log_lines import WARNINGS
from fabdiff.model.trial import Kind
from fabdiff.nodes import site_variables
from fabdiff.nodes.agent import Node
from fabdiff.nodes.testbed import Testbed
from fabdiff.versions import benchmark, staging
from fabdiff.versions.install import SONAME

_WRITE_SCRIPTS = (
    'cd "$0" && rm -f process-* stack-* others ready *.report && cat >client && cp client server'
)


def launcher_variables(command: str) -> dict[str, str]:
    """Make MPIs keep a version. `command` runs its arguments under that version."""
    return {
        # Open MPI alone passes no environment to other nodes.
        "OMPI_MCA_orte_fork_agent": command,
        "PRTE_MCA_odls_base_exec_agent": command,
        # A component that needs a newer ABI would otherwise be dropped in silence.
        "OMPI_MCA_mca_base_component_show_load_errors": "1",
        # Intel's mpirun would otherwise put its own libfabric and plug-ins first.
        "I_MPI_OFI_LIBRARY_INTERNAL": "0",
    }


def counts_calls(kind: Kind) -> bool:
    return kind not in ("timing", "logged")


class Stage:
    """A directory with one path on all nodes, since launchers copy paths from node to node.

    It has links to the versions, a script by which a process enters one, and the witnesses' files.
    """

    def __init__(self, testbed: Testbed) -> None:
        self._testbed = testbed
        self.path = f"/dev/shm/fabdiff.{secrets.token_hex(8)}"
        self._links: dict[str, str] = {}
        self._deployments: dict[tuple[Node, str], Deployment] = {}
        for node in testbed.nodes:
            node.own(self.path)

    def _do(self, node: Node, *argv: str, stdin: bytes = b"") -> None:
        if (done := node.run(argv, stdin=stdin)).returncode:
            raise FabdiffError(
                f"cannot write to /dev/shm on {node.name}: {last_lines(done.errors)}. Make room."
            )

    def add(self, deployment: Deployment) -> None:
        node, version = deployment.node, deployment.version
        link = self._links.setdefault(version.name, f"{self.path}/{len(self._links)}")
        witness = str(file := benchmark.witness_for(version))
        if self._testbed.launcher.copies_files:
            witness = staging.stage_file(node, file)
        script = 'ln -sfn "$1" "$0" && ln -sfn "$2" "$0.so"'
        self._do(node, "sh", "-c", script, link, deployment.directory, witness)
        self._deployments[node, version.name] = deployment

    def deployments_of(self, versions: Collection[str]) -> list[Deployment]:
        return [one for (_, name), one in self._deployments.items() if name in versions]

    def library_of(self, version: str) -> str:
        return f"{self._links[version]}/{benchmark.LIBRARIES}/{SONAME}"

    def _exports(self, node: Node, name: str, kind: Kind, *, preloading: bool) -> str:
        counting = counts_calls(kind)
        deployment, link = self._deployments[node, name], self._links[name]
        own = deployment.version.env
        plain = {k: v for k, v in own.items() if k not in ("LD_PRELOAD", "LD_LIBRARY_PATH")}
        plain.setdefault("FI_PROVIDER_PATH", f"{link}/{benchmark.PROVIDERS}")
        plain |= {"FABDIFF_WITNESS": self.path} | ({"FABDIFF_COUNTING": "1"} if counting else {})
        plain |= WARNINGS if kind == "logged" else {}
        search = [
            *(f"{link}/{folder}" for folder in deployment.folders),
            own.get("LD_LIBRARY_PATH"),
        ]
        preloads = [own.get("LD_PRELOAD"), f"{link}.so"]
        preloads += [f"{link}/{benchmark.LIBRARIES}/{benchmark.TAP}"] if counting else []
        preloads += benchmark.preloads_in(link) if preloading else []
        lines = [f"export {key}={shlex.quote(value)}" for key, value in plain.items()]
        for key, parts in (("LD_LIBRARY_PATH", search), ("LD_PRELOAD", preloads)):
            first = shlex.quote(":".join(filter(None, parts)))
            lines.append(f'export {key}={first}"${{{key}:+:${key}}}"')
        return "\n".join(lines)

    def set(self, versions: Mapping[str, str], kind: Kind, *, preloading: bool) -> None:
        """Clear the last trial's files, and write the scripts for the version of each role."""
        for node in self._testbed.nodes:
            lines = ['export FABDIFF_ROLE="${0##*/}"', "case $FABDIFF_ROLE in"]
            for role, name in versions.items():
                exports = self._exports(node, name, kind, preloading=preloading)
                lines += [f"{role})", exports, ";;"]
            script = "\n".join([*lines, "esac", 'exec "$@"', ""])
            self._do(node, "sh", "-c", _WRITE_SCRIPTS, self.path, stdin=os.fsencode(script))

    def entry(self, role: str) -> list[str]:
        """Give the command that runs its arguments under the role's version."""
        return ["/bin/sh", f"{self.path}/{role}"]

    def environment(self, node: Node, role: str) -> dict[str, str]:
        kept = site_variables.for_a_rank(node.job_environment, self._testbed.spec.keep_env)
        if self._testbed.launcher.emulated:  # The lab has our files, but can write to few.
            kept |= {k: os.environ[k] for k in ("PATH", "HOME") if k in os.environ}
            kept["TMPDIR"] = "/dev/shm"
        entry = " ".join(self.entry(role))
        return kept | launcher_variables(entry) | {"FABDIFF_EXEC": entry}
