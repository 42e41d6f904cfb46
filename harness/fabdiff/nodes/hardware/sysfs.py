"""A snapshot of some of a node's files, mostly from /sys and /proc."""

import os
from fnmatch import fnmatchcase
from typing import Self


class SysfsSnapshot:
    def __init__(self, entries: dict[str, tuple[str, bytes]]) -> None:
        self._entries = entries  # path: (where its links lead, content)

    @classmethod
    def from_dump(cls, dump: bytes, root: str = "") -> Self:
        """Parse `fabdiff-agent --dump`, as if `root` were /."""
        entries = {}
        position = 0
        while position < len(dump):
            fields = []
            for _ in range(3):
                end = dump.index(b"\0", position)
                fields.append(os.fsdecode(dump[position:end]).removeprefix(root))
                position = end + 1
            path, real, size = fields
            entries[path] = (real, dump[position : position + int(size)])
            position += int(size)
        return cls(entries)

    def content(self, path: str) -> bytes:
        return self._entries.get(path, ("", b""))[1]

    def text(self, path: str) -> str | None:
        """Return a file's text, or None if it is absent, unreadable or empty."""
        return self.content(path).decode(errors="replace").strip() or None

    def number(self, path: str) -> int | None:
        """Return a file's whole number, or else None; sysfs writes -1 for "unknown"."""
        text = self.text(path) or ""
        return int(text) if text.isascii() and text.isdigit() and len(text) <= 20 else None

    def __or__(self, other: "SysfsSnapshot") -> "SysfsSnapshot":
        return SysfsSnapshot(self._entries | other._entries)

    def real(self, path: str) -> str | None:
        return self._entries[path][0] if path in self._entries else None

    def all_real(self) -> list[str]:
        return [real for real, _ in self._entries.values()]

    def glob(self, pattern: str) -> list[str]:
        depth = pattern.count("/")
        return [p for p in self._entries if p.count("/") == depth and fnmatchcase(p, pattern)]
