"""What a patch check stores beyond an ordinary comparison."""

import functools
import posixpath
from collections.abc import Sequence
from typing import Literal

import msgspec

from fabdiff.model.privacy import Name, Public, Text

# These trials look for faults of memory: under memcheck, and in a long run that empties pools.
MemoryCheck = Literal["soak", "memcheck"]
_SOURCE_FOLDERS = ("/prov/", "/include/", "/src/")


@functools.lru_cache(maxsize=2**12)
def source_path(path: str) -> str:
    """Give a path as libfabric's tree has it, without the directory in which it was built."""
    path = posixpath.normpath(path)
    starts = (f"/{path}".rfind(folder) for folder in _SOURCE_FOLDERS)
    return path[next((start for start in starts if start >= 0), path.rfind("/") + 1) :]


class Hunk(msgspec.Struct, frozen=True, array_like=True):
    """Lines of the base that the patch replaces. An end is the line after the last."""

    base_start: int
    base_end: int
    new_start: int
    new_end: int


def moved_line(hunks: Sequence[Hunk], line: int) -> int:
    """Give a base's line its number in the new file. One that is gone gets its hunk's first."""
    if not (hunk := next((one for one in reversed(hunks) if one.base_start <= line), None)):
        return line
    return hunk.new_start if line < hunk.base_end else line - hunk.base_end + hunk.new_end


class ChangedFunction(msgspec.Struct, frozen=True, kw_only=True):
    name: Public
    file: Name
    line: int
    ran: bool | None  # null if the library has no table of lines
    reason: Public | None = None  # why it did not run
    statements: int = 0  # the changed lines that have code of their own
    lines: list[int] = []  # those of them that did not run


class PatchMethod(msgspec.Struct, frozen=True, kw_only=True):
    hunks: dict[Name, list[Hunk]] = {}  # by file
    functions: list[ChangedFunction] = []
    removed_functions: list[Public] = []
    # Why these files, whose changes lie outside functions, were not checked.
    unchecked_files: dict[Name, Public] = {}
    # By cell's id, the changed functions that the cell runs, those of its traffic first.
    reached: dict[Public, list[Public]] = {}
    memory_checks: dict[Public, list[MemoryCheck]] = {}  # by cell's id
    remarks: list[Text] = []  # on layouts, symbols and protocols' versions
