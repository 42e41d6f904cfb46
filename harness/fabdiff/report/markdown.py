"""A report for an issue or a CI summary, in GitHub's and GitLab's Markdown."""

import re
from collections.abc import Iterable

from fabdiff.base.text import printable
from fabdiff.report import glossary
from fabdiff.report.document import Block, Commands, Document, Output, Paragraph, Section, Table
from fabdiff.report.layout import as_source, one_line, shell_lines

# GitHub refuses an issue of more characters.
_MOST_CHARACTERS = 65_000
_ENTRY_COUNTS = (40, 20, 10, 5, 1)
_CODE_WIDTH = 90
_MOST_FILES = 3
# An underscore inside a word is no markup, so metrics' names stay readable.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]|#(?=\s*$)")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)]( |$))")
# These marks would notify a person, or link to an issue.
_REFERENCE = re.compile(r"(?<!\w)([@#!])(?=\w)")


def escape(text: str) -> str:
    escaped = _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", one_line(text).strip()))
    return _REFERENCE.sub(r"\1&#8203;", escaped)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def _table(table: Table) -> str:
    heading, *rows = ([escape(text) for text in row] for row in table.rows)
    rule = ["--:" if index in table.right else ":--" for index in range(len(heading))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *rows))


def _blocks(blocks: Iterable[Block]) -> Iterable[str]:
    for block in blocks:
        match block:
            case Paragraph(text, lead):
                yield f"**{escape(lead)}:** {escape(text)}" if lead else escape(text)
            case Table():
                yield _table(block)
            case Output(text):
                yield _fenced(printable(text))
            case Commands(argvs):
                lines = (line for argv in argvs for line in shell_lines(argv, _CODE_WIDTH))
                yield _fenced("\n".join(lines), "sh")


def _sections(sections: Iterable[Section]) -> Iterable[str]:
    for section in sections:
        yield f"### {escape(section.title)}"
        yield from _blocks(section.blocks)


def _abridged(document: Document, most: int) -> str:
    findings, sections = document.abridged(most)
    parts = [f"## {escape(document.finding)}", *_blocks(document.summary)]
    parts += _sections([*findings, *sections])
    terms = glossary.sections(" ".join(parts))
    for name, source in list(document.files.items())[: min(most, _MOST_FILES)]:
        parts += [f"### {escape(name)}", _fenced(as_source(source), "c")]
    parts += [*_sections(terms), escape(glossary.ABOUT)]
    return "\n\n".join(parts) + "\n"


def render(document: Document) -> str:
    texts = (_abridged(document, most) for most in _ENTRY_COUNTS[:-1])
    fitting = (text for text in texts if len(text) <= _MOST_CHARACTERS)
    return next(fitting, None) or _abridged(document, _ENTRY_COUNTS[-1])
