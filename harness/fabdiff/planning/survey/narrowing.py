"""The cells that a survey adds as it runs: those around a change, and those for spare time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from fabdiff.model.catalogue import AXES, Value
from fabdiff.model.cells import Cell
from fabdiff.model.settings import MatrixSettings
from fabdiff.model.sweeps import keeps_endpoint

MOST_NEIGHBOURS = 10
_FIXED = ("workload", "provider", "endpoint", "wait", "size", "progress")
_QUANTITIES: tuple[str, ...] = ("depth", "window", "connections", "threads", "addresses")


def _asleep(wait: str) -> dict[str, Value]:
    return {"wait": wait, "progress": AXES["progress"].default}


def _steps(cell: Cell, sleeping_wait: str | None) -> Iterator[Mapping[str, Value]]:
    size = int(cell.values["size"])
    yield from (
        {"size": near} for near in (size // 2, size * 2) if size > int(AXES["size"].default)
    )
    if sleeping_wait and cell.ranks == 2:
        yield {"wait": "spin"} if cell.sleeps else _asleep(sleeping_wait)
    # A probe may move several axes at once, of which only one matters.
    yield from ({axis: AXES[axis].default} for axis in cell.changed if axis not in _FIXED)
    for axis in _QUANTITIES:
        if axis == "depth" or axis in cell.changed:
            value = int(cell.values.get(axis, 0))
            yield from ({axis: value // part} for part in (2, 4, 8) if value >= 2 * part)


def _allowed(cells: Iterable[Cell], settings: MatrixSettings) -> list[Cell]:
    allowed = (one for one in cells if not any(map(one.matches, settings.exclude)))
    return list({one.id: one for one in allowed}.values())


def neighbours(cell: Cell, sleeping_wait: str | None, settings: MatrixSettings) -> list[Cell]:
    """List the cells one step from this one, along the axes that the user left open."""
    steps = (step for step in _steps(cell, sleeping_wait) if not step.keys() & settings.axes.keys())
    cells = (Cell({**cell.values, **step}, cell.catalogue) for step in steps)
    return _allowed(cells, settings)[:MOST_NEIGHBOURS]


def _moves(cell: Cell) -> dict[str, Value]:
    return {axis: value for axis, value in cell.changed.items() if axis not in _FIXED}


def _axes_alone(cells: Sequence[Cell], settings: MatrixSettings) -> Iterator[Cell]:
    """Give each axis a cell of its own, where a cell moves several and one could mask another."""
    return (
        Cell(cell.values | {other: AXES[other].default for other in moves if other != axis})
        for cell in cells
        if len(moves := _moves(cell).keys() - settings.axes.keys()) > 1
        for axis in sorted(moves)
    )


def _pairs_of_axes(cells: Sequence[Cell], settings: MatrixSettings) -> Iterator[Cell]:
    """Join each two cells that move one axis each, of one workload in one place."""
    places: dict[object, list[Cell]] = {}
    for cell in filter(keeps_endpoint, cells):
        if len(moves := _moves(cell)) == 1 and not moves.keys() & settings.axes.keys():
            place = (cell.values[axis] for axis in _FIXED)
            places.setdefault(tuple(place), []).append(cell)
    return (
        Cell(first.values | _moves(second), first.catalogue)
        for own in places.values()
        for first, second in itertools.combinations(own, 2)
        if _moves(first).keys() != _moves(second).keys()
    )


def for_spare_time(
    cells: Sequence[Cell], sleeping_wait: Callable[[Cell], str | None], settings: MatrixSettings
) -> list[Cell]:
    """List the cells that a survey adds once it has its answer."""
    asleep = (
        Cell(cell.values | _asleep(wait))
        for cell in cells
        if "progress" in cell.changed
        and not settings.axes.keys() & {"wait", "progress"}
        and (wait := sleeping_wait(cell))
    )
    joined = (*_pairs_of_axes(cells, settings), *_axes_alone(cells, settings), *asleep)
    return _allowed(joined, settings)
