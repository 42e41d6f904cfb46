"""Building the C programs with nothing but a compiler, once, into the cache."""

import functools
import hashlib
import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of

_OWN_PROGRAMS = ("agent", "tap", "clock", "witness", "no_efa")
_BORROWED = {"witness": ["support/stack_dump.c"]}


@functools.cache
def compiler() -> tuple[list[str], str]:
    """Return the compiler's command with its flags, and its own name for itself."""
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


def headers_digest(include_dir: Path) -> str:
    return _digest(include_dir.glob("rdma/f[ai]*.h"))


def digest_of_build(sources: Iterable[Path], *inputs: object) -> str:
    """Hash these sources, the compiler and its flags, and any further inputs of a build."""
    command, banner = compiler()
    flags = [flag for flag in command if flag != f"-I{paths.bundled('bench')}"]
    parts = _digest(sources), flags, banner, inputs
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _all_sources_digest() -> str:
    return _digest(paths.bundled("bench").rglob("*.[ch]"))


def cached(name: str, make: Callable[[Path], None], *inputs: object) -> Path:
    key = digest_of_build((), _all_sources_digest(), *inputs)
    return paths.make_once(paths.cache_home() / "builds" / f"{name}-{key}", make)


def _run_compiler(what: str, *arguments: str | Path) -> None:
    output_of(
        [*compiler()[0], *arguments],
        problem=f"cannot build {what}",
        fix="It needs a C11 compiler, libc's headers and libfabric's.",
    )


def sources_in(folder: str) -> list[Path]:
    """List the C files of a program. Five have a folder each, and the rest is the benchmark."""
    root = paths.bundled("bench")
    others = [] if folder in _OWN_PROGRAMS else [root / name for name in _OWN_PROGRAMS]
    own = (path for path in (root / folder).rglob("*.c") if path.parent not in others)
    return sorted([*own, *(root / name for name in _BORROWED.get(folder, ()))])


def build(
    target: Path,
    folder: str,
    flags: Sequence[str] = (),
    link: Sequence[str] = (),
    headers: Path | None = None,
) -> None:
    """Build a program. Objects are cached by the headers' content, which most commits share."""

    def make(directory: Path) -> None:
        def compile_one(source: Path) -> None:
            obj = directory / f"{source.parent.name}-{source.stem}.o"
            _run_compiler(
                target.name, *flags, *([f"-I{headers}"] if headers else []), "-c", source, "-o", obj
            )

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(compile_one, sources_in(folder)))

    objects = cached("objects", make, folder, flags, headers and headers_digest(headers))
    _run_compiler(target.name, *sorted(objects.glob("*.o")), "-o", target, *link)
