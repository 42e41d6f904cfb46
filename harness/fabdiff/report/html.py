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

from fabdiff.analysis.result import WORST_FIRST
from fabdiff.base.errors import UsageError
from fabdiff.base.text import printable
from fabdiff.report import gnuplot
from fabdiff.report.document import Document, Entry
from fabdiff.report.gnuplot import Chart
from fabdiff.report.layout import shell_lines
from fabdiff.report.request import Request

if TYPE_CHECKING:
    import jinja2

_PAGE = Path(__file__).with_name("page")
# Entries past this many keep their verdict tables, but not their trials and other metrics.
_MOST_DETAILED = 500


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
    return template("page.html").render(
        document=document,
        tally=Counter((entry.verdict, entry.status) for entry in ranked),
        pictures=pictures,
        overview=[picture for picture in pictures if keys.isdisjoint(picture.chart.about)],
        pictures_of=lambda entry: [p for key in entry.keys for p in by_key.get(key, ())],
        details_of=details_of,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
