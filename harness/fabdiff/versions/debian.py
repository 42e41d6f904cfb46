"""The libfabric of any Debian suite, with the libraries that it needs."""

import platform
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.apt import Archive
from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.model.version import Version
from fabdiff.versions.install import Install, in_prefix


def _link_sonames(root: Path) -> list[Path]:
    """Stand in for the packages' install scripts, and list the directories with libraries."""
    directories = sorted({path.parent for path in root.rglob("lib*.so.*")})
    output_of(["/sbin/ldconfig", "-n", *directories], problem=f"cannot link libraries in {root}")
    return directories


def source_of(version: Version) -> str | None:
    """Name the system's library by its suite, if it is Debian's package."""
    if version.source == "system" and version.library.startswith(("/usr/lib/", "/lib/")):
        with suppress(OSError, KeyError):
            if (system := platform.freedesktop_os_release())["ID"] == "debian":
                return f"debian:{system['VERSION_CODENAME']}"
    return None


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
