"""What a report is made from: a stored result, and what the user asks beyond a format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fabdiff.report.document import Document, Paragraph
from fabdiff.report.gnuplot import Chart
from fabdiff.store.archive import Packing

DEFAULT_MAX_SIZE = 100 * 1024


class Reportable(Protocol):
    """A command's stored result, as the report formats see it."""

    @property
    def result(self) -> object:
        """Return what `--json` prints."""

    @property
    def mail_charts(self) -> Sequence[str]:
        """List the kinds of chart that may go in a mail, the most telling first."""

    def text(self) -> str: ...

    def csv(self) -> str: ...

    def document(self) -> Document: ...

    def charts(self) -> Iterable[Chart]:
        """List the charts, the most telling first."""

    def packings(self, room: int) -> Iterator[Packing]:
        """List ways to archive the result, each smaller than the last, none far over `room`."""


@dataclass(frozen=True)
class Request:
    note: str | None = None  # the user's own words, to open with
    plots: Path | None = None
    max_size: int | None = None
    text_only: bool = False
    sender: str | None = None
    to: str | None = None
    anonymous: bool = False
    warn: Callable[[str], None] = lambda text: None

    def document(self, stored: Reportable) -> Document:
        document = stored.document()
        paragraphs = (self.note or "").replace("\r\n", "\n").split("\n\n")
        document.summary[:0] = [Paragraph(text) for text in paragraphs if text.strip()]
        return document
