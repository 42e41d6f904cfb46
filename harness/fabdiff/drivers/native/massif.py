"""Running ranks under valgrind's massif, and reading which functions mapped their memory."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from fabdiff.drivers.native.stacks import function_of
from fabdiff.model.profile import UNNAMED

COMMAND = (
    *("valgrind", "-q", "--tool=massif", "--command-line-only=yes", "--vgdb=no"),
    # libfabric maps many of its pools itself, where malloc never sees them.
    *("--pages-as-heap=yes", "--depth=14", "--threshold=0.1", "--read-inline-info=no"),
    *("--max-snapshots=10", "--detailed-freq=1000000", "--peak-inaccuracy=1"),
    "--massif-out-file=/proc/self/fd/1",
)
_PEAK = re.compile(r"^heap_tree=peak\n((?: *n\d.*\n)+)", re.MULTILINE)
_NODE = re.compile(r"^( *)n(\d+): (\d{1,19}) (?:0x\w+: (\S+) \((.*)\)$)?", re.MULTILINE)
_IN_LIBC = re.compile(r"(m?alloc|mmap(64)?|s?brk|morecore|arena|mremap)\.c:|in .*/libc[.-]")
# Stacks and arenas are only reserved, and a library's pages are shared.
_NOT_RESIDENT = re.compile(r"new_heap|pthread_create|allocate_stack|_dl_|ld-linux")
_HELPER = re.compile(r"_*o?fi_")


def _stacks(tree: str) -> Iterator[tuple[list[tuple[str, str]], int]]:
    """Yield each leaf's bytes, with its functions and their places, the innermost first."""
    stack: list[tuple[str, str]] = []
    for indent, children, size, name, place in _NODE.findall(tree):
        stack[len(indent) :] = [(name, place)]
        if children == "0":
            yield [frame for frame in stack if frame[0]], int(size)


def _owner(stack: list[tuple[str, str]]) -> str | None:
    """Name the first caller that is no helper, and say if it fills a pool."""
    if any(_NOT_RESIDENT.search(f"{name} {place}") for name, place in stack):
        return None
    names = [name for name, place in stack if not _IN_LIBC.match(place)]
    if not (caller := next((name for name in names if not _HELPER.match(name)), None)):
        return None
    if caller == "???":
        return UNNAMED
    caller = function_of(caller, "").name
    return (
        f"a pool of {caller}"
        if any("_buf" in name for name in names[:3] if _HELPER.match(name))
        else caller
    )


def mapped_in(outputs: Iterable[str]) -> dict[str, int]:
    """Give the bytes by their owners, at the peak of the rank that has most."""
    ranks = []
    for tree in (tree for output in outputs for tree in _PEAK.findall(output)):
        ranks.append(by_owner := Counter[str]())
        for stack, size in _stacks(tree):
            by_owner.update({owner: size} if (owner := _owner(stack)) else {})
    return dict(max(ranks, key=lambda rank: rank.total())) if ranks else {}
