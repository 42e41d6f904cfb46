"""Lining up two versions' saved output, which nothing guarantees to be of the same test."""

from collections.abc import Sequence

from fabdiff.base.errors import UsageError
from fabdiff.base.text import listed
from fabdiff.model.outputs import context, naming
from fabdiff.model.outputs.meaning import unit_in
from fabdiff.model.outputs.reader import Output
from fabdiff.model.outputs.reading import Reading
from fabdiff.model.program_cells import row_label

_NAMING_A_TEST = (context.BENCHMARK, "name", "op", "operation")


def convert_units(base: Output, new: Output) -> None:
    """Let latency_ms stand against the base's latency_us."""
    known = {metric.name: metric for one in base.readings for metric in one.figures}
    by_stem = {
        (stem, unit.base): (metric, unit)
        for metric in known.values()
        for stem, unit in [unit_in(metric.name)]
        if unit
    }
    for reading in new.readings:
        for metric in [metric for metric in reading.figures if metric.name not in known]:
            stem, unit = unit_in(metric.name)
            if unit and (same := by_stem.get((stem, unit.base))):
                figure = reading.figures.pop(metric).times(unit.factor / same[1].factor)
                reading.figures.setdefault(same[0], figure)


def require_same_tests(base: Sequence[Reading], new: Sequence[Reading]) -> None:
    """Refuse two versions' rows if they are of different tests, or share no figure."""
    rows = [{(r.test, r.size, m.name) for r in side for m in r.figures} for side in (base, new)]
    words = [
        dict.fromkeys(row_label(r.test, r.size) or m.name for r in side for m in r.figures)
        for side in (base, new)
    ]
    if words[0].keys() == words[1].keys():
        words = [dict.fromkeys(m.name for r in side for m in r.figures) for side in (base, new)]
    is_mismatch = bool(rows[1]) and not rows[0] & rows[1]
    values = naming.values_of(base), naming.values_of(new)
    for key in (key for key in _NAMING_A_TEST if values[0].get(key) and values[1].get(key)):
        if not values[0][key] & values[1][key]:
            is_mismatch, words = True, [dict.fromkeys(sorted(side[key])) for side in values]
    if is_mismatch:
        of_base, of_new = (listed(list(side), 4, "; ") for side in words)
        raise UsageError(
            f"the two versions' files have no row in common. --base has {of_base}, and --new has "
            f"{of_new}. Compare output of the same test."
        )


def drop_lone_title(base: Output, new: Output) -> None:
    """A paste of one test may have lost its title on one side."""
    titles = [{one.test for one in side.readings if one.figures} for side in (base, new)]
    if {None} in titles and all(len(of_side) == 1 for of_side in titles):
        for reading in (*base.readings, *new.readings):
            reading.test = None


def differing_settings(base: Output, new: Output) -> tuple[str, ...]:
    """Name the fields and options that have one value in each version's files, and not the same."""
    old, later = (naming.values_of(r for r in side.readings if r.figures) for side in (base, new))
    fixed = (name for name in old.keys() & later.keys() if len(old[name]) == len(later[name]) == 1)
    names = {name for name in fixed if old[name] != later[name]} - {context.CAPTION, context.RANK}
    return tuple(sorted(name for name in names if not name.startswith(context.ABOVE)))
