"""Opening a run: a testbed, a run directory, and the trials that it already holds."""

import dataclasses
import secrets
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from fabdiff import __version__
from fabdiff.analysis import earlier as earlier_nights
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.base.errors import UsageError
from fabdiff.base.paths import IGNORING_RUNS
from fabdiff.drivers import DRIVERS
from fabdiff.drivers.driver import Connection, DrivenTestbed, Job
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Host
from fabdiff.model.run import Header, describe_metrics
from fabdiff.model.settings import RESUMABLE, SETTINGS, Settings
from fabdiff.model.trial import Trial
from fabdiff.runner.plan import Plan
from fabdiff.runner.retries import reopen_transient_failures, retry_if_allowed
from fabdiff.store import directory
from fabdiff.store.directory import RunWriter, locked
from fabdiff.versions import alike


def default_directory(*names: str) -> Path:
    what = "-vs-".join(name.replace(":", "+").replace("#", "_") for name in names[:2])
    stem = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{what}"
    path = IGNORING_RUNS.parent / stem
    if Path(".git").exists():  # A `git add -A` in the user's checkout must not take the runs.
        with suppress(OSError):
            path.parent.mkdir()
            IGNORING_RUNS.write_text("*\n")
    return path.with_name(f"{stem}-{secrets.token_hex(2)}") if path.exists() else path


def _resumed_settings(earlier: Header, plan: Plan) -> Settings:
    """Keep the run's own window where none is asked for, since a shipped config may drop it."""
    return plan.settings.replace(duration=plan.settings.duration or earlier.config.duration)


def _differences(earlier: Header, plan: Plan) -> list[str]:
    pins = {name: setup.version for name, setup in earlier.versions.items()}
    old, new = earlier.config, _resumed_settings(earlier, plan)
    checks = {
        "versions": earlier.sides == plan.sides
        and all(v.name in pins and v.is_pinned_as(pins[v.name]) for v in plan.versions),
        # The same request keeps the run's own cells, even if this fabdiff would choose others.
        "cells": (old.axes, old.exclude) == (new.axes, new.exclude)
        or [cell.id for cell in earlier.matrix()] == [cell.id for cell in plan.cells],
        "command": (earlier.mode, earlier.method.driver) == (plan.mode, plan.driver_name),
        "--on": earlier.on == plan.settings.on,
    } | {
        name: getattr(old, name) == getattr(new, name)
        for name in SETTINGS
        if name not in (*RESUMABLE, "on", "axes", "exclude", "versions", "config_file")
    }
    return [name for name, same in checks.items() if not same]


def can_resume(plan: Plan, out: Path) -> bool:
    return not directory.holds_run(out) or not _differences(directory.read_header(out), plan)


def _earlier_header(plan: Plan, out: Path, resume: bool) -> Header | None:
    if not directory.holds_run(out):
        trials = out / directory.TRIALS_FILE
        others = (out / name for name in (directory.BISECT_FILE, directory.SUMMARY_FILE))
        if (trials.is_file() and trials.stat().st_size) or any(map(Path.exists, others)):
            raise UsageError(f"{out} holds another run. Choose another --out.")
        return None
    if not resume:
        raise UsageError(
            f"{out} already holds a run. Add --resume to go on with it, or choose another --out."
        )
    earlier = directory.read_header(out)
    directory.require_trials(out)
    if differences := _differences(earlier, plan):
        raise UsageError(
            f"{out} holds another run, which differs in: {', '.join(differences)}. "
            "Repeat its command, which is in its run.json, or choose another --out."
        )
    return msgspec.structs.replace(earlier, config=_resumed_settings(earlier, plan))


def _new_header(plan: Plan, testbed: DrivenTestbed) -> Header:
    return Header(
        mode=plan.mode,
        fabdiff=__version__,
        command=["fabdiff", *(word.encode(errors="replace").decode() for word in sys.argv[1:])],
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        on=plan.settings.on,
        emulated=plan.launcher.emulated,
        seed=secrets.randbits(32) if plan.settings.seed is None else plan.settings.seed,
        config=plan.settings,
        cells=[cell.values for cell in plan.cells],
        sides=plan.sides,
        versions={version.name: testbed.setup_of(version) for version in plan.versions},
        hosts=testbed.hosts(),
        benchmarks=[],
        method=plan.method,
        catalogue=plan.catalogue,
        metrics=describe_metrics(plan.metrics, plan.cells, plan.method),
    )


def _index_of(header: Header, hosts: list[Host]) -> int:
    """Return these hosts' index in the header, adding them if they are new."""
    if hosts not in header.host_sets():
        header.other_hosts.append(hosts)
    return header.host_sets().index(hosts)


def _repeats_failures(header: Header) -> bool:
    """To a hunt or a survey, a failed trial is a result."""
    return header.mode == "compare" and not header.method.survey


class Session:
    """A session is one sitting of a run: it runs jobs, and stores their trials."""

    def __init__(
        self,
        connection: Connection,
        plan: Plan,
        writer: RunWriter,
        header: Header,
        run: RunSamples | None,
    ) -> None:
        self._plan = plan
        self.testbeds = connection.testbeds
        self._driver = DRIVERS[header.method.driver]
        self._writer = writer
        self._host_indexes = [_index_of(header, testbed.hosts()) for testbed in self.testbeds]
        if (digest := self._driver.digest()) not in header.benchmarks:
            header.benchmarks.append(digest)
        self._benchmark = header.benchmarks.index(digest)
        self._storing = threading.Lock()
        writer.write_header(header)
        self.run = run or read_run(writer.directory, header)
        self._began = connection.began - self.run.seconds / len(self.testbeds)

    def elapsed(self) -> float:
        """Count the seconds of the whole run, earlier sittings included."""
        return self._driver.clock() - self._began

    def add_cell(self, cell: Cell) -> Cell | None:
        """Add a cell to a survey, if the run's chance of a false alarm has room for its tests."""
        own, replace = dataclasses.replace(self._plan, cells=[cell]).method, msgspec.structs.replace
        with self._storing:
            header = self.run.header
            was = header.method
            method = replace(
                was,
                windows=was.windows | own.windows,
                gates=was.gates | own.gates,
                turns=was.turns | own.turns,
            )
            is_described = header.metric_by_name.keys() >= set(own.gates[cell.id])
            if not was.survey or len(method.tested()) > was.survey.tests or not is_described:
                return None
            header = replace(header, cells=[*header.cells, cell.values], method=method)
            self._writer.write_header(header)
            self.run.extend_to(header)
        return self.run.cells[cell.id]

    def could_repeat(self, trial: Trial) -> bool:
        return (trial.hosts, trial.benchmark) == (self._host_indexes[0], self._benchmark)

    def adopt(self, trial: Trial) -> None:
        """Store an exact trial of another run on this testbed, which a repeat would only echo."""
        own = {"hosts": self._host_indexes[0], "benchmark": self._benchmark, "seconds": 0}
        self._writer.append(trial := msgspec.structs.replace(trial, **own), {})
        self.run.add(trial)

    def measure(
        self,
        jobs: Sequence[Job],
        go_on: Callable[[], bool],
        testbed: int = 0,
        upcoming: Sequence[Job] = (),
    ) -> None:
        """Run and store jobs, asking `go_on` as they end. A failure skips the later rounds."""
        # A program's start may have filled these jobs since, on behalf of another of its cells.
        jobs = [j for j in jobs if j.round not in self.run.of(j.cell.id, j.side.label).done[j.kind]]
        if not jobs:
            return
        failed_round = None
        with closing(self.testbeds[testbed].run(jobs, upcoming)) as all_finished:
            for finished, following in zip(all_finished, [*jobs[1:], None], strict=True):
                trial = finished.trial
                trial.hosts, trial.benchmark = self._host_indexes[testbed], self._benchmark
                with self._storing:
                    self._writer.append(trial, finished.files)
                    self.run.add(trial)
                    has_failed = trial.status == "failed" and trial.kind in self.run.header.kinds
                    if has_failed and _repeats_failures(self.run.header):
                        retry_if_allowed(self.run, trial)
                    if trial.status == "lost":
                        continue
                    failed_round = failed_round if trial.status == "ok" else trial.round
                    if following and following.turns and following.round == trial.round:
                        continue  # The rest of a round in turns has been measured already.
                    if not go_on() or (following and failed_round not in (None, following.round)):
                        return


@contextmanager
def attach(
    connection: Connection, plan: Plan, out: Path, *, resume: bool, run: RunSamples | None = None
) -> Iterator[Session]:
    """Open a run, in a directory that is locked, on testbeds that already have its versions.

    `run` is its samples from an earlier attachment, which spares reading them again.
    """
    first = connection.testbeds[0]
    if not (header := _earlier_header(plan, out, resume)):
        header = _new_header(plan.completed_on(first), first)
        if plan.last_run:
            header.earlier = earlier_nights.pairs_from(plan.last_run, header, plan.driver.digest())
    with RunWriter(out) as writer:
        yield Session(connection, plan, writer, header, run)


@contextmanager
def open_session(plan: Plan, out: Path, *, resume: bool = False) -> Iterator[Session]:
    with locked(out):
        if resume and directory.holds_run(out):
            pins = {n: setup.version for n, setup in directory.read_header(out).versions.items()}
            plan = dataclasses.replace(plan, versions=alike.as_begun(plan.versions, pins))
        _earlier_header(plan, out, resume)  # Refuse before a boot or a login.
        with (
            plan.driver.connect(plan.request()) as connection,
            attach(connection, plan, out, resume=resume) as session,
        ):
            if _repeats_failures(session.run.header):
                reopen_transient_failures(session.run)
            yield session
