"""Sampling a rank's stacks with perf, over its timed window alone."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import msgspec

from fabdiff.drivers.native.stacks import (
    KERNEL_OBJECT,
    Stack,
    as_profile,
    function_of,
    librarys_part,
)
from fabdiff.model.profile import Function, Profile
from fabdiff.nodes.agent import Node, Process

_MARK = b"--- stacks ---\n"
PERIOD_NS = 200_000
# A hunt samples the very starts that it judges, so it only follows frame pointers, which is cheap.
_FOR_A_HUNT = ("-g -F 1999", "-F ip,sym")
# Libraries are built without frame pointers, so a profile unwinds a copy of the stack.
_FOR_A_PROFILE = (
    "--call-graph dwarf,4096 -c {period}",
    "--no-inline -F event,ip,sym,symoff,dso",
)
_HUNT_FRAMES, _HUNT_STACKS = 8, 12
_MOST_LOCATED = 200
# The script uses /dev/shm, because in the lab nothing else can be written. It keeps perf's control
# pipe, acknowledgement pipe and data open as 7, 8 and 9, and removes their names at once, so that a
# trial that is killed leaves nothing there.
_SCRIPT = """
d=$(mktemp -d /dev/shm/fabdiff.XXXXXX) && mkfifo "$d/control" "$d/ack" || exit
exec 7<>"$d/control" 8<>"$d/ack" 9<>"$d/data"
rm -rf "$d"
fd=/proc/$$/fd
{prefix} perf record -q -N -B --no-bpf-event -e cpu-clock {recording} -o $fd/9 {command}
status=$?
echo "--- stacks ---"
perf script -i $fd/9 {fields} 2>/dev/null
exit $status
"""
# perf 6.1 unwinds through libc by its lowest mapping, even one from before an exec. With fixed
# addresses, that is the last program's, which loads the most. A container may forbid them.
_FIXED_ADDRESSES = '$(setarch "$(uname -m)" -R echo setarch "$(uname -m)" -R 2>/dev/null)'
_IN_THE_WINDOW = '-D -1 --control fifo:$fd/7,$fd/8 -- "$@" --perf-control=$fd/7,$fd/8'
# perf would otherwise ask the distribution's server for symbols.
_OFFLINE = {"DEBUGINFOD_URLS": ""}
_FRAME = re.compile(r"^\t *([0-9a-f]{1,16}) (\S+?)(?:\+0x([0-9a-f]+))? \((.*)\)$", re.MULTILINE)
_FIRST_KERNEL_ADDRESS = 2**63


def _script(period_ns: int | None, command: str, prefix: str = "") -> str:
    recording, fields = _FOR_A_PROFILE if period_ns else _FOR_A_HUNT
    recording = recording.format(period=period_ns)
    return _SCRIPT.format(prefix=prefix, recording=recording, command=command, fields=fields)


def wrap_whole(
    argv: list[str], env: dict[str, str], period_ns: int | None
) -> tuple[list[str], dict[str, str]]:
    """Run a command under perf from its start to its end. With no period, do it as for a hunt."""
    script = _script(period_ns, '-- "$@"', _FIXED_ADDRESSES if period_ns else "")
    return ["sh", "-c", script, "sh", *argv], env | _OFFLINE


def wrap(
    argv: list[str], env: dict[str, str], *, with_stacks: bool
) -> tuple[list[str], dict[str, str]]:
    """Run a rank under perf, keeping the version's libraries and preloads away from the shell."""
    own = {name: value for name, value in env.items() if name.startswith("LD_")}
    with_own = ["env", *(f"{name}={value}" for name, value in own.items())]
    # perf cannot unwind through libc if a program before the rank, as env is, had mapped it too.
    script = _script(PERIOD_NS, _IN_THE_WINDOW, shlex.join(with_own))
    script = _script(None, _IN_THE_WINDOW) if with_stacks else script
    command = ["sh", "-c", script, "sh", *(with_own if with_stacks else ()), *argv]
    return command, {k: v for k, v in env.items() if k not in own} | _OFFLINE


def problem_on(node: Node) -> str | None:
    """Record as a trial would, since an older perf lacks only some of the options."""
    process = node.run(*wrap(["true"], dict(node.environment), with_stacks=False))
    if not process.returncode:
        return None
    # perf gives the cause first, at times under a bare "Error:", and then pages of advice.
    errors = process.errors.decode(errors="replace").strip().removeprefix("Error:")
    cause = errors.strip().partition("\n")[0]
    return (
        f"perf cannot record on {node.name} ({cause}). "
        "Install perf 5.10 or later, and set kernel.perf_event_paranoid to 2 or less."
    )


def without_samples(process: Process) -> bytearray:
    return process.output.partition(_MARK)[0]


def samples_of(process: Process) -> list[str]:
    return process.output.partition(_MARK)[2].decode(errors="replace").split("\n\n")


def commonest_stacks(samples: Sequence[str]) -> dict[str, int]:
    """Count a hunt's commonest stacks, each written as "innermost < caller < ..."."""
    frames = ([line.split(None, 1)[-1] for line in s.splitlines() if line.strip()] for s in samples)
    stacks = Counter(" < ".join(stack[:_HUNT_FRAMES]) for stack in frames if stack)
    return dict(stacks.most_common(_HUNT_STACKS))


class Samples:
    """The samples of a trial's ranks, as they are added."""

    def __init__(
        self, cut: Callable[[Sequence[Function]], Stack] = librarys_part, period_ns: int = PERIOD_NS
    ) -> None:
        self._cut, self._period_ns = cut, period_ns
        self._by_stack: Counter[Stack] = Counter()
        self._count = 0
        self._lacks_kernel = False
        # By the object's path, each of the library's functions and its address.
        self._entries: dict[str, dict[Function, int]] = {}

    def _frames(self, sample: str) -> Iterator[Function]:
        """Yield the innermost frame first.

        Only an address tells the kernel's frames, whose files have many names. They come first:
        a high address among the later ones is where unwinding failed.
        """
        in_kernel = True
        for address, symbol, offset, path in _FRAME.findall(sample):
            in_kernel &= int(address, 16) >= _FIRST_KERNEL_ADDRESS
            function = function_of(symbol, KERNEL_OBJECT if in_kernel else path)
            if function.owner == "library" and offset:
                entry = int(address, 16) - int(offset, 16)
                self._entries.setdefault(path, {}).setdefault(function, entry)
            yield function

    def add(self, samples: Sequence[str]) -> None:
        for sample in filter(_FRAME.search, samples):
            self._by_stack[self._cut(list(self._frames(sample))[::-1])] += 1
            self._count += 1
            self._lacks_kernel |= "cpu-clock:u" in sample

    def _located(self, node: Node, wanted: Sequence[Function]) -> dict[Function, Function]:
        """Ask addr2line for files and lines, which would take perf minutes."""
        found = {}
        for path, entries in self._entries.items():
            if not (own := [function for function in wanted if function in entries]):
                continue
            asked = node.run(["addr2line", "-e", path, *(hex(entries[one]) for one in own)])
            for function, answer in zip(own, asked.new_lines(), strict=False):
                if place := re.match(r"(.+):([1-9]\d{0,8})\b", answer):
                    found[function] = function_of(function.name, path, place[1], int(place[2]))
        return found

    def profile(self, node: Node, cpu_ns: int) -> Profile:
        """`cpu_ns` is the ranks' CPU time, which stays true even if perf dropped some samples."""
        profile = as_profile(self._by_stack)
        located = self._located(node, profile.functions[:_MOST_LOCATED])
        covers_all = cpu_ns and self._count and not self._lacks_kernel
        return msgspec.structs.replace(
            profile,
            functions=[located.get(function, function) for function in profile.functions],
            ns_per_sample=cpu_ns / self._count if covers_all else self._period_ns,
            lacks_kernel=self._lacks_kernel,
        )
