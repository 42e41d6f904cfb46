"""One night, from pinning to the reports. Running an unfinished night again resumes it."""

import dataclasses
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from fabdiff.analysis.earlier import can_be_carried
from fabdiff.analysis.summary import identity
from fabdiff.base.errors import FabdiffError, located
from fabdiff.base.text import plural
from fabdiff.commands.bisect.from_run import NEVER_FROM_A_RUN, question_from_run
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.bisect.run import run_bisect
from fabdiff.commands.bisect.stored import Bisect
from fabdiff.commands.bisect.subjects import Commits
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.nightly import limits, news, rebuilding
from fabdiff.commands.nightly.accepted import Acceptance, read_accepted
from fabdiff.commands.nightly.document import headline
from fabdiff.commands.nightly.reports import write_reports
from fabdiff.commands.nightly.result import NightResult, Regression
from fabdiff.commands.nightly.state import (
    RUNS,
    Night,
    State,
    Unsettled,
    forget_old_copies,
    keep,
    read_state,
    save_state,
)
from fabdiff.commands.survey.stored import conclude
from fabdiff.model.settings import Settings
from fabdiff.model.version import Spec, Version
from fabdiff.nodes.agent import NodeLostError
from fabdiff.report import gnuplot
from fabdiff.runner.measuring import Progress, run_comparison
from fabdiff.runner.plan import Plan, make_plan
from fabdiff.runner.session import can_resume
from fabdiff.stats.verdicts import Verdict
from fabdiff.versions import builds, registry, sources

# An unfinished night is resumed for this long. After that, its pin is no longer tonight's.
_RESUMABLE_SECONDS = 20 * 3600


@dataclass(frozen=True)
class NightJob:
    directory: Path
    settings: Settings
    baseline: str
    tonight: str
    build: str | None
    bisect_budget: float
    tell: Callable[[Progress], None]
    tell_bisect: Callable[[str, str], None]
    anonymize: bool = True

    def pin(self, name: str, source: str) -> Version:
        is_sources = source.lower().startswith("git:") or Path(source).expanduser().is_file()
        with located(f"--{name}"):
            try:
                version = sources.resolve(
                    name, Spec(source, build=self.build if is_sources else None)
                )
            except builds.BuildError as error:  # The command line is right, and the night failed.
                raise FabdiffError(f"--{name}: {error}") from None
        return keep(version, self.directory)

    def _free_name(self) -> str:
        date = f"{datetime.now(UTC):%Y-%m-%d}"
        names = (date if number == 1 else f"{date}.{number}" for number in range(1, 10_000))
        return next(name for name in names if not (self.directory / "runs" / name).exists())

    def _plan(
        self, against: str, base: Version, night: Night, last: Night | None = None
    ) -> tuple[Plan, Path]:
        versions = {against: msgspec.structs.replace(base, name=against), "tonight": night.version}
        runs = self.directory / RUNS[against]
        plan = make_plan(list(versions), self.settings, versions)
        last_run = runs / last.name if last else None
        return dataclasses.replace(plan, last_run=last_run), runs / night.name

    def _obstacle_to_resuming(self, last: Night, baseline: Version, pin: Version) -> str | None:
        if time.time() - last.started > _RESUMABLE_SECONDS:
            return "it began too long ago"
        if not pin.is_pinned_as(last.version):
            return "tonight's library is another"
        if not can_resume(*self._plan("baseline", baseline, last)):
            return "its baseline or its settings were others"
        return None

    def _begin(self, state: State) -> tuple[Version, Night, str | None]:
        """Return the baseline, the night, and a note on any earlier night that was cut short."""
        if not state.baseline or state.baseline_source != self.baseline:
            moved = self.pin("baseline", self.baseline)
            if not state.baseline or state.baseline.identity != moved.identity:
                state.announced = {}
            state.baseline, state.baseline_source = moved, self.baseline
        last, pin, note = state.tonight, self.pin("tonight", self.tonight), None
        # A named version that has a command of its own differs from tonight's on purpose.
        if self.baseline not in registry.names() or state.baseline.build == pin.build:
            state.baseline = rebuilding.baseline_like(state.baseline, pin, self.directory)
        night = Night(self._free_name(), time.time(), pin)
        if last and last.done:
            state.previous = last
        elif last and (obstacle := self._obstacle_to_resuming(last, state.baseline, pin)):
            note = f"The unfinished night of {last.name} was not resumed, because {obstacle}."
        elif last:
            night, note = last, f"The night of {last.name} was cut short earlier, and is resumed."
        state.tonight = night
        save_state(self.directory, state)
        forget_old_copies(self.directory, state)
        return state.baseline, night, note

    def _accepted(
        self, state: State, baseline: Version
    ) -> tuple[list[Acceptance], list[Acceptance]]:
        """Return the acceptances that hold, and those that end since the baseline has moved."""
        live = [one for one in read_accepted(self.directory) if one.key not in state.ended]
        holding = [one for one in live if one.baseline == identity(baseline)]
        return holding, [one for one in live if one not in holding]

    def _compare(self, against: str, base: Version, night: Night, state: State) -> Comparison:
        plan, out = self._plan(against, base, night, state.previous)
        if against == "baseline":
            ceilings = limits.ceilings_of(self._accepted(state, base)[0])
            plan = dataclasses.replace(plan, ceilings=ceilings)
        judged = conclude(out, run_comparison(plan, out, resume=True, tell=self.tell))
        gnuplot.draw_all(judged.charts(), out / "charts")
        return judged

    def _bisect(self, new: list[Regression], night: Night) -> BisectResult | None:
        """Bisect the worst new regression, if both of its versions came from the repository."""
        against = new[0].against
        cells = {one.id for one in new if one.against == against}
        own = {name: getattr(self.settings, name) for name in NEVER_FROM_A_RUN}
        run = self.directory / RUNS[against] / night.name
        question = question_from_run(run, own | {"budget": self.bisect_budget}, cells)
        if not (question.repo and question.good and question.bad and self.build):
            return None
        commits = Commits(
            question.repo, question.good, question.bad, self.build, [], builds.DEFAULT_TIMEOUT
        )
        out = self.directory / "bisects" / night.name
        result = run_bisect(commits, question.settings, out, resume=True, tell=self.tell_bisect)
        gnuplot.draw_all(Bisect(out).charts(), out / "charts")
        return result

    def _add_bisect(self, result: NightResult, night: Night) -> None:
        """A loss that only crept or aged past its limits would lead to the commit that is known."""
        steps = [one for one in result.new if not one.again or one.against == "previous"]
        result.new.sort(key=lambda one: (one not in steps, one.against != "previous"))
        try:
            result.bisect = self._bisect(steps, night) if steps and self.bisect_budget else None
        except NodeLostError:
            raise
        except FabdiffError as error:
            result.notes.append(f"The bisect failed: {error}")

    def _judge(
        self, comparisons: dict[str, Comparison], state: State, base: Version, night: Night
    ) -> NightResult:
        """Sort out what is new, and put what the next night must know into `state`."""
        baseline = comparisons["baseline"].result
        previous = comparisons["previous"].result if "previous" in comparisons else None
        accepted, outdated = self._accepted(state, base)
        announced = news.spread_over_findings(state.announced, baseline)
        for one in accepted:
            told = announced.get(one.id, {})
            announced[one.id] = {one.metric: min(told.values(), default=one.created[:10])} | told
        untold = previous and msgspec.structs.replace(
            previous, cells=[cell for cell in previous.cells if cell.id not in state.told]
        )
        new, known = news.sort_out(baseline, untold, announced, self.settings)
        result = NightResult(
            night=night.name, new=new, known=known, baseline=baseline, previous=previous
        )
        result.suspects, result.undecided = news.open_questions(
            baseline, untold, announced, self.settings
        )
        if cells := len({one.id for one in outdated}):
            what = f"what was accepted in {plural(cells, 'cell')}"
            result.notes.append(f"The baseline has moved, so {what} has ended.")
        today = datetime.fromtimestamp(night.started, UTC).date()
        ended = limits.apply(result, comparisons["baseline"].run, accepted, today)
        state.ended += [one.key for one in (*outdated, *ended)]
        state.announced = news.remember(announced, baseline, result.new, night.name)
        return result

    def run(self) -> tuple[NightResult, State]:
        """Run the night, and return its result and the state that records it as done.

        The caller holds the directory with tonights_directory(). It saves the state last of all,
        so that a night which ends before its alarm is out raises that alarm when it is repeated.
        """
        make_plan([], self.settings)  # Refuse a bad matrix before anything is built.
        read_accepted(self.directory)
        state = read_state(self.directory)
        earlier, old_baseline = state.tonight, state.baseline
        baseline, night, note = self._begin(state)
        if note:
            logging.getLogger("fabdiff").warning("%s", note)
        comparisons = {"baseline": self._compare("baseline", baseline, night, state)}
        before = _library_before(state, baseline, night)
        if before := rebuilding.night_like(before, night.version, self.directory):
            comparisons["previous"] = self._compare("previous", before.version, night, state)
        result = self._judge(comparisons, state, baseline, night)
        self._add_bisect(result, night)
        result.resumed, result.headline = night is earlier, headline(result)
        result.notes[:0] = [note] if note else []
        if old_baseline and old_baseline.identity != baseline.identity:
            moved = f"{identity(baseline)}, and was {identity(old_baseline)}"
            if identity(baseline) == identity(old_baseline):
                moved = "built again, in the way that tonight's library was"
            result.notes.append(f"The baseline is now {moved}.")
        write_reports(self.directory, result, comparisons, anonymize=self.anonymize)
        if before:
            state.unsettled = _unsettled(before, comparisons["previous"], state.told)
        night.done = True
        return result, state


def _library_before(state: State, baseline: Version, night: Night) -> Night | None:
    """Choose the night to compare with, if that makes another pair than the baseline does."""
    last = state.previous
    if last and last.version.identity == baseline.identity:
        state.announced = {}  # Nothing was worse then, so any loss now is a new one.
    if not last or last.version.identity != night.version.identity:
        state.unsettled = None
    else:
        last = state.unsettled.against if state.unsettled else None
    return last if last and last.version.identity != baseline.identity else None


def _unsettled(before: Night, comparison: Comparison, told: list[str]) -> Unsettled | None:
    cells = comparison.result.cells
    if not can_be_carried(comparison.run.header):
        return None
    worse = sorted({*told, *(cell.id for cell in cells if cell.verdict is Verdict.WORSE)})
    return Unsettled(before, worse) if any(cell.standing.is_unknown for cell in cells) else None
