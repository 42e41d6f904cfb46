"""Real builds and trials for the search.

Each two revisions that are measured together make an ordinary run in a directory of their own.
So a resumed search is served from disk until it asks for something new, and any of the runs can
be given to `fabdiff report`.
"""

import dataclasses
import itertools
import logging
import statistics
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from fabdiff.analysis.gates import Judge, paired_values, pairs_of
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.commands.bisect.directory import State, save_state
from fabdiff.commands.bisect.signals import Sample
from fabdiff.commands.bisect.subjects import Kept, Subject
from fabdiff.drivers.driver import Connection
from fabdiff.model.metrics import Metric
from fabdiff.model.run import Side
from fabdiff.model.trial import KINDS, Kind, Trial
from fabdiff.model.version import Version
from fabdiff.runner.jobs import BATCH_TRIALS, missing_jobs
from fabdiff.runner.plan import MOST_EXACT_ROUNDS, Plan, rounds_without_a_gate
from fabdiff.runner.profiling import profiles_changes, rounds_to_profile
from fabdiff.runner.session import attach
from fabdiff.stats.verdicts import Verdict
from fabdiff.store.directory import holds_run, read_header, read_trials

_EMPTY_BATCHES_TO_GIVE_UP = 3
_SET_ASIDE = "earlier-builds"


class BudgetSpentError(Exception):
    pass


@dataclasses.dataclass
class RealTrials:
    subject: Subject
    plan: Plan
    metric: Metric
    connection: Connection  # its `began` counts earlier sittings too
    out: Path
    state: State
    tell: Callable[[str], None]
    kept: Kept | None = None

    def __post_init__(self) -> None:
        (self.testbed,) = self.connection.testbeds
        self.versions: dict[str, Version] = {}
        self._kept_version: Version | None = None
        self.runs: dict[tuple[str, str, str], RunSamples] = {}
        self._rounds_used: Counter[tuple[str, str, str]] = Counter()
        self._build_seconds: list[float] = []
        self._counted: dict[tuple[str, int], Trial] = {}  # exact trials, by version and round

    def elapsed(self) -> float:
        return self.plan.driver.clock() - self.connection.began

    def _checkpoint(self) -> None:
        self.state.seconds = self.elapsed()
        save_state(self.out, self.state)

    def _check_budget(self) -> None:
        if self.plan.settings.budget and self.elapsed() > self.plan.settings.budget:
            raise BudgetSpentError

    def _skip(self, revision: str, reason: str) -> None:
        self.state.skipped[revision] = reason
        self.versions.pop(revision, None)
        self._checkpoint()

    def add(self, revision: str) -> None:
        if self.subject.needs_building(revision):
            self._check_budget()
            self.tell(f"building {self.subject.name(revision)}")
        version, seconds = self.subject.version(revision)
        if seconds is not None:
            self._build_seconds.append(seconds)
        if not self._kept_version or version.name != self._kept_version.name:
            self.testbed.add(version)
        self.versions[revision] = version
        self._checkpoint()

    def add_kept(self) -> None:
        if self.kept:
            self._kept_version = self.subject.named(self.kept.version)
            self.testbed.add(self._kept_version)

    def prepare(self, revision: str) -> bool:
        if revision not in self.versions and revision not in self.state.skipped:
            try:
                self.add(revision)
            except UsageError as error:
                self._skip(revision, str(error))
        return revision in self.versions

    def is_ready(self, revision: str) -> bool:
        return revision in self.versions

    @property
    def builds(self) -> int:
        """Count the commits that needed a build, whether it was cached, succeeded or failed."""
        return len({*self.versions, *self.state.skipped}) if self._build_seconds else 0

    def build_cost(self) -> float:
        seconds = sum(run.seconds for run in self.runs.values())
        pairs = sum(run.trials for run in self.runs.values()) / 2
        return statistics.fmean(self._build_seconds or [0]) * pairs / max(seconds, 1e-3)

    def path_of(self, key: tuple[str, str, str]) -> Path:
        purpose, base, new = key
        return self.out / f"{purpose}-{self.subject.name(base)}-{self.subject.name(new)}"

    def _plan_for(self, revisions: tuple[str, ...]) -> Plan:
        versions = [self.versions[revision] for revision in revisions]
        sides = [Side(version.name, version.name, version.name) for version in versions]
        if self.kept and (kept := self._kept_version):
            sides = [self.kept.side(version.name, kept.name) for version in versions]
            versions = list({version.name: version for version in (*versions, kept)}.values())
        return dataclasses.replace(self.plan, sides=sides, versions=versions)

    def _set_aside_if_rebuilt(self, path: Path, plan: Plan) -> None:
        """Move away an earlier sitting's run of other builds, which must not mix with these."""
        pins = read_header(path).versions if holds_run(path) else {}
        built = (version for version in plan.versions if version.build and version.name in pins)
        if all(version.is_pinned_as(pins[version.name].version) for version in built):
            return
        logging.getLogger("fabdiff").warning(
            "The builds have changed, so %s is measured again.", path.name
        )
        (folder := self.out / _SET_ASIDE).mkdir(exist_ok=True)
        targets = (folder / f"{number}-{path.name}" for number in itertools.count(1))
        path.rename(next(target for target in targets if not target.exists()))

    def _fill(self, key: tuple[str, str, str], kind: Kind, rounds: range) -> RunSamples:
        plan = self._plan_for(key[1:])
        sides, (cell,) = plan.sides, plan.cells
        if key not in self.runs:
            self._set_aside_if_rebuilt(self.path_of(key), plan)
        if (run := self.runs.get(key)) and not missing_jobs(run, cell, sides, kind, rounds):
            return run
        with attach(self.connection, plan, self.path_of(key), resume=True, run=run) as session:
            run = self.runs[key] = session.run
            for job in missing_jobs(run, cell, sides, kind, rounds) if kind == "exact" else ():
                if known := self._counted.get((job.side.label, job.round)):
                    session.adopt(known)
            while jobs := missing_jobs(run, cell, sides, kind, rounds)[:BATCH_TRIALS]:
                self._check_budget()
                self.tell(f"measuring {sides[1].label} against {sides[0].label}")
                session.measure(jobs, lambda: True)
                if any(run.of(cell.id, side.label).failure for side in sides):
                    break
            for trial in read_trials(self.path_of(key)) if kind == "exact" else ():
                if trial.kind == kind and trial.status == "ok" and session.could_repeat(trial):
                    self._counted[trial.side, trial.round] = trial
        self._checkpoint()
        return run

    def measure(self, purpose: str, base: str, new: str, pairs: int) -> Sample | None:
        key, (cell,), name = (purpose, base, new), self.plan.cells, self.metric.name
        for _ in range(_EMPTY_BATCHES_TO_GIVE_UP):
            if base not in self.versions or new not in self.versions:
                return None
            rounds = range(self._rounds_used[key], self._rounds_used[key] + pairs)
            self._rounds_used[key] = rounds.stop
            run = self._fill(key, self.metric.kind, rounds)
            sides = [run.of(cell.id, side.label) for side in run.header.sides]
            for revision, samples in zip((base, new), sides, strict=True):
                # The reference has run before, so one failed trial of it only loses a pair.
                if samples.failure and (revision == new or name not in samples.series):
                    self._skip(revision, samples.failure.reason or "")
                    return None
                if name not in samples.series and name in samples.reasons:
                    self._skip(revision, f"{name}: {samples.reasons[name]}")
                    return None
            doubt = pairs_of(self.metric, *sides).doubt if name in cell.workload.printed else 0
            sample = Sample(*paired_values(sides[0], sides[1], name, rounds), doubt)
            if len(sample):
                return sample
        raise FabdiffError(f"{self.versions[base].name} keeps failing. See `fabdiff hunt`.")

    def exact_verdict(self, purpose: str, base: str, new: str) -> Verdict:
        """Judge two revisions, with a second and third trial only where the count wobbles."""
        key, (cell,), verdict = (purpose, base, new), self.plan.cells, Verdict.INCONCLUSIVE
        for rounds in range(1, 1 + (self.plan.settings.trials or MOST_EXACT_ROUNDS)):
            if self._rounds_used[key] < rounds and not self.measure(*key, 1):
                return Verdict.FAILED
            run = self.runs[key]
            pair = (run.of(cell.id, side.label) for side in run.header.sides)
            if (verdict := Judge(run).verdict(self.metric, *pair)) is not Verdict.INCONCLUSIVE:
                break
        return verdict

    def add_profiles(self, key: tuple[str, str, str]) -> None:
        run, (cell,) = self.runs[key], self.plan.cells
        is_wanted = self.plan.settings.profile or profiles_changes(run.header)
        if is_wanted and all(revision in self.versions for revision in key[1:]):
            for job, *_ in rounds_to_profile(run, cell, run.header.sides):
                self._fill(key, job.kind, range(job.round, job.round + 1))

    def add_other_kind(self, key: tuple[str, str, str]) -> None:
        """Add trials of the kind that the gate did not need, to explain or to suggest another."""
        rounds = rounds_without_a_gate("timing", emulated=self.plan.launcher.emulated)
        for kind in KINDS if self.plan.settings.counting and not self.metric.exact else ():
            if all(revision in self.versions for revision in key[1:]):
                self._fill(key, kind, range(rounds))
