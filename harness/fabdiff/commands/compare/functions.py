"""A cell's functions as tables, in any format."""

import itertools
from collections.abc import Iterator, Sequence

from fabdiff.analysis.result import FunctionCost
from fabdiff.base.text import listed, with_aside
from fabdiff.base.units import format_count
from fabdiff.report.document import Block, Paragraph, Table
from fabdiff.stats.verdicts import Verdict

_MOST_IN_BRIEF = 5
_MOST_INCLUDED = 2


def _title(row: FunctionCost) -> str:
    is_foreign = row.object != "libfabric.so" and row.object not in row.name
    place = f"{row.file}:{row.line}" if row.file else row.object if is_foreign else None
    return with_aside(row.name, place)


def _remark(row: FunctionCost, *, with_callees: bool) -> str:
    parts = [f"{format_count(change, '+')} in {name}" for name, change in row.callees.items()]
    parts = parts if with_callees else []
    if row.includes:
        parts.append(f"with {listed(row.includes, _MOST_INCLUDED)}")
    return "; ".join(parts)


def _table(rows: Sequence[FunctionCost], names: tuple[str, str], *, with_callees: bool) -> Table:
    profiler = "perf" if rows[0].unit.startswith("ns") else "callgrind"
    table = [[f"{rows[0].unit}, by {profiler}", *names, "change", "of which"]]
    table += [
        [
            _title(row),
            *map(format_count, (row.base, row.new)),
            format_count(row.new - row.base, "+"),
            _remark(row, with_callees=with_callees),
        ]
        for row in rows
    ]
    has_remarks = any(line[-1] for line in table[1:])
    return Table([line if has_remarks else line[:-1] for line in table], (1, 2, 3))


def _by_profiler(rows: Sequence[FunctionCost]) -> Iterator[list[FunctionCost]]:
    return (list(group) for _, group in itertools.groupby(rows, lambda row: row.unit))


def in_brief(
    rows: Sequence[FunctionCost],
    names: tuple[str, str],
    verdict: Verdict | None = None,
    *,
    was_asked: bool = False,
) -> Iterator[Block]:
    """Tabulate the functions that changed most. With --profile, or else the dearest."""
    for group in _by_profiler(rows):
        dearest = sorted(group, key=lambda row: -row.new) if was_asked else []
        changed = [row for row in group if row.changed]
        rise = sum(row.new - row.base for row in changed)
        if dearest and not changed:
            yield Paragraph("No function's change stands out from the noise. These cost most:")
        elif rise and verdict is (Verdict.BETTER if rise > 0 else Verdict.WORSE):
            yield Paragraph("Taken together, these functions went against the verdict:")
        if shown := (changed or dearest)[:_MOST_IN_BRIEF]:
            yield _table(shown, names, with_callees=False)


def whole(rows: Sequence[FunctionCost], names: tuple[str, str]) -> list[Block]:
    return [_table(group, names, with_callees=True) for group in _by_profiler(rows)]
