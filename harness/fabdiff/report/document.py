"""A report's content, apart from its format. Mail, Markdown, JUnit and HTML each render it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fabdiff.stats.verdicts import Verdict


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # such as "why"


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

    def groups(self) -> dict[str, list[Entry]]:
        groups: dict[str, list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault(entry.group, []).append(entry)
        return groups

    def abridged(self, most: int) -> tuple[list[Entry], list[Section]]:
        """Return up to `most` entries to show whole, and sections that also list the others."""
        whole = ([e for e in self.entries if e.is_news] or self.entries[:1])[:most]
        shown = set(map(id, whole))
        rest = [entry for entry in self.entries if id(entry) not in shown]
        listed: dict[str, list[list[str]]] = {}
        for entry in rest[: 3 * most]:
            listed.setdefault(entry.group, []).append([entry.label, entry.headline, entry.status])
        blocks: list[Block] = [
            Table([[group, "largest change", "verdict"], *rows], right=(1,))
            for group, rows in listed.items()
        ]
        if more := len(rest[3 * most :]):
            blocks.append(Paragraph(f"And {more:,} more, which `fabdiff report` lists."))
        return whole, [*([Section("The rest", blocks)] if rest else []), *self.sections]
