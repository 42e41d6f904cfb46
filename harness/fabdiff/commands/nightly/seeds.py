"""The scenarios that nights keep running, because a night's library once failed them."""

from collections.abc import Iterator

from fabdiff.analysis.result import Result
from fabdiff.commands.nightly.state import State
from fabdiff.model.catalogue import CATALOGUE, Value
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import unknown_in

# Each takes a night a second or two, or several while it fails.
_MOST_KEPT = 50


def kept(state: State) -> list[Cell]:
    return [Cell(values) for values in state.seeds if not any(unknown_in([values], CATALOGUE))]


def _failed(result: Result) -> Iterator[dict[str, Value]]:
    for cell in (cell for cell in result.cells if cell.is_scenario):
        if cell.search:
            yield from (cell.cell | {"seed": fault.seed} for fault in cell.search.doubts)
        elif cell.failure:
            yield cell.cell


def keep_failed(state: State, result: Result) -> None:
    """Add the seeds that failed tonight. Past the limit, those that have long passed make way."""
    failed = list(_failed(result))
    state.seeds = [*(values for values in state.seeds if values not in failed), *failed]
    del state.seeds[:-_MOST_KEPT]
