"""The files that a night leaves for people and CI systems."""

import itertools
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from fabdiff.base.paths import write_atomically
from fabdiff.base.text import printable
from fabdiff.commands.bisect.charts import charts as bisect_charts
from fabdiff.commands.bisect.stored import Bisect, BisectedComparison
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.history.stored import History
from fabdiff.commands.nightly import document as nightly
from fabdiff.commands.nightly import site
from fabdiff.commands.nightly.result import NightResult, UnfinishedNight
from fabdiff.report import formats, gnuplot, html, junit, mail, markdown
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.report.request import Reportable, Request

_LATEST, _UNFINISHED = "latest", "unfinished"


def _in_each_format(document: Document, charts: Iterable[Chart]) -> Iterator[tuple[str, str]]:
    yield "night.md", markdown.render(document)
    yield "night.html", html.render(document, charts, Request())
    yield "junit.xml", junit.render(document)


def _of_night(result: NightResult, comparisons: dict[str, Comparison]) -> Iterator[tuple[str, str]]:
    baseline, previous = comparisons["baseline"], comparisons.get("previous")
    document = nightly.document(
        result, baseline.document(), previous.document() if previous else None
    )
    charts = itertools.chain(
        bisect_charts(result.bisect) if result.bisect else (), baseline.charts()
    )
    yield "night.txt", printable(nightly.render(result))
    yield "night.json", formats.to_json(result)
    yield from _in_each_format(document, charts)
    yield "baseline.csv", baseline.csv()


def _publish(reports: Path, files: dict[str, bytes]) -> None:
    reports.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(reports / name, content)
    (latest := reports.with_name(_LATEST)).unlink(missing_ok=True)
    latest.symlink_to(reports.name)


def has_reports(directory: Path) -> bool:
    return (directory / "reports").is_dir()


def write_unfinished(directory: Path, failure: str) -> None:
    """Stand in for tonight's reports, so that last night's are never published as the latest."""
    # Unlink first, since on a full disk nothing more can be done.
    (directory / "reports" / _LATEST).unlink(missing_ok=True)
    site.mark_unfinished(directory, failure)
    document = nightly.unfinished_document(failure)
    files = {
        "night.txt": f"{document.finding}\n{printable(failure)}\n",
        "night.json": formats.to_json(UnfinishedNight(failure=printable(failure))),
        **dict(_in_each_format(document, ())),
    }
    _publish(directory / "reports" / _UNFINISHED, {n: text.encode() for n, text in files.items()})


def write_reports(directory: Path, result: NightResult, comparisons: dict[str, Comparison]) -> None:
    past = History(directory)
    for stale in directory.glob("charts/history-*"):
        stale.unlink()
    gnuplot.draw_all(past.charts(), directory / "charts")
    files = {name: text.encode() for name, text in _of_night(result, comparisons)}
    files["history.txt"] = printable(past.text()).encode()
    if result.new:
        news: Reportable = comparisons[result.new[0].against]
        if result.bisect:
            bisect = Bisect(directory / "bisects" / result.night)
            news = BisectedComparison(comparisons[result.new[0].against], bisect)
        files["regression.eml"] = mail.render(news, Request())
    _publish(directory / "reports" / result.night, files)
    site.write_site(directory, result, past)
    shutil.rmtree(directory / "reports" / _UNFINISHED, ignore_errors=True)
