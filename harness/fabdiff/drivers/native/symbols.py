"""Naming places in a node's programs and libraries, with addr2line and nm."""

import bisect
import re
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from fabdiff.drivers.native.stacks import function_of
from fabdiff.model.trial import Frame
from fabdiff.model.version import Version
from fabdiff.nodes.agent import Node
from fabdiff.versions import benchmark
from fabdiff.versions.registry import sha256_of

Place = tuple[str, int]  # a file's path, and an offset in it

_ADDRESS = re.compile(r"^0x([0-9a-f]+)\n", re.MULTILINE)
_SOURCE = re.compile(r"^(.+)\n(.+):([1-9]\d{0,8})\b.*", re.MULTILINE)
_FUNCTION = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [TtWwi] (.+)", re.MULTILINE)


def _our_copy(node: Node, path: str, versions: Iterable[Version]) -> Path | None:
    """Find the node's file on this machine, since a node may lack binutils, or be emulated."""
    digest = node.run(["sha256sum", "--", path]).output.lstrip(b"\\")[:64].decode(errors="replace")

    def candidates() -> Iterator[Path]:
        yield (same := Path(path))
        for version in versions:
            yield from (
                f for f in benchmark.directory_of(version).rglob("*") if f.name == same.name
            )

    for file in candidates():
        with suppress(OSError):
            if file.is_file() and sha256_of(file) == digest:
                return file
    return None


class _Object:
    """A program or library. Each place in it is looked up once, since one crash may recur often."""

    def __init__(self, path: str, our_copy: Path | None) -> None:
        self._path, self._our_copy = path, our_copy
        self._functions: list[tuple[int, int, str]] | None = None  # start, end and name
        self.frames: dict[int, list[Frame]] = {}  # by offset; each inlined call has a frame

    def _ask(self, node: Node, tool: Sequence[str], *more: str) -> str:
        """Give a tool's answer, which is empty if there is no such tool or file."""
        if not self._our_copy:
            return node.run([*tool, self._path, *more]).output.decode(errors="replace")
        with suppress(OSError):
            done = subprocess.run([*tool, self._our_copy, *more], capture_output=True, check=False)
            return done.stdout.decode(errors="replace")
        return ""

    def _function_at(self, node: Node, offset: int) -> str | None:
        """Name the symbol that covers an offset. addr2line would name the nearest, however far."""
        if self._functions is None:
            nm = ["nm", "--defined-only", "--print-size", "--demangle"]
            listed = self._ask(node, nm) or self._ask(node, [*nm, "--dynamic"])
            self._functions = sorted(
                (int(start, 16), int(start, 16) + int(size, 16), name)
                for start, size, name in _FUNCTION.findall(listed)
            )
        after = bisect.bisect(self._functions, offset, key=lambda function: function[0])
        _, end, name = self._functions[after - 1] if after else (0, 0, "")
        return function_of(name, self._path).name if offset < end else None

    def _frames(self, node: Node, offset: int, answer: str) -> Iterator[Frame]:
        name, last = self._path.rpartition("/")[2], None
        if not (calls := _SOURCE.findall(answer)):
            yield Frame(self._function_at(node, offset), name, offset)
        for symbol, file, line in calls:
            function = None if symbol == "??" else function_of(symbol, self._path).name
            # A compiler may inline a part of a function into the rest of it.
            if not function or function != last:
                yield Frame(function, name, offset, file, int(line))
            last = function

    def look_up(self, node: Node, offsets: Collection[int]) -> None:
        if not (new := [offset for offset in offsets if offset not in self.frames]):
            return
        _, *parts = _ADDRESS.split(self._ask(node, ["addr2line", "-afisCe"], *map(hex, new)))
        answers = {int(at, 16): text for at, text in zip(parts[::2], parts[1::2], strict=True)}
        for offset in new:
            self.frames[offset] = list(self._frames(node, offset, answers.get(offset, "")))


_OBJECTS: WeakKeyDictionary[Node, dict[str, _Object]] = WeakKeyDictionary()


def frames_at(
    node: Node, places: Iterable[Place], versions: Collection[Version]
) -> dict[Place, list[Frame]]:
    """Give each place's frames, the innermost first. The node may have copies of `versions`."""
    objects, by_path = _OBJECTS.setdefault(node, {}), defaultdict(set)
    for path, offset in places:
        by_path[path].add(offset)
    for path, offsets in by_path.items():
        if path not in objects:
            objects[path] = _Object(path, _our_copy(node, path, versions))
        objects[path].look_up(node, offsets)
    return {(p, at): objects[p].frames[at] for p, offsets in by_path.items() for at in offsets}
