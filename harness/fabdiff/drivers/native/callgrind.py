"""Counting the work of ranks in lockstep. bench/core/lockstep.h describes a trial's parts."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fabdiff.base.text import last_lines
from fabdiff.drivers.driver import HOW_TO_INSTALL_VALGRIND
from fabdiff.drivers.native.stacks import (
    Stack,
    as_profile,
    enters_libfabric,
    function_of,
    librarys_part,
)
from fabdiff.model.profile import Function, Profile, Tallies, Tally
from fabdiff.nodes.agent import Node
from fabdiff.versions.benchmark import BENCH, CLOCK

UNKNOWN_INSTRUCTION = "unhandled instruction"

# Each further caller that tells contexts apart makes a start slower, and few stacks are deeper.
_CALLERS_TOLD_APART, _MOST_FRAMES = 10, 64
_COMMAND = (
    *("valgrind", "-q", "--tool=callgrind", "--command-line-only=yes", "--vgdb=no"),
    *("--sigill-diagnostics=yes", "--read-inline-info=no"),
    *(f"--separate-callers={_CALLERS_TOLD_APART}", "--separate-recs=1"),
    *("--collect-systime=yes", "--collect-bus=yes"),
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
_ENTRY = re.compile(rf"((?:\n[\d+*-].*)+)|\ncalls=(\d+).*\n.*|\n({'|'.join(_TABLES)})=(.*)")
_NAMING = re.compile(rf"^({'|'.join(_TABLES)})=(\(\d+\) .*)", re.MULTILINE)


def problem_on(node: Node) -> str | None:
    process = node.run(["valgrind", "--tool=callgrind", "--version"])
    if not process.returncode:
        return None
    cause = last_lines(process.errors, 1)
    return f"valgrind does not run on {node.name} ({cause}). {HOW_TO_INSTALL_VALGRIND}"


def wrap(argv: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    tunables = ":".join(filter(None, [env.get("GLIBC_TUNABLES"), *_TUNABLES]))
    preloads = f"{env.get('LD_PRELOAD', '')} {CLOCK}".lstrip()
    # valgrind needs a directory to write in, and the lab has no other.
    own = {"LD_PRELOAD": preloads, "GLIBC_TUNABLES": tunables, "TMPDIR": "/dev/shm"}
    return [*_COMMAND, *argv], env | own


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
        for costs, calls, key, value in _ENTRY.findall(part):
            if costs:
                own.costs += costs
            elif calls:
                called = found[current["cfn"]]
                called.caller, called.calls = own, called.calls + int(calls)
            else:
                self._set(key, value)
            if key == "fn":
                own = found[current["fn"]]
                own.symbol = current["fn"].partition("'")[0]
                own.object, own.file = current["ob"], current["fl"]
        return list(found.values())


def _add_part(reader: _Reader, part: str, tally: Tally, by_stack: Counter[Stack] | None) -> None:
    events = re.findall(r"^events: (.*)", part, re.MULTILINE)[0].split()
    instructions, atomics, syscalls = (1 + events.index(event) for event in _EVENTS)
    for context in reader.contexts(part):
        if not enters_libfabric(frames := list(context.frames())[::-1]):
            continue
        tally.instructions += (count := context.total(instructions))
        if by_stack is not None:
            by_stack[librarys_part(frames)] += count
        tally.atomics += context.total(atomics)
        tally.mallocs += context.calls_of(_ALLOCATOR)
        tally.locks += context.calls_of(_LOCK)
        if count := context.total(syscalls):
            name = context.syscall_name()
            tally.syscalls[name] = tally.syscalls.get(name, 0) + count


def read(outputs: Iterable[str]) -> tuple[Tallies, Profile]:
    """Add up the ranks' counts, or raise ValueError. The profile is of the two windows."""
    tallies = Tallies(startup=Tally(), windows=(Tally(), Tally()), empty_polls=Tally())
    in_order = (tallies.startup, None, *tallies.windows, tallies.empty_polls)
    by_stack: Counter[Stack] = Counter()
    for output in outputs:
        # A further part follows the last mark, and is of no use.
        reader, parts = _Reader(), re.split(r"^part: \d+$", output, flags=re.MULTILINE)[1:-1]
        if len(parts) != len(in_order):
            raise ValueError(f"it has {len(parts)} of {len(in_order)} parts")
        for part, tally in zip(parts, in_order, strict=True):
            is_window = any(tally is window for window in tallies.windows)
            try:
                if tally is None:
                    reader.learn_names(part)
                else:
                    _add_part(reader, part, tally, by_stack if is_window else None)
            except LookupError as error:
                raise ValueError(f"it lacks {error}") from None
    if not all(window.instructions for window in tallies.windows):
        raise ValueError("it shows no instruction in libfabric")
    return tallies, as_profile(by_stack)
