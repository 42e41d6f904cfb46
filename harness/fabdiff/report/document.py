"""A report's content, apart from its format. Text, mail, Markdown, JUnit and HTML render it."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Literal

from fabdiff.base.text import with_aside
from fabdiff.report.gnuplot import Chart
from fabdiff.stats.verdicts import Verdict


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # such as "why"
    topic: Hashable = None  # a report gives each topic once
    reminder: str = ""  # what stands in its place, once its topic has been given


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[str]]  # the first is the heading
    right: Sequence[int] = ()  # the columns that are aligned right


@dataclass(frozen=True)
class Output:
    """What a program printed."""

    text: str
    is_evidence: bool = False  # it is a stack or libfabric's log, which even JUnit keeps


@dataclass(frozen=True)
class Commands:
    argvs: Sequence[Sequence[str]]


Block = Paragraph | Table | Output | Commands


@dataclass(frozen=True)
class Section:
    title: str  # only those of the text's frame may be empty
    blocks: Sequence[Block]
    command: Sequence[str] = ()  # to repeat it, with the user's own names, so only text shows it
    about: Hashable = None  # the key of its finding


def and_more(items: Sized, shown: int, where: str = "") -> list[Paragraph]:
    """Count the items that follow the first `shown`, if there are any."""
    return [Paragraph(f"and {len(items) - shown:,} more{where}")] if len(items) > shown else []


class Topics:
    """The topics that a report has given so far."""

    def __init__(self) -> None:
        self._topics: set[Hashable] = set()

    def once(self, blocks: Iterable[Block]) -> list[Block]:
        """Return these blocks without the topics given before, and remember the rest."""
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
        """Do the same for sections, and leave out those that have nothing left to say."""
        kept = ((section, self.once(section.blocks)) for section in sections)
        return [replace(s, blocks=blocks) for s, blocks in kept if blocks or not s.blocks]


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
    # Text is more compact: a caption after the label, rows in the one table, and remarks.
    caption: str = ""
    rows: Sequence[Sequence[str]] = ()
    version: str = ""  # tells its rows from those of other entries of the same cell
    remarks: Sequence[Block] | None = None  # by default, all the blocks

    @property
    def status(self) -> str:
        return self.wording or self.verdict

    def in_text(self) -> Section:
        title = f"{self.label}: {self.caption}" if self.caption else self.label
        return Section(title, self.blocks if self.remarks is None else self.remarks)

    def section(self, *, with_group: bool) -> Section:
        title = f"{with_aside(self.label, self.group if with_group else '')}: {self.status}"
        excuse = [Paragraph(self.excuse, "excused")] if self.excuse else []
        return Section(title, [*self.blocks, *excuse])


@dataclass(frozen=True)
class Annotation:
    """A remark that a code host shows beside a line of a patch."""

    level: Literal["error", "notice"]
    text: str
    file: str | None = None
    line: int | None = None


@dataclass
class Document:
    """One body, in a frame for each kind of reader.

    Text is for the user who made the run. The other formats are for a stranger, who knows neither
    fabdiff nor the user's names and machines.
    """

    # The stranger's frame: a title, and what comes before and after the body.
    finding: str
    summary: list[Block] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    # The body. Findings, if there are any, are given in place of the entries.
    findings: list[Section] = field(default_factory=list)
    list_entries: Callable[[], Iterable[Entry]] = list  # the worst first
    group_order: Sequence[str] = ()  # where it is not that of the entries
    heading: Sequence[str] = ()  # of text's one table: a name, the figures, and a verdict
    merged: Mapping[str, "Document"] = field(default_factory=dict)  # text gives these as the body
    annotations: Sequence[Annotation] = ()
    files: dict[str, str] = field(default_factory=dict)  # reproducers in C, by name
    # The user's frame. Text gives only the brief, if there is one, unless it is to be verbose.
    brief: list[Section] = field(default_factory=list)
    opening: list[Section] = field(default_factory=list)
    closing: list[Section] = field(default_factory=list)

    def __post_init__(self) -> None:
        for sections in (self.sections, self.findings, self.brief, self.opening, self.closing):
            sections[:] = [section for section in sections if section.blocks]

    @functools.cached_property
    def entries(self) -> list[Entry]:
        """Make the entries late, since a survey has thousands and its text shows none."""
        return list(self.list_entries())

    def groups(self) -> dict[str, list[Entry]]:
        groups: dict[str, list[Entry]] = {group: [] for group in self.group_order}
        for entry in self.entries:
            groups.setdefault(entry.group, []).append(entry)
        return groups

    def leading(self, charts: Iterable[Chart]) -> dict[str, Chart]:
        """Pick the first chart of each kind that bears on what the report opens with."""
        keys = {*self.entries[0].keys} if not self.findings and self.entries else None
        by_kind: dict[str, Chart] = {}
        for chart in charts:
            if keys is None or not chart.about or keys.intersection(chart.about):
                by_kind.setdefault(chart.kind, chart)
        return by_kind

    def _listing(self, rest: list[Entry], most: int) -> Section:
        """List entries in one table, with those of one label together and in the groups' order."""
        groups = list(self.groups())
        labels = list(dict.fromkeys(entry.label for entry in rest[:most]))
        rows = [
            [with_aside(e.label, e.group if groups[1:] else ""), e.headline, e.status]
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
        findings, after = self.findings, self.sections
        if not findings:
            whole = ([e for e in self.entries if e.is_news] or self.entries[:1])[:most]
            several = len(self.groups()) > 1
            findings = [entry.section(with_group=several) for entry in whole]
            shown = set(map(id, whole))
            if rest := [entry for entry in self.entries if id(entry) not in shown]:
                after = [self._listing(rest, 3 * most), *after]
        topics = Topics()
        topics.once(self.summary)
        return topics.sections(findings), topics.sections(after)
