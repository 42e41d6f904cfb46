"""A run in one small file, which `fabdiff report` opens like a directory."""

import email
import io
import lzma
import mailbox
import shutil
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from email.message import Message
from pathlib import Path, PurePosixPath

from fabdiff.base.errors import UsageError
from fabdiff.store.directory import (
    BISECT_FILE,
    EXCERPT_FILE,
    HEADER_FILE,
    SUMMARY_FILE,
    TRIAGE_FILE,
    TRIALS_FILE,
)

_ROOT = "fabdiff-run"
NAME = f"{_ROOT}.tar.xz"
MAX_FILE_BYTES = 64 * 2**20
_MAX_UNPACKED_BYTES = 2**30
_MAX_MEMBERS = 20_000
_MAX_DEPTH = 8
_MAX_FORWARDS = 3
_MAX_ARCHIVES = 8
_XZ_MAGIC = b"\xfd7zXZ"
NOTICE_FILE = "ANONYMIZED.txt"  # It says that the files beside it are anonymized.
OWN_FILES = (
    HEADER_FILE,
    TRIALS_FILE,
    BISECT_FILE,
    TRIAGE_FILE,
    SUMMARY_FILE,
    EXCERPT_FILE,
    NOTICE_FILE,
)
# pb=0 suits text, which has no alignment to exploit.
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6 | lzma.PRESET_EXTREME, "pb": 0, "lc": 4}]


@dataclass(frozen=True)
class Packing:
    files: dict[str, bytes]
    holds: str  # for the reader, such as "every trial"


def _compress(files: dict[str, bytes]) -> bytes:
    """Make a .tar.xz that reveals no owner, time or local path."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{_ROOT}/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return lzma.compress(packed.getvalue(), filters=_FILTERS)


def pack(packings: Iterable[Packing], room: int) -> tuple[bytes, str] | None:
    """Return the first packing that fits in `room` bytes, compressed, and what it holds."""
    for packing in packings:
        fits_unpacked = sum(map(len, packing.files.values())) <= _MAX_UNPACKED_BYTES
        if fits_unpacked and len(content := _compress(packing.files)) <= room:
            return content, packing.holds
    return None


def _attachments(message: Message) -> Iterator[bytes]:
    for part in message.walk():
        content = part.get_payload(decode=True)
        is_file = part.get_filename() or part.get_content_maintype() != "text"
        if is_file and isinstance(content, bytes):
            yield content


def _archives(raw: bytes, depth: int = 0) -> Iterator[bytes]:
    """Find archives by content, since mail programs rename attachments and wrap forwards."""
    if raw.startswith(_XZ_MAGIC) or tarfile.is_tarfile(io.BytesIO(raw)):
        yield raw
    elif depth < _MAX_FORWARDS:
        for content in _attachments(email.message_from_bytes(raw)):
            yield from _archives(content, depth + 1)


def _archives_in(file: Path) -> list[bytes]:
    raw = file.read_bytes()
    if not raw.startswith(b"From "):
        return list(dict.fromkeys(_archives(raw)))
    with closing(mailbox.mbox(file, create=False)) as mbox:
        mails = map(mbox.get_bytes, mbox.keys())
        return list(dict.fromkeys(one for mail in mails for one in _archives(mail)))


def _extract(tar: tarfile.TarFile, target: Path) -> None:
    """Extract only plain files that fabdiff reads, since the archive may come from anyone."""
    total = 0
    for count, member in enumerate(tar):
        total += member.size
        if total > _MAX_UNPACKED_BYTES or count > _MAX_MEMBERS:
            raise UsageError("it unpacks to over 1 GiB or 20,000 files. Unpack it yourself.")
        name = PurePosixPath(member.name)
        is_inside = not name.is_absolute() and ".." not in name.parts
        if (
            member.isfile()
            and is_inside
            and name.name in OWN_FILES
            and len(name.parts) <= _MAX_DEPTH
        ):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            with (target / name).open("wb") as file:
                shutil.copyfileobj(tar.extractfile(member) or io.BytesIO(), file)


def _below_wrappers(directory: Path) -> Path:
    """Descend through folders that hold only one other, but stop at a history of one run."""
    first, *others = directory.iterdir()
    if others or not first.is_dir() or [one.name for one in first.iterdir()] == [SUMMARY_FILE]:
        return directory
    return _below_wrappers(first)


def unpack(file: Path, scratch: Path) -> Path:
    """Unpack the run in an archive, or in a mail or mailbox that has one attached."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError("it is over the limit of 64 MiB. Unpack it, and name the directory.")
    try:
        archives = _archives_in(file)[:_MAX_ARCHIVES]
        for number, content in enumerate(archives):
            with tarfile.open(fileobj=io.BytesIO(content)) as tar:
                _extract(tar, scratch / str(number) / "run")
    except (tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise UsageError(f"the archive is damaged: {cause}. Save or fetch it again.") from None
    if not archives:
        raise UsageError("it is neither an archive nor a mail that has one. Name a run's --out.")
    runs = list(scratch.glob("*/run"))
    if not runs:
        raise UsageError("the archive holds no run. Name one that `fabdiff report` made.")
    if runs[1:]:
        raise UsageError(f"it holds {len(runs)} different runs. Save the one you want by itself.")
    return _below_wrappers(runs[0])
