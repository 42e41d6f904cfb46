"""One night, from pinning to the reports. Run again, an unfinished night goes on."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from fabdiff.bisect.lead import lead_from
from fabdiff.bisect.result import BisectResult
from fabdiff.bisect.subjects import Commits
from fabdiff.engine.bisecting import run_bisect
from fabdiff.engine.comparison import Progress, run_comparison
from fabdiff.engine.plan import make_plan
from fabdiff.errors import FabdiffError, located
from fabdiff.history import summary
from fabdiff.launch.node import NodeLostError
from fabdiff.matrix.settings import Settings
from fabdiff.nightly import news
from fabdiff.nightly.reports import write_reports
from fabdiff.nightly.result import NightResult, Regression
from fabdiff.nightly.state import Night, State, forget_old_copies, keep, read_state, save_state
from fabdiff.report import gnuplot, stored
from fabdiff.store.directory import held
from fabdiff.versions import builds, sources
from fabdiff.versions.registry import Spec, Version

# An unfinished night is resumed for this long. After that, its pin is no longer tonight's.
_RESUMABLE_SECONDS = 20 * 3600
_RUNS = {"baseline": "runs", "previous": "against-previous"}


@dataclass(frozen=True)
class Job:
    directory: Path
    settings: Settings
    baseline: str
    tonight: str
    build: str | None
    bisect_budget: float
    tell: Callable[[Progress], None]
    tell_bisect: Callable[[str, str], None]

    def _pin(self, name: str, source: str) -> Version:
        is_sources = source.lower().startswith("git:") or Path(source).expanduser().is_file()
        with located(f"--{name}"):
            version = sources.resolve(name, Spec(source, build=self.build if is_sources else None))
        return keep(version, self.directory)

    def _free_name(self) -> str:
        date = f"{datetime.now(UTC):%Y-%m-%d}"
        names = (date if number == 1 else f"{date}.{number}" for number in range(1, 10_000))
        return next(name for name in names if not (self.directory / "runs" / name).exists())

    def _begin(self, state: State) -> tuple[Version, Night]:
        last, same_baseline = state.tonight, state.baseline_source == self.baseline
        if not state.baseline or not same_baseline:
            state.baseline, state.announced = self._pin("baseline", self.baseline), {}
            state.baseline_source = self.baseline
        if (
            not last
            or last.done
            or not same_baseline
            or time.time() - last.started > _RESUMABLE_SECONDS
        ):
            state.previous = last if last and last.done else state.previous
            last = Night(self._free_name(), time.time(), self._pin("tonight", self.tonight))
        state.tonight = last
        save_state(self.directory, state)
        return state.baseline, last

    def _compare(self, against: str, base: Version, night: Night) -> stored.Comparison:
        versions = {against: msgspec.structs.replace(base, name=against), "tonight": night.version}
        out = self.directory / _RUNS[against] / night.name
        run = run_comparison(
            make_plan(list(versions), self.settings, versions), out, resume=True, tell=self.tell
        )
        judged = stored.Comparison(out, run)
        summary.save(out, run.header, judged.result)
        gnuplot.draw_all(judged.charts(), out / "charts")
        return judged

    def _bisect(self, new: list[Regression], night: Night) -> BisectResult | None:
        """The worst new regression, if both of its versions came from the repository."""
        against = new[0].against
        cells = {one.id for one in new if one.against == against}
        lead = lead_from(
            self.directory / _RUNS[against] / night.name, Settings(budget=self.bisect_budget), cells
        )
        if not (lead.repo and lead.good and lead.bad and lead.build):
            return None
        commits = Commits(lead.repo, lead.good, lead.bad, lead.build, [], builds.DEFAULT_TIMEOUT)
        out = self.directory / "bisects" / night.name
        result = run_bisect(commits, lead.settings, out, resume=True, tell=self.tell_bisect)
        gnuplot.draw_all(stored.Bisect(out).charts(), out / "charts")
        return result

    def _judge(
        self, comparisons: dict[str, stored.Comparison], state: State, night: Night
    ) -> NightResult:
        baseline = comparisons["baseline"].result
        previous = comparisons["previous"].result if "previous" in comparisons else None
        new, known = news.sort_out(baseline, previous, state.announced, self.settings)
        result = NightResult(
            night=night.name, new=new, known=known, baseline=baseline, previous=previous
        )
        try:
            result.bisect = self._bisect(new, night) if new and self.bisect_budget else None
        except NodeLostError:
            raise
        except FabdiffError as error:
            result.notes.append(f"The bisect failed: {error}")
        return result

    def run(self) -> NightResult:
        make_plan([], self.settings)  # Refuse a bad matrix before anything is built.
        with held(self.directory):
            state = read_state(self.directory)
            baseline, night = self._begin(state)
            comparisons = {"baseline": self._compare("baseline", baseline, night)}
            if state.previous and _differs(state.previous.version, night.version):
                comparisons["previous"] = self._compare("previous", state.previous.version, night)
            result = self._judge(comparisons, state, night)
            write_reports(self.directory, result, comparisons)
            state.announced = news.remember(
                state.announced, result.baseline, result.new, night.name
            )
            night.done = True
            save_state(self.directory, state)
            forget_old_copies(self.directory, state)
        return result


def _differs(one: Version, other: Version) -> bool:
    return (one.sha256, one.env, one.api) != (other.sha256, other.env, other.api)
