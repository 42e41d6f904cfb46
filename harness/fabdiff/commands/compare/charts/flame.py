"""A differential flame graph: where a version spends its cost, and how each part changed."""

from collections import defaultdict
from collections.abc import Iterator

from fabdiff.analysis.judging import data_of
from fabdiff.analysis.profiles.costs import Comparison, Stack
from fabdiff.analysis.result import CellResult
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.units import format_count
from fabdiff.model.profile import Function
from fabdiff.report import chart_parts
from fabdiff.report.gnuplot import Chart
from fabdiff.stats.betting import Floats

_NARROWEST_SHARE = 0.002
_LETTERS_ACROSS = 165
_SHORTEST_LABEL = 5
_METHOD = (
    "Callers are below what they call. A box is as wide as its cost with its callees, in "
    "whichever version has more. Its colour and figure are the change without any callee, not "
    "even libc: orange is more, and blue is less."
)


class _Frame:
    def __init__(self, profiles: Comparison) -> None:
        self.own: Floats = profiles.zeros()
        self.width = 0.0
        self.callees: dict[Function, _Frame] = defaultdict(lambda: _Frame(profiles))

    def add(self, stack: Stack, cost: Floats, width: float) -> None:
        self.width += width
        if stack:
            self.callees[stack[0]].add(stack[1:], cost, width)
        else:
            self.own += cost

    def boxes(self, left: float, depth: int) -> Iterator[tuple[str, "_Frame", float, int]]:
        for function, frame in sorted(self.callees.items(), key=lambda item: item[0].name):
            yield function.name, frame, left, depth
            yield from frame.boxes(left, depth + 1)
            left += frame.width


def _label(name: str, change: float, letters: int) -> str:
    with_change = f"{name} {format_count(change, '+')}" if round(change) else name
    fitting = (text for text in (with_change, name) if len(text) <= letters)
    return next(fitting, f"{name[: letters - 2]}.." if letters >= _SHORTEST_LABEL else "")


def _chart(run: RunSamples, cell: CellResult, profiles: Comparison) -> Iterator[Chart]:
    root = _Frame(profiles)
    for stack, cost in profiles.by_stack.items():
        root.add(stack, cost, max(profiles.means(cost)))
    boxes = [box for box in root.boxes(0, 0) if box[1].width > _NARROWEST_SHARE * root.width]
    if not boxes:
        return
    changes = [profiles.change(frame.own) for _, frame, *_ in boxes]
    # A profile in which little changed must look pale.
    strongest = max(*map(abs, changes), root.width / (100 if profiles.is_exact else 10))
    rows = [
        (left, left + frame.width, depth, change / strongest)
        for (_, frame, left, depth), change in zip(boxes, changes, strict=True)
    ]
    what = "Instructions" if profiles.is_exact else "CPU time"
    title = f"{what} by function, {cell.new} against {cell.base}: {cell.label}"
    variables = chart_parts.titles(run, [run.cells[cell.id]], title, _METHOD, counts=True)
    variables |= {
        "unit": profiles.unit,
        "depth": 1 + max(depth for *_, depth in boxes),
        "labels": [
            _label(name, change, int(_LETTERS_ACROSS * frame.width / root.width) - 1)
            for (name, frame, *_), change in zip(boxes, changes, strict=True)
        ],
    }
    name = chart_parts.file_name("flame", f"{what}-{cell.new}-{cell.label}")
    yield Chart(
        name, "flame.gp", variables, [("left, right, depth, change", rows)], about=[cell.id]
    )


def charts(run: RunSamples, cell: CellResult) -> Iterator[Chart]:
    if any(row.changed or cell.profile_was_asked for row in cell.functions):
        side = run.header.side
        data = data_of(run, run.cells[cell.id], side(cell.new), side(cell.base))
        for profiles in data.profiles.values():
            yield from _chart(run, cell, profiles)
