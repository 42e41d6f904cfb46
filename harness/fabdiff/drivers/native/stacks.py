"""Reducing a profiler's call stacks to the library's share of them."""

import ctypes
import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from fabdiff.model.patch import source_path
from fabdiff.model.profile import SYSCALL_ENTRY, UNNAMED, Function, Profile
from fabdiff.versions.benchmark import BENCH

Stack = tuple[Function, ...]  # the outermost frame is first

KERNEL_OBJECT = "kernel"
_MOST_LIBRARY_FRAMES = 24
# "???" is callgrind's object for a stub of the linker. Our own clock stands in for the vDSO's.
_LIBC = re.compile(
    r"(lib(c|pthread|rt|dl|m|gcc_s|atomic|fabdiff-clock)\.so|ld-.*|vgpreload.*|\[.*|\?\?\?|)"
)
# A compiler gives these endings to the copies and pieces that it makes of one function.
_CLONE = re.compile(r"(\.(isra|part|constprop|cold|lto_priv|llvm|localalias)(\.\d+)?)+$")
_ALIAS_IN_LIBC = re.compile(r"^_*(GI_+)?(libc_)?|_(sse|ssse|avx|evex|erms)\w*$")


@functools.lru_cache(maxsize=2**14)
def function_of(symbol: str, path: str, file: str = "", line: int = 0) -> Function:
    """Describe a symbol of the object at `path` in the same way for every build and profiler."""
    library = re.sub(r"(-[\d.]+)?\.so[\d.]*$", ".so", path.rpartition("/")[2])
    name = _CLONE.sub("", symbol.partition("@")[0])
    name = UNNAMED if name.startswith("0x") or name in ("", "[unknown]", "???") else name
    owner: Literal["library", "libc"] = "libc" if _LIBC.fullmatch(library) else "library"
    if path == KERNEL_OBJECT:
        return Function(name, KERNEL_OBJECT, "kernel")
    if owner == "libc":
        # On x86 these two are one function.
        name = name.replace("pthread_spin_init", "pthread_spin_unlock")
        return Function(_ALIAS_IN_LIBC.sub("", name) or name, "libc.so", owner)
    has_source = line and name != UNNAMED
    return Function(name, library, owner, *((source_path(file), line) if has_source else ()))


def _kernels_part(frames: Sequence[Function]) -> list[Function]:
    """Keep the syscall, and the function that was running."""
    in_kernel = [frame for frame in frames if frame.owner == "kernel"]
    entries = [frame for frame in in_kernel if SYSCALL_ENTRY.fullmatch(frame.name)]
    return list(dict.fromkeys(entries[:1] + in_kernel[-1:]))


@functools.lru_cache(maxsize=2**14)
def _is_exported_by_libc(name: str) -> bool:
    """Look the name up in this process, which has a libc and no libfabric."""
    try:
        ctypes.CDLL(None)[name]
    except (AttributeError, ValueError):
        return False
    return True


def enters_libfabric(frames: Sequence[Function]) -> bool:
    """Say whether a call of the benchmark's, outermost frame first, went into libfabric.

    A preloaded library can stand in for a function of libc, such as send or malloc. A call that
    comes in by such a name is the benchmark's own work, whichever library serves it.
    """
    entry = next((frame for frame in frames if frame.owner == "library"), None)
    return entry is not None and not _is_exported_by_libc(entry.name)


def librarys_part(stack: Sequence[Function]) -> Stack:
    """Drop the benchmark's frames and libc's inner ones. A wait of the benchmark's keeps libc's."""
    below = list(itertools.takewhile(lambda frame: frame.object != BENCH, reversed(stack)))[::-1]
    if not enters_libfabric(below):
        below = [frame for frame in below if frame.owner != "library"]
    places = [index for index, frame in enumerate(below) if frame.owner == "library"]
    by_name = itertools.groupby((below[index] for index in places), lambda frame: frame.name)
    own = [next(alike) for _, alike in by_name][-_MOST_LIBRARY_FRAMES:]
    called = below[places[-1] + 1 :] if places else below
    in_libc = [frame for frame in called if frame.owner == "libc" and frame.name != UNNAMED]
    return (*own, *in_libc[:1], *_kernels_part(called))


def as_profile(counts: Counter[Stack]) -> Profile:
    numbers: dict[Function, int] = {}
    stacks = [
        ([numbers.setdefault(frame, len(numbers)) for frame in stack], count)
        for stack, count in counts.most_common()
        if stack and count
    ]
    return Profile(functions=list(numbers), stacks=stacks)
