"""A directory of sources as a version: with its uncommitted edits, and never missing one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.model.version import Spec, Version
from fabdiff.versions import build_tree, builds, install, recipe, sources
from fabdiff.versions.git import Repository

_SOURCE_FOLDERS = ("include", "src", "prov")


def is_repository(directory: Path) -> bool:
    return (directory / ".git").exists()


def built(name: str, directory: Path, command: str) -> Version:
    """Build a repository's working tree in a scratch copy, as it is now."""
    repository = Repository(directory)
    commit = repository.commit_of("HEAD")
    with build_tree.held(repository, command) as tree:
        snapshot = tree.snapshot(commit)
    is_dirty = snapshot != repository.git("rev-parse", f"{commit}^{{tree}}").strip()
    source = builds.of_commit(repository, commit, snapshot if is_dirty else None)
    build = builds.ensure(source, recipe.of_command(command), reuse=True)
    version = sources.pin_build(name, str(directory), build)
    return msgspec.structs.replace(version, commit=commit, dirty=is_dirty)


def _inputs(directory: Path, source_directory: Path) -> Iterator[Path]:
    """List what a build read, by automake's records. A provider that is left out is not in them."""
    records = (path for folder in ("src", "prov") for path in (directory / folder).rglob("*.Plo"))
    texts = (record.read_text(errors="replace") for record in records)
    names = {name for text in texts for name in re.findall(r"\S+\.[ch]\b", text)}
    yield from (directory / name for name in names)
    yield from (source_directory / name for name in ("Makefile.am", "configure.ac"))
    yield from source_directory.glob("prov/*/Makefile.include")
    for folder in () if names else _SOURCE_FOLDERS:
        yield from (source_directory / folder).rglob("*.[ch]")


def _require_fresh(directory: Path, source_directory: Path, library: Path) -> None:
    made = library.stat().st_mtime_ns
    for path in sorted(_inputs(directory, source_directory)):
        is_own = path.is_relative_to(directory) or path.is_relative_to(source_directory)
        if is_own and path.exists() and path.stat().st_mtime_ns > made:
            raise UsageError(
                f"{path} is newer than the library that was built in {directory}. Run make there, "
                "or give --build CMD to have the tree built in a scratch copy."
            )


def as_it_stands(name: str, directory: Path) -> Version:
    """Pin a prefix, or a tree that was built in place and has not been edited since."""
    version = sources.resolve(name, Spec(str(directory)))
    if Path(version.library).parent != directory / install.IN_A_TREE:
        return version
    source_directory = (
        Path(version.include_dir).parent if not version.borrowed_headers else directory
    )
    _require_fresh(directory, source_directory, Path(version.library))
    if is_repository(source_directory):
        with suppress(UsageError):
            repository = Repository(source_directory)
            is_dirty = bool(repository.git("status", "--porcelain", "--untracked-files=no"))
            commit = repository.commit_of("HEAD")
            return msgspec.structs.replace(version, commit=commit, dirty=is_dirty)
    return version
