"""One night, from pinning to the reports. Running an unfinished night again resumes it."""

import dataclasses
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from fabdiff.analysis.summary import identity
from fabdiff.base.errors import FabdiffError, located
from fabdiff.base.paths import expanded
from fabdiff.base.text import plural
from fabdiff.commands.bisect.candidates import Commits
from fabdiff.commands.bisect.from_run import question_from_run
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.bisect.run import Sitting, run_bisect
from fabdiff.commands.bisect.stored import Bisect
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.nightly import rebuilding, seeds
from fabdiff.commands.nightly.accepted import read_accepted
from fabdiff.commands.nightly.document import headline
from fabdiff.commands.nightly.judging import NightJudge
from fabdiff.commands.nightly.reports import StoredNight, write_reports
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
from fabdiff.commands.triage.unasked import follow_up
from fabdiff.model.settings import Settings
from fabdiff.model.version import Spec, Version
from fabdiff.nodes.agent import NodeLostError
from fabdiff.planning.planner import Planner, plan
from fabdiff.planning.recipe import Purpose
from fabdiff.planning.repeating import NEVER_FROM_A_RUN
from fabdiff.report import gnuplot
from fabdiff.runner.loop import Progress, measure
from fabdiff.runner.resuming import can_resume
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
    triage_budget: float = 0

    def pin(self, name: str, source: str) -> Version:
        is_sources = source.lower().startswith("git:") or expanded(source).is_file()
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
    ) -> tuple[Planner, Path]:
        versions = {against: msgspec.structs.replace(base, name=against), "tonight": night.version}
        runs = self.directory / RUNS[against]
        # The library before may be the one that broke the protocol, which tonight's mends.
        purpose = Purpose(has_mixed_pairs=against == "baseline")
        planner = plan(list(versions), self.settings, purpose, given=versions)
        last_run = runs / last.name if last else None
        return dataclasses.replace(planner, last_run=last_run), runs / night.name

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
                state.known, state.unsettled = {}, None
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
        _choose_library_before(state, state.baseline, night)
        save_state(self.directory, state)
        forget_old_copies(self.directory, state)
        return state.baseline, night, note

    def _judge(self, state: State, baseline: Version, night: Night) -> tuple[NightJudge, list[str]]:
        """Return the night's judge, and a note if acceptances end since the baseline has moved."""
        live = [found for found in read_accepted(self.directory) if found.key not in state.ended]
        holding = [found for found in live if found.baseline == identity(baseline)]
        outdated, notes = [found for found in live if found not in holding], []
        state.ended += [found.key for found in outdated]
        if cells := len({found.id for found in outdated}):
            what = f"what was accepted in {plural(cells, 'cell')}"
            notes.append(f"The baseline has moved, so {what} has ended.")
        return NightJudge(night, state, holding, self.settings), notes

    def _compare(self, against: str, base: Version, judge: NightJudge) -> Comparison:
        planner, out = self._plan(against, base, judge.night, judge.state.previous)
        planner = dataclasses.replace(planner, kept_seeds=seeds.kept(judge.state))
        planner = dataclasses.replace(planner, ceilings=judge.ceilings(against, planner.draft))
        judged = conclude(out, measure(planner, out, resume=True, tell=self.tell))
        seeds.keep_failed(judge.state, judged.result)
        gnuplot.draw_all(judged.charts(), out / "charts")
        return judged

    def _bisect(self, new: list[Regression], result: NightResult) -> BisectResult | None:
        """Bisect the worst new regression, if both of its versions came from the repository."""
        against = new[0].against
        cells = {loss.id for loss in new if loss.against == against}
        own = {name: getattr(self.settings, name) for name in NEVER_FROM_A_RUN}
        if any(loss.id in cells for loss in result.known):  # The known loss may be the larger.
            cells, own["gates"] = {new[0].id}, [new[0].metric]
        run = self.directory / RUNS[against] / result.night
        question = question_from_run(run, own | {"budget": self.bisect_budget}, cells)
        if not (question.repo and question.good and question.bad and self.build):
            return None
        commits = Commits(
            question.repo, question.good, question.bad, self.build, [], builds.DEFAULT_TIMEOUT
        )
        out = self.directory / "bisects" / result.night
        found = run_bisect(
            commits, question.settings, out, Sitting(resume=True, tell=self.tell_bisect)
        )
        gnuplot.draw_all(Bisect(out).charts(), out / "charts")
        return found

    def _add_bisect(self, result: NightResult) -> None:
        """Bisect what stepped tonight. A loss that only crept or aged leads to a known commit."""
        steps = [loss for loss in result.new if not loss.again or loss.against == "previous"]
        result.new.sort(key=lambda loss: loss not in steps)
        try:
            result.bisect = self._bisect(steps, result) if steps and self.bisect_budget else None
        except NodeLostError:
            raise
        except FabdiffError as error:
            result.notes.append(f"The bisect failed: {error}")

    def _add_triage(self, result: NightResult, comparisons: dict[str, Comparison]) -> None:
        """Look for workarounds and reproducers of what is new. The bisect has named the commit."""
        if faults := [*result.new, *result.failed]:
            against = faults[0].against
            result.triage = follow_up(
                comparisons[against],
                self.settings,
                self.triage_budget,
                ["remedy", "reproducer"],
                logging.getLogger("fabdiff").warning,
                {fault.id for fault in faults if fault.against == against},
            )

    def run(self) -> tuple[StoredNight, State]:
        """Run the night, and return it and the state that records it as done.

        The caller holds the directory with tonights_directory(). It saves the state last of all,
        so that a night which ends before its alarm is out raises that alarm when it is repeated.
        """
        plan([], self.settings)  # Refuse a bad matrix before anything is built.
        read_accepted(self.directory)
        state = read_state(self.directory)
        earlier, old_baseline = state.tonight, state.baseline
        baseline, night, note = self._begin(state)
        if note:
            logging.getLogger("fabdiff").warning("%s", note)
        judge, notes = self._judge(state, baseline, night)
        comparisons = {"baseline": self._compare("baseline", baseline, judge)}
        older = state.unsettled.against if state.unsettled else None
        if before := rebuilding.night_like(older, night.version, self.directory):
            comparisons["previous"] = self._compare("previous", before.version, judge)
            if older and state.previous and older.version != state.previous.version:
                notes.append(
                    f"The library before is that of {before.name}, since no night has yet settled "
                    "the comparison with it."
                )
        else:
            state.unsettled = None
        result = judge.judge(comparisons)
        self._add_bisect(result)
        self._add_triage(result, comparisons)
        if old_baseline and old_baseline.identity != baseline.identity:
            moved = f"{identity(baseline)}, and was {identity(old_baseline)}"
            if identity(baseline) == identity(old_baseline):
                moved = "built again, in the way that tonight's library was"
            notes.append(f"The baseline is now {moved}.")
        result.notes[:0] = [note, *notes] if note else notes
        result.resumed, result.headline = night is earlier, headline(result)
        stored = write_reports(self.directory, result, comparisons, anonymize=self.anonymize)
        night.done = True
        return stored, state


def _choose_library_before(state: State, baseline: Version, night: Night) -> None:
    """Compare with the last night's library, unless a comparison with an older one is unsettled."""
    last = state.previous
    if last and last.version.identity == baseline.identity:
        state.known = {}  # Nothing was worse then, so any loss now is a new one.
    if state.unsettled and state.unsettled.against.version.identity == night.version.identity:
        state.unsettled = None  # The change in doubt has been reverted.
    elif last and not state.unsettled:
        is_another = last.version.identity not in (baseline.identity, night.version.identity)
        state.unsettled = Unsettled(last) if is_another else None
