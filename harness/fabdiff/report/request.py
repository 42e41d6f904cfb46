"""What a report is made from: a stored result, and what the user asks beyond a format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from fabdiff.report.document import Block, Document, Output, Paragraph, Section
from fabdiff.report.gnuplot import Chart
from fabdiff.store.archive import NOTICE_FILE, Packing

DEFAULT_MAX_SIZE = 100 * 1024
ANONYMIZED = (
    "This is anonymized. Numbered words such as host-1 and value-1 stand for what is private. Of "
    "what processes printed, only stacks and libfabric's log lines are kept. No figure or verdict "
    "is changed."
)


class Reportable(Protocol):
    """A command's stored result, as the report formats see it."""

    @property
    def result(self) -> object:
        """Return what `--json` prints."""

    @property
    def mail_charts(self) -> Sequence[str]:
        """List the kinds of chart that may go in a mail, the most telling first."""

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
    verbose: bool = False

    def document(self, stored: Reportable) -> Document:
        return self.finished(stored.document())

    def finished(self, document: Document) -> Document:
        """Open a document with the user's note, and close it with the word on anonymizing."""
        paragraphs = (self.note or "").replace("\r\n", "\n").split("\n\n")
        document.summary[:0] = [Paragraph(text) for text in paragraphs if text.strip()]
        if self.anonymous:
            document.sections.append(Section("Privacy", [Paragraph(ANONYMIZED)]))
        return document

    def packings(self, stored: Reportable, room: int) -> Iterator[Packing]:
        for packing in stored.packings(room):
            if self.anonymous:
                notice = {NOTICE_FILE: f"{ANONYMIZED}\n".encode()}
                yield Packing(packing.files | notice, f"{packing.holds} (anonymized)")
            else:
                yield packing

    def without_output(self, document: Document) -> Document:
        """Drop all that processes printed from an anonymized document, as JUnit needs."""
        if not self.anonymous:
            return document

        def is_kept(block: Block) -> bool:
            return not isinstance(block, Output) or block.is_evidence

        entries = [replace(e, blocks=list(filter(is_kept, e.blocks))) for e in document.entries]
        return replace(document, list_entries=lambda: entries)
