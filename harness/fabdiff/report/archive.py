"""A run in one small file, which `fabdiff report` opens like a directory."""

import email
import email.policy
import io
import lzma
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from fabdiff.errors import UsageError
from fabdiff.history import summary
from fabdiff.report.packing import Packing
from fabdiff.store import excerpt
from fabdiff.store.directory import BISECT_FILE, HEADER_FILE, TRIALS_FILE

_ROOT = "fabdiff-run"
NAME = f"{_ROOT}.tar.xz"
MAX_FILE_BYTES = 64 * 2**20
_MAX_UNPACKED_BYTES = 2**30
_MAX_MEMBERS = 20_000
_KNOWN = (HEADER_FILE, TRIALS_FILE, BISECT_FILE, summary.FILE, excerpt.FILE)
# pb=0 suits text, which has no alignment to exploit.
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6 | lzma.PRESET_EXTREME, "pb": 0, "lc": 4}]


def _compress(files: dict[str, bytes]) -> bytes:
    """With no owner, time or path of ours in it."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{_ROOT}/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return lzma.compress(packed.getvalue(), filters=_FILTERS)


def pack(packings: Iterable[Packing], room: int) -> tuple[bytes, str] | None:
    """The first that fits in so many bytes, and what it holds."""
    for packing in packings:
        fits_unpacked = sum(map(len, packing.files.values())) <= _MAX_UNPACKED_BYTES
        if fits_unpacked and len(content := _compress(packing.files)) <= room:
            return content, packing.holds
    return None


def _attached(raw: bytes) -> bytes:
    for part in email.message_from_bytes(raw, policy=email.policy.compat32).walk():
        content = part.get_payload(decode=True)
        if part.get_filename() == NAME and isinstance(content, bytes):
            return content
    raise UsageError(f"it is neither fabdiff's archive nor a mail with {NAME}. Name a run's --out.")


def _extract(tar: tarfile.TarFile, target: Path) -> None:
    """Only plain files that fabdiff reads, since the archive may come from anyone."""
    total = 0
    for count, member in enumerate(tar):
        total += member.size
        if total > _MAX_UNPACKED_BYTES or count > _MAX_MEMBERS:
            raise UsageError("it unpacks to over 1 GiB or 20,000 files. Unpack it yourself.")
        parts = PurePosixPath("/", member.name).parts[2:]
        if member.isfile() and 0 < len(parts) <= 2 and parts[-1] in _KNOWN and ".." not in parts:
            path = target.joinpath(*parts)
            path.parent.mkdir(exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(tar.extractfile(member) or io.BytesIO(), file)


def unpack(file: Path, target: Path) -> None:
    """`file` is an archive, or a mail that has one attached."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError("it is over the limit of 64 MiB. Unpack it, and name the directory.")
    raw = file.read_bytes()
    try:
        with tarfile.open(
            fileobj=io.BytesIO(raw if raw[:5] == b"\xfd7zXZ" else _attached(raw))
        ) as tar:
            _extract(tar, target)
    except (tarfile.TarError, lzma.LZMAError, EOFError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise UsageError(f"the archive is damaged: {cause}. Save or fetch it again.") from None
    if not any(target.iterdir()):
        raise UsageError("the archive holds no run. Name one that `fabdiff report` made.")
