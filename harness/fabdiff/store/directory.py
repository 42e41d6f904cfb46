"""Reading and appending to a run directory."""

import codecs
import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

import msgspec

from fabdiff.errors import FabdiffError, UsageError
from fabdiff.paths import write_atomically
from fabdiff.store.header import FORMAT, Header
from fabdiff.store.records import Trial

HEADER_FILE = "run.json"
TRIALS_FILE = "trials.jsonl"
BISECT_FILE = "bisect.json"

T = TypeVar("T")


class _Stamp(msgspec.Struct):
    format: int


def holds_run(directory: Path) -> bool:
    return (directory / HEADER_FILE).exists()


def read_stamped(path: Path, kind: type[T], newest: int) -> T:
    """A JSON file that carries a format number."""
    raw = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        if (number := msgspec.json.decode(raw, type=_Stamp).format) > newest:
            raise UsageError(f"{path} is in format {number}, from a newer fabdiff. Upgrade.")
        return msgspec.json.decode(raw, type=kind)
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}. Restore it from a copy.") from None


def read_header(directory: Path) -> Header:
    if not (directory / HEADER_FILE).is_file():
        raise UsageError(f"{directory} holds no run: it has no {HEADER_FILE}. Name a run's --out.")
    return read_stamped(directory / HEADER_FILE, Header, FORMAT)


@contextmanager
def held(directory: Path) -> Iterator[None]:
    """Hold a directory against other writers. If it is left empty, it is removed again."""
    existed = directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise UsageError(
            f"cannot write to {directory}: {error.strerror}. Choose another --out."
        ) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another fabdiff is writing to {directory}. Wait for it, or choose another --out."
            ) from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        yield
    finally:
        if not existed:
            with suppress(OSError):
                directory.rmdir()
        os.close(descriptor)


def read_trials(directory: Path, kind: type[Trial] = Trial) -> Iterator[Trial]:
    """Every whole trial. A last line that was cut short is passed over."""
    path = directory / TRIALS_FILE
    if not path.exists():
        return
    decode = msgspec.json.Decoder(kind).decode
    with path.open("rb", buffering=2**18) as file:
        for number, line in enumerate(file, 1):
            try:
                yield decode(line.removeprefix(codecs.BOM_UTF8))
            except ValueError as error:
                if line.strip() and line.endswith(b"\n") and file.read(1):
                    raise UsageError(
                        f"{path}, line {number} is damaged: {error}. "
                        "Delete that line to go on without its trial."
                    ) from None


def _last_line_start(file: BinaryIO) -> int:
    if not (size := file.seek(0, os.SEEK_END)):
        return 0
    with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as content:
        return content.rfind(b"\n", 0, size - 1) + 1


def _mend_tail(path: Path) -> None:
    """Leave the file ending in a whole trial and its newline, so that it can be appended to."""
    with path.open("r+b") as file:
        start = _last_line_start(file)
        last = os.pread(file.fileno(), file.seek(0, os.SEEK_END) - start, start)
        try:
            msgspec.json.decode(last, type=Trial)
        except ValueError:
            file.truncate(start)
        else:
            file.write(b"" if last.endswith(b"\n") else b"\n")


class RunWriter:
    """Appends to a run directory, which the caller must have held."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(exist_ok=True)
        self._file = (directory / TRIALS_FILE).open("ab", buffering=0)
        _mend_tail(directory / TRIALS_FILE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write_header(self, header: Header) -> None:
        content = msgspec.json.format(msgspec.json.encode(header), indent=1) + b"\n"
        write_atomically(self.directory / HEADER_FILE, content)

    def append(self, trial: Trial) -> None:
        line = memoryview(msgspec.json.encode(trial) + b"\n")
        try:
            while line:
                line = line[self._file.write(line) :]
            os.fdatasync(self._file.fileno())
        except OSError as error:
            raise FabdiffError(
                f"cannot write to {self.directory}: {error.strerror}. The earlier trials are safe. "
                "Make room, and repeat the command with --resume."
            ) from None
