"""Opening a run: a testbed, a run directory, and the trials that it already holds."""

import secrets
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from fabdiff import __version__
from fabdiff.analysis.samples import RunSamples
from fabdiff.engine.plan import Plan
from fabdiff.errors import UsageError
from fabdiff.launch.testbed import Testbed, open_testbed
from fabdiff.launch.trials import Job, run_trials
from fabdiff.matrix.settings import LIMITS, Settings
from fabdiff.store import directory
from fabdiff.store.directory import RunWriter
from fabdiff.store.header import Header


def default_directory(*names: str) -> Path:
    what = "-vs-".join(name.replace(":", "+").replace("#", "_") for name in names[:2])
    stem = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{what}"
    path = Path("results", stem)
    return path.with_name(f"{stem}-{secrets.token_hex(2)}") if path.exists() else path


def _differences(earlier: Header, plan: Plan) -> list[str]:
    pins = {name: setup.version for name, setup in earlier.versions.items()}
    checks = {
        "versions": earlier.sides == plan.sides and pins == {v.name: v for v in plan.versions},
        "cells": [cell.id for cell in earlier.matrix()] == [cell.id for cell in plan.cells],
        "command": earlier.mode == plan.mode,
        "--on": earlier.on == plan.on,
    } | {
        name: getattr(earlier.config, name) == getattr(plan.settings, name)
        for name in Settings.__struct_fields__
        if name not in (*LIMITS, "axes", "exclude", "versions", "config_file")
    }
    return [name for name, same in checks.items() if not same]


def _earlier_header(plan: Plan, out: Path, resume: bool) -> Header | None:
    if not directory.holds_run(out):
        trials = out / directory.TRIALS_FILE
        if (trials.is_file() and trials.stat().st_size) or (out / directory.BISECT_FILE).exists():
            raise UsageError(f"{out} holds another run. Choose another --out.")
        return None
    if not resume:
        raise UsageError(
            f"{out} already holds a run. Add --resume to go on with it, or choose another --out."
        )
    earlier = directory.read_header(out)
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
        on=plan.on,
        emulated=plan.site.emulated,
        seed=secrets.randbits(32) if plan.settings.seed is None else plan.settings.seed,
        config=plan.settings,
        cells=[cell.values for cell in plan.cells],
        sides=plan.sides,
        versions={version.name: testbed.setup_of(version) for version in plan.versions},
        hosts=testbed.hosts(),
    )


class Session:
    def __init__(self, testbed: Testbed, writer: RunWriter, run: RunSamples, began: float) -> None:
        self._testbed = testbed
        self._writer = writer
        self.run = run
        self._began = began - run.seconds

    def elapsed(self) -> float:
        """Seconds of the whole run, earlier sittings included."""
        return time.monotonic() - self._began

    def measure(self, jobs: Sequence[Job], go_on: Callable[[], bool]) -> None:
        """Run and store the jobs, asking after each. A side's failure ends the batch's round."""
        failed_round = None
        with closing(run_trials(self._testbed, jobs)) as trials:
            for trial, following in zip(trials, [*jobs[1:], None], strict=True):
                self._writer.append(trial)
                self.run.add(trial)
                if trial.status == "lost":
                    continue
                failed_round = failed_round if trial.status == "ok" else trial.round
                if not go_on() or (following and failed_round not in (None, following.round)):
                    return


@contextmanager
def attach(
    testbed: Testbed, plan: Plan, out: Path, *, resume: bool, began: float
) -> Iterator[Session]:
    """Open a run on a testbed that already has its versions."""
    with RunWriter(out) as writer:
        header = _earlier_header(plan, out, resume) or _new_header(plan, testbed)
        writer.write_header(header)
        yield Session(testbed, writer, RunSamples(header, directory.read_trials(out)), began)


@contextmanager
def open_session(plan: Plan, out: Path, *, resume: bool = False) -> Iterator[Session]:
    began = time.monotonic()
    _earlier_header(plan, out, resume)  # Refuse before a boot or a login, and again under the lock.
    with (
        open_testbed(plan.site, plan.versions, plan.settings) as testbed,
        attach(testbed, plan, out, resume=resume, began=began) as session,
    ):
        yield session
