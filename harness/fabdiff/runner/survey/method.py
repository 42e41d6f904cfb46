"""How a survey measures each of its cells: more briefly than `compare`, and with more gates."""

import re
from collections.abc import Mapping, Sequence

from fabdiff.model.cells import Cell
from fabdiff.model.metrics import FOOTPRINT_MARGINS, METRICS

BUDGET_SECONDS = 300
_SECONDS_IN_TURNS, WARMUP_IN_TURNS = 0.006, 0.002
_SECONDS_FOR_A_LEAK = 0.06
LEAST_WINDOW_SECONDS, WARMUP_APART = 0.025, 0.005
_LONGEST_WINDOW_SECONDS = 0.1
_SHARE_OF_THE_USUAL_WINDOW = 0.2
# Narrowing may add cells with this many tests in all.
_TESTS_FOR_NARROWING = 600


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
    """Add the footprint. Drop what needs trials of its own, and what a sound trial can lack."""
    optional = {metric.name for metric in cell.workload.metrics if metric.if_missing}
    kept = (name for name in usual if not METRICS[name].counting and name not in optional)
    return [*kept, *FOOTPRINT_MARGINS]


def count_tests(gates_by_cell: Mapping[str, Sequence[str]]) -> int:
    """A cell has a test for each gate, and one of whether its trials fail."""
    return sum(len(names) + 1 for names in gates_by_cell.values())


def tests_with_room(gates_by_cell: Mapping[str, Sequence[str]]) -> int:
    return count_tests(gates_by_cell) + _TESTS_FOR_NARROWING


def release_order(release: str) -> tuple[list[int], bool, str]:
    """Order releases by their numbers, with 1.18.0rc1 before 1.18.0."""
    numbers, suffix = re.split(r"(?=[^\d.])|$", release, maxsplit=1)
    return [int(part) for part in re.findall(r"\d+", numbers)], not suffix, suffix
