"""Building the C programs with nothing but a compiler, once, into the cache."""

import functools
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.versions.install import SONAME, library_path, plugins_beside
from fabdiff.versions.registry import Version

# The layout of a version's build directory, here and on a node that it is copied to.
BENCH = "fabdiff-bench"
LIBRARIES = "lib"
RDMA_CORE = "rdma-core"
NO_EFA = "no-efa"
PROVIDERS = "providers"
TAP = "libfabdiff-tap.so"

_RDMA_CORE_LIBRARY = re.compile(r"lib(ibverbs|rdmacm|efa|mlx\d|ibumad|mana|hns)\.so")
_LIBC_PARTS = ("-ldl", "-lrt", "-pthread")  # separate libraries before glibc 2.34
_EFA = "libefa.so.1"
_SYSTEM_DIRS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


@functools.cache
def compiler() -> tuple[list[str], str]:
    """The command with its flags, and the compiler's own name for itself."""
    try:
        command = shlex.split(os.environ.get("CC", ""))
        flags = shlex.split(os.environ.get("FABDIFF_CFLAGS", ""))
    except ValueError as error:
        raise UsageError(f"CC or FABDIFF_CFLAGS: {error}. Correct the quoting.") from None
    command = command or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
    banner = output_of(
        [*command, "--version"],
        problem="no C compiler",
        fix="Install gcc or clang, or name a compiler in CC.",
    )
    common = [
        "-std=gnu11",
        "-O2",
        "-g",
        "-D_GNU_SOURCE",
        "-Wfatal-errors",
        f"-I{paths.bundled('bench')}",
    ]
    return [*command, *common, *flags], banner.partition("\n")[0]


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sorted(files):
        digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()


def _headers_digest(include_dir: Path) -> str:
    return _digest(include_dir.glob("rdma/f[ai]*.h"))


@functools.cache
def _sources_digest() -> str:
    return _digest(paths.bundled("bench").rglob("*.[ch]"))


def benchmark_digest(*inputs: object) -> str:
    """Of the C sources, the compiler and its flags, and any further inputs of a build."""
    command, banner = compiler()
    flags = [flag for flag in command if flag != f"-I{paths.bundled('bench')}"]
    return hashlib.sha256(repr((_sources_digest(), flags, banner, inputs)).encode()).hexdigest()[
        :16
    ]


def _cached(name: str, make: Callable[[Path], None], *inputs: object) -> Path:
    directory = paths.cache_home() / "builds" / f"{name}-{benchmark_digest(*inputs)}"
    return paths.make_once(directory, make)


def _run_compiler(what: str, *arguments: str | Path) -> None:
    output_of(
        [*compiler()[0], *arguments],
        problem=f"cannot build {what}",
        fix="It needs a C11 compiler, libc's headers and libfabric's.",
    )


def _compile(
    target: Path,
    folders: Sequence[str],
    flags: Sequence[str] = (),
    link: Sequence[str] = (),
    headers: Path | None = None,
) -> None:
    """Objects are cached by the headers' content, which most commits of a bisect share."""

    def make(directory: Path) -> None:
        def compile_one(source: Path) -> None:
            obj = directory / f"{source.parent.name}-{source.stem}.o"
            _run_compiler(
                target.name, *flags, *([f"-I{headers}"] if headers else []), "-c", source, "-o", obj
            )

        sources = [c for folder in folders for c in (paths.bundled("bench") / folder).glob("*.c")]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(compile_one, sources))

    objects = _cached("objects", make, folders, flags, headers and _headers_digest(headers))
    _run_compiler(target.name, *sorted(objects.glob("*.o")), "-o", target, *link)


def agent() -> Path:
    name = "fabdiff-agent"
    return _cached("agent", lambda directory: _compile(directory / name, ["agent"])) / name


def _tap() -> Path:
    def make(directory: Path) -> None:
        _compile(
            directory / TAP,
            ["tap"],
            ["-fPIC", "-fvisibility=hidden"],
            ["-shared", *_LIBC_PARTS],
        )

    return _cached("tap", make) / TAP


def _link_libraries(version: Version, directory: Path) -> None:
    """Gather the install's own libraries as links, with rdma-core's set apart.

    The loader takes $ORIGIN from the link, so an install's RPATH cannot bring rdma-core back.
    """
    for folder in (LIBRARIES, RDMA_CORE, NO_EFA, PROVIDERS):
        (directory / folder).mkdir()
    library = Path(version.library).resolve()
    (directory / LIBRARIES / SONAME).symlink_to(library)
    (directory / LIBRARIES / TAP).symlink_to(_tap())
    for provider in (plugins := plugins_beside(library)):
        (directory / PROVIDERS / provider.name).symlink_to(provider)
    listing = output_of(
        ["ldd", library, *plugins],
        problem=f"cannot list what {library} needs",
        env={"LD_LIBRARY_PATH": library_path(version.search_dirs)},
    )
    needed = dict(re.findall(r"^\s*([^/\s]+) => (/.*) \(0x", listing, re.MULTILINE))
    for name, found in needed.items():
        path = Path(found).resolve()
        if name != SONAME and not any(path.is_relative_to(system) for system in _SYSTEM_DIRS):
            folder = RDMA_CORE if _RDMA_CORE_LIBRARY.match(name) else LIBRARIES
            (directory / folder / name).symlink_to(path)


def _stand_in_for_efa(version: Version, directory: Path) -> None:
    """A libefa that finds no device, for a node whose own is too old for this libfabric.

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
        _compile(directory / NO_EFA / _EFA, ["no_efa"], ["-fPIC"], link)


def benchmark(version: Version) -> Path:
    """The directory with the benchmark for this version, and every library that it loads."""

    def make(directory: Path) -> None:
        _link_libraries(version, directory)
        _stand_in_for_efa(version, directory)
        _compile(
            directory / BENCH,
            [
                ".",
                "core",
                "fabric",
                "meters",
                "ops",
                "raw",
                "support",
                "wait",
                "workloads",
                "workloads/contend",
                "workloads/failover",
            ],
            headers=Path(version.include_dir),
            link=[str(directory / LIBRARIES / SONAME), "-Wl,--allow-shlib-undefined", *_LIBC_PARTS],
        )

    headers = _headers_digest(Path(version.include_dir))
    location = str(Path(version.library).resolve())
    plugins = [str(path) for path in plugins_beside(Path(location))], version.plugins
    return _cached("bench", make, version.sha256, location, headers, version.search_dirs, plugins)
