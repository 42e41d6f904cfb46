"""A triage's own report, and its part in the report of its run."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from fabdiff.base.units import format_rough_time
from fabdiff.commands.triage import directory, reproducer, wording
from fabdiff.commands.triage.result import Triaged, TriageResult
from fabdiff.report.document import Block, Document, Paragraph, Section
from fabdiff.report.gnuplot import Chart
from fabdiff.report.request import Reportable
from fabdiff.report.sections import untitled
from fabdiff.store.archive import Packing
from fabdiff.store.directory import TRIAGE_FILE


def _file_name(one: Triaged) -> str:
    return f"repro-{one.number}.c"


def _found(one: Triaged, file_name: str | None = None) -> list[Block]:
    steps = wording.cure(one), wording.releases(one), wording.commit(one)
    return [*(block for own in steps for block in own), *wording.reproducer(one, file_name)]


def document(result: TriageResult) -> Document:
    if not result.findings:
        return Document("", opening=untitled("The run has no finding, so there is nothing to do."))
    sections = [
        Section(f"{one.number}. {one.title}", [*_found(one), *wording.gaps(one)])
        for one in result.findings
    ]
    took = f"This has taken {format_rough_time(result.seconds)}"
    builds = f", of which builds took {format_rough_time(result.build_seconds)}"
    closing = f"{took}{builds if result.build_seconds else ''}."
    reasons = {why for one in result.findings for why in one.reasons.values()}
    if wording.SPENT in reasons:
        closing += " The budget ran out before all was tried; repeat the command to go on."
    if wording.NO_SOURCES in reasons:
        closing += " To find a commit, add --repo DIR and --build CMD."
    cured = sum(bool(one.remedy and one.remedy.env) for one in result.findings)
    shown = sum(bool(one.reproducer) for one in result.findings)
    counts = f"Findings: {len(sections)}. With a workaround: {cured}. With a reproducer: {shown}."
    return Document("", findings=sections, closing=untitled(f"{counts} {closing}"))


def add_to(whole: Document, result: TriageResult) -> Document:
    """Put each finding's results with it, and attach the reproducers."""
    begun: dict[object, Triaged] = {
        one.key: one for one in result.findings if one.tried or one.has_something
    }
    placed = {section.about for section in whole.findings}

    def extended(section: Section, *, is_brief: bool) -> Section:
        if not (one := begun.get(section.about)):
            return section
        brief = [*wording.cure(one, is_brief=True), *wording.commit(one)]
        added = brief if is_brief else _found(one, _file_name(one))
        return dataclasses.replace(section, blocks=[*section.blocks, *added])

    whole.findings = [extended(section, is_brief=False) for section in whole.findings]
    whole.brief = [extended(section, is_brief=True) for section in whole.brief]
    rest = [one for key, one in begun.items() if key not in placed]
    own = [Section(f"What to do: {one.title}", _found(one, _file_name(one))) for one in rest]
    whole.sections[:0], whole.closing[:0] = own, own
    whole.files |= {
        _file_name(one): one.source.replace(reproducer.FILE, _file_name(one), 1)
        for one in begun.values()
        if one.source
    }
    if whole.files:
        needs = "A reproducer is a C file that needs only libfabric. Its top says how to run it."
        if len(whole.files) > 1:
            needs += " If this report has room for only the first, its sender has the others."
        whole.summary.append(Paragraph(needs))
    if result.findings and (first := result.findings[0]).culprit and first.key in placed:
        whole.finding += f", since {first.culprit[:12]}"
    return whole


class _TriagedRun:
    def __init__(self, run: Reportable, triage: TriageResult) -> None:
        self._run, self._triage = run, triage
        self.result = run.result

    @property
    def mail_charts(self) -> Sequence[str]:
        return self._run.mail_charts

    def csv(self) -> str:
        return self._run.csv()

    def document(self) -> Document:
        return add_to(self._run.document(), self._triage)

    def charts(self) -> Iterable[Chart]:
        return self._run.charts()

    def packings(self, room: int) -> Iterator[Packing]:
        beside = {f"{directory.NAME}/{TRIAGE_FILE}": msgspec.json.encode(self._triage)}
        for packing in self._run.packings(room):
            yield dataclasses.replace(packing, files=packing.files | beside)


def with_triage(run: Reportable, path: Path) -> Reportable:
    """Add to a run's report what a triage has left in its directory."""
    return _TriagedRun(run, found) if (found := directory.read_triage(path)) else run
