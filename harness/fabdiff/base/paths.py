"""Where fabdiff keeps things, and how it replaces them safely."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from fabdiff.base.errors import UsageError

_DONE = ".complete"

# Runs go beside this file by default, which fabdiff makes only in a git checkout.
IGNORING_RUNS = Path("results/.gitignore")


def expanded(path: str | Path) -> Path:
    """Expand a leading ~ as a shell does. One that names no user stays, and is then not found."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _base(xdg_variable: str, fallback: str, below_home: str) -> Path:
    if home := os.environ.get("FABDIFF_HOME"):
        path = expanded(home).absolute() / below_home
    else:
        path = Path(os.environ.get(xdg_variable) or Path.home() / fallback) / "fabdiff"
    if {":", ";"} & set(str(path)):
        raise UsageError(
            f"{path}: the dynamic loader cannot search a path with ':' or ';' in it. "
            "Set FABDIFF_HOME to another directory."
        )
    return path


def data_home() -> Path:
    """Return the directory of the version store and the installs that it pins."""
    return _base("XDG_DATA_HOME", ".local/share", "")


def cache_home() -> Path:
    """Return the directory for files that can be deleted and will be made again."""
    return _base("XDG_CACHE_HOME", ".cache", "cache")


def bundled(name: str) -> Path:
    """Find `bench`, `configs`, `plots` or `reproducer` in the wheel, or else in the checkout."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "data" / name
    return in_wheel if in_wheel.is_dir() else package.parents[1] / name


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace the file, or leave it whole. A link in its place is replaced, never followed."""
    draft = path.with_name(f".fabdiff-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        if path.is_file() and not path.is_symlink():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def is_made(directory: Path) -> bool:
    return (directory / _DONE).exists()


def _lock_file(directory: Path) -> TextIO:
    return directory.with_name(f".{directory.name}.lock").open("w")


@contextmanager
def held(directory: Path) -> Iterator[Path]:
    """Keep other processes out of a directory, which need not exist yet."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with _lock_file(directory) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield directory


def make_once(directory: Path, make: Callable[[Path], None]) -> Path:
    """Fill a directory unless that was done before; safe against kills and other processes.

    It is filled in place, since installs and builds remember their own path.
    """
    if is_made(directory):
        return directory
    with held(directory):
        if not is_made(directory):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            (directory / _DONE).touch()
    return directory


def remove_unless_busy(directory: Path) -> bool:
    """Undo make_once(), unless another process is filling the directory now."""
    with _lock_file(directory) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        (directory / _DONE).unlink(missing_ok=True)
        shutil.rmtree(directory)
    return True
