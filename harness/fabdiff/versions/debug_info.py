"""What a library that was built with -g tells of itself: its statements, structures and symbols."""

import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.subprocesses import output_of
from fabdiff.model.patch import source_path
from fabdiff.model.version import Version
from fabdiff.versions.install import plugins_beside

_STRUCTURE = re.compile(
    r"^/\* <\w+> ([^\n]*):\d+ \*/\n((?:struct|union) \w+) \{\n(.*?)^\}", re.MULTILINE | re.DOTALL
)
# pahole follows each member with its offset and size, and ends with the whole size.
_MEMBER = re.compile(r"^(.*)/\* +(\d[\d: ]*\d|size: \d+)(?: \*/$|,)", re.MULTILINE)
_PUBLIC_HEADER = re.compile(r"\brdma/(providers/)?f(abric|i_\w+)\.h$")
_SYMBOL = re.compile(r"^\w+ [^UwvA] (\S+)$", re.MULTILINE)


@dataclass(frozen=True)
class Statement:
    """A place in an object at which a line's code begins. Inlining gives a line many."""

    file: str
    line: int
    object: str  # its file's name, with no directory
    offset: int


@dataclass(frozen=True)
class Layout:
    name: str
    is_public: bool
    members: tuple[tuple[str, str], ...]  # each one's declaration, and its offset and size

    def is_like(self, other: "Layout") -> bool:
        """Say whether all lies where it did. A member may have been renamed."""
        if self.name != other.name or len(self.members) != len(other.members):
            return False
        known = {declaration for declaration, _ in other.members}
        return all(
            own == others or (own[1] == others[1] and own[0] not in known)
            for own, others in zip(self.members, other.members, strict=True)
        )


def _objects_of(version: Version) -> list[Path]:
    library = Path(version.library).resolve()
    return [library, *(plugin.resolve() for plugin in plugins_beside(library))]


def statements_in(table: str, object_name: str, files: Collection[str]) -> Iterator[Statement]:
    """Read readelf's table of lines. A row has a file's name, and a heading before it the path."""
    by_path = {source_path(name): name for name in files}
    by_name = {name.rpartition("/")[2]: name for name in files}
    names = "|".join(map(re.escape, by_name))
    rows = rf"^(?:(CU: )?(.+):(?:\[\+\+\])?|({names}) +(\d{{1,9}}) +0x([0-9a-f]+) [ \d]* x)$"
    of_unit: dict[str, str | None] = {}
    for unit, path, name, line, offset in re.findall(rows, table, re.MULTILINE):
        if unit:
            of_unit = {}
        if path:
            of_unit[path.rpartition("/")[2]] = by_path.get(source_path(path))
        elif file := of_unit.get(name, by_name.get(name)):
            yield Statement(file, int(line), object_name, int(offset, 16))


def statements_of(version: Version, files: Collection[str]) -> Iterator[Statement]:
    readelf = ("readelf", "--wide", "--debug-dump=decodedline")
    for path in _objects_of(version):
        table = output_of([*readelf, path], problem="cannot read the table of lines")
        yield from statements_in(table, path.name, files)


def has_debug_info(version: Version) -> bool:
    sections = output_of(["readelf", "--sections", version.library], problem="cannot list sections")
    return ".debug_info" in sections


def can_read_layouts() -> bool:
    return bool(shutil.which("pahole"))


def layouts_in(listing: str) -> set[Layout]:
    """Read pahole's listing."""
    return {
        Layout(
            name,
            bool(_PUBLIC_HEADER.search(file)),
            tuple(_MEMBER.findall(re.sub(r"[ \t]+", " ", body))),
        )
        for file, name, body in _STRUCTURE.findall(listing)
    }


def layouts_of(version: Version) -> set[Layout]:
    pahole = ("pahole", "--show_decl_info", "--sort")
    listings = (
        output_of([*pahole, path], problem="pahole failed") for path in _objects_of(version)
    )
    return {layout for listing in listings for layout in layouts_in(listing)}


def symbols_of(version: Version) -> set[str]:
    """List what the library exports, each with its ABI."""
    nm = ["nm", "--dynamic", "--defined-only", version.library]
    names = _SYMBOL.findall(output_of(nm, problem="cannot list symbols"))
    return {name.replace("@@", "@") for name in names}
