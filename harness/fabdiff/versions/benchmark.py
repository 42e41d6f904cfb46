"""The benchmark for one version, in a directory with every library that it loads."""

import re
from pathlib import Path

from fabdiff.base.compiler import build, cached, compiler, headers_digest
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
RDMA_CORE_FIRST = "libfabdiff-rdma-core.so"
_MISSING = "missing.txt"  # the libraries that were not found when it was built

_RDMA_CORE_LIBRARY = re.compile(r"lib(ibverbs|rdmacm|efa|mlx\d|ibumad|mana|hns)\.so")
_LIBC_PARTS = ("-ldl", "-lrt", "-pthread")  # separate libraries before glibc 2.34
_EFA = "libefa.so.1"
# A library that has no symbol versions, or a wrapper, takes calls in any of these.
_RELEASED_ABIS = [(1, minor) for minor in range(10)]
_SYSTEM_DIRS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


def _preload(name: str, folder: str, *flags: str) -> Path:
    def make(directory: Path) -> None:
        build(directory / name, folder, ["-fPIC", *flags], ["-shared", *_LIBC_PARTS])

    return cached(folder, make) / name


def _symbols_of(version: Version) -> str:
    return output_of(["objdump", "-T", version.library], problem="cannot list symbols")


def _abis_of(version: Version) -> list[tuple[int, int]]:
    """List the ABIs in which a program may call this library, the oldest first."""
    found = re.findall(r"\bFABRIC_(\d+)\.(\d+)\)?\s+fi_", _symbols_of(version))
    return sorted({*_RELEASED_ABIS, *((int(major), int(minor)) for major, minor in found)})


def witness_for(version: Version) -> Path:
    """Build what is preloaded into a user's program. It needs headers, but links no libfabric."""
    headers, abis = Path(version.include_dir), _abis_of(version)

    def make(directory: Path) -> None:
        (script := directory / "abis.map").write_text(
            "".join(f"FABRIC_{major}.{minor} {{}};\n" for major, minor in abis)
            + "NEWEST { local: getinfo_*; fabric_*; };\n"
        )
        listed = " ".join(f"X({major}, {minor})" for major, minor in abis)
        # The witness's dlvsym() needs a tail call, whatever FABDIFF_CFLAGS says.
        flags = ["-fPIC", "-fvisibility=hidden", "-O2", f"-DABIS(X)={listed}"]
        link = ["-shared", "-Xlinker", f"--version-script={script}", *_LIBC_PARTS]
        build(directory / WITNESS, "witness", flags, link, headers)

    return cached("witness", make, headers_digest(headers), abis) / WITNESS


def _dependencies_of(version: Version) -> Dependencies:
    library = Path(version.library).resolve()
    return dependencies([library, *plugins_beside(library)], version.search_dirs)


def soname_of(version: Version) -> str:
    """Give the name that the benchmark loads. Some commits before 2.0 have libfabric.so.2."""
    headers = output_of(["objdump", "-p", version.library], problem="cannot read the soname")
    own = re.search(r"SONAME\s+(libfabric\.so\.\d+)$", headers, re.MULTILINE)
    return own[1] if own else SONAME


def _link_libraries(version: Version, directory: Path) -> None:
    """Gather the install's own libraries as links, with rdma-core's set apart."""
    for folder in (LIBRARIES, RDMA_CORE, NO_EFA, PROVIDERS):
        (directory / folder).mkdir()
    library = Path(version.library).resolve()
    for name in {SONAME, soname_of(version)}:
        (directory / LIBRARIES / name).symlink_to(library)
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
    symbols = _symbols_of(version)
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


def _build_rdma_core_first(version: Version, directory: Path) -> None:
    """Build an empty library that needs rdma-core, to be loaded before libfabric.

    An RPATH beats LD_LIBRARY_PATH, so Spack's libfabric or a user's program would bring its own
    rdma-core. No RPATH applies to what a library with a RUNPATH needs, and the first copy stays.
    """
    found = dependencies([Path(version.library).resolve()], version.search_dirs).found
    needed = {name: path for name, path in found.items() if _RDMA_CORE_LIBRARY.match(name)}
    needed |= {path.name: str(path) for path in sorted((directory / RDMA_CORE).iterdir())}
    options = f"-Wl,-soname,{RDMA_CORE_FIRST},--enable-new-dtags,-rpath,$ORIGIN,--no-as-needed"
    target = directory / LIBRARIES / RDMA_CORE_FIRST
    output_of(
        [*compiler()[0], "-shared", "-o", target, options, *needed.values(), "-lc"],
        problem=f"cannot build {RDMA_CORE_FIRST}",
    )


def preloads_in(directory: str) -> list[str]:
    """List what a program must preload to get a version and its rdma-core, despite an RPATH."""
    return [f"{directory}/{LIBRARIES}/{name}" for name in (RDMA_CORE_FIRST, SONAME)]


def directory_of(version: Version) -> Path:
    """Return the directory with this version's benchmark, and every library that it loads."""

    def make(directory: Path) -> None:
        _link_libraries(version, directory)
        _stand_in_for_efa(version, directory)
        _build_rdma_core_first(version, directory)
        link = ["-Wl,--allow-shlib-undefined,--no-as-needed", *preloads_in(str(directory))]
        build(directory / BENCH, ".", headers=Path(version.include_dir), link=[*link, *_LIBC_PARTS])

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
