"""A survey of many versions as one table and one chart, in release order."""

import itertools
import math
from collections.abc import Iterator

import msgspec

from fabdiff.analysis.finding import OF_THE_PROVIDER, Finding, aspect_of
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.survey_result import ReleaseRow, SurveyResult
from fabdiff.base.units import format_number
from fabdiff.model.cells import Cell
from fabdiff.report import chart_parts
from fabdiff.report.document import Block, Paragraph, Table
from fabdiff.report.gnuplot import Chart
from fabdiff.report.layout import WIDTH
from fabdiff.stats.verdicts import Verdict

_MARKS = {Verdict.WORSE: "!", Verdict.FAILED: "!", Verdict.BETTER: "+"}
_LATENCY, _RATE = ("pingpong", "tagged-pingpong"), ("stream", "tagged")
# These describe a provider: each is a metric of its plainest cell of some workloads.
_PANELS = {
    "latency_p50_us": ("Latency", _LATENCY),
    "msgs_per_s": ("Message rate", _RATE),
    "rss_bytes": ("Resident memory", _LATENCY),
    "startup_ms": ("Start-up", _LATENCY),
}
_MOST_CHANGED_ROWS = 30
# A row's name needs about this much of a line, and a figure with its mark this much.
_ROOM_FOR_A_NAME, _ROOM_FOR_A_FIGURE = 30, 7


def _stands_for(row: ReleaseRow, finding: Finding) -> bool:
    """A provider's memory and start-up are proven in one cell, and others then only look alike."""
    is_wide = finding.aspect in OF_THE_PROVIDER and finding.aspect is aspect_of(row.metric)
    return is_wide and row.id in (*finding.proven, *finding.alike)


def _with_provider_steps(row: ReleaseRow, survey: SurveyResult) -> ReleaseRow:
    found = {(f.base, f.new): f.verdict for f in survey.findings if _stands_for(row, f)}
    pairs = zip(itertools.pairwise(survey.by_release), row.steps[1:], strict=True)
    return msgspec.structs.replace(row, steps=[None, *itertools.starmap(found.get, pairs)])


def _plain_rows(run: RunSamples, survey: SurveyResult) -> dict[tuple[str, str], ReleaseRow]:
    """Pick a row for each metric and provider. A survey lists its plainest cells first."""
    rows: dict[tuple[str, str], ReleaseRow] = {}
    for row in survey.releases:
        cell = run.cells[row.id]
        if row.metric in _PANELS and cell.workload.name in _PANELS[row.metric][1]:
            rows.setdefault((row.metric, _provider(cell)), row)
    return {key: _with_provider_steps(row, survey) for key, row in rows.items()}


def _provider(cell: Cell) -> str:
    return f"{cell.values['provider']} {cell.values['endpoint']}"


def _figure(median: float | None, step: Verdict | None) -> str:
    return format_number(median) + (_MARKS.get(step, " ") if step else " ")


def table(run: RunSamples, survey: SurveyResult) -> list[Block]:
    plain = _plain_rows(run, survey)
    named = [
        (f"{name}, {p}", row) for name in _PANELS for (m, p), row in plain.items() if m == name
    ]
    unlisted = (
        f for f in survey.findings if not any(_stands_for(row, f) for row in plain.values())
    )
    leads = {(finding.lead, finding.metric) for finding in unlisted}
    leads -= {(row.id, row.metric) for row in plain.values()}
    others = [
        (f"{row.metric}, {row.label}", row)
        for row in survey.releases
        if (row.id, row.metric) in leads
    ]
    rows = [["", *(f"{label} " for label in survey.by_release)]]
    rows += [
        [name, *map(_figure, row.medians, row.steps)]
        for name, row in named + others[:_MOST_CHANGED_ROWS]
    ]
    legend = (
        "Medians. A provider's rows are those of its plainest ping-pong and stream. ! is proven "
        "worse than the release before, and + better; the JSON has every cell."
    )
    widest = max(_ROOM_FOR_A_FIGURE, *map(len, rows[0])) + 2
    count = math.ceil(len(survey.by_release) / max(1, (WIDTH - _ROOM_FOR_A_NAME) // widest))
    each = math.ceil(len(survey.by_release) / count)
    parts = ([[row[0], *row[n : n + each]] for row in rows] for n in range(1, len(rows[0]), each))
    tables = [Table(part, range(1, each + 1)) for part in parts]
    return [*tables, Paragraph(legend)] if rows[1:] else []


def chart(run: RunSamples, survey: SurveyResult) -> Iterator[Chart]:
    if not (plain := _plain_rows(run, survey)):
        return
    providers = list(dict.fromkeys(provider for _, provider in plain))
    metrics = [name for name in _PANELS if any(metric == name for metric, _ in plain)]

    def points(row: ReleaseRow | None) -> list[tuple[float, ...]]:
        steps = zip(row.medians, row.steps, strict=True) if row else [(None, None)]
        return [
            (number, median or math.nan, step in (Verdict.WORSE, Verdict.FAILED))
            for number, (median, step) in enumerate(steps, 1)
        ]

    blocks = [
        (f"{name}, {provider}: release, median, proven worse", points(plain.get((name, provider))))
        for name in metrics
        for provider in providers
    ]
    method = "Medians of the plainest cells. A ring is proven worse than the release before."
    cells = [run.cells[row.id] for row in plain.values()]
    variables = chart_parts.titles(run, cells, "Providers by release", method) | {
        "versions": providers,  # the legend
        "releases": [chart_parts.shortened(label, 20) for label in survey.by_release],
        "panels": [_PANELS[name][0] for name in metrics],
        "units": [
            f"{run.metrics[name].unit}; {run.metrics[name].direction} is better" for name in metrics
        ],
    }
    yield Chart("releases-by-provider", "releases.gp", variables, list(blocks))
