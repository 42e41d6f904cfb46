"""Finding the library and headers of an install, and asking it what it is."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of

SONAME = "libfabric.so.1"
IN_A_TREE = "src/.libs"  # where a tree that was built but not installed keeps the library
_LIBRARY_DIRS = ("lib", "lib64", "lib/*-linux-*", IN_A_TREE, ".")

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

    def release(self) -> str:
        return output_of(
            [sys.executable, "-I", "-S", "-c", _ASK_RELEASE, self.library],
            problem=f"{self.library} does not load on this machine",
            fix="Choose a build for this machine, or put what it needs in LD_LIBRARY_PATH.",
            env={"LD_LIBRARY_PATH": library_path(self.search_dirs)},
            timeout=60,
        ).strip()


def library_path(directories: tuple[Path, ...] | list[str]) -> str:
    inherited = os.environ.get("LD_LIBRARY_PATH")
    return ":".join([*map(str, directories), *([inherited] if inherited else [])])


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


def plugins_beside(library: Path) -> list[Path]:
    """List the providers built as libraries of their own. Intel MPI keeps them in prov/."""
    folders = (library.parent / name for name in (".", "prov", "libfabric"))
    found = (path for folder in folders for path in sorted(folder.glob("*-fi.so")))
    return list({path.name: path for path in found if path.is_file()}.values())


def copy_headers(include_dir: Path, target: Path) -> None:
    (target / "rdma").mkdir(parents=True)
    for header in [include_dir / "rdma/fabric.h", *include_dir.glob("rdma/fi_*.h")]:
        shutil.copy(header, target / "rdma")
