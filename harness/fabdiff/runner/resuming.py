"""Whether a directory holds the run that the user is asking for again."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.model.experiment import Experiment
from fabdiff.model.run import Header
from fabdiff.model.settings import RESUMABLE, SETTINGS, Settings
from fabdiff.model.version import Version
from fabdiff.planning.planner import Planner
from fabdiff.store import directory


def _resumed_settings(earlier: Header, wanted: Experiment) -> Settings:
    """Keep the run's own window where none is asked for, since a shipped config may drop it."""
    return wanted.config.replace(duration=wanted.config.duration or earlier.config.duration)


def _differences(earlier: Header, wanted: Experiment, versions: Sequence[Version]) -> list[str]:
    pins = {name: setup.version for name, setup in earlier.versions.items()}
    old, new = earlier.config, _resumed_settings(earlier, wanted)
    checks = {
        "versions": earlier.sides == wanted.sides
        and all(v.name in pins and v.is_pinned_as(pins[v.name]) for v in versions),
        # The same request keeps the run's own cells, even if this fabdiff would choose others.
        "cells": (old.axes, old.exclude) == (new.axes, new.exclude)
        or [cell.id for cell in earlier.matrix()] == [cell.id for cell in wanted.matrix()],
        "command": (earlier.method.policy, earlier.method.driver)
        == (wanted.method.policy, wanted.method.driver),
        "--on": earlier.on == new.on,
    } | {
        name: getattr(old, name) == getattr(new, name)
        for name in SETTINGS
        if name not in (*RESUMABLE, "on", "axes", "exclude", "versions", "config_file")
    }
    return [name for name, same in checks.items() if not same]


def can_resume(planner: Planner, out: Path) -> bool:
    if not directory.holds_run(out):
        return True
    return not _differences(directory.read_header(out), planner.draft, planner.versions)


def earlier_header(
    out: Path, wanted: Experiment, versions: Sequence[Version], *, resume: bool
) -> Header | None:
    """Return the header to go on with, or None for a new run. Refuse to mix two experiments."""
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
    if differences := _differences(earlier, wanted, versions):
        raise UsageError(
            f"{out} holds another run, which differs in: {', '.join(differences)}. "
            "Repeat its command, which is in its run.json, or choose another --out."
        )
    return msgspec.structs.replace(earlier, config=_resumed_settings(earlier, wanted))
