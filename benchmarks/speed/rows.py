"""A row of the table, and the paired runs behind a ratio."""

import random
from dataclasses import dataclass

import numpy as np

from fabdiff.base.units import format_number
from fabdiff.stats.intervals import median_with_interval


@dataclass
class Row:
    what: str
    ours: str = ""
    theirs: str = ""
    result: str = ""
    target: str = ""
    met: str = ""

    def columns(self):
        return self.what, self.ours, self.theirs, self.result, self.target, self.met


def not_run(what, reason):
    return Row(what, result=f"not measured: {reason}")


def at_most(what, value, limit, unit="", **beside):
    result, target = (f"{format_number(x)}{unit}" for x in (value, limit))
    return Row(
        what, **beside, result=result, target=f"≤ {target}", met="yes" if value <= limit else "no"
    )


def alternate(ours, theirs, pairs):
    """Both columns of figures, from runs that took turns in random order."""
    figures = []
    for _ in range(pairs):
        pair = {run: run() for run in random.sample([ours, theirs], 2)}
        figures.append((pair[ours], pair[theirs]))
    return np.array(figures).T


def ratio(what, figures, unit, limit, *, at_least):
    """It is a tie if the 95% interval of the pairs' median ratio holds the limit."""
    ours, theirs = figures
    middle, low, high = median_with_interval(ours / theirs)
    is_met = middle >= limit if at_least else middle <= limit
    return Row(
        what,
        *(f"{format_number(float(np.median(one)))} {unit}" for one in figures),
        f"{middle:.2f}x ({low:.2f} to {high:.2f})",
        f"{'≥' if at_least else '≤'} {limit:g}x",
        "tie" if low < limit < high else "yes" if is_met else "no",
    )
