"""Running the user's own build command on a source, and keeping what it installs."""

import functools
import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import ExitCode, FabdiffError, UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.base.text import last_lines
from fabdiff.nodes.agent import Node, this_machine, wait_until
from fabdiff.store.directory import BISECT_FILE, TRIALS_FILE
from fabdiff.versions import build_tree, recipe, registry
from fabdiff.versions.git import Repository
from fabdiff.versions.install import Install, in_prefix
from fabdiff.versions.recipe import Recipe

DEFAULT_TIMEOUT = 3600
_SKIP = 125  # as for `git bisect run`
_NOT_FOUND = 127  # the shell's status for a command that it cannot find
_RECORD = "build.json"
_LOG = "build.log"
_MARKS_OF_A_RUN = (TRIALS_FILE, BISECT_FILE)
_NEARLY_FULL_BYTES = 2**24
_ERROR = re.compile(rb"^\S+\.[ch]:\d+:\d+: (?:fatal )?error.*", re.MULTILINE)
_RUN = 'cd "$1" && exec sh -c "$2" </dev/null >"$3" 2>&1'


class BuildError(UsageError):
    pass


class UnlikeBuildsError(FabdiffError):
    """Builds differ in more than their sources. It is no UsageError, which a bisect would skip."""

    exit_code = ExitCode.USAGE


@dataclass(frozen=True)
class Source:
    origin: str  # a commit's hash, or a digest of the files
    path: Path
    unpack: Callable[[Path], None]  # fills a directory that does not exist yet
    repository: Repository | None = None
    commit: str = ""  # with a repository, the commit that the files are, or that they began from


@dataclass(frozen=True)
class Build:
    source: Source
    recipe: Recipe
    install: Install
    seconds: float


class Record(msgspec.Struct):
    origin: str
    command: str
    seconds: float | None = None  # None unless the build succeeded
    repository: str | None = None
    path: str | None = None  # of the tarball, directory or repository
    commit: str = ""

    def describe_source(self) -> str:
        if self.commit not in ("", self.origin):
            return f"{self.repository}, edited from {self.commit[:12]}"
        if self.repository:
            return f"git:{self.repository}@{self.origin[:12]}"
        return self.path or self.origin[:12]


def of_commit(repository: Repository, commit: str, snapshot: str | None = None) -> Source:
    """`snapshot` is a working tree that began from the commit. Only its build tree can give it."""
    check_out = functools.partial(repository.check_out, commit)
    return Source(snapshot or commit, repository.path, check_out, repository, commit)


def _of_tarball(path: Path) -> Source:
    def unpack(target: Path) -> None:
        (holder := target.with_name("unpacked")).mkdir()
        output_of(
            ["tar", "-xf", path, "-C", holder, "--no-same-owner"], problem=f"cannot unpack {path}"
        )
        entries = list(holder.iterdir())
        (entries[0] if len(entries) == 1 and entries[0].is_dir() else holder).rename(target)

    return Source(registry.sha256_of(path), path, unpack)


def of_files(path: Path) -> Source:
    """Make a source of a tarball, or of a directory as it is now, with uncommitted changes."""
    if path.is_file():
        return _of_tarball(path)
    if not path.is_dir() or _directory().is_relative_to(path):
        raise UsageError(
            f"{path} is not a tarball, or a directory of sources apart from FABDIFF_HOME."
        )
    digest = hashlib.sha256()
    # Runs are left out, since fabdiff keeps them below the current directory.
    files = sorted(set(path.rglob("*")) - {path / paths.IGNORING_RUNS})
    runs = {file.parent for file in files if file.name in _MARKS_OF_A_RUN} - {path}
    for file in (file for file in files if runs.isdisjoint(file.parents)):
        if file.is_file() and ".git" not in (name := file.relative_to(path)).parts:
            digest.update(os.fsencode(name) + registry.sha256_of(file).encode())

    def copy(target: Path) -> None:
        shutil.copytree(path, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))

    return Source(digest.hexdigest(), path, copy)


def _directory() -> Path:
    return paths.data_home() / "builds"


def _ccache_variables(checkout: Path, how: Recipe) -> dict[str, str]:
    """Return variables that put ccache before the compilers, and hide the checkout's path."""
    if not (ccache := shutil.which("ccache")):
        return {}
    (links := checkout.with_name("ccache")).mkdir(exist_ok=True)
    for name in filter(shutil.which, ("cc", "gcc", "clang", "c++", "g++", "clang++")):
        (links / name).unlink(missing_ok=True)
        (links / name).symlink_to(ccache)
    return {
        "PATH": f"{links}:{os.environ.get('PATH', '')}",
        "CCACHE_BASEDIR": str(checkout),
        "CCACHE_NOHASHDIR": "1",
        # ccache knows a compiler by its file, and would miss a change behind a wrapper.
        "CCACHE_NAMESPACE": how.digests["compiler"],
    }


def _run(how: Recipe, checkout: Path, prefix: Path, log: Path, timeout: float) -> int | None:
    """Run a build under an agent, so that no compiler outlives fabdiff.

    Return its exit status, or None if it timed out.
    """
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.mkdir()
    variables = {"PREFIX": str(prefix), "JOBS": str(len(os.sched_getaffinity(0)))}
    env = {**os.environ, **variables, **_ccache_variables(checkout, how)}
    with Node(this_machine()) as node:
        process = node.spawn(["sh", "-c", _RUN, "sh", str(checkout), how.command, str(log)], env)
        wait_until([node], lambda: process.done, timeout)
        return process.returncode


def _has_library(prefix: Path) -> bool:
    return any(prefix.glob("**/libfabric.so.1"))


def _is_full(place: Path) -> bool:
    return shutil.disk_usage(place).free < _NEARLY_FULL_BYTES


def _build_afresh(
    place: Path, source: Source, how: Recipe, timeout: float
) -> tuple[int | None, bool]:
    """Return the command's exit status, and whether it left the disk full."""
    (scratch := place / "scratch").mkdir()
    try:
        source.unpack(scratch / "source")
        status = _run(how, scratch / "source", place / "prefix", place / _LOG, timeout)
        return status, _is_full(place)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _build_in(
    tree: build_tree.BuildTree, place: Path, source: Source, how: Recipe, timeout: float
) -> tuple[int | None, bool]:
    """Build on what the last build left, and from clean sources if that may have been to blame."""
    tree.move_to(source.commit, source.origin)
    tree.prepare_for(how)
    was_used = tree.is_used()
    run = functools.partial(_run, how, tree.source, tree.prefix, place / _LOG, timeout)
    status = run()
    if was_used and status is not None and (status or not _has_library(tree.prefix)):
        # A slip in an edit is no reason to lose the tree.
        is_a_slip = source.origin != source.commit and _ERROR.search((place / _LOG).read_bytes())
        if not is_a_slip:
            tree.clean()
            status = run()
    tree.move_install_to(place / "prefix")
    return status, _is_full(tree.source) or _is_full(place)


def _make(place: Path, source: Source, how: Recipe, timeout: float, *, reuse: bool) -> None:
    began, repository = time.monotonic(), source.repository
    record = Record(source.origin, how.command, path=str(source.path), commit=source.commit)
    record.repository = str(repository.path) if repository else None
    (place / _RECORD).write_bytes(msgspec.json.encode(record))
    logging.getLogger("fabdiff").warning(
        "Building %s; its log is %s", source.origin[:12], place / _LOG
    )
    if reuse and repository:
        with build_tree.held(repository, how.command) as tree:
            status, is_full = _build_in(tree, place, source, how, timeout)
            if changes := recipe.changes_since(how):
                tree.clean()
    else:
        status, is_full = _build_afresh(place, source, how, timeout)
        changes = recipe.changes_since(how)
    if changes:
        raise UnlikeBuildsError(
            f"{', '.join(changes)} changed while fabdiff was building, so the builds would not be "
            "alike. If you changed it, repeat the command. If the build writes it, let it do so "
            "with > or tee, or inside its copy of the sources."
        )
    if status == 0 and _has_library(place / "prefix"):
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
    log = (place / _LOG).read_bytes()[-(2**16) :] if (place / _LOG).exists() else b""
    # A parallel make goes on for many lines after the compiler's error.
    output = last_lines(b"\n".join(_ERROR.findall(log)[:3]) or log, 5)
    hint = "It runs in a copy of the sources, so name a script by its full path."
    lines = [f"the build command {what}.", output, hint * (status == _NOT_FOUND)]
    lines.append(f"Its log is {place / _LOG}")
    raise BuildError("\n".join(filter(None, lines)))


def _place(source: Source, how: Recipe, label: str = "") -> Path:
    key = hashlib.sha256(f"{how.key}{label}".encode()).hexdigest()
    return _directory() / f"{source.origin[:16]}-{key[:12]}"


def is_cached(source: Source, how: Recipe) -> bool:
    return paths.is_made(_place(source, how))


def _read(place: Path) -> Record:
    return msgspec.json.decode((place / _RECORD).read_bytes(), type=Record)


def ensure(
    source: Source,
    how: Recipe,
    timeout: float = DEFAULT_TIMEOUT,
    *,
    reuse: bool = False,
    label: str = "",
) -> Build:
    """Build a source, unless that was done before. A failure is not cached, as it may be fixed.

    With `reuse`, a repository's sources are built in a tree that is kept. Only builds of one
    `label` stand in for each other.
    """
    make = functools.partial(_make, source=source, how=how, timeout=timeout, reuse=reuse)
    place = paths.make_once(_place(source, how, label), make)
    return Build(source, how, in_prefix(place / "prefix"), _read(place).seconds or 0)


def date_of(place: Path) -> datetime:
    return datetime.fromtimestamp((place / _RECORD).stat().st_mtime).astimezone()


def listing() -> dict[Path, Record]:
    """Map each build's directory to its record, the oldest first."""
    places = (path.parent for path in _directory().glob(f"*/{_RECORD}"))
    return {place: _read(place) for place in sorted(places, key=date_of)}


def prune() -> int:
    """Delete the builds that no named version uses, and say how many. Build trees go too."""
    build_tree.prune()
    used = [Path(registry.load(name).library) for name in registry.names()]
    unused = [place for place in listing() if not any(lib.is_relative_to(place) for lib in used)]
    return sum(map(paths.remove_unless_busy, unused))
