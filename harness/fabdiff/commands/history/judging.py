"""Finding the changes in a timeline, and what caused each.

The baseline is the same library every night, so when its own figure moves, the machine did. The
ratio is between two libraries measured side by side, so when that moves, libfabric did.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fabdiff.base.text import plural
from fabdiff.base.units import format_exact_time
from fabdiff.commands.history.losses import losses, unsettled
from fabdiff.commands.history.result import Effect, Event, HistoryResult, Mark, MethodChange
from fabdiff.commands.history.timeline import BASE, MARGIN, RATIO, RAW_VALUE, RUN, WINDOW, Timeline
from fabdiff.model.cells import workload_in
from fabdiff.model.summary import WORKLOAD_FACT
from fabdiff.stats.betting import Floats
from fabdiff.stats.changes import exact_shifts, fewest_points, find_shifts, nightly_noise
from fabdiff.stats.verdicts import RUN_ALPHA, Verdict

# The floor is compared over this many runs on either side of a change.
_AROUND = 5
# Noise can place one step this many runs apart in different cells.
_SLACK = 2

_Changes = dict[str, tuple[str | None, str | None]]


@dataclass(frozen=True)
class _Sighting:
    column: int
    before: int  # the last run without the change
    first: int
    last: int
    effect: Effect
    windows: tuple[float, float]  # the cell's window in seconds, before and after

    @property
    def kind(self) -> str:
        return "step" if self.first == self.last else "drift"


def _raw_ratio(era: Floats, before: int, last: int) -> float | None:
    ends = (
        era[max(0, before + 1 - _AROUND) : before + 1, RAW_VALUE],
        era[last : last + _AROUND, RAW_VALUE],
    )
    earlier, later = (values[~np.isnan(values)] for values in ends)
    return float(np.median(later) / np.median(earlier)) if len(earlier) and len(later) else None


def _sightings(
    timeline: Timeline, name: str, eras: list[tuple[str, Floats]], column: int, alpha: float
) -> Iterator[_Sighting]:
    """Search one metric in every cell. A series counts as at least as noisy as the median one."""
    noises = [0] if timeline.exact else [nightly_noise(np.log(era[:, column])) for _, era in eras]
    typical = float(np.median(noises))
    more_is_better = timeline.metrics[name].more_is_better
    for cell_id, era in eras:
        label, runs = timeline.labels[cell_id], era[:, RUN].astype(int).tolist()
        logs, margin = np.log(era[:, column]), math.log1p(era[-1, MARGIN])
        for shift in (
            exact_shifts(logs, margin)
            if timeline.exact
            else find_shifts(logs, margin, alpha, typical)
        ):
            verdict = Verdict.BETTER if (shift.size > 0) == more_is_better else Verdict.WORSE
            before = shift.first - (shift.first == shift.last)
            effect = Effect(
                label,
                name,
                math.exp(shift.size),
                verdict,
                _raw_ratio(era, before, shift.last),
                cell_id,
            )
            windows = era[before, WINDOW], era[shift.last, WINDOW]
            yield _Sighting(
                column, runs[before], runs[shift.first], runs[shift.last], effect, windows
            )


def _eras(timeline: Timeline, name: str, era_of: NDArray[np.intp]) -> Iterator[tuple[str, Floats]]:
    """Yield each cell's runs of this gate on each baseline that has enough runs."""
    for cell_id, tracks in timeline.tracks.items():
        if name in tracks:
            eras = era_of[tracks[name][:, RUN].astype(int)]
            for era in np.flatnonzero(np.bincount(eras) >= fewest_points(exact=timeline.exact)):
                yield cell_id, tracks[name][eras == era]


def _belong_together(timeline: Timeline, lead: _Sighting, other: _Sighting) -> bool:
    slack = _SLACK if lead.kind == "step" and not timeline.exact else 0
    return (
        (lead.column, lead.kind) == (other.column, other.kind)
        and lead.first <= other.last + slack
        and other.first <= lead.last + slack
        and bool(_edit(timeline, lead, lead)) == bool(_edit(timeline, lead, other))
    )


def _grouped(timeline: Timeline, sightings: list[_Sighting]) -> Iterator[list[_Sighting]]:
    """Group the sightings of one change, led by one at the place where most cells saw it."""
    votes = Counter((one.column, one.first, one.last) for one in sightings)
    left = sorted(sightings, key=lambda one: -votes[one.column, one.first, one.last])
    while left:
        group: dict[tuple[str, str], _Sighting] = {}
        rest = []
        for one in left:
            key = one.effect.id, one.effect.metric
            if key not in group and _belong_together(timeline, left[0], one):
                group[key] = one
            else:
                rest.append(one)
        left = rest
        yield list(group.values())


def _between(before: dict[str, str], after: dict[str, str]) -> _Changes:
    return {
        k: (before.get(k), after.get(k)) for k in before | after if before.get(k) != after.get(k)
    }


def _differences(facts: list[dict[str, str]], lead: _Sighting) -> _Changes:
    return _between(facts[lead.before], facts[lead.last])


def _edit(timeline: Timeline, lead: _Sighting, sighting: _Sighting) -> _Changes:
    """Give the edit to a cell's workload across `lead`, unless all cells' code changed there."""
    before, after = timeline.methods[lead.before], timeline.methods[lead.last]
    fact = WORKLOAD_FACT + workload_in(sighting.effect.id)
    old, new = before.get(fact), after.get(fact)
    is_shared = before.get("benchmark") != after.get("benchmark")
    return {fact: (old, new)} if old and new and old != new and not is_shared else {}


def _changes_of_method(timeline: Timeline, group: list[_Sighting]) -> _Changes:
    """List changes of method. Format 1 recorded none, so against it only the benchmark counts."""
    lead = group[0]
    changed = {
        fact: values
        for fact, values in _differences(timeline.methods, lead).items()
        if (all(values) or fact == "benchmark") and not fact.startswith(WORKLOAD_FACT)
    }
    for sighting in group:
        changed |= _edit(timeline, lead, sighting)
    before, after = lead.windows
    if abs(after - before) > 0:
        changed["window"] = format_exact_time(before), format_exact_time(after)
    return changed


def _event(timeline: Timeline, group: list[_Sighting]) -> Event:
    lead = group[0]
    of_machine, of_method = (
        _differences(timeline.machines, lead),
        _changes_of_method(timeline, group),
    )
    changed = of_machine | of_method
    versions = timeline.nights[lead.before].version, timeline.nights[lead.last].version
    # Another machine or method can also treat two unchanged libraries differently from before.
    is_libfabric = lead.column == RATIO and (versions[0] != versions[1] or not changed)
    if is_libfabric and versions[0] != versions[1]:
        changed = {"libfabric": versions} | changed
    cause = "libfabric" if is_libfabric else "machine"
    # Turns move ratios as well as figures, so nothing else can be blamed across that change.
    if "turns" in of_method or (of_method and not of_machine and not is_libfabric):
        cause = "method"
    return Event(
        kind=lead.kind,
        cause=cause,
        first=timeline.nights[lead.first].run,
        last=timeline.nights[lead.last].run,
        changed=changed,
        effects=sorted((one.effect for one in group), key=lambda e: -abs(math.log(e.ratio))),
    )


def _method_changes(timeline: Timeline) -> Iterator[MethodChange]:
    """List the runs that began or stopped taking turns, whether or not a figure moved."""
    ways = itertools.pairwise(method.get("turns") for method in timeline.methods)
    for night, (before, after) in zip(timeline.nights[1:], ways, strict=True):
        if before and after and before != after:
            yield MethodChange(night.run, {"turns": (before, after)})


def _marks(timeline: Timeline) -> Iterator[Mark]:
    """Slurm gives other nodes all the time, so their names count only where they seldom change."""
    nights, machines = timeline.nights, timeline.machines
    moves = sum(a.get("nodes") != b.get("nodes") for a, b in itertools.pairwise(machines))
    ignored = {"nodes"} if moves > max(2, len(nights) / 10) else set()
    for index, night in enumerate(nights[1:], 1):
        if (before := nights[index - 1].baseline) != night.baseline:
            yield Mark(night.run, "baseline", {"baseline": (before, night.baseline)})
        changed = _between(machines[index - 1], machines[index])
        if changed := {name: facts for name, facts in changed.items() if name not in ignored}:
            yield Mark(night.run, "machine", changed)


def judge_history(timeline: Timeline) -> HistoryResult:
    baselines, era_of = np.unique(
        [night.baseline for night in timeline.nights], return_inverse=True
    )
    alpha = RUN_ALPHA / max(1, 2 * sum(map(len, timeline.tracks.values())))
    sightings: list[_Sighting] = []
    for name in sorted({name for tracks in timeline.tracks.values() for name in tracks}):
        eras = list(_eras(timeline, name, era_of))
        for column in (BASE, RATIO) if eras else ():
            sightings += _sightings(timeline, name, eras, column, alpha)
    groups = _grouped(timeline, sightings)
    notes = list(timeline.notes)
    if len(baselines) > 1:
        notes.append(
            f"The runs have {len(baselines)} baselines, and are compared only within each."
        )
    if np.bincount(era_of).max() < (fewest := fewest_points(exact=timeline.exact)):
        notes.append(f"Finding a change takes {fewest} runs on one baseline.")
    if timeline.others:
        kind, fix = ("timed", "without") if timeline.exact else ("exact", "with")
        notes.append(f"Left out {plural(timeline.others, f'{kind} run')}; see those {fix} --exact.")
    worse = losses(timeline)
    return HistoryResult(
        emulated=timeline.emulated,
        exact=timeline.exact,
        runs=timeline.nights,
        cells=len(timeline.tracks),
        events=[_event(timeline, g) for g in sorted(groups, key=lambda g: g[0].first)],
        method_changes=list(_method_changes(timeline)),
        notes=notes,
        worse=worse,
        unsettled=unsettled(timeline, worse),
        marks=list(_marks(timeline)),
    )
