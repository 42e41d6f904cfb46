"""How a survey measures each of its cells: more briefly than `compare`."""

import re
from collections.abc import Sequence

from fabdiff.model.cells import Cell
from fabdiff.model.metrics import METRICS, TAIL
from fabdiff.model.run import Method

BUDGET_SECONDS = 300
_SECONDS_IN_TURNS, WARMUP_IN_TURNS = 0.006, 0.002
_SECONDS_FOR_A_LEAK = 0.06
LEAST_WINDOW_SECONDS, WARMUP_APART = 0.025, 0.005
_LONGEST_WINDOW_SECONDS = 0.1
_SHARE_OF_THE_USUAL_WINDOW = 0.2
# Narrowing may add cells with this many tests in all.
_TESTS_FOR_NARROWING = 600
_LONG_PATHS = {
    "stream": "stream",
    "tagged": "stream",
    "pingpong": "ping-pong",
    "tagged-pingpong": "ping-pong",
    "unexpected": "unexpected",
}


def seconds_in_turns(cell: Cell) -> float:
    """A CQ that overflows allocates for each message, and a leak there needs many to show."""
    overflows = 0 < int(cell.values.get("cq_size", 0)) < int(cell.values.get("window", 0))
    return _SECONDS_FOR_A_LEAK if overflows else _SECONDS_IN_TURNS


def window(cell: Cell) -> float:
    """On verbs, a workload that lets messages pile up needs its whole window for an RNR stall."""
    if cell.uses_verbs and cell.workload.ends_in_flight:
        return cell.workload.seconds
    return min(_LONGEST_WINDOW_SECONDS, _SHARE_OF_THE_USUAL_WINDOW * cell.workload.seconds)


def gates(cell: Cell, usual: Sequence[str]) -> list[str]:
    """Drop what needs trials of its own or longer ones, and what a sound trial can lack."""
    dropped = {TAIL, *(metric.name for metric in cell.workload.metrics if metric.if_missing)}
    # A rank that spins takes as much CPU as time, which is not worth a test in every cell.
    dropped |= set() if cell.sleeps else {"cpu_us_per_msg"}
    return [name for name in usual if not METRICS[name].counting and name not in dropped]


def long_cells(cells: Sequence[Cell]) -> set[str]:
    """Choose the plainest stream, ping-pong and unexpected path of each kind of endpoint."""
    chosen: dict[object, str] = {}
    for cell in sorted(cells, key=lambda cell: len(cell.changed.keys() - {"wait"})):
        if path := _LONG_PATHS.get(cell.workload.name):
            chosen.setdefault((cell.values["provider"], cell.values["endpoint"], path), cell.id)
    return set(chosen.values())


def tests_with_room(method: Method) -> int:
    return len(method.tested()) + _TESTS_FOR_NARROWING


def release_order(release: str) -> tuple[list[int], bool, str]:
    """Order releases by their numbers, with 1.18.0rc1 before 1.18.0."""
    numbers, suffix = re.split(r"(?=[^\d.])|$", release, maxsplit=1)
    return [int(part) for part in re.findall(r"\d+", numbers)], not suffix, suffix
