"""Running ranks under valgrind's memcheck, and reading the errors and leaks that it finds."""

import itertools
import re
from collections.abc import Iterator
from xml.etree import ElementTree as ET

from fabdiff.drivers.native.stacks import function_of
from fabdiff.model.trial import Frame, MemoryFault

COMMAND = (
    *("valgrind", "-q", "--tool=memcheck", "--command-line-only=yes", "--vgdb=no"),
    *("--leak-check=full", "--show-leak-kinds=definite", "--num-callers=24"),
    *("--fair-sched=try", "--keep-debuginfo=yes", "--child-silent-after-fork=yes"),
    # With no file, a trial that is killed leaves nothing behind.
    *("--xml=yes", "--xml-fd=1"),
)
_ERROR = re.compile(r"^<error>\n.*?^</error>$", re.MULTILINE | re.DOTALL)
_ADDRESS = re.compile(r"Address 0x[0-9a-f]+")
_LOSS_RECORD = re.compile(r" in loss record .*")


def _frames(stack: ET.Element) -> Iterator[Frame]:
    for frame in stack:
        path, symbol, line = (frame.findtext(tag, "") for tag in ("obj", "fn", "line"))
        name = function_of(symbol, path).name if symbol else None
        place = (frame.findtext("file"), int(line)) if line.isdecimal() else ()
        yield Frame(name, path.rpartition("/")[2], None, *place)
        if name == "main":
            return


def faults_in(output: str, rank: str) -> Iterator[MemoryFault]:
    """Read the errors among a rank's other output, or raise ValueError."""
    for text in _ERROR.findall(output):
        try:
            error = ET.fromstring(text)
        except ET.ParseError as problem:
            raise ValueError(problem) from None
        what = error.findtext("what") or error.findtext("xwhat/text", "")
        stacks = (list(_frames(stack)) for stack in error.iterfind("stack"))
        frames, of_block, *_ = itertools.chain(stacks, ([], []))
        yield MemoryFault(
            kind=error.findtext("kind", ""),
            rank=rank,
            text=_LOSS_RECORD.sub("", what),
            blocks=int(error.findtext("xwhat/leakedblocks", "0")),
            frames=frames,
            block=_ADDRESS.sub("The address", error.findtext("auxwhat", "")) or None,
            block_frames=of_block,
        )
