"""Real builds and trials for the search.

Each two revisions that are measured together make an ordinary run in a directory of their own.
So a resumed search is served from disk until it asks for something new, and any of the runs can
be given to `fabdiff report`.
"""

import dataclasses
import itertools
import logging
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar

import msgspec

from fabdiff.analysis.gates import Judge, paired_values, pairs_of
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.commands.bisect.candidates import Candidates, Kept
from fabdiff.commands.bisect.directory import State, save_state
from fabdiff.commands.bisect.signals import Sample
from fabdiff.drivers import DRIVERS
from fabdiff.drivers.driver import Connection, Job
from fabdiff.model.experiment import Experiment, Side
from fabdiff.model.metrics import Metric
from fabdiff.model.trial import KINDS, Kind, Trial
from fabdiff.model.version import Version
from fabdiff.planning.timing import MOST_EXACT_ROUNDS, Deadlines
from fabdiff.runner.jobs import BATCH_TRIALS, Batch, missing_jobs, rounds_without_a_gate
from fabdiff.runner.loop import follow
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.profiling import profiles_changes, rounds_to_profile
from fabdiff.runner.resuming import earlier_header
from fabdiff.runner.session import Session, new_header
from fabdiff.stats.verdicts import Verdict
from fabdiff.store.directory import RunWriter, holds_run, read_header, read_trials

_EMPTY_BATCHES_TO_GIVE_UP = 3
_SET_ASIDE = "earlier-builds"


class BudgetSpentError(Exception):
    pass


def sides_of(run: RunSamples) -> list[Samples]:
    return [run.of(next(iter(run.cells)), side.label) for side in run.header.sides]


def sample_of(run: RunSamples, metric: str, rounds: range | None = None) -> Sample:
    base, new = sides_of(run)
    return Sample(*paired_values(base, new, metric, rounds))


class Rounds(Policy):
    """Measures the rounds that the search asks for, unless a trial fails."""

    def __init__(self, work: Assignment, kind: Kind, rounds: range) -> None:
        super().__init__(work)
        self._kind, self._rounds = kind, rounds

    def next_jobs(self) -> list[Job]:
        run, (cell,) = self.run, self.work.cells
        jobs = missing_jobs(run, cell, run.header.sides, self._kind, self._rounds)[:BATCH_TRIALS]
        if jobs and not self.has_time_for(Batch(jobs)):
            raise BudgetSpentError
        return jobs

    def batches(self) -> Iterator[Batch]:
        while jobs := self.next_jobs():
            yield Batch(jobs)
            if any(samples.failure for samples in sides_of(self.run)):
                return

    def wants_rest_of(self, batch: Batch) -> bool:
        return True


@dataclasses.dataclass
class RealTrials:
    candidates: Candidates
    experiment: Experiment  # each two revisions become its sides
    metric: Metric
    connection: Connection  # its `began` counts earlier sittings too
    out: Path
    state: State
    tell: Callable[[str], None]
    most_pairs: int
    kept: Kept | None = None
    budget: float = math.inf  # for all sittings

    policy: ClassVar[type[Rounds]] = Rounds

    def __post_init__(self) -> None:
        (self.testbed,) = self.connection.testbeds
        (self.cell,) = self.experiment.matrix()
        self.versions: dict[str, Version] = {}
        self._sides: dict[str, tuple[Side, list[Version]]] = {}
        self._deployed: set[str] = set()
        self._kept_version: Version | None = None
        self.runs: dict[tuple[str, str, str], RunSamples] = {}
        self._rounds_used: Counter[tuple[str, str, str]] = Counter()
        self._build_seconds: list[float] = []
        # A repeat of an exact trial would only echo it, so these serve every run of their version.
        self._counted: dict[tuple[Kind, str, int], Trial] = {}

    def elapsed(self) -> float:
        return DRIVERS[self.experiment.method.driver].clock() - self.connection.began

    def _checkpoint(self) -> None:
        self.state.seconds = self.elapsed()
        save_state(self.out, self.state)

    def _skip(self, revision: str, reason: str) -> None:
        self.state.skipped[revision] = reason
        self.versions.pop(revision, None)
        self._checkpoint()

    def add(self, revision: str) -> None:
        if self.candidates.needs_building(revision):
            if self.elapsed() > self.budget:
                raise BudgetSpentError
            self.tell(f"building {self.candidates.name(revision)}")
        version, seconds = self.candidates.version(revision)
        if seconds is not None:
            self._build_seconds.append(seconds)
        if self.kept and (kept := self._kept_version):
            self.add_side(revision, self.kept.side(version.name, kept.name), [kept, version])
        else:
            self.add_side(revision, Side(version.name, version.name, version.name), [version])
        self._checkpoint()

    def add_side(self, revision: str, side: Side, versions: list[Version]) -> None:
        """Make a side ready under a revision's name. Its own version is the last."""
        for version in versions:
            if version.name not in self._deployed:
                self.testbed.add(version)
                self._deployed.add(version.name)
        self.versions[revision], self._sides[revision] = versions[-1], (side, versions)

    def add_kept(self) -> None:
        if self.kept:
            self._kept_version = self.kept.pinned or self.candidates.version_of(self.kept)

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
        return self.out / f"{purpose}-{self.candidates.name(base)}-{self.candidates.name(new)}"

    def _on_sides(self, revisions: tuple[str, ...]) -> tuple[Experiment, list[Version]]:
        own = [self._sides[revision] for revision in revisions]
        versions = {version.name: version for _, needed in own for version in needed}
        experiment = msgspec.structs.replace(self.experiment, sides=[side for side, _ in own])
        return experiment, list(versions.values())

    def _set_aside_if_rebuilt(self, path: Path, versions: list[Version]) -> None:
        """Move away an earlier sitting's run of other builds, which must not mix with these."""
        pins = read_header(path).versions if holds_run(path) else {}
        built = (version for version in versions if version.build and version.name in pins)
        if all(version.is_pinned_as(pins[version.name].version) for version in built):
            return
        logging.getLogger("fabdiff").warning(
            "The builds have changed, so %s is measured again.", path.name
        )
        (folder := self.out / _SET_ASIDE).mkdir(exist_ok=True)
        targets = (folder / f"{number}-{path.name}" for number in itertools.count(1))
        path.rename(next(target for target in targets if not target.exists()))

    def _fill(self, key: tuple[str, str, str], kind: Kind, rounds: range) -> RunSamples:
        (experiment, versions), path = self._on_sides(key[1:]), self.path_of(key)
        sides, cell = experiment.sides, self.cell
        if key not in self.runs:
            self._set_aside_if_rebuilt(path, versions)
        if (run := self.runs.get(key)) and not missing_jobs(run, cell, sides, kind, rounds):
            return run
        header = earlier_header(path, experiment, versions, resume=True)
        header = header or new_header(experiment, versions, self.testbed)
        with RunWriter(path) as writer:
            session = Session(self.connection, writer, header, run)
            run = self.runs[key] = session.run
            for job in missing_jobs(run, cell, sides, kind, rounds):
                if known := self._counted.get((kind, job.side.label, job.round)):
                    session.adopt(known)
            doing = f"measuring {sides[1].label} against {sides[0].label}"
            work = Assignment(run, [cell], Deadlines(usual=self.budget), self.elapsed)
            follow(session, self.policy(work, kind, rounds), tell=lambda *_: self.tell(doing))
            if kind == "exact":
                self._counted |= {
                    (kind, trial.side, trial.round): trial
                    for trial in read_trials(path)
                    if trial.kind == kind and trial.status == "ok" and session.could_repeat(trial)
                }
        self._checkpoint()
        return run

    def _next_rounds(self, key: tuple[str, str, str], count: int) -> range:
        self._rounds_used[key] += count
        return range(self._rounds_used[key] - count, self._rounds_used[key])

    def sample(self, run: RunSamples, rounds: range | None = None) -> Sample:
        return sample_of(run, self.metric.name, rounds)

    def measure(self, purpose: str, base: str, new: str, pairs: int) -> Sample | None:
        key, cell, name = (purpose, base, new), self.cell, self.metric.name
        for _ in range(_EMPTY_BATCHES_TO_GIVE_UP):
            if base not in self.versions or new not in self.versions:
                return None
            rounds = self._next_rounds(key, pairs)
            run = self._fill(key, self.metric.kind, rounds)
            sides = sides_of(run)
            for revision, samples in zip((base, new), sides, strict=True):
                # The reference has run before, so one failed trial of it only loses a pair.
                if samples.failure and (revision == new or name not in samples.series):
                    self._skip(revision, samples.failure.reason or "")
                    return None
                if name not in samples.series and name in samples.reasons:
                    self._skip(revision, f"{name}: {samples.reasons[name]}")
                    return None
            uncertainty = (
                pairs_of(self.metric, *sides).uncertainty if name in cell.workload.printed else 0
            )
            sample = dataclasses.replace(self.sample(run, rounds), uncertainty=uncertainty)
            if len(sample):
                return sample
        raise FabdiffError(f"{self.versions[base].name} keeps failing. See `fabdiff hunt`.")

    def exact_verdict(self, purpose: str, base: str, new: str) -> Verdict:
        """Judge two revisions, with a second and third trial only where the count varies."""
        key, cell, verdict = (purpose, base, new), self.cell, Verdict.INCONCLUSIVE
        for rounds in range(1, 1 + (self.experiment.config.trials or MOST_EXACT_ROUNDS)):
            if self._rounds_used[key] < rounds and not self.measure(*key, 1):
                return Verdict.FAILED
            run = self.runs[key]
            pair = (run.of(cell.id, side.label) for side in run.header.sides)
            if (verdict := Judge(run).verdict(self.metric, *pair)) is not Verdict.INCONCLUSIVE:
                break
        return verdict

    def add_profiles(self, key: tuple[str, str, str]) -> None:
        run, cell = self.runs[key], self.cell
        is_wanted = self.experiment.config.profile or profiles_changes(run.header)
        if is_wanted and all(revision in self.versions for revision in key[1:]):
            for job, *_ in rounds_to_profile(run, cell, run.header.sides):
                self._fill(key, job.kind, range(job.round, job.round + 1))

    def add_other_kind(self, key: tuple[str, str, str]) -> None:
        """Add trials of the kind that the gate did not need, to explain or to suggest another."""
        rounds = rounds_without_a_gate("timing", emulated=self.experiment.emulated)
        is_wanted = self.experiment.config.counting and self.experiment.is_timed
        for kind in KINDS:
            if is_wanted and all(revision in self.versions for revision in key[1:]):
                self._fill(key, kind, range(rounds))
