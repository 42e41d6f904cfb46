"""Debian's packages from any suite, unpacked with no root and no change to the system."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_MIRROR_VARIABLE = "FABDIFF_DEBIAN_MIRROR"


def _mirror() -> str:
    """Return FABDIFF_DEBIAN_MIRROR, or else the mirror that this machine's apt uses."""
    if mirror := os.environ.get(_MIRROR_VARIABLE):
        return mirror
    listed = output_of(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"],
        problem="cannot find a Debian mirror",
    ).split()
    if not listed:
        raise UsageError(
            f"apt knows no Debian mirror. Run `apt-get update`, or set {_MIRROR_VARIABLE}."
        )
    return listed[0]


class Archive:
    """One Debian suite, read by an apt with private state. apt checks the signatures."""

    def __init__(self, suite: str, scratch: Path) -> None:
        if not shutil.which("apt-get") or not _KEYRING.exists():
            raise UsageError(
                "Debian's packages need apt-get and debian-archive-keyring. Install those, "
                "or use conda-forge's builds or a prefix."
            )
        self._suite = suite
        self._scratch = scratch
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "status").touch()
        (scratch / "sources.list").write_text(
            f"deb [signed-by={_KEYRING}] {_mirror()} {suite} main\n"
        )
        self._apt("apt-get", "update", "--error-on=any")

    def _apt(self, program: str, *arguments: str) -> str:
        options = {
            "Dir::Etc::SourceList": self._scratch / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": self._scratch / "lists",
            "Dir::State::status": self._scratch / "status",
            "Dir::Cache": self._scratch,
            "Acquire::Languages": "none",
        }
        return output_of(
            [program, *(f"-o{key}={value}" for key, value in options.items()), *arguments],
            problem=f"cannot get packages of Debian {self._suite}",
            fix="Check the suite's name and the network.",
            cwd=self._scratch,
        )

    def dependencies(self, package: str) -> list[str]:
        return re.findall(
            r"^\s+Depends: ([^<\s]\S*)", self._apt("apt-cache", "depends", package), re.M
        )

    def unpack(self, packages: Sequence[str], root: Path) -> None:
        self._apt("apt-get", "download", *packages)
        for archive in self._scratch.glob("*.deb"):
            output_of(["dpkg-deb", "-x", archive, root], problem=f"cannot unpack {archive.name}")
            archive.unlink()
