"""Reading and appending to a run directory."""

import fcntl
import hashlib
import math
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.base.paths import write_atomically
from fabdiff.model.experiment import FORMAT
from fabdiff.model.run import Header
from fabdiff.model.trial import Trial
from fabdiff.store import format_1, format_2, format_3
from fabdiff.store.stamped import read_stamped, write_stamped

HEADER_FILE = "run.json"
TRIALS_FILE = "trials.jsonl"
BISECT_FILE = "bisect.json"
TRIAGE_FILE = "triage.json"
SUMMARY_FILE = "summary.json"
EXCERPT_FILE = "excerpt.json"
NIGHTLY_FILE = "nightly.json"
ACCEPTED_FILE = "accepted.json"
FILES_FOLDER = "files"
MIGRATIONS = {1: format_1.upgrade_header, 2: format_2.upgrade_header, 3: format_3.upgrade_header}
_TRIAL_START = '{"cell":'


class _Summarised(msgspec.Struct):
    trials_bytes: int


# A trial that is written survives any end of fabdiff. A power cut can cost those of this long.
_SECONDS_BETWEEN_SYNCS = 1


def holds_run(directory: Path) -> bool:
    return (directory / HEADER_FILE).exists()


def read_header(directory: Path) -> Header:
    if not (directory / HEADER_FILE).is_file():
        why = f"it has no {HEADER_FILE}" if directory.exists() else "it does not exist"
        raise UsageError(f"{directory} holds no run: {why}. Name a run's --out.")
    return read_stamped(directory / HEADER_FILE, Header, FORMAT, MIGRATIONS)


@contextmanager
def locked(directory: Path, flag: str = "--out") -> Iterator[None]:
    """Lock the directory that `flag` named. If it is left empty, it is removed again."""
    existed = directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise UsageError(
            f"cannot write to {directory}: {error.strerror}. Choose another {flag}."
        ) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another fabdiff is writing to {directory}. Wait for it, or choose another {flag}."
            ) from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        yield
    finally:
        if not existed:
            with suppress(OSError):
                directory.rmdir()
        os.close(descriptor)


def require_trials(directory: Path) -> None:
    """Refuse a run whose trials were deleted, which would look like one that measured nothing."""
    trials, had_some = directory / TRIALS_FILE, False
    if (directory / EXCERPT_FILE).is_file() or (trials.is_file() and trials.stat().st_size):
        return
    with suppress(UsageError, OSError):
        had_some = read_stamped(directory / SUMMARY_FILE, _Summarised, sys.maxsize).trials_bytes > 0
    if had_some or not trials.is_file():
        raise UsageError(
            f"the trials of {directory} have been deleted, so it cannot be judged again. Restore "
            f"its {TRIALS_FILE}; `fabdiff history` needs only its {SUMMARY_FILE}."
        )


def _is_torn(line: str) -> bool:
    """Say whether a line is only the start of a trial, as a kill or a full disk leaves it."""
    start = line.strip().rstrip("\0")
    if not _TRIAL_START.startswith(start[: len(_TRIAL_START)]) or start.count(_TRIAL_START) > 1:
        return False
    try:
        msgspec.json.decode(start)
    except ValueError:
        return True
    return False


def read_trials(
    directory: Path, kind: type[Trial] = Trial, on_torn: Callable[[], None] = lambda: None
) -> Iterator[Trial]:
    """Yield each whole trial once. A torn last line is skipped, after calling `on_torn`."""
    path = directory / TRIALS_FILE
    if not path.is_file():
        return
    decode, seen = msgspec.json.Decoder(kind).decode, set[int]()
    with path.open(encoding="utf-8-sig", errors="replace", buffering=2**18) as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if not line or hash(line) in seen:
                continue
            seen.add(hash(line))
            try:
                trial = decode(line)
            except ValueError as error:
                if not _is_torn(line) or any(map(str.strip, file)):
                    raise UsageError(
                        f"{path}, line {number} is damaged: {error}. "
                        "Delete that line to go on without its trial."
                    ) from None
                on_torn()
                return
            yield trial


def _mend_tail(file: BinaryIO) -> None:
    """Leave the file ending in a newline, and with no torn trial, so that it can be appended to."""
    if not (end := file.seek(0, os.SEEK_END)):
        return
    with mmap.mmap(file.fileno(), end, access=mmap.ACCESS_READ) as content:
        ends_a_line = content[-1] in b"\r\n"
        while end and content[end - 1] in b"\r\n":
            end -= 1
        start = content.rfind(b"\n", 0, end) + 1
        start = max(start, content.rfind(b"\r", start, end) + 1)
        last = content[start:end].decode("utf-8-sig", errors="replace")
    if _is_torn(last):
        file.truncate(start)
    elif not ends_a_line:
        file.write(b"\n")


class RunWriter:
    """Appends to a run directory, which the caller must have locked."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(exist_ok=True)
        self._path = directory / TRIALS_FILE
        if self._path.is_symlink() or (self._path.exists() and not self._path.is_file()):
            raise UsageError(f"{self._path} is a link or a device. Put a copy in its place.")
        self._file = self._path.open("a+b", buffering=0)
        self._synced = -math.inf
        _mend_tail(self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._file:
            if error_type:
                with suppress(OSError):  # The first error is the one to tell.
                    self._sync()
                return
            with self._writing():
                self._sync()
            self._require_in_place()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FabdiffError(
                f"cannot write to {self.directory}: {error.strerror}. The earlier trials are safe. "
                "Make room, and repeat the command with --resume."
            ) from None

    def _sync(self) -> None:
        os.fdatasync(self._file.fileno())
        self._synced = time.monotonic()

    def _require_in_place(self) -> None:
        """Fail if the run was deleted or moved, since writes would succeed and keep nothing."""
        with suppress(FileNotFoundError, NotADirectoryError):
            is_ours = os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
            if is_ours and holds_run(self.directory):
                return
        raise FabdiffError(
            f"{self.directory} was deleted or moved during the run, so its trials cannot be kept. "
            "Run it again; if it was moved, with that --out and --resume."
        )

    def write_header(self, header: Header) -> None:
        write_stamped(self.directory / HEADER_FILE, header)

    def _keep(self, name: str, content: bytes) -> str:
        """Store a file, named by its content too so that a repeated trial replaces none."""
        if (folder := self.directory / FILES_FOLDER).is_symlink():
            raise UsageError(f"{folder} is a link. Put a copy in its place.")
        folder.mkdir(exist_ok=True)
        name = f"{hashlib.sha256(content).hexdigest()[:12]}-{name}"
        write_atomically(folder / name, content)
        return f"{FILES_FOLDER}/{name}"

    def append(self, trial: Trial, files: Mapping[str, bytes] = {}) -> None:
        """Store a trial. Its files go first, so that it never names one that is missing."""
        self._require_in_place()
        with self._writing():
            trial.files = [self._keep(name, content) for name, content in files.items()]
            line = memoryview(msgspec.json.encode(trial) + b"\n")
            while line:
                line = line[self._file.write(line) :]
            if time.monotonic() > self._synced + _SECONDS_BETWEEN_SYNCS:
                self._sync()
