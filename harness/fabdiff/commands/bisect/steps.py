"""Turning a finished search into a bisect's result."""

import math

import numpy as np

from fabdiff.analysis.explain import explain
from fabdiff.analysis.gates import signed_logs
from fabdiff.analysis.judging import data_of, judge_run
from fabdiff.analysis.result import CellResult
from fabdiff.analysis.samples import RunSamples
from fabdiff.commands.bisect.candidates import Candidates
from fabdiff.commands.bisect.measuring import RealTrials, sample_of
from fabdiff.commands.bisect.result import Point, Revision, Size, StepResult
from fabdiff.commands.bisect.search import CONFIRM, Boundary, Search
from fabdiff.commands.bisect.signals import Rate, Sample
from fabdiff.stats.betting import noise
from fabdiff.stats.intervals import median_with_interval, rate_interval
from fabdiff.stats.verdicts import Verdict

_MOST_SUSPECTS = 100
# Noise below this level is only rounding, so the larger change is the better signal.
_LEAST_NOISE = 0.002


def size_of(
    trials: RealTrials, search: Search, run: RunSamples, cell: CellResult, verdict: Verdict
) -> Size:
    if isinstance(search.signal, Rate):
        base, new, pairs = None, None, len(sample := trials.sample(run))
        if pairs:
            base, new = (float(hits.mean()) for hits in search.signal.hits(sample))
        return Size(
            verdict=verdict, base=base, new=new, ratio=None, low=None, high=None, pairs=pairs
        )
    found = cell.metrics[trials.metric.name]
    figures = {
        name: getattr(found, name) for name in ("base", "new", "ratio", "low", "high", "pairs")
    }
    return Size(verdict=verdict, **figures)


def quietest_metric(run: RunSamples, cell: CellResult, chosen: str) -> str | None:
    """Name the metric whose change stands clearest of its noise, if far clearer than `chosen`."""

    def clarity(name: str) -> float:
        sample = sample_of(run, name)
        gains = signed_logs(run.metrics[name], sample.base, sample.new).gains
        return abs(float(np.median(gains))) / max(noise(gains), _LEAST_NOISE)

    changed = [name for name, metric in cell.metrics.items() if metric.looks_changed()]
    best = max(changed, key=clarity, default=None)
    return best if best and (chosen not in changed or clarity(best) > 2 * clarity(chosen)) else None


def _touched(candidates: Candidates, found: Boundary, cell: CellResult) -> list[str] | None:
    changed = (name for row in cell.functions if row.changed for name in (row.name, *row.includes))
    names = list(dict.fromkeys(changed))
    edited = candidates.touched(found.before, found.after) if names else None
    return None if edited is None else [name for name in names if name in edited]


def describe_step(trials: RealTrials, search: Search, found: Boundary) -> StepResult:
    candidates, run = trials.candidates, trials.runs[CONFIRM, found.before, found.after]
    suspects = [found.commit] if found.commit else candidates.suspects(found.before, found.after)
    (cell,), name = judge_run(run).cells, trials.metric.name
    moved = {} if isinstance(search.signal, Rate) else {name: cell.metrics[name]}
    return StepResult(
        culprit=Revision(found.commit, candidates.title(found.commit)) if found.commit else None,
        undone=found.commit == found.before,
        range=(found.before, found.after),
        suspects=[Revision(one, candidates.title(one)) for one in suspects[:_MOST_SUSPECTS]],
        suspect_count=len(suspects),
        confidence=found.confidence,
        change=size_of(trials, search, run, cell, found.verdict),
        why=explain(data_of(run, trials.cell, run.header.sides[1]), moved),
        run=trials.path_of((CONFIRM, found.before, found.after)).name,
        functions=cell.functions,
        touched=_touched(candidates, found, cell),
    )


def main_step(steps: list[StepResult], direction: Verdict) -> StepResult | None:
    def magnitude(step: StepResult) -> float:
        base, new = step.change.base or 0, step.change.new or 0
        ratio = step.change.ratio or (new / base if base else 0)
        return abs(math.log(ratio)) if ratio else math.inf

    return max(steps, key=lambda s: (s.change.verdict is direction, magnitude(s)), default=None)


def _figures(
    search: Search, sample: Sample, reference: float | None, resolution: float
) -> tuple[float, ...]:
    """Return the value of the sample's new side, and its interval."""
    if isinstance(search.signal, Rate):
        hits = int(search.signal.hits(sample)[1].sum())
        return hits / len(sample), *rate_interval(hits, len(sample))
    if reference is None or min(sample.base.min(), reference) < resolution:
        return median_with_interval(sample.new)
    return median_with_interval(reference * sample.new / sample.base)


def points(trials: RealTrials, search: Search) -> list[Point]:
    """List the measured revisions in history order, each scaled by its reference's value."""
    start, metric = trials.candidates.line.start, trials.metric
    figures: dict[str, tuple[float, ...]] = {}
    for revision, (_, purpose, base) in search.measured.items():
        run = trials.runs.get((purpose, base, revision))
        if run and len(sample := trials.sample(run)):
            figures.setdefault(
                base, _figures(search, Sample(sample.new, sample.base), None, metric.resolution)
            )
            figures[revision] = _figures(search, sample, figures[base][0], metric.resolution)
    places = {start: (-1,)} | {revision: entry[0] for revision, entry in search.measured.items()}
    return [
        Point(
            id=revision,
            value=figures[revision][0],
            low=figures[revision][1],
            high=figures[revision][2],
        )
        for revision in sorted(figures.keys() & places.keys(), key=places.__getitem__)
    ]
