"""A document's blocks as plain text, within a width."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from fabdiff.base.text import align, printable
from fabdiff.report.document import Block, Commands, Output, Paragraph, Table

WIDTH = 100
_INDENT = "  "


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def as_source(text: str) -> str:
    return printable(text.expandtabs()).rstrip()


def paragraph(text: str, lead: str = "", width: int = WIDTH, *, strict: bool = False) -> list[str]:
    """Wrap text into lines. With `strict`, even a long word is broken."""
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=strict,
        break_on_hyphens=False,
    )


def _fitted_table(table: Table, width: int) -> list[str]:
    """Lay a table out within `width`. A first column that is too wide gets lines of its own."""
    rows = [list(map(one_line, row)) for row in table.rows]
    figures = max(map(len, align([["", *row[1:]] for row in rows], table.right)))
    room = width - len(_INDENT) - figures
    if room < 0:
        listed = (
            f"{row[0]}: "
            + ", ".join(f"{h} {v}" for h, v in zip(rows[0], row, strict=True) if h and v)
            for row in rows[1:]
        )
        return [line for text in listed for line in paragraph(text, _INDENT, width, strict=True)]
    short = [[row[0] if len(row[0]) <= room else "", *row[1:]] for row in rows]
    lines = []
    for row, aligned in zip(rows, align(short, table.right), strict=True):
        if len(row[0]) > room:
            lines += paragraph(row[0], _INDENT, width, strict=True)
        lines.append(_INDENT + aligned)
    return lines


def _quoted_pieces(word: str, most: int) -> Iterator[str]:
    """Split a word into quoted pieces, which a shell joins again across backslash-newlines.

    A piece ends after a space or a separator, unless there is none.
    """
    piece = ""
    for part in re.split(r"(?<=[ ,;/=.])", word):
        for more in [part] if len(shlex.quote(part)) <= most else part:
            if len(shlex.quote(piece + more)) > most:
                yield shlex.quote(piece)
                piece = ""
            piece += more
    yield shlex.quote(piece)


def shell_lines(argv: Sequence[str], width: int) -> list[str]:
    """Wrap a command with backslashes, so that it can be pasted."""
    lines = [""]
    for word, following in zip(map(printable, argv), [*argv[1:], "-"], strict=True):
        first, *more = _quoted_pieces(word, width - 6)
        # A flag stays with its value, where both fit.
        is_flag = re.fullmatch(r"--[\w-]+", word) and not following.startswith("-")
        value = f" {following}" if is_flag and len(word + following) < width - 8 else ""
        if lines[-1] and len(f"{lines[-1]} {first}{value} \\") > width:
            lines[-1:] = [f"{lines[-1]} \\", "   "]
        lines[-1] += f" {first}" if lines[-1] else first
        for piece in more:
            lines[-1:] = [f"{lines[-1]}\\", piece]
    return "\n".join(lines).split("\n")


def block_lines(
    blocks: Iterable[Block], width: int = WIDTH, *, strict: bool = False, indent: str = _INDENT
) -> list[str]:
    """Lay blocks out. `indent` is that of the paragraphs."""
    lines: list[str] = []
    for block in blocks:
        match block:
            case Paragraph(text, lead):
                text, lead = (f"{lead}: {text}", "") if len(lead) > width / 4 else (text, lead)
                lead = indent + (f"{one_line(lead)}: " if lead else "")
                lines += paragraph(text, lead, width, strict=strict)
            case Table():
                lines += _fitted_table(block, width)
            case Output(text):
                parts = re.findall(f".{{1,{width - 4}}}" if strict else ".+", printable(text))
                lines += [f"{_INDENT}| {part}" for part in parts]
            case Commands(argvs):
                lines += ["", *(line for argv in argvs for line in shell_lines(argv, width)), ""]
    return lines
