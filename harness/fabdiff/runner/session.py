"""Opening a run: a testbed, a run directory, and the trials that it already holds."""

import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from fabdiff import __version__
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.base.errors import UsageError
from fabdiff.drivers.native.trials import Job, run_trials
from fabdiff.model.hosts import Host
from fabdiff.model.run import Header
from fabdiff.model.settings import LIMITS, Settings
from fabdiff.nodes.testbed import Testbed, open_testbeds
from fabdiff.runner.plan import Plan
from fabdiff.store import directory
from fabdiff.store.directory import RunWriter, held
from fabdiff.versions import benchmark


def default_directory(*names: str) -> Path:
    what = "-vs-".join(name.replace(":", "+").replace("#", "_") for name in names[:2])
    stem = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{what}"
    path = Path("results", stem)
    return path.with_name(f"{stem}-{secrets.token_hex(2)}") if path.exists() else path


def _differences(earlier: Header, plan: Plan) -> list[str]:
    pins = {name: setup.version for name, setup in earlier.versions.items()}
    old, new = earlier.config, plan.settings
    checks = {
        "versions": earlier.sides == plan.sides
        and all(v.name in pins and v.is_pinned_as(pins[v.name]) for v in plan.versions),
        # The same request keeps the run's own cells, even if this fabdiff would choose others.
        "cells": (old.axes, old.exclude) == (new.axes, new.exclude)
        or [cell.id for cell in earlier.matrix()] == [cell.id for cell in plan.cells],
        "command": earlier.mode == plan.mode,
        "--on": earlier.on == plan.settings.on,
    } | {
        name: getattr(old, name) == getattr(new, name)
        for name in Settings.__struct_fields__
        if name not in (*LIMITS, "on", "axes", "exclude", "versions", "config_file")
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
    return msgspec.structs.replace(earlier, config=plan.settings)


def _new_header(plan: Plan, testbed: Testbed) -> Header:
    return Header(
        mode=plan.mode,
        fabdiff=__version__,
        command=["fabdiff", *(word.encode(errors="replace").decode() for word in sys.argv[1:])],
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        on=plan.settings.on,
        emulated=plan.site.emulated,
        seed=secrets.randbits(32) if plan.settings.seed is None else plan.settings.seed,
        config=plan.settings,
        cells=[cell.values for cell in plan.cells],
        sides=plan.sides,
        versions={version.name: testbed.setup_of(version) for version in plan.versions},
        hosts=testbed.hosts(),
        benchmarks=[],
    )


def _index_of(header: Header, hosts: list[Host]) -> int:
    """Where the header lists these nodes. Those of another pair or allocation are added."""
    if hosts not in header.host_sets():
        header.other_hosts.append(hosts)
    return header.host_sets().index(hosts)


class Session:
    def __init__(
        self,
        testbeds: list[Testbed],
        writer: RunWriter,
        header: Header,
        began: float,
        run: RunSamples | None = None,
    ) -> None:
        self.testbeds = testbeds
        self._writer = writer
        self._host_indexes = [_index_of(header, testbed.hosts()) for testbed in testbeds]
        if (digest := benchmark.benchmark_digest()) not in header.benchmarks:
            header.benchmarks.append(digest)
        self._benchmark = header.benchmarks.index(digest)
        self._storing = threading.Lock()
        writer.write_header(header)
        self.run = run or read_run(writer.directory, header)
        self._began = began - self.run.seconds / len(testbeds)

    def elapsed(self) -> float:
        """Seconds of the whole run, earlier sittings included."""
        return time.monotonic() - self._began

    def measure(self, jobs: Sequence[Job], go_on: Callable[[], bool], pair: int = 0) -> None:
        """Run and store the jobs, asking after each. A side's failure ends the batch's round."""
        failed_round = None
        with closing(run_trials(self.testbeds[pair], jobs)) as trials:
            for trial, following in zip(trials, [*jobs[1:], None], strict=True):
                trial.hosts, trial.benchmark = self._host_indexes[pair], self._benchmark
                with self._storing:
                    self._writer.append(trial)
                    self.run.add(trial)
                    if trial.status == "failed" and self.run.header.mode == "compare":
                        self.run.retry(trial)
                    if trial.status == "lost":
                        continue
                    failed_round = failed_round if trial.status == "ok" else trial.round
                    if not go_on() or (following and failed_round not in (None, following.round)):
                        return


@contextmanager
def attach(
    testbeds: list[Testbed],
    plan: Plan,
    out: Path,
    *,
    resume: bool,
    began: float,
    run: RunSamples | None = None,
) -> Iterator[Session]:
    """Open a run, in a directory that is held, on testbeds that already have its versions.

    `run` is its samples from an earlier attachment, which spares reading them again.
    """
    header = _earlier_header(plan, out, resume) or _new_header(plan, testbeds[0])
    with RunWriter(out) as writer:
        yield Session(testbeds, writer, header, began, run)


@contextmanager
def open_session(plan: Plan, out: Path, *, resume: bool = False) -> Iterator[Session]:
    with held(out):
        _earlier_header(plan, out, resume)  # Refuse before a boot or a login.
        # Compiling is not charged to the budget, or a first night could end with no trial.
        for version in plan.versions:
            benchmark.benchmark(version)
        began = time.monotonic()
        with (
            open_testbeds(plan.site, plan.versions, plan.settings, len(plan.cells)) as (
                testbeds,
                queued,
            ),
            attach(testbeds, plan, out, resume=resume, began=began + queued) as session,
        ):
            if plan.mode == "compare":
                session.run.reopen_transient_failures()
            yield session
