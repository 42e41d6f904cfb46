"""Counting the work of ranks in lockstep. bench/core/lockstep.h describes a trial's parts."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fabdiff.base.text import last_lines
from fabdiff.drivers.driver import HOW_TO_INSTALL_VALGRIND
from fabdiff.drivers.native.stacks import (
    Stack,
    as_profile,
    enters_libfabric,
    function_of,
    librarys_part,
)
from fabdiff.model.patch import source_path
from fabdiff.model.profile import Function, Profile, Tallies, Tally
from fabdiff.nodes.agent import Node
from fabdiff.versions.benchmark import BENCH

UNKNOWN_INSTRUCTION = "unhandled instruction"

# Each further caller that tells contexts apart makes a start slower, and few stacks are deeper.
_CALLERS_TOLD_APART, _MOST_FRAMES = 10, 64
_COMMAND = (
    *("valgrind", "-q", "--tool=callgrind", "--command-line-only=yes", "--vgdb=no"),
    *("--sigill-diagnostics=yes", "--read-inline-info=no"),
    *(f"--separate-callers={_CALLERS_TOLD_APART}", "--separate-recs=1"),
    *("--collect-systime=yes", "--collect-bus=yes", "--compress-pos=no"),
    *("--zero-before=lockstep_part_begins", "--dump-before=lockstep_part_ends"),
    *("--toggle-collect=await_event*", "--collect-atstart=yes"),
    # With no file, a trial that is killed leaves nothing behind.
    *("--combine-dumps=yes", "--callgrind-out-file=/proc/self/fd/1"),
)
# valgrind counts `rep movsb` once for each byte, so libc must copy and fill with vector loops.
_TUNABLES = [f"glibc.cpu.x86_rep_{what}_threshold=0x7fffffff" for what in ("movsb", "stosb")]
_EVENTS = ("Ir", "Ge", "sysCount")
_SYSCALL_NAMES = {"send": "sendto", "recv": "recvfrom"}
_ALLOCATOR = re.compile(r"[mcv]alloc|realloc(array)?|(posix_)?memalign|aligned_alloc")
_LOCK = re.compile(r"pthread_(mutex|spin|rwlock)_(try|timed|clock)?(rd|wr)?lock|sem_(try)?wait")
# Each of these keys shares its numbered names with the others of its table.
_TABLES = {
    **dict.fromkeys(("ob", "cob"), "objects"),
    **dict.fromkeys(("fl", "fi", "fe", "cfi", "cfl"), "files"),
    **dict.fromkeys(("fn", "cfn"), "functions"),
}
# The line after a call has the callee's costs, which its own block repeats.
_ENTRY = re.compile(rf"((?:\n[\d+*-].*)+)|\ncalls=(\d+).*(\n.*)|\n({'|'.join(_TABLES)})=(.*)")
_NAMING = re.compile(rf"^({'|'.join(_TABLES)})=(\(\d+\) .*)", re.MULTILINE)


def problem_on(node: Node) -> str | None:
    process = node.run(["valgrind", "--tool=callgrind", "--version"])
    if not process.returncode:
        return None
    cause = last_lines(process.errors, 1)
    return f"valgrind does not run on {node.name} ({cause}). {HOW_TO_INSTALL_VALGRIND}"


def wrap(argv: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    tunables = ":".join(filter(None, [env.get("GLIBC_TUNABLES"), *_TUNABLES]))
    return [*_COMMAND, *argv], env | {"GLIBC_TUNABLES": tunables}


@functools.cache
def _column(number: int) -> re.Pattern[str]:
    return re.compile("\n" + r"\S+ " * number + r"(\d+)")


@dataclass(eq=False)
class _Context:
    """A function under one chain of callers, in one part."""

    symbol: str = ""
    object: str = ""
    file: str = ""
    caller: "_Context | None" = None
    calls: int = 0
    costs: str = ""  # lines with a position and its events, each after a newline
    # The same by the file of the lines, since inlined code has its own, and with any callee.
    pieces: list[tuple[str, str, "_Context | None"]] = field(default_factory=list)

    @functools.cached_property
    def function(self) -> Function:
        # Lines come in the order of their addresses, so the first is the function's entry.
        first = self.costs[1:].partition(" ")[0]
        return function_of(
            self.symbol, self.object, self.file, int(first) if first.isdigit() else 0
        )

    def frames(self) -> Iterator[Function]:
        """Yield this function and its callers, up to the benchmark's own code."""
        context: _Context | None = self
        # Past the depth that callgrind tells apart, recursion makes the callers a cycle.
        for _ in range(_MOST_FRAMES):
            if not context or not context.symbol or context.function.object == BENCH:
                return
            yield context.function
            context = context.caller

    def syscall_name(self) -> str:
        """libc has no wrapper for some syscalls, so only their callers tell them apart."""
        name, *callers = (frame.name for frame in self.frames())
        return f"syscall() in {callers[0]}" if name == "syscall" else _SYSCALL_NAMES.get(name, name)

    def total(self, column: int) -> int:
        return sum(map(int, _column(column).findall(self.costs)))

    def lines(self, column: int) -> Iterator[tuple[tuple[str, int], int]]:
        """Yield costs by file and line. A call into libc is its line's own cost."""
        for file, costs, callee in self.pieces:
            if not callee or callee.function.owner != "library":
                path = source_path(file)
                for words in map(str.split, costs[1:].split("\n")):
                    if words[column:] and (line := int(words[0])):
                        yield (path, line), int(words[column])

    def calls_of(self, names: re.Pattern[str]) -> int:
        """Count the calls of these functions, in any library, unless one of them called."""
        if not names.fullmatch(self.function.name):
            return 0
        return 0 if self.caller and names.fullmatch(self.caller.function.name) else self.calls


class _Reader:
    """A reader keeps callgrind's numbered names, which carry over from one part to the next."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._current = dict.fromkeys(_TABLES, "")

    def _set(self, key: str, text: str) -> None:
        number, _, name = text.partition(" ")
        if name:
            self._names[_TABLES[key], number] = name
        self._current["fl" if key in ("fi", "fe") else key] = self._names[_TABLES[key], number]

    def learn_names(self, part: str) -> None:
        for key, text in _NAMING.findall(part):
            self._set(key, text)

    def contexts(self, part: str) -> list[_Context]:
        found: dict[str, _Context] = defaultdict(_Context)
        current, own = self._current, _Context()
        for costs, calls, of_callee, key, value in _ENTRY.findall(part):
            if costs:
                own.costs += costs
                own.pieces.append((current["fl"], costs, None))
            elif calls:
                called = found[current["cfn"]]
                own.pieces.append((current["fl"], of_callee, called))
                called.caller, called.calls = own, called.calls + int(calls)
            else:
                self._set(key, value)
            if key == "fn":
                own = found[current["fn"]]
                own.symbol = current["fn"].partition("'")[0]
                own.object, own.file = current["ob"], current["fl"]
        return list(found.values())


@dataclass
class _Sum:
    """The costs of one part, over all ranks."""

    lines: Counter[tuple[str, int]] | None
    tally: Tally = field(default_factory=Tally)
    by_stack: Counter[Stack] | None = None

    def add(self, contexts: Iterable[_Context], events: list[str]) -> None:
        instructions, atomics, syscalls = (1 + events.index(event) for event in _EVENTS)
        tally = self.tally
        for context in contexts:
            if not enters_libfabric(frames := list(context.frames())[::-1]):
                continue
            tally.instructions += (count := context.total(instructions))
            if self.by_stack is not None:
                self.by_stack[librarys_part(frames)] += count
            if self.lines is not None and context.function.owner == "library":
                for line, count in context.lines(instructions):
                    self.lines[line] += count
            tally.atomics += context.total(atomics)
            tally.mallocs += context.calls_of(_ALLOCATOR)
            tally.locks += context.calls_of(_LOCK)
            if count := context.total(syscalls):
                name = context.syscall_name()
                tally.syscalls[name] = tally.syscalls.get(name, 0) + count

    def finished(self) -> Tally:
        for (file, line), count in sorted((self.lines or {}).items()):
            self.tally.lines.setdefault(file, []).append((line, count))
        return self.tally


def read(outputs: Iterable[str], *, keeps_lines: bool = False) -> tuple[Tallies, Profile]:
    """Add up the ranks' counts, or raise ValueError. The profile is of the two windows."""
    sums = [_Sum(Counter() if keeps_lines else None) for _ in range(5)]
    startup, connecting, first, second, closing = sums
    polls, by_stack = _Sum(None), Counter[Stack]()
    first.by_stack = second.by_stack = by_stack
    # The warm-up counts towards nothing.
    in_order = [[startup], [startup, connecting], [], [first], [second], [polls], [closing]]
    for output in outputs:
        # A further part follows the last mark, and is of no use.
        reader, parts = _Reader(), re.split(r"^part: \d+$", output, flags=re.MULTILINE)[1:-1]
        if len(parts) != len(in_order):
            raise ValueError(f"it has {len(parts)} of {len(in_order)} parts")
        for part, own_sums in zip(parts, in_order, strict=True):
            try:
                if not own_sums:
                    reader.learn_names(part)
                    continue
                events = re.findall(r"^events: (.*)", part, re.MULTILINE)[0].split()
                contexts = reader.contexts(part)
                for one in own_sums:
                    one.add(contexts, events)
            except LookupError as error:
                raise ValueError(f"it lacks {error}") from None
    if not (first.tally.instructions and second.tally.instructions):
        raise ValueError("it shows no instruction in libfabric")
    tallies = Tallies(
        startup=startup.finished(),
        windows=(first.finished(), second.finished()),
        empty_polls=polls.finished(),
        connecting=connecting.finished(),
        closing=closing.finished(),
    )
    return tallies, as_profile(by_stack)
