"""The static site in `site/`: the state today, each cell's trend, and each night's report."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

from fabdiff.base.errors import ExitCode
from fabdiff.base.paths import write_atomically
from fabdiff.base.text import printable
from fabdiff.commands.history import document as history
from fabdiff.commands.history import figures
from fabdiff.commands.history.stored import History
from fabdiff.commands.history.timeline import Timeline
from fabdiff.commands.nightly import document as nightly
from fabdiff.commands.nightly.result import NightResult
from fabdiff.commands.nightly.state import night_order
from fabdiff.report import html
from fabdiff.report.gnuplot import MAX_CHARTS
from fabdiff.report.request import ANONYMIZED
from fabdiff.store.archive import NOTICE_FILE

FOLDER = "site"
_TABULATED_RUNS, _TRENDS_IN_FRONT = 30, 2
_NIGHT = re.compile(r"\d{4}-\d\d-\d\d(\.\d+)?")
_BANNER = re.compile(r'(?s)<div id="unfinished".*?</div>')
_COLOURS = {ExitCode.OK: "same", ExitCode.REGRESSION: "worse", ExitCode.FAILED: "failed"}


@dataclass(frozen=True)
class _CellRow:
    label: str
    page: str | None  # null for a cell that no night has measured
    standing: str
    colour: str
    change: str


def _write(path: Path, template: str, **values: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    page = html.template(f"site/{template}").render(**values)
    write_atomically(path, page.encode(), durable=False)


def is_anonymized(directory: Path) -> bool:
    return (directory / FOLDER / NOTICE_FILE).exists()


def choose_privacy(directory: Path, *, anonymize: bool) -> None:
    """Take down the pages and charts that were made under the other choice.

    The next finished night writes them again from the runs and reports, which stay as they are.
    """
    if anonymize == is_anonymized(directory):
        return
    folder = directory / FOLDER
    pages = ("index.html", "nights/*.html", "cells/*.html")
    stale = [*directory.glob("charts/history-*"), *(p for g in pages for p in folder.glob(g))]
    for path in stale:
        path.unlink()
    if anonymize:
        folder.mkdir(exist_ok=True)
        write_atomically(folder / NOTICE_FILE, f"{ANONYMIZED}\n".encode())
    else:
        (folder / NOTICE_FILE).unlink()
    if stale:
        _write(folder / "index.html", "waiting.html", title="No night to show yet")


def _must_withhold(directory: Path, night: str) -> bool:
    return is_anonymized(directory) and not (directory / "reports" / night / NOTICE_FILE).exists()


def _news_of(directory: Path, night: str) -> str:
    """Give the words after a night's name in its first line, which are only counts of cells."""
    return _text_of(directory, night).partition("\n")[0].partition(": ")[2]


def _text_of(directory: Path, night: str) -> str:
    return (directory / "reports" / night / "night.txt").read_text("utf-8", "replace")


def _write_night(directory: Path, night: str) -> None:
    report, page = directory / "reports" / night / "night.html", f"{FOLDER}/nights/{night}.html"
    if _must_withhold(directory, night):
        _write(directory / page, "withheld.html", title=night, news=_news_of(directory, night))
    elif report.is_file():
        back = b'<body>\n<nav><a href="../index.html">All nights</a></nav>'
        (directory / page).parent.mkdir(parents=True, exist_ok=True)
        content = report.read_bytes().replace(b"<body>", back, 1)
        write_atomically(directory / page, content, durable=False)
    else:
        _write(directory / page, "pruned.html", title=night, text=_text_of(directory, night))


def shorten_night(directory: Path, night: str) -> int:
    """Put a pruned night's text in place of its page, and return the bytes that this frees."""
    page = directory / FOLDER / "nights" / f"{night}.html"
    if not (page.is_file() and (directory / "reports" / night / "night.txt").is_file()):
        return 0
    before = page.stat().st_size
    _write_night(directory, night)
    return before - page.stat().st_size


def _nights(directory: Path, tonight: str) -> Iterator[tuple[str, str, bool]]:
    """Write the pages that are missing. Give each night, its news and whether it had an alarm."""
    names = {path.parent.name for path in directory.glob("reports/*/night.txt")}
    for night in sorted(filter(_NIGHT.fullmatch, names), key=night_order, reverse=True):
        has_page = (directory / FOLDER / "nights" / f"{night}.html").exists()
        # An older fabdiff may have published a night since the site became anonymized.
        if night == tonight or not has_page or _must_withhold(directory, night):
            _write_night(directory, night)
        has_alarm = (directory / "reports" / night / "regression.eml").exists()
        yield night, _news_of(directory, night), has_alarm


def _write_cells(directory: Path, past: History, timeline: Timeline) -> dict[str, str]:
    """Write a page for each cell, and return their names by the cells' ids."""
    folder, pages = directory / FOLDER / "cells", {}
    for number, chart in enumerate(past.charts()):
        cell_id, drawn = chart.about[0], directory / "charts" / f"{chart.name}.svg"
        pages[cell_id] = page = f"{chart.name.removeprefix('history-')}.html"
        losses = [loss for loss in past.result.worse if loss.id == cell_id]
        points = figures.of_cell(timeline, cell_id, _TABULATED_RUNS)
        _write(
            folder / page,
            "cell.html",
            title=timeline.labels[cell_id],
            losses=list(history.loss_blocks(past.result, losses)),
            chart=number < MAX_CHARTS and drawn.is_file() and html.as_uri(drawn.read_bytes()),
            tables=figures.tables(sorted(points, key=lambda point: point.date, reverse=True)),
            runs=_TABULATED_RUNS,
        )
    for stale in {path.name for path in folder.glob("*.html")} - {*pages.values()}:
        (folder / stale).unlink()
    return pages


def _trends(directory: Path, past: History, pages: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Give the first charts, which are of the cells that changed, each with its cell's page."""
    for chart in itertools.islice(past.charts(), _TRENDS_IN_FRONT):
        if (drawn := directory / "charts" / f"{chart.name}.svg").is_file():
            yield pages[chart.about[0]], html.as_uri(drawn.read_bytes())


def _cell_rows(result: NightResult, past: History, pages: dict[str, str]) -> Iterator[_CellRow]:
    cells = sorted(result.baseline.cells, key=lambda cell: cell.rank())
    for cell in cells:
        colour = cell.standing.verdict
        yield _CellRow(cell.label, pages.get(cell.id), cell.standing, colour, nightly.change(cell))
    labels = past.timeline.labels if past.timeline else {}
    for key in itertools.filterfalse({cell.id for cell in cells}.__contains__, pages):
        yield _CellRow(labels[key], pages[key], "not in this night", "unsupported", "")


def write_site(directory: Path, result: NightResult, past: History) -> None:
    pages = _write_cells(directory, past, past.timeline) if past.timeline else {}
    _write(
        directory / FOLDER / "index.html",
        "index.html",
        title=nightly.news(result),
        colour=_COLOURS.get(result.exit_code(), "inconclusive"),
        night=result.night,
        last=past.result.runs[-1],
        emulated=result.baseline.emulated,
        sections=[*nightly.sections(result), *history.sections(past.result)],
        trends=list(_trends(directory, past, pages)),
        cells=list(_cell_rows(result, past, pages)),
        nights=list(_nights(directory, result.night)),
        privacy=ANONYMIZED if is_anonymized(directory) else None,
    )
    # GitHub Pages would otherwise pass the files through Jekyll.
    (directory / FOLDER / ".nojekyll").touch()


def mark_unfinished(directory: Path, failure: str) -> None:
    """Say on the front page that what it shows is not tonight's."""
    if (index := directory / FOLDER / "index.html").is_file():
        banner = (
            '<div id="unfinished" class="state failed"><b>The latest night has not finished.</b> '
            "What follows is from the last one that did."
            f"<pre>{escape(printable(failure))}</pre></div>"
        )
        page = _BANNER.sub(lambda _: banner, index.read_text("utf-8", "replace"), 1)
        write_atomically(index, page.encode(), durable=False)
