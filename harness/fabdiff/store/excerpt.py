"""`excerpt.json`: a result as it was judged, in an archive that had no room for all its trials."""

from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from fabdiff.store.directory import EXCERPT_FILE
from fabdiff.store.format_2 import upgrade_excerpt
from fabdiff.store.stamped import read_stamped

FORMAT = 2
_MIGRATIONS = {1: upgrade_excerpt}

T = TypeVar("T")


class Excerpt(msgspec.Struct, Generic[T], kw_only=True):
    format: int = FORMAT
    trials: int  # the number of trials beside it; any other number makes it stale
    result: T


def encode(result: object, trials: int = 0) -> bytes:
    return msgspec.json.encode(Excerpt(trials=trials, result=result))


def read_whole(directory: Path, kind: type[T]) -> Excerpt[T]:
    return read_stamped(directory / EXCERPT_FILE, Excerpt[kind], FORMAT, _MIGRATIONS)  # type: ignore[valid-type]


def read(directory: Path, kind: type[T], trials: int = 0) -> T | None:
    if not (directory / EXCERPT_FILE).is_file():
        return None
    excerpt = read_whole(directory, kind)
    return excerpt.result if excerpt.trials == trials else None
