"""The files that a night leaves for people and CI systems."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from fabdiff.nightly.result import NightResult
from fabdiff.report import csv, formats, gnuplot, html, junit, mail, markdown, nightly, stored
from fabdiff.report.charts.bisect import charts as bisect_charts
from fabdiff.report.request import Request


def _of_night(
    result: NightResult, comparisons: dict[str, stored.Comparison]
) -> Iterator[tuple[str, str]]:
    baseline, previous = comparisons["baseline"], comparisons.get("previous")
    document = nightly.document(
        result, baseline.document(), previous.document() if previous else None
    )
    charts = itertools.chain(
        bisect_charts(result.bisect) if result.bisect else (), baseline.charts()
    )
    yield "night.txt", formats.render(result)
    yield "night.json", formats.to_json(result)
    yield "night.md", markdown.render(document)
    yield "night.html", html.render(document, charts, Request())
    yield "junit.xml", junit.render(document)
    yield "baseline.csv", csv.render(baseline.result)


def write_reports(
    directory: Path, result: NightResult, comparisons: dict[str, stored.Comparison]
) -> None:
    (reports := directory / "reports" / result.night).mkdir(parents=True, exist_ok=True)
    past = stored.History(directory)
    gnuplot.draw_all(past.charts(), directory / "charts")
    (reports / "history.txt").write_text(formats.render(past.result), encoding="utf-8")
    for name, content in _of_night(result, comparisons):
        (reports / name).write_text(content, encoding="utf-8")
    if result.new:
        news = comparisons[result.new[0].against]
        if result.bisect:
            news.bisect = stored.Bisect(directory / "bisects" / result.night)
        (reports / "regression.eml").write_bytes(mail.render(news, Request()))
    (latest := reports.with_name("latest")).unlink(missing_ok=True)
    latest.symlink_to(reports.name)
