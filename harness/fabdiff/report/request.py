"""What a user can ask of a report, beyond its format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fabdiff.commands.report.stored import Stored
from fabdiff.report.document import Document, Paragraph

DEFAULT_MAX_SIZE = 100 * 1024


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

    def document(self, stored: Stored) -> Document:
        document = stored.document()
        paragraphs = (self.note or "").replace("\r\n", "\n").split("\n\n")
        document.summary[:0] = [Paragraph(text) for text in paragraphs if text.strip()]
        return document
