"""A report as one page that needs no network."""

import base64
import functools
import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fabdiff.base.errors import UsageError
from fabdiff.base.text import printable
from fabdiff.report import glossary, gnuplot
from fabdiff.report.document import Document, Entry, Output, Section, Topics
from fabdiff.report.gnuplot import Chart
from fabdiff.report.layout import as_source, block_lines, shell_lines
from fabdiff.report.request import Request
from fabdiff.stats.verdicts import WORST_FIRST

if TYPE_CHECKING:
    import jinja2

_PAGE = Path(__file__).with_name("page")
# Entries past this many keep their verdict tables, but not their trials and other metrics.
_MOST_DETAILED = 500
_MOST_LEADING_CHARTS = 3


@dataclass(frozen=True)
class _Picture:
    chart: Chart
    width: int
    height: int
    uri: str


def as_uri(svg: bytes) -> str:
    """As an image, an SVG can run no script and load nothing."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _pictures(charts: Iterable[Chart], request: Request) -> list[_Picture]:
    first = list(itertools.islice(charts, gnuplot.MAX_CHARTS))
    try:
        drawn = gnuplot.images(first, "svg", request.plots)
    except UsageError as error:
        request.warn(f"The page has no charts: {error}")
        return []
    pictures = []
    for chart, svg in zip(first, drawn, strict=True):
        size = re.search(rb'viewBox="0 0 (\d+) (\d+)', svg)
        width, height = map(int, size.groups()) if size else (1200, 500)
        pictures.append(_Picture(chart, width, height, as_uri(svg)))
    return pictures


def _parts(document: Document) -> tuple[list[Section], list[Section]]:
    """Return the findings that stand above the grid of entries, and the sections below it."""
    several = len(document.groups()) > 1
    first = [entry.section(with_group=several) for entry in document.entries[:1] if entry.is_news]
    topics = Topics()
    topics.once(document.summary)
    above, below = topics.sections(document.findings or first), topics.sections(document.sections)
    parts = [document.summary, *(section.blocks for section in (*above, *below))]
    parts += [entry.blocks for entry in document.entries[:_MOST_DETAILED]]
    text = " ".join(line for blocks in parts for line in block_lines(blocks))
    files = [Section(name, [Output(as_source(text))]) for name, text in document.files.items()]
    return above, [*below, *files, *glossary.sections(f"{document.finding} {text}")]


@functools.cache
def template(name: str) -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "printable": printable,
        "shell_lines": shell_lines,
        "kind": lambda block: type(block).__name__,
    }
    return environment.get_template(name)


def render(document: Document, charts: Iterable[Chart], request: Request) -> str:
    pictures = _pictures(charts, request)
    by_key: dict[str, list[_Picture]] = {}
    for picture in pictures:
        for key in picture.chart.about:
            by_key.setdefault(key, []).append(picture)
    keys = {key for entry in document.entries for key in entry.keys}
    detailed = set(map(id, document.entries[:_MOST_DETAILED]))

    def details_of(entry: Entry) -> list[object]:
        return [s for s in entry.details() if s.blocks] if id(entry) in detailed else []

    script = (_PAGE / "filter.js").read_text(encoding="utf-8")
    ranked = sorted(document.entries, key=lambda entry: WORST_FIRST.index(entry.verdict))
    above, below = _parts(document)
    first = list(document.leading(p.chart for p in pictures).values())[:_MOST_LEADING_CHARTS]
    leading = [picture for picture in pictures if any(picture.chart is chart for chart in first)]
    return template("page.html").render(
        document=document,
        above=above,
        below=below,
        about=glossary.ABOUT,
        leading=leading,
        tally=Counter((entry.verdict, entry.status) for entry in ranked),
        pictures=pictures,
        others=[p for p in pictures if keys.isdisjoint(p.chart.about) and p not in leading],
        pictures_of=lambda entry: [p for key in entry.keys for p in by_key.get(key, ())],
        details_of=details_of,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
