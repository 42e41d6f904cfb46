"""The benchmark for one version, in a directory with every library that it loads."""

import re
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.compiler import build, cached, headers_digest
from fabdiff.base.subprocesses import output_of
from fabdiff.model.version import Version
from fabdiff.versions.install import SONAME, Dependencies, dependencies, plugins_beside

# The layout of a version's build directory, here and on a node that it is copied to.
BENCH = "fabdiff-bench"
LIBRARIES = "lib"
RDMA_CORE = "rdma-core"
NO_EFA = "no-efa"
PROVIDERS = "providers"
TAP = "libfabdiff-tap.so"
CLOCK = "libfabdiff-clock.so"
WITNESS = "libfabdiff-witness.so"
_MISSING = "missing.txt"  # the libraries that were not found when it was built

_RDMA_CORE_LIBRARY = re.compile(r"lib(ibverbs|rdmacm|efa|mlx\d|ibumad|mana|hns)\.so")
_LIBC_PARTS = ("-ldl", "-lrt", "-pthread")  # separate libraries before glibc 2.34
_EFA = "libefa.so.1"
_SYSTEM_DIRS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


def _preload(name: str, folder: str, *flags: str) -> Path:
    def make(directory: Path) -> None:
        build(directory / name, folder, ["-fPIC", *flags], ["-shared", *_LIBC_PARTS])

    return cached(folder, make) / name


def witness_for(version: Version) -> Path:
    """Build what is preloaded into a user's program. It needs headers, but links no libfabric."""
    headers = Path(version.include_dir)

    def make(directory: Path) -> None:
        script = f"--version-script={paths.bundled('bench') / 'witness/versions.map'}"
        link = ["-shared", "-Xlinker", script, *_LIBC_PARTS]
        build(directory / WITNESS, "witness", ["-fPIC", "-fvisibility=hidden"], link, headers)

    return cached("witness", make, headers_digest(headers)) / WITNESS


def _dependencies_of(version: Version) -> Dependencies:
    library = Path(version.library).resolve()
    return dependencies([library, *plugins_beside(library)], version.search_dirs)


def _link_libraries(version: Version, directory: Path) -> None:
    """Gather the install's own libraries as links, with rdma-core's set apart.

    The loader takes $ORIGIN from the link, so an install's RPATH cannot bring rdma-core back.
    """
    for folder in (LIBRARIES, RDMA_CORE, NO_EFA, PROVIDERS):
        (directory / folder).mkdir()
    library = Path(version.library).resolve()
    (directory / LIBRARIES / SONAME).symlink_to(library)
    (directory / LIBRARIES / TAP).symlink_to(_preload(TAP, "tap", "-fvisibility=hidden"))
    (directory / LIBRARIES / CLOCK).symlink_to(_preload(CLOCK, "clock"))
    for provider in plugins_beside(library):
        (directory / PROVIDERS / provider.name).symlink_to(provider)
    needed = _dependencies_of(version)
    if needed.missing:
        (directory / _MISSING).write_text("\n".join(needed.missing))
    for name, found in needed.found.items():
        path = Path(found).resolve()
        if name != SONAME and not any(path.is_relative_to(system) for system in _SYSTEM_DIRS):
            folder = RDMA_CORE if _RDMA_CORE_LIBRARY.match(name) else LIBRARIES
            (directory / folder / name).symlink_to(path)


def _stand_in_for_efa(version: Version, directory: Path) -> None:
    """Build a libefa that finds no device, for a node whose own is too old for this libfabric.

    That one library, of use only on Amazon's NICs, would otherwise force in another rdma-core.
    """
    if not (directory / RDMA_CORE / _EFA).exists():
        return
    symbols = output_of(["objdump", "-T", version.library], problem="cannot list symbols")
    needed: dict[str, list[str]] = {}
    for abi, name in re.findall(r"\*UND\*.*\b(EFA_[\d.]+)\)?\s+(\w+)$", symbols, re.MULTILINE):
        needed.setdefault(abi, []).append(name)
    script = directory / "efa.map"
    script.write_text(
        "".join(f"{abi} {{ {'; '.join(names)}; }};\n" for abi, names in needed.items())
    )
    aliases = [f"-Wl,--defsym={name}=no_efa" for names in needed.values() for name in names]
    if aliases:
        link = ["-shared", "-Xlinker", f"--version-script={script}", *aliases]
        build(directory / NO_EFA / _EFA, "no_efa", ["-fPIC"], link)


def directory_of(version: Version) -> Path:
    """Return the directory with this version's benchmark, and every library that it loads."""

    def make(directory: Path) -> None:
        _link_libraries(version, directory)
        _stand_in_for_efa(version, directory)
        build(
            directory / BENCH,
            ".",
            headers=Path(version.include_dir),
            link=[str(directory / LIBRARIES / SONAME), "-Wl,--allow-shlib-undefined", *_LIBC_PARTS],
        )

    headers = headers_digest(Path(version.include_dir))
    location = str(Path(version.library).resolve())
    plugins = [str(path) for path in plugins_beside(Path(location))], version.plugins
    inputs = version.sha256, location, headers, version.search_dirs, plugins
    directory = cached("bench", make, *inputs)
    if (record := directory / _MISSING).exists():
        # A library that has turned up since must be gathered too, in a build of its own.
        missing = _dependencies_of(version).missing
        if missing != record.read_text().splitlines():
            return cached("bench", make, *inputs, missing)
    return directory
