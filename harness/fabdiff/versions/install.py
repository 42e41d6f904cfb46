"""Finding the library and headers of an install, and asking it what it is."""

import logging
import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of

SONAME = "libfabric.so.1"
IN_A_TREE = "src/.libs"  # where a tree that was built but not installed keeps the library
_LIBRARY_DIRS = ("lib", "lib64", "lib/*-linux-*", IN_A_TREE, ".")
_ENTRY_POINTS = {"fi_getinfo", "fi_tostr", "fi_version"}
_RELEASE_STRING = re.compile(rb"\0([1-9]\.\d+\.\d[\w.+-]*)(?=\0)")

# This script gets its own process, so that a library that crashes on loading spares fabdiff.
_ASK_RELEASE = """
import ctypes, os, sys
try:
    library = ctypes.CDLL(sys.argv[1])
    library.fi_tostr.restype = ctypes.c_char_p
    FI_TYPE_VERSION = 18
    release = library.fi_tostr(ctypes.byref(ctypes.c_int()), FI_TYPE_VERSION)
except (OSError, AttributeError) as error:
    sys.exit(str(error))
print(release.decode(), flush=True)
os._exit(0)
"""


@dataclass(frozen=True)
class Install:
    library: Path
    include_dir: Path | None
    search_dirs: tuple[Path, ...] = ()
    origin: str | None = None  # an identity, where the library's digest would vary by machine
    env: dict[str, str] = field(default_factory=dict)  # the variables that it needs

    def release(self) -> str:
        """Ask the library, or read the install's files if only other nodes can load it."""
        try:
            release = self._ask_release()
        except UsageError as error:
            if not (missing := self._missing(self.library)):
                raise
            release, source = self._read_release(error)
            _warn(
                self.library,
                missing,
                f"Its release, {release}, is taken from {source}. "
                "Each node checks that it loads before a run.",
            )
            return release
        for plugin in plugins_beside(self.library.resolve()):
            if missing := self._missing(plugin):
                _warn(
                    plugin, missing, "libfabric leaves the plug-in out on a node that lacks it too."
                )
        return release

    def _missing(self, file: Path) -> list[str]:
        with suppress(UsageError):  # ldd refuses what is no library for this machine.
            return dependencies([file], self.search_dirs).missing
        return []

    def _read_release(self, error: UsageError) -> tuple[str, str]:
        """Return the release, and where it was found."""
        symbols = output_of(
            ["nm", "--dynamic", "--defined-only", self.library], problem="cannot list symbols"
        )
        if absent := _ENTRY_POINTS - set(re.findall(r"\bfi_\w+", symbols)):
            raise UsageError(
                f"{self.library} is not libfabric: it has no {min(absent)}. Name another install."
            )
        # The library is read first, since the files beside it may be left from another release.
        strings = set(_RELEASE_STRING.findall(self.library.read_bytes()))
        if len(strings) == 1:
            return strings.pop().decode(), "a string in the library"
        with suppress(OSError):
            package = self.library.parent / "pkgconfig/libfabric.pc"
            text = package.read_text(errors="replace")
            if found := re.search(r"^Version: *(\d+\.\d\S*)", text, re.MULTILINE):
                return found[1], str(package)
        if self.include_dir and (release := header_release(self.include_dir)):
            return release, "its headers"
        raise error

    def _ask_release(self) -> str:
        return output_of(
            [sys.executable, "-I", "-S", "-c", _ASK_RELEASE, self.library],
            problem=f"{self.library} does not load on this machine",
            fix="Choose a build for this machine, or put what it needs in LD_LIBRARY_PATH.",
            env={"LD_LIBRARY_PATH": library_path(self.search_dirs)},
            timeout=60,
        ).strip()


def _warn(file: Path, missing: list[str], consequence: str) -> None:
    logging.getLogger("fabdiff").warning(
        "warning: %s needs %s, which this machine lacks. %s", file, ", ".join(missing), consequence
    )


@dataclass(frozen=True)
class Dependencies:
    found: dict[str, str]  # each library's path, by its name
    missing: list[str]


def dependencies(files: Sequence[Path], search_dirs: Sequence[Path | str]) -> Dependencies:
    listing = output_of(
        ["ldd", *files],
        problem=f"cannot list what {files[0]} needs",
        env={"LD_LIBRARY_PATH": library_path(search_dirs)},
    )
    found = dict(re.findall(r"^\s*([^/\s]+) => (/.*) \(0x", listing, re.MULTILINE))
    missing = set(re.findall(r"^\s*(\S+) => not found", listing, re.MULTILINE))
    # A plug-in gets libfabric from the process that loads it.
    return Dependencies(found, sorted(missing - {SONAME}))


def library_path(directories: Sequence[Path | str]) -> str:
    inherited = os.environ.get("LD_LIBRARY_PATH")
    return ":".join([*map(str, directories), *([inherited] if inherited else [])])


def numbers_in(release: str) -> tuple[int, ...]:
    """Give a release's major, minor and patch numbers."""
    return (*map(int, re.findall(r"\d+", re.sub("[a-z].*", "", release))), 0, 0, 0)[:3]


def release_key(release: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", release)[:2])


def header_release(include_dir: Path) -> str | None:
    try:
        text = (include_dir / "rdma/fabric.h").read_text(errors="replace")
    except OSError:
        return None
    numbers = dict(re.findall(r"#define\s+FI_(MAJOR|MINOR)_VERSION\s+(\d+)", text))
    return f"{numbers['MAJOR']}.{numbers['MINOR']}" if len(numbers) == 2 else None


def _find_headers(prefix: Path) -> Path | None:
    candidates = [prefix / "include", prefix.parent / "include"]
    if (prefix / "config.status").is_file():
        # The build may be outside its source tree, whose path the Makefile gives.
        makefile = prefix / "Makefile"
        text = makefile.read_text(errors="replace") if makefile.is_file() else ""
        source = re.search(r"^abs_top_srcdir = (.+)$", text, re.MULTILINE)
        candidates[1:] = [Path(source[1]) / "include"] if source else []
    elif not (prefix / SONAME).exists():
        del candidates[1]  # The parent counts only when the lib directory itself was named.
    return next((path for path in candidates if header_release(path)), None)


def in_prefix(prefix: Path) -> Install:
    for pattern in _LIBRARY_DIRS:
        for library in sorted(prefix.glob(f"{pattern}/{SONAME}")):
            if library.is_file():
                return Install(library, _find_headers(prefix), (library.parent,))
    raise UsageError(
        f"{prefix} has no {SONAME} in lib, lib64, a multiarch directory or src/.libs. "
        "Name the prefix that libfabric was installed to, or a tree where it was built; "
        "for sources, give --build CMD."
    )


def on_system() -> Install:
    """Find the libfabric that the dynamic loader's cache lists."""
    listing = output_of(
        ["ldconfig", "-p"],
        problem="cannot list the system's libraries",
        env={"PATH": os.environ.get("PATH", "") + ":/sbin:/usr/sbin"},
    )
    found = re.search(rf"^\s*{re.escape(SONAME)} .* => (.+)$", listing, re.MULTILINE)
    if not found:
        raise UsageError(
            "this system has no libfabric. Install libfabric-dev (Debian) or libfabric-devel "
            "(RHEL), or name a prefix or conda:1.22.0 instead."
        )
    library = Path(found[1])
    prefix = Path("/usr/local" if library.is_relative_to("/usr/local") else "/usr")
    return Install(library, _find_headers(prefix))


def plugin_folders(library: Path) -> list[Path]:
    return [library.parent / name for name in (".", "prov", "libfabric")]  # prov/ is Intel MPI's


def plugins_beside(library: Path) -> list[Path]:
    """List the providers built as libraries of their own."""
    found = (path for folder in plugin_folders(library) for path in sorted(folder.glob("*-fi.so")))
    return list({path.name: path for path in found if path.is_file()}.values())


def copy_headers(include_dir: Path, target: Path) -> None:
    (target / "rdma").mkdir(parents=True)
    for header in [include_dir / "rdma/fabric.h", *include_dir.glob("rdma/fi_*.h")]:
        shutil.copy(header, target / "rdma")
