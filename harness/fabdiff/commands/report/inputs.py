"""Keeping a report from overwriting what it was made of."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.store.archive import OWN_FILES
from fabdiff.store.directory import (
    ACCEPTED_FILE,
    BISECT_FILE,
    FILES_FOLDER,
    HEADER_FILE,
    NIGHTLY_FILE,
)

_STORED_NAMES = (*OWN_FILES, NIGHTLY_FILE, ACCEPTED_FILE)


def _is_stored(path: Path) -> bool:
    """Say whether a run, bisect or nightly keeps a file at this path, or would read one."""
    folder = path.parent
    if folder.name == FILES_FOLDER and (folder.parent / HEADER_FILE).exists():
        return path.exists()
    marks = (HEADER_FILE, BISECT_FILE, NIGHTLY_FILE)
    return path.name in _STORED_NAMES and any((folder / mark).exists() for mark in marks)


def _files_of(source: Path) -> Iterator[Path]:
    """Yield the source, and the files that are stored in it, which may be links to elsewhere."""
    yield source
    folder = source.parent if _is_stored(source) else source
    yield from filter(_is_stored, folder.rglob("*"))


def refuse_to_overwrite(out: Path, sources: Iterable[Path]) -> None:
    """Raise UsageError if `out` is any name for one of the sources' files, or for a run's."""
    files = (file for source in sources for file in _files_of(source) if file.is_file())
    is_input = out.is_file() and any(map(out.samefile, files))
    if is_input or _is_stored(out):
        what = "an input of this report" if is_input else "a file of a stored run"
        raise UsageError(f"--out {out} would overwrite {what}. Choose another path.")
