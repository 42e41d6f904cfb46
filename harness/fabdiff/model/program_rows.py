"""Making a trial's rows of what a program printed."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fabdiff.model.catalogue import Layout
from fabdiff.model.outputs import naming
from fabdiff.model.outputs.reading import Figure, Reading
from fabdiff.model.program import MOST_METRICS
from fabdiff.model.trial import Row

MOST_ROWS = 1000
_NEGLIGIBLE_ROUNDING = 1e-4


def named(readings: Sequence[Reading], keys: Sequence[str]) -> list[Reading]:
    """Give the readings that make a row, each with its whole name as its test."""
    kept = [one for one in readings if one.figures or one.is_wrong]
    names = naming.names_of(kept, keys)
    return [
        replace(
            one, test=name, figures={m: f for m, f in one.figures.items() if m.name not in keys}
        )
        for one, name in zip(kept, names, strict=True)
    ]


def named_as_planned(readings: Sequence[Reading], layout: Layout) -> list[Reading]:
    """Name a later start's rows. One that the first starts lacked must not merge with another."""
    keys: Sequence[str] = layout.keys
    if not layout.repeats_rows:
        keys = naming.telling_fields([[one for one in readings if one.figures]], keys)
    return named(readings, keys)


def change_of_unit(readings: Iterable[Reading], layout: Layout) -> str | None:
    """Describe a figure that has a unit which does not convert to that of the first starts."""
    units = dict(layout.units)
    for metric in {metric for one in readings for metric in one.figures}:
        if units.get(metric.name, metric.unit) != metric.unit:
            return f'{metric.name} in "{metric.unit}", and at first in "{units[metric.name]}"'
    return None


def _row(readings: Sequence[Reading]) -> Row:
    found: dict[str, list[Figure]] = defaultdict(list)
    for reading in readings:
        for metric, figure in reading.figures.items():
            found[metric.name].append(figure)
    first, is_wrong = readings[0], any(one.is_wrong for one in readings)
    row = Row(test=first.test, size=first.size, figures={}, rounding={}, is_wrong=is_wrong)
    for name, figures in list(found.items())[: 2 * MOST_METRICS]:
        row.figures[name], rounding = map(statistics.median, zip(*figures, strict=True))
        if rounding > _NEGLIGIBLE_ROUNDING * row.figures[name]:
            row.rounding[name] = float(f"{rounding:.3g}")
    return row


def as_rows(readings: Iterable[Reading]) -> Iterator[Row]:
    """Make rows of named readings. One that was printed several times has its medians."""
    by_row = defaultdict(list)
    for reading in readings:
        by_row[reading.test, reading.size].append(reading)
    return map(_row, by_row.values())
