"""What all charts share: names, captions, and rows of medians."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fabdiff.analysis.samples import RunSamples
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host
from fabdiff.report.gnuplot import Block, Chart, Variable
from fabdiff.report.sections import LAB, by_release
from fabdiff.stats.betting import Floats
from fabdiff.stats.intervals import median_with_interval

INTERVALS = "Medians with 95% intervals (the range, under 6 starts)."
BARS = f"{INTERVALS[:-1]}, cut at three times the longest bar."
EMULATED = " (emulated times)"
Rows = list[Sequence[float]]
# gnuplot needs a row in every block.
NO_ROWS: Rows = [[math.nan] * 5]
_MOST_DOTS = 2000


def file_name(kind: str, label: str) -> str:
    return f"{kind}-{re.sub(r'[^a-z0-9]+', '-', label.lower().replace(' ', ''))}"[:150]


def with_distinct_names(charts: Iterable[Chart]) -> Iterator[Chart]:
    seen: Counter[str] = Counter()
    for chart in charts:
        seen[chart.name] += 1
        count = seen[chart.name]
        yield chart if count == 1 else dataclasses.replace(chart, name=f"{chart.name}_{count}")


def shortened(text: str, most: int = 44) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 2]}...{text[1 - most // 2 :]}"


def caption(
    hosts: Iterable[Host], providers: Iterable[object], method: str, *, emulated: bool = False
) -> str:
    described = (f"{LAB if emulated else h.name} ({h.cpu or 'unknown CPU'})" for h in hosts)
    machines = " and ".join(dict.fromkeys(described))
    named = ", ".join(map(str, dict.fromkeys(filter(None, providers))))
    return f"On {machines}{named and '; provider '}{named}. {method}"


def version_names(run: RunSamples) -> list[str]:
    names = []
    for side in by_release(run.header):
        release = run.header.versions[side.client].version.release
        plain = release in side.label or run.header.is_imported or side.client != side.server
        names.append(shortened(side.label if plain else f"{side.label} ({release})"))
    return names


def titles(
    run: RunSamples, cells: Iterable[Cell], title: str, method: str, *, counts: bool = False
) -> dict[str, Variable]:
    """Make a chart's titles. Emulation leaves `counts` valid, so only their caption says so."""
    emulated = EMULATED if run.header.emulated else ""
    counts |= not run.header.is_timed
    method += " Emulation leaves counts valid." if emulated and counts else ""
    providers = (cell.values.get("provider") for cell in cells)
    return {
        "heading": title if counts else title + emulated,
        "caption": caption(run.header.hosts, providers, method, emulated=run.header.emulated),
        "versions": version_names(run),
    }


def by_version(run: RunSamples, cell: Cell, name: str, scale: int = 1) -> Rows:
    """Return each version's median and interval, as rows for plots/bars.gp."""
    rows: Rows = []
    for number, side in enumerate(by_release(run.header), 1):
        samples = run.of(cell.id, side.label)
        if len(values := samples.values(name)):
            median, low, high = median_with_interval(scale * values)
            rows.append((number, median, low, high, median))
    return rows


def dots(starts: Sequence[Floats]) -> Block:
    """Return rows for plots/starts.gp. Many starts are thinned evenly, except at the extremes."""
    rows: Rows = []
    for number, values in enumerate(starts, 1):
        if len(values) > _MOST_DOTS:
            ranked, end = np.sort(values), _MOST_DOTS // 4
            middle = ranked[end : -end : len(ranked) // (2 * end) + 1]
            values = np.concatenate((ranked[:end], middle, ranked[-end:]))
        shifts = np.linspace(-0.3, 0.3, len(values)) if len(values) > 1 else np.zeros(len(values))
        rows += [(number, value, shift) for value, shift in zip(values, shifts, strict=True)]
    return "version, value, shift", rows
