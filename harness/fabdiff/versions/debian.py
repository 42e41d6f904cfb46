"""Debian's packages from any suite, unpacked with no root and no change to the system."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.versions.install import Install, in_prefix

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_MIRROR_VARIABLE = "FABDIFF_DEBIAN_MIRROR"


def _mirror() -> str:
    """The mirror that this machine's apt already uses."""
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
    """One suite, through an apt with its own state. apt checks the signatures."""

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


def _link_sonames(root: Path) -> list[Path]:
    """Stand in for the packages' install scripts, and list the directories with libraries."""
    directories = sorted({path.parent for path in root.rglob("lib*.so.*")})
    output_of(["/sbin/ldconfig", "-n", *directories], problem=f"cannot link libraries in {root}")
    return directories


def fetch(suite: str) -> Install:
    if not re.fullmatch(r"[a-z][a-z-]{0,31}", suite := suite.lower()):
        raise UsageError(f'"debian:{suite}" names no suite. Write it like debian:bullseye.')

    def install(root: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            archive = Archive(suite, Path(scratch))
            needed = [name for name in archive.dependencies("libfabric1") if name != "libc6"]
            archive.unpack(["libfabric1", "libfabric-dev", *needed], root)

    root = paths.make_once(paths.data_home() / "installs" / f"debian-{suite}", install)
    found = in_prefix(root / "usr")
    return Install(found.library, found.include_dir, tuple(_link_sonames(root)))
