"""Sampling a rank's stacks with perf, over its timed window alone."""

from collections import Counter

from fabdiff.base.errors import UsageError
from fabdiff.base.text import last_lines
from fabdiff.nodes.agent import Node, Process

_MARK = b"--- stacks ---\n"
_FRAMES = 8
_STACKS = 12
# The script uses /dev/shm, because in the lab nothing else can be written.
_SCRIPT = f"""
d=$(mktemp -d /dev/shm/fabdiff.XXXXXX) && mkfifo "$d/control" "$d/ack" || exit
perf record -q -N -B -g -e cpu-clock -F 1999 -D -1 --control "fifo:$d/control,$d/ack" \
    -o "$d/data" -- "$@" "--perf-control=$d/control,$d/ack"
status=$?
echo "{_MARK.decode().strip()}"
perf script -i "$d/data" -F ip,sym 2>/dev/null
rm -rf "$d"
exit $status
"""


def check(node: Node) -> None:
    process = node.run(["perf", "record", "-q", "-e", "cpu-clock", "-o", "/dev/null", "true"])
    if process.returncode:
        raise UsageError(
            f"--profile: perf cannot record on {node.name}: {last_lines(process.errors, 3)}\n"
            "Install perf 5.10 or later, and set kernel.perf_event_paranoid to 2 or less."
        )


def wrap(argv: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """Run a rank under perf, keeping the version's libraries and preloads away from perf."""
    own = {name: value for name, value in env.items() if name.startswith("LD_")}
    command = ["sh", "-c", _SCRIPT, "sh", "env", *(f"{k}={v}" for k, v in own.items()), *argv]
    return command, {name: value for name, value in env.items() if name not in own}


def stacks(process: Process) -> dict[str, int]:
    """Count the commonest stacks, each written as "innermost < caller < ..."."""
    samples = process.output.partition(_MARK)[2].decode(errors="replace").split("\n\n")
    frames = ([line.split(None, 1)[-1] for line in s.splitlines() if line.strip()] for s in samples)
    return dict(
        Counter(" < ".join(stack[:_FRAMES]) for stack in frames if stack).most_common(_STACKS)
    )
