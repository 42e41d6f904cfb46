"""A report for the terminal, read by the user who made the run."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from fabdiff.base.text import align, printable
from fabdiff.report.document import Block, Commands, Document, Entry, Paragraph, Section, Topics
from fabdiff.report.layout import WIDTH, block_lines, one_line


def _lines(section: Section) -> list[str]:
    blocks = [*section.blocks, *([Commands([section.command])] if section.command else [])]
    if not section.title:
        return block_lines(blocks, indent="")
    return [one_line(section.title), *block_lines(blocks)]


def _rows(versions: list[Entry]) -> Iterator[list[str]]:
    """Give one cell's rows: for each metric, one for each version."""
    by_title: dict[str, list[list[str]]] = {}
    for entry in versions:
        which = f" on {one_line(entry.version)}" if versions[1:] else ""
        for title, *figures in entry.rows:
            by_title.setdefault(title, []).append([f"  {title}{which}", *figures])
    return itertools.chain(*by_title.values())


def _remarks(versions: list[Entry]) -> Iterator[Block]:
    """Give each of a cell's remarks once, and name its versions unless it holds for all."""
    blocks = [(entry.version, block) for entry in versions for block in entry.in_text().blocks]
    said_of: dict[tuple[str, str], dict[str, None]] = {}
    for version, block in blocks:
        if isinstance(block, Paragraph):
            said_of.setdefault((block.lead, block.text), {})[version] = None
    for version, block in blocks:
        if not isinstance(block, Paragraph):
            yield from [Paragraph(f"On {version}:"), block] if versions[1:] else [block]
        elif names := said_of.pop((block.lead, block.text), None):
            lead = f"{block.lead} on {', '.join(names)}".strip()
            yield block if len(names) == len(versions) else replace(block, lead=lead)


def _table(document: Document, topics: Topics) -> list[str]:
    """Align all entries' rows under one heading, with the versions of each cell together."""
    by_cell: dict[tuple[str, ...], list[Entry]] = {tuple(e.keys): [] for e in document.entries}
    for entry in itertools.chain(*document.groups().values()):
        by_cell[tuple(entry.keys)].append(entry)
    figures = [list(_rows(versions)) for versions in by_cell.values()]
    titles = list(map(one_line, document.heading))
    aligned = iter(align([titles, *itertools.chain(*figures)], range(1, len(titles) - 1)))
    heading = next(aligned)
    lines = [heading] if any(figures) else []
    for versions, rows in zip(by_cell.values(), figures, strict=True):
        lines += [one_line(versions[0].in_text().title), *itertools.islice(aligned, len(rows))]
        lines += block_lines(topics.once(_remarks(versions)))
    return lines


def _brief(sections: list[Section]) -> Iterator[str]:
    """Keep numbered findings together, with what follows each indented below it."""
    for before, section in zip([None, *sections], sections, strict=False):
        yield from [""] if before and not (before.about and section.about) else []
        if section.about:
            first, *rest = block_lines(section.blocks[:1], WIDTH - 3, indent="")
            yield from (first, *(f"   {line}" for line in rest))
            yield from block_lines(section.blocks[1:], indent="   ")
        else:
            yield from _lines(section)


def render(document: Document, *, verbose: bool = False) -> str:
    if document.brief and not verbose:
        return printable("\n".join(_brief(document.brief)) + "\n")
    topics = Topics()
    parts = list(map(_lines, topics.sections(document.opening)))
    if document.merged:
        parts += [[f"== {title} ==", render(whole)] for title, whole in document.merged.items()]
    elif document.heading:
        parts.append(_table(document, topics))
    else:
        body = document.findings or [e.in_text() for e in document.entries if e.is_news]
        parts += map(_lines, topics.sections(body))
    parts += map(_lines, topics.sections(document.closing))
    return printable("\n\n".join("\n".join(lines).rstrip("\n") for lines in parts) + "\n")
