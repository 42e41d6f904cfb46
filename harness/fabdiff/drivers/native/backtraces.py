"""The stacks of a trial that crashed or hung. bench/support/stack_dump.h describes their lines."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fabdiff.drivers.native import symbols
from fabdiff.drivers.native.symbols import Place
from fabdiff.model.trial import HANGS, Frame
from fabdiff.model.version import Version
from fabdiff.nodes.agent import Node

_LINE = re.compile(
    rb"^(?:stack (\d+) (crash|main|other)|frame (\d+) ([0-9a-f]{1,16}) ([^\0\n]+))\n", re.MULTILINE
)
_END = re.compile(rb"^stack \d+ end\n", re.MULTILINE)
_MOST_OTHER_THREADS = 4


@dataclass(frozen=True)
class Dump:
    """What one process wrote, among any other output."""

    name: str  # of its rank
    node: Node
    text: bytes


def is_complete(text: bytes | bytearray) -> bool:
    """Say whether a process has given the stacks of all its threads."""
    return bool(_END.search(text))


def _stacks_in(text: bytes) -> dict[bytes, list[list[Place]]]:
    """Give the stacks of each kind, in the order in which they were begun."""
    by_kind: dict[bytes, list[list[Place]]] = defaultdict(list)
    by_thread: dict[bytes, list[Place]] = defaultdict(list)
    for begun, kind, thread, offset, path in _LINE.findall(text):
        if begun:
            by_thread[begun] = []
            by_kind[kind].append(by_thread[begun])
        else:
            by_thread[thread].append((os.fsdecode(path), int(offset, 16)))
    return by_kind


def _chosen(dump: Dump, failure: str) -> tuple[list[Place], list[list[Place]]]:
    """Give the stack that tells most of a process, and after a hang those of its other threads."""
    stacks = _stacks_in(dump.text)
    if failure not in (*HANGS, "lost_payload"):
        return next(reversed(stacks[b"crash"]), []), []
    # The first is from before the end of other ranks could move it.
    others = dict.fromkeys(map(tuple, stacks[b"other"]))
    return next(iter(stacks[b"main"]), []), [*map(list, others)][:_MOST_OTHER_THREADS]


def _frames(node: Node, stack: Sequence[Place], versions: Collection[Version]) -> list[Frame]:
    """Name a stack, without the hooks of fabdiff's preloads and the code that calls main()."""
    places = [place for place in stack if "/libfabdiff-" not in place[0]]
    named = symbols.frames_at(node, places, versions)
    frames = [frame for place in places for frame in named[place]]
    return frames[: next((n + 1 for n, f in enumerate(frames) if f.function == "main"), None)]


def read(
    dumps: Sequence[Dump], failure: str, versions: Collection[Version]
) -> dict[str, list[Frame]]:
    """Give each rank's stack in the order of `dumps`, and then those of other threads."""
    ranks, threads = {}, {}
    for dump in dumps:
        own, others = _chosen(dump, failure)
        ranks[dump.name] = _frames(dump.node, own, versions)
        for number, stack in enumerate(others, start=2):
            threads[f"{dump.name}, thread {number}"] = _frames(dump.node, stack, versions)
    return {name: frames for name, frames in (ranks | threads).items() if frames}
