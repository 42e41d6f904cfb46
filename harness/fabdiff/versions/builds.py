"""Running the user's own build command on a source, and keeping what it installs."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.base.text import last_lines
from fabdiff.nodes.agent import Node, this_machine, wait_until
from fabdiff.store.directory import BISECT_FILE, TRIALS_FILE
from fabdiff.versions import registry
from fabdiff.versions.git import Repository
from fabdiff.versions.install import Install, in_prefix

DEFAULT_TIMEOUT = 3600
_SKIP = 125  # as for `git bisect run`
_RECORD = "build.json"
_LOG = "build.log"
_MARKS_OF_A_RUN = (TRIALS_FILE, BISECT_FILE)
_NEARLY_FULL_BYTES = 2**24
_RUN = 'cd "$1" && exec sh -c "$2" </dev/null >"$3" 2>&1'


class BuildError(UsageError):
    pass


@dataclass(frozen=True)
class Source:
    origin: str  # a commit's hash, or a digest of the files
    unpack: Callable[[Path], None]  # fills a directory that does not exist yet
    repository: str | None = None


class Record(msgspec.Struct):
    origin: str
    command: str
    seconds: float | None = None  # None unless the build succeeded
    repository: str | None = None


def of_commit(repository: Repository, commit: str) -> Source:
    return Source(commit, lambda target: repository.check_out(commit, target), str(repository.path))


def _of_tarball(path: Path) -> Source:
    def unpack(target: Path) -> None:
        (holder := target.with_name("unpacked")).mkdir()
        output_of(
            ["tar", "-xf", path, "-C", holder, "--no-same-owner"], problem=f"cannot unpack {path}"
        )
        entries = list(holder.iterdir())
        (entries[0] if len(entries) == 1 and entries[0].is_dir() else holder).rename(target)

    return Source(registry.sha256_of(path), unpack)


def of_files(path: Path) -> Source:
    """Make a source of a tarball, or of a directory as it is now, with uncommitted changes."""
    if path.is_file():
        return _of_tarball(path)
    if not path.is_dir() or _directory().is_relative_to(path):
        raise UsageError(
            f"{path} is not a tarball, or a directory of sources apart from FABDIFF_HOME."
        )
    digest = hashlib.sha256()
    files = sorted(path.rglob("*"))
    # Runs are left out, since fabdiff keeps them below the current directory.
    runs = {file.parent for file in files if file.name in _MARKS_OF_A_RUN} - {path}
    for file in (file for file in files if runs.isdisjoint(file.parents)):
        if file.is_file() and ".git" not in (name := file.relative_to(path)).parts:
            digest.update(os.fsencode(name) + registry.sha256_of(file).encode())

    def copy(target: Path) -> None:
        shutil.copytree(path, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))

    return Source(digest.hexdigest(), copy)


def _directory() -> Path:
    return paths.data_home() / "builds"


def _ccache_variables(checkout: Path) -> dict[str, str]:
    """Return variables that put ccache before the compilers, and hide the checkout's path."""
    if not (ccache := shutil.which("ccache")):
        return {}
    (links := checkout.with_name("ccache")).mkdir()
    for name in filter(shutil.which, ("cc", "gcc", "clang", "c++", "g++", "clang++")):
        (links / name).symlink_to(ccache)
    path = f"{links}:{os.environ.get('PATH', '')}"
    return {"PATH": path, "CCACHE_BASEDIR": str(checkout), "CCACHE_NOHASHDIR": "1"}


def _run(command: str, checkout: Path, place: Path, timeout: float) -> int | None:
    """Run a build under an agent, so that no compiler outlives fabdiff.

    Return its exit status, or None if it timed out.
    """
    variables = {"PREFIX": str(place / "prefix"), "JOBS": str(len(os.sched_getaffinity(0)))}
    env = {**os.environ, **variables, **_ccache_variables(checkout)}
    with Node(this_machine()) as node:
        process = node.spawn(
            ["sh", "-c", _RUN, "sh", str(checkout), command, str(place / _LOG)], env
        )
        wait_until([node], lambda: process.done, timeout)
        return process.returncode


def _make(place: Path, source: Source, command: str, timeout: float) -> None:
    began, scratch = time.monotonic(), place / "scratch"
    record = Record(source.origin, command, repository=source.repository)
    (place / _RECORD).write_bytes(msgspec.json.encode(record))
    for folder in (scratch, place / "prefix"):
        folder.mkdir()
    try:
        source.unpack(scratch / "source")
        status = _run(command, scratch / "source", place, timeout)
    finally:
        is_full = shutil.disk_usage(place).free < _NEARLY_FULL_BYTES
        shutil.rmtree(scratch, ignore_errors=True)
    if status == 0 and any(place.glob("prefix/**/libfabric.so.1")):
        record.seconds = round(time.monotonic() - began, 1)
        (place / _RECORD).write_bytes(msgspec.json.encode(record))
        return
    if is_full:  # The commit is not to blame for a full disk, so a bisect must not skip it.
        raise FabdiffError(
            f"the build failed, and the disk of {place} is full. "
            "Make room, as with `fabdiff builds prune`."
        )
    what = {
        0: "installed no libfabric.so.1 into $PREFIX",
        _SKIP: "asked to skip it",
        None: f"was still running after {timeout:g} s",
    }.get(status, f"exited with status {status}")
    output = (
        last_lines((place / _LOG).read_bytes()[-(2**16) :], 5) if (place / _LOG).exists() else ""
    )
    lines = [f"the build command {what}.", output, f"Its log is {place / _LOG}"]
    raise BuildError("\n".join(filter(None, lines)))


def _place(source: Source, command: str) -> Path:
    return (
        _directory()
        / f"{source.origin[:16]}-{hashlib.sha256(os.fsencode(command)).hexdigest()[:12]}"
    )


def is_cached(source: Source, command: str) -> bool:
    return paths.is_made(_place(source, command))


def _read(place: Path) -> Record:
    return msgspec.json.decode((place / _RECORD).read_bytes(), type=Record)


def ensure(source: Source, command: str, timeout: float = DEFAULT_TIMEOUT) -> tuple[Install, float]:
    """Return the install and its build's seconds. A failure is not cached, as it may be fixed."""
    place = paths.make_once(_place(source, command), lambda p: _make(p, source, command, timeout))
    return in_prefix(place / "prefix"), _read(place).seconds or 0


def listing() -> dict[Path, Record]:
    return {path.parent: _read(path.parent) for path in sorted(_directory().glob(f"*/{_RECORD}"))}


def prune() -> int:
    """Delete the builds that no named version uses, and say how many."""
    used = [Path(registry.load(name).library) for name in registry.names()]
    unused = [place for place in listing() if not any(lib.is_relative_to(place) for lib in used)]
    return sum(map(paths.remove_unless_busy, unused))
