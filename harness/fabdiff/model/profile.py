"""What callgrind and perf leave in a trial. Each holds the sum over all ranks."""

import re
from typing import Annotated, Literal

import msgspec

from fabdiff.model.privacy import Name, Public

# This stands for every function of an object that has no symbol for it.
UNNAMED = "(no symbol)"
SYSCALL_ENTRY = re.compile(r"__(?:x64|arm64|do|se)_sys_(\w+)")

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Function(msgspec.Struct, frozen=True, array_like=True, gc=False):
    name: Public
    object: Name  # the file's name, with no directory or version
    # "library" is libfabric, its plug-ins and preloads, and whatever they link except libc.
    owner: Literal["library", "libc", "kernel"]
    file: Name | None = None
    line: int | None = None


class Profile(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """A stack has the library's frames, then the one in libc, then two of the kernel's at most."""

    functions: list[Function]
    # Each has indexes of `functions`, the outermost first, and its instructions or samples.
    stacks: list[tuple[Annotated[list[_Count], msgspec.Meta(min_length=1, max_length=64)], _Count]]
    ns_per_sample: Annotated[float, msgspec.Meta(gt=0)] | None = None  # if perf sampled it
    lacks_kernel: bool = False  # perf was allowed to sample only user mode


class Tally(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """The work inside the library in one part of an exact trial."""

    instructions: _Count = 0
    mallocs: _Count = 0
    locks: _Count = 0
    atomics: _Count = 0
    syscalls: dict[Public, _Count] = {}  # by name
    # In a patch check, the instructions of each file's lines, with their calls into libc.
    lines: dict[Name, list[tuple[int, _Count]]] = {}


class Tallies(msgspec.Struct, kw_only=True, gc=False):
    startup: Tally
    windows: tuple[Tally, Tally]
    empty_polls: Tally
    connecting: Tally | None = None  # the later part of the start-up
    closing: Tally | None = None
