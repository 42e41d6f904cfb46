"""Gates for other tools: as a tidy CSV over many runs, and in Bencher's JSON for the last."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Protocol, runtime_checkable

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.base.text import qualified
from fabdiff.model.privacy import HostName, Identity, Name, Public
from fabdiff.model.summary import Judged, Summary
from fabdiff.report.csv import write_rows

_BENCHERS_LONGEST_NAME = 64  # of a measure


@runtime_checkable
class HasSummaries(Protocol):
    def summaries(self) -> Iterable[tuple[str, Summary]]:
        """List each run's name and summary in order of time, once for each judged version."""


class Point(msgspec.Struct, kw_only=True):
    """One gate of one cell in one run. These fields are the columns of `--format series`."""

    date: Public
    run: Name
    commit: Public | None
    version: Identity
    baseline: Identity
    host: HostName | None
    cell: Public
    label: Public
    metric: Public
    unit: Public
    base: float
    new: float
    ratio: float | None
    low: float | None  # the interval of the ratio
    high: float | None
    pairs: int | None
    verdict: Public | None
    emulated: bool
    modelled: bool


def points_of(run: str, summary: Summary, only_cell: str | None = None) -> Iterator[Point]:
    metrics = {metric.name: metric for metric in summary.metrics}
    for cell_id in [only_cell] if only_cell is not None else summary.cells:
        for name, stored in summary.cells.get(cell_id, {}).items():
            # A summary of format 1 kept no interval and no verdict.
            gate = stored.judged or Judged(
                "", stored.base, stored.base * stored.ratio, stored.ratio, None, None, 0
            )
            yield Point(
                date=summary.created,
                run=run,
                commit=summary.commit,
                version=summary.version,
                baseline=summary.baseline,
                host=summary.machine.get("nodes"),
                cell=cell_id,
                label=summary.labels.get(cell_id, cell_id),
                metric=name,
                unit=metrics[name].unit,
                base=gate.base,
                new=gate.new,
                ratio=gate.ratio,
                low=gate.low,
                high=gate.high,
                pairs=gate.pairs or None,
                verdict=gate.standing or None,
                emulated=summary.emulated and not metrics[name].is_count,
                modelled=metrics[name].modelled,
            )


def _summaries(stored: object) -> Iterable[tuple[str, Summary]]:
    if not isinstance(stored, HasSummaries):
        raise UsageError("series and bencher are for comparisons and nights. Use --format csv.")
    return stored.summaries()


def render_series(stored: object) -> str:
    points = (point for run, summary in _summaries(stored) for point in points_of(run, summary))
    return write_rows(
        itertools.chain([Point.__struct_fields__], map(msgspec.structs.astuple, points))
    )


def _measures(point: Point) -> Iterator[tuple[str, dict[str, float]]]:
    """Give a gate's figure and its ratio. Bencher keeps only a value and two bounds of each."""
    for suffix, value, scale in (("", point.new, point.base), (" ratio", point.ratio, 1)):
        name = qualified(point.metric + suffix, modelled=point.modelled, emulated=point.emulated)
        if len(name) > _BENCHERS_LONGEST_NAME:
            raise UsageError(f'"{name}" is too long a name for Bencher. Shorten it in --metric.')
        if value is not None:
            ends = {"lower_value": point.low, "upper_value": point.high}
            bounds = {key: end * scale for key, end in ends.items() if end is not None}
            yield name, {"value": value, **bounds}


def as_bencher(stored: object) -> dict[str, dict[str, dict[str, float]]]:
    """Give the last run in the Bencher Metric Format."""
    last: list[tuple[str, Summary]] = []
    for _, of_run in itertools.groupby(_summaries(stored), lambda named: named[0]):
        last = list(of_run)
    benchmarks: dict[str, dict[str, dict[str, float]]] = {}
    for run, summary in last:
        for point in points_of(run, summary):
            name = f"{point.label}, on {point.version}" if last[1:] else point.label
            benchmarks.setdefault(name, {}).update(_measures(point))
    if not benchmarks:
        raise UsageError("the last run measured no gate, so Bencher would get nothing. Resume it.")
    return benchmarks
