"""Carrying out a triage. Each step is taken for every finding, the quickest steps first."""

import functools
import hashlib
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from fabdiff.analysis.finding import Finding
from fabdiff.base.errors import FabdiffError, UsageError, located
from fabdiff.commands.bisect.measuring import BudgetSpentError
from fabdiff.commands.triage import culprit, directory, releases, reproducer, wording, workaround
from fabdiff.commands.triage.case import Case, UntrustedError, case_of
from fabdiff.commands.triage.measuring import Work
from fabdiff.commands.triage.result import Remedy, Step, Triaged, TriageResult
from fabdiff.commands.triage.subject import Subject
from fabdiff.nodes.agent import NodeLostError
from fabdiff.store.directory import locked

STEPS: tuple[Step, ...] = ("remedy", "reproducer", "releases", "culprit")
_FIELDS: dict[Step, tuple[str, ...]] = {
    "remedy": ("remedy",),
    "reproducer": ("reproducer",),
    "releases": ("last_good", "first_bad", "mended_in"),
    "culprit": ("culprit", "main_has_it"),
}
# At first a finding's variables get this long, so that a hopeless one keeps no other waiting.
_FIRST_SLICE_SECONDS = 5
_NOT_YET = "it has not been looked for"


@dataclass(frozen=True, kw_only=True)
class Request:
    given: Mapping[str, Any]  # the user's own settings, which override the run's
    seconds: float
    steps: Sequence[Step] = STEPS
    numbers: Collection[int] = ()  # of the findings; with none, all
    versions: Sequence[str] = ()  # the user's own, for the run's
    releases: Sequence[str] = ()
    repository: Path | None = None
    build: str | None = None
    announce: Callable[[str], None] = field(default=lambda title: None)
    tell: Callable[[str], None] = field(default=lambda text: None)


def _as_triaged(number: int, finding: Finding, title: str) -> Triaged:
    return Triaged(
        **msgspec.structs.asdict(finding),
        number=number,
        title=title,
        reasons=dict.fromkeys((name for own in _FIELDS.values() for name in own), _NOT_YET),
    )


class _Triage:
    def __init__(self, subject: Subject, request: Request) -> None:
        self._subject, self._request, self._began = subject, request, time.monotonic()
        self.result = directory.read_triage(subject.directory) or TriageResult(findings=[])
        self._deadline, self._seconds_before = self._began + request.seconds, self.result.seconds
        earlier = {one.key: one for one in self.result.findings}
        count = len(subject.findings)
        self.result.findings = [
            msgspec.structs.replace(earlier[one.key], number=number)
            if one.key in earlier
            else _as_triaged(number, one, subject.titles[number - 1])
            for number, one in enumerate(subject.findings, 1)
        ]
        if unknown := [n for n in request.numbers if not 1 <= n <= count]:
            choice = f"; choose 1 to {count}" if count else ""
            raise UsageError(f"--finding {unknown[0]}: the run has {count}{choice}.")
        self._named_releases = None
        if request.releases:
            with located("--releases"):
                self._named_releases = releases.named(request.releases, request.build)
        self.numbers = sorted(request.numbers or range(1, count + 1))
        self._cases: dict[int, Case] = {}
        for number in self.numbers:
            self._open_case(number)

    def _open_case(self, number: int) -> None:
        subject, request = self._subject, self._request
        names = dict.fromkeys(n for s in subject.run.header.sides for n in (s.client, s.server))
        if request.versions and len(request.versions) != len(names):
            raise UsageError(f"--versions needs one for each of {', '.join(names)}, in that order.")
        named = dict(zip(names, request.versions, strict=False))
        try:
            self._cases[number] = case_of(
                subject.findings[number - 1], subject, request.given, named, request.build
            )
        except UntrustedError as error:
            raise UsageError(f"{subject.directory}: {error}") from None
        except UsageError as error:
            for step in request.steps:
                self._explain(number, step, str(error).rstrip("."))

    def _save(self) -> None:
        self.result.seconds = round(self._seconds_before + time.monotonic() - self._began, 1)
        directory.save_triage(self._subject.directory, self.result)

    def _update(self, number: int, **values: object) -> None:
        was = self.result.findings[number - 1]
        reasons = {name: why for name, why in was.reasons.items() if values.get(name) is None}
        self.result.findings[number - 1] = msgspec.structs.replace(
            was, **{"reasons": reasons, **values}
        )
        self._save()

    def _explain(self, number: int, step: Step, reason: str) -> None:
        one = self.result.findings[number - 1]
        lacking = (name for name in _FIELDS[step] if getattr(one, name) is None)
        self._update(number, reasons=one.reasons | dict.fromkeys(lacking, reason))

    def _remedy(self, number: int, work: Work, seconds: float) -> None:
        case, tried = self._cases[number], self.result.findings[number - 1].tried
        if not (found := workaround.search(case, work, tried, seconds * case.slowness, self._save)):
            self._update(number, tried_all=True)
            raise FabdiffError(wording.NOTHING_HELPS)
        self._update(number, remedy=found)

    def _reproducer(self, number: int, work: Work) -> None:
        self._update(number, nearest=reproducer.nearest(self._cases[number]))
        made = reproducer.make(self._cases[number], work)
        values = {"source": made.source, "reproducer_shows": made.shows, "nearest": []}
        self._update(number, reproducer=str(made.path.absolute()), **values)

    @functools.cached_property
    def _available(self) -> releases.Releases:
        return self._named_releases or releases.at_hand()

    def _releases(self, number: int, work: Work) -> None:
        dates = releases.search(self._cases[number], work, lambda: self._available)
        found = {"last_good": dates.last_good, "first_bad": dates.first_bad}
        self._update(number, **found, mended_in=dates.mended_in)
        self._explain(number, "releases", dates.why_not_mended or "")
        remedy = self.result.findings[number - 1].remedy
        if not (remedy and remedy.env):
            version = Remedy(version=dates.mended_in or dates.last_good)
            self._update(number, remedy=version)

    def _add_build(self, seconds: float) -> None:
        self.result.build_seconds = round(self.result.build_seconds + seconds, 1)

    def _culprit(self, number: int, work: Work) -> None:
        case, request, one = self._cases[number], self._request, self.result.findings[number - 1]
        if not (request.repository and request.build):
            raise FabdiffError(wording.NO_SOURCES)
        work.require_time()
        sources = culprit.Sources(request.repository, request.build, self._add_build)
        commit, title = culprit.search(case, work, sources, (one.last_good, one.first_bad))
        self._update(number, culprit=commit, culprit_title=title)
        work.tell(f"commit: {commit[:12]} {title}")
        self._update(number, main_has_it=culprit.main_has_it(case, work, sources, commit))

    def _flags_of(self, step: Step) -> str:
        request = self._request
        own = {"releases": request.releases, "culprit": (request.repository, request.build)}
        return hashlib.sha256(repr((request.versions, own.get(step))).encode()).hexdigest()[:16]

    def take(self, step: Step, number: int, seconds: float = math.inf) -> None:
        one, flags = self.result.findings[number - 1], self._flags_of(step)
        lacks_flags = step == "culprit" and not self._request.repository and one.culprit
        if number not in self._cases or one.done.get(step) == flags or lacks_flags:
            return

        def tell(text: str) -> None:
            self._request.tell(f"{time.monotonic() - self._began:5.0f} s  {number}. {text}")

        name = hashlib.sha256(repr(one.key).encode()).hexdigest()[:6]
        folder = self._subject.directory / directory.NAME / f"{one.aspect}-{name}" / step
        work = Work(folder, self._deadline, tell)
        steps = {
            "reproducer": self._reproducer,
            "releases": self._releases,
            "culprit": self._culprit,
        }
        try:
            if step != "culprit":  # That one may lack its flags, which is told first.
                work.require_time()
            steps.get(step, functools.partial(self._remedy, seconds=seconds))(number, work)
        except BudgetSpentError:
            self._explain(number, step, wording.SPENT)
            return
        except NodeLostError:
            raise
        except FabdiffError as error:
            self._explain(number, step, str(error).partition("\n")[0].rstrip("."))
        self._update(number, done=one.done | {step: flags})
        for line in wording.news(self.result.findings[number - 1], step):
            tell(line)


def triage(subject: Subject, request: Request) -> TriageResult:
    """Go on with a run's triage, and give the findings that were asked for."""
    directory.require_no_links(subject.directory)
    with locked(subject.directory / directory.NAME):
        work = _Triage(subject, request)
        for number in work.numbers:
            request.announce(f"{number}. {work.result.findings[number - 1].title}")
        for step in request.steps:
            for number in work.numbers:
                work.take(step, number, _FIRST_SLICE_SECONDS)
        for number in work.numbers if "remedy" in request.steps else ():
            work.take("remedy", number)
    asked = [work.result.findings[number - 1] for number in work.numbers]
    return msgspec.structs.replace(work.result, findings=asked)
