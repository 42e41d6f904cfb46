"""What a library says of the compiler and flags that built it."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass

from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of

_STRING = r"^ *\[ *[0-9a-f]+\]  "
# GCC records its flags only in debug information. The first unit is one of libfabric's core,
# unless only the parts of libgcc that it links have any.
_PRODUCER = re.compile(_STRING + r"GNU C\w* \S+ (.*)", re.MULTILINE)
_GCC = re.compile(_STRING + r"GCC: \(.*\) (\d+(?:\.\d+)*)", re.MULTILINE)
_OTHER_COMPILER = re.compile(_STRING + r".*?(clang version [\d.]+|Intel\(R\) .*)", re.MULTILINE)


@dataclass(frozen=True)
class Toolchain:
    compiler: str | None = None
    flags: str | None = None


@functools.cache
def of_library(library: str) -> Toolchain:
    text = ""
    with suppress(UsageError):
        sections = ("--string-dump=.comment", "--string-dump=.debug_str")
        text = output_of(["readelf", "--decompress", *sections, library], problem="no readelf")
    # The start-up files that every library links bring the comment of an older GCC.
    gccs = sorted(_GCC.findall(text), key=lambda number: list(map(int, number.split("."))))
    compilers = [*_OTHER_COMPILER.findall(text), *(f"GCC {number}" for number in gccs[-1:]), None]
    producers = (found[1].split() for found in _PRODUCER.finditer(text))
    words = next((words for words in producers if "-fbuilding-libgcc" not in words), [])
    flags = " ".join(word for word in words if word[:2] in ("-O", "-f", "-m"))
    return Toolchain(compilers[0], flags or None)
