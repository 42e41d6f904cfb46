"""A report's content, apart from its format. Mail, Markdown, JUnit and HTML each render it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from fabdiff.stats.verdicts import Verdict


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # such as "why"
    topic: Hashable = None  # a report tells each topic once
    reminder: str = ""  # what stands in its place, once its topic has been told


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[str]]  # the first is the heading
    right: Sequence[int] = ()  # the columns that are aligned right


@dataclass(frozen=True)
class Output:
    """What a program printed."""

    text: str


@dataclass(frozen=True)
class Commands:
    argvs: Sequence[Sequence[str]]


Block = Paragraph | Table | Output | Commands


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


class Told:
    """The topics that a report has told so far."""

    def __init__(self) -> None:
        self._topics: set[Hashable] = set()

    def once(self, blocks: Iterable[Block]) -> list[Block]:
        """Return these blocks without what has been told, and remember the rest."""
        kept: list[Block] = []
        for block in blocks:
            if not isinstance(block, Paragraph) or block.topic is None:
                kept.append(block)
            elif block.topic not in self._topics:
                self._topics.add(block.topic)
                kept.append(block)
            elif block.reminder:
                kept.append(Paragraph(block.reminder, block.lead))
        return kept

    def sections(self, sections: Iterable[Section]) -> list[Section]:
        """Do the same for sections, and leave out those that have nothing left to tell."""
        kept = ((one, self.once(one.blocks)) for one in sections)
        return [Section(one.title, blocks) for one, blocks in kept if blocks or not one.blocks]


@dataclass(frozen=True)
class Entry:
    """One thing with a verdict: a cell, a hunted version, a bisect's step, or a history's event."""

    label: str
    group: str  # such as "new against old"
    verdict: Verdict
    headline: str  # a few words, such as "msgs_per_s -34%"
    blocks: Sequence[Block]
    keys: Sequence[str] = ()  # a chart that is about one of these keys belongs to this entry
    details: Callable[[], Sequence[Section]] = tuple  # shown to a reader who opens the entry
    excuse: str | None = None  # why the entry fails no job, though it is worse
    is_news: bool = True  # if false, a short report gives the entry one line
    wording: str | None = None  # in place of the verdict's name, where that would mislead
    is_unknown: bool = False  # the entry has no answer yet, so it must not count as a pass
    fails: bool = False  # the entry fails its job, though it is not worse

    @property
    def status(self) -> str:
        return self.wording or self.verdict

    def title(self, *, with_group: bool) -> str:
        return f"{self.label}{f' ({self.group})' if with_group else ''}: {self.status}"

    def all_blocks(self) -> list[Block]:
        return [*self.blocks, *([Paragraph(self.excuse, "excused")] if self.excuse else [])]


@dataclass
class Document:
    finding: str
    summary: list[Block]
    entries: list[Entry]  # the worst first
    sections: list[Section] = field(default_factory=list)
    opening: int = 0  # this many of the sections tell the findings, in place of the entries
    group_order: Sequence[str] = ()  # where it is not that of the entries

    def groups(self) -> dict[str, list[Entry]]:
        groups: dict[str, list[Entry]] = {group: [] for group in self.group_order}
        for entry in self.entries:
            groups.setdefault(entry.group, []).append(entry)
        return groups

    def is_led_by(self, keys: Sequence[str]) -> bool:
        """Say whether a chart that is about these keys bears on what the report opens with."""
        is_general = not keys or self.opening or not self.entries
        return bool(is_general or set(keys) & set(self.entries[0].keys))

    def _listing(self, rest: list[Entry], most: int) -> Section:
        """List entries in one table, with those of one label together and in the groups' order."""
        groups = list(self.groups())
        labels = list(dict.fromkeys(entry.label for entry in rest[:most]))
        rows = [
            [e.label + f" ({e.group})" * bool(groups[1:]), e.headline, e.status]
            for e in sorted(
                rest[:most], key=lambda e: (labels.index(e.label), groups.index(e.group))
            )
        ]
        blocks: list[Block] = [Table([["", "largest change", "verdict"], *rows], right=(1,))]
        if more := len(rest[most:]):
            blocks.append(Paragraph(f"And {more:,} more, which `fabdiff report` lists."))
        return Section("The rest", blocks)

    def abridged(self, most: int) -> tuple[list[Section], list[Section]]:
        """Return the findings, with up to `most` entries whole, and the sections after them."""
        findings, after = self.sections[: self.opening], self.sections[self.opening :]
        if not findings:
            whole = ([e for e in self.entries if e.is_news] or self.entries[:1])[:most]
            several = len(self.groups()) > 1
            findings = [Section(e.title(with_group=several), e.all_blocks()) for e in whole]
            shown = set(map(id, whole))
            if rest := [entry for entry in self.entries if id(entry) not in shown]:
                after = [self._listing(rest, 3 * most), *after]
        told = Told()
        told.once(self.summary)
        return told.sections(findings), told.sections(after)
