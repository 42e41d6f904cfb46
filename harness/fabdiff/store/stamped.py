"""JSON files that carry a format number."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from fabdiff.base.errors import UsageError, located
from fabdiff.base.paths import write_atomically

T = TypeVar("T")
# A migration turns the decoded JSON of one format into that of the next.
Migration = Callable[[dict[str, Any]], dict[str, Any]]


class _Stamp(msgspec.Struct):
    format: int


def read_stamped(
    path: Path, kind: type[T], newest: int, migrations: Mapping[int, Migration] = {}
) -> T:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a plain file. Restore it from a copy.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (number := msgspec.json.decode(text, type=_Stamp).format) > newest:
            raise UsageError(f"{path} is in format {number}, from a newer fabdiff. Upgrade.")
        with located(path):
            if number not in migrations:
                return msgspec.json.decode(text, type=kind)
            content = msgspec.json.decode(text)
            for older in range(number, newest):
                content = migrations[older](content)
            return msgspec.convert(content, kind, str_keys=True)
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}. Restore it from a copy.") from None


def write_stamped(path: Path, content: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")
