"""A report as an RFC 5322 message, which fabdiff never sends."""

import email.policy
import email.utils
import getpass
import io
import itertools
import os
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from email.errors import MessageError
from email.message import EmailMessage
from typing import Any

from fabdiff import __version__
from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.report import ascii_charts, glossary, gnuplot
from fabdiff.report.document import Block, Document, Paragraph, Section, Table
from fabdiff.report.gnuplot import Chart
from fabdiff.report.layout import as_source, block_lines, one_line, paragraph
from fabdiff.report.request import DEFAULT_MAX_SIZE, Reportable, Request
from fabdiff.store import archive

WIDTH = 72
_POLICY = email.policy.default.clone(cte_type="7bit")
_NOBODY = "fabdiff <nobody@example.invalid>"
_LONGEST_SUBJECT = 250
# This much room is left for the headers that mail clients and list servers add.
_RESERVED_BYTES = 2048
_ENTRY_COUNTS = (12, 6, 3, 1)
_TEXT_SHARE = 0.4
_CHART_SHARE = 0.4
_MOST_CHARTS = 3
_COLOURS = 48
_MOST_FILES = 2
_SHORT = {"pairs": "n"}
# git send-email would copy the mail to such a line, and an mbox would begin a new one there.
_LIVE_LINE = re.compile(r"(?i:cc|[a-z][a-z-]*-by): |From ")


def check_addresses(text: str) -> str:
    with suppress(MessageError, ValueError, IndexError, AttributeError):
        header: Any = _POLICY.header_factory("To", text)
        is_whole = header.addresses and all(a.username and a.domain for a in header.addresses)
        if is_whole and not header.defects and text.isprintable() and "=?" not in text:
            return text
    raise UsageError(f"{text!r} is not an address. Write it like 'Name <name@example.org>'.")


def _own_address() -> str:
    """Return the user's mail address, found as git would find it."""
    with suppress(UsageError):
        ident = output_of(["git", "var", "GIT_AUTHOR_IDENT"], problem="no identity")
        return check_addresses(ident.rpartition(">")[0] + ">")
    with suppress(UsageError, KeyError, OSError):
        return check_addresses(
            os.environ.get("EMAIL") or f"{getpass.getuser()}@{socket.gethostname()}"
        )
    return _NOBODY


def _subject(finding: str) -> str:
    # A mail client would decode "=?...?=", even to a newline.
    text = " ".join(one_line(finding).replace("=?", "= ?").split())
    return text if len(text) <= _LONGEST_SUBJECT else f"{text[: _LONGEST_SUBJECT - 3]}..."


def _titled(title: str, lines: list[str]) -> list[str]:
    heading = paragraph(title, width=WIDTH, strict=True)
    return ["", *heading, "-" * max(map(len, heading)), *lines]


def _narrowed(block: Block) -> Block:
    if not isinstance(block, Table) or "pairs" not in block.rows[0]:
        return block
    return Table([[_SHORT.get(text, text) for text in row] for row in block.rows], block.right)


def _section_lines(sections: Iterable[Section]) -> list[str]:
    lines = []
    for section in sections:
        narrow = map(_narrowed, section.blocks)
        lines += _titled(section.title, block_lines(narrow, WIDTH, strict=True))
    return lines


def _body(document: Document, most: int, drawings: list[str], closing: list[Section]) -> str:
    """Write the text. It does not repeat the finding, which is the subject."""
    findings, sections = document.abridged(most)
    lines = []
    for block in (*document.summary, Paragraph(glossary.ABOUT)):
        if isinstance(block, Paragraph) and not block.lead:
            lines += [*paragraph(block.text, width=WIDTH, strict=True), ""]
        else:
            lines += [*block_lines([block], WIDTH, strict=True), ""]
    tables = _section_lines(findings)
    if any(line.endswith("n  verdict") for line in tables):
        key = "Below, n is the number of pairs. Other terms are explained at the end."
        lines += paragraph(key, width=WIDTH)
    lines += [*tables, *drawings, *_section_lines(sections)]
    lines += _section_lines([*glossary.sections(" ".join([document.finding, *lines])), *closing])
    guarded = (
        part
        for line in lines
        for part in (paragraph(line, " ", WIDTH, strict=True) if _LIVE_LINE.match(line) else [line])
    )
    # With no µ the text is usually ASCII, and needs no encoding.
    return re.sub("\n{3,}", "\n\n", "\n".join(guarded)).replace("µs", "us").rstrip() + "\n"


def _telling(stored: Reportable, document: Document) -> list[Chart]:
    by_kind = document.leading(itertools.islice(stored.charts(), gnuplot.MAX_CHARTS))
    charts = [by_kind[kind] for kind in stored.mail_charts if kind in by_kind]
    return [chart.brief or chart for chart in charts[:_MOST_CHARTS]]


def _with_few_colours(png: bytes) -> bytes:
    """Reduce a PNG's palette, which makes it far smaller while a chart looks the same."""
    from PIL import Image

    picture = Image.open(io.BytesIO(png)).convert("RGB")
    small = io.BytesIO()
    picture.quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(small, "PNG", optimize=True)
    return small.getvalue()


class _Mail:
    def __init__(self, document: Document, request: Request) -> None:
        self.document = document
        self.limit = request.max_size or DEFAULT_MAX_SIZE
        self.most = _ENTRY_COUNTS[0]
        self.drawings: list[str] = []
        self.attachments: dict[str, tuple[str, bytes, str]] = {}  # type, content, description
        self._headers = {
            "From": request.sender or (_NOBODY if request.anonymous else _own_address()),
            "To": request.to,
            "Subject": _subject(document.finding),
            "Date": email.utils.formatdate(),
            "User-Agent": f"fabdiff/{__version__}",
        }

    def __bytes__(self) -> bytes:
        message = EmailMessage(_POLICY)
        for header, value in self._headers.items():
            if value:
                message[header] = value
        listed = [Paragraph(what, name) for name, (_, _, what) in self.attachments.items()]
        closing = [Section("Attached", listed)] if listed else []
        body = _body(self.document, self.most, self.drawings, closing)
        message.set_content(body, cte="7bit" if body.isascii() else "quoted-printable")
        for name, (mime_type, content, _) in self.attachments.items():
            main, _, sub = mime_type.partition("/")
            message.add_attachment(content, maintype=main, subtype=sub, filename=name)
        head, _, rest = message.as_bytes().partition(b"\n\n")
        # Python folds a long header before its first word, where git does not look for it.
        return re.sub(rb"(?m)^(From|To|Subject):\n ", rb"\1: ", head) + b"\n\n" + rest

    def room(self) -> int:
        """Count the bytes that are left, once every line ends in CRLF."""
        raw = bytes(self)
        return self.limit - _RESERVED_BYTES - len(raw) - raw.count(b"\n")

    def shorten_text(self, share: float) -> None:
        for most in _ENTRY_COUNTS:
            self.most = most
            if self.room() >= (1 - share) * self.limit:
                return
        if (room := self.room()) < 0:
            needed = (self.limit - room) // 1024 + 1
            raise UsageError(f"the text alone is over --max-size. Give at least {needed}k.")

    def add_files(self, *, as_text: bool) -> None:
        for name, source in list(self.document.files.items())[:_MOST_FILES]:
            before = self.drawings
            if as_text:
                self.drawings = before + _titled(name, as_source(source).split("\n"))
            else:
                self.attachments[name] = "text/x-c", source.encode(), "A reproducer."
            if self.room() < 0:
                self.drawings = before
                self.attachments.pop(name, None)

    def attach_charts(self, charts: list[Chart], request: Request) -> None:
        keep = self.room() - _CHART_SHARE * self.limit
        for chart, png in zip(charts, gnuplot.images(charts, "png", request.plots), strict=True):
            name = f"{chart.kind}.png"
            self.attachments[name] = "image/png", _with_few_colours(png), f"{chart.heading}."
            if self.room() < max(keep, 0):
                del self.attachments[name]

    def draw_charts(self, charts: list[Chart], request: Request) -> None:
        for chart, lines in ascii_charts.draw(charts, WIDTH, request.plots):
            before, self.drawings = self.drawings, self.drawings + _titled(chart.heading, lines)
            if self.room() < 0:
                self.drawings = before

    def attach_archive(self, stored: Reportable, request: Request) -> bool:
        how = f". `fabdiff report {archive.NAME}` gives these tables again."
        # A stand-in with the longest description, to learn the room that its content has.
        self.attachments[archive.NAME] = "application/x-xz", b"", "x " * WIDTH + how
        room = self.room() * 57 // 78 - 57  # base64 puts 57 bytes on each line
        if packed := archive.pack(request.packings(stored, room), room):
            self.attachments[archive.NAME] = "application/x-xz", packed[0], packed[1] + how
        else:
            del self.attachments[archive.NAME]
        return packed is not None


def render(stored: Reportable, request: Request) -> bytes:
    """Build the mail: the text first, then a few charts, and the archive in the room left."""
    mail = _Mail(request.document(stored), request)
    if request.anonymous and not request.sender:
        request.warn("The sender is a placeholder. Give --from, or send with --suppress-cc=author.")
    mail.shorten_text(1 if request.text_only else _TEXT_SHARE)
    mail.add_files(as_text=request.text_only)
    add_charts = mail.draw_charts if request.text_only else mail.attach_charts
    try:
        add_charts(_telling(stored, mail.document), request)
    except UsageError as error:
        request.warn(f"The mail has no charts: {error}")
    if not request.text_only and not mail.attach_archive(stored, request):
        request.warn("No archive fits in the mail. Raise --max-size, or see --format archive.")
    return bytes(mail)
