"""What one night leaves for the next: `nightly.json`, and copies of the libraries that it names."""

import hashlib
import re
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.commands.nightly.format_1 import upgrade_state
from fabdiff.commands.nightly.limits import Known
from fabdiff.model.catalogue import Value
from fabdiff.model.version import Version
from fabdiff.store.directory import NIGHTLY_FILE, holds_run
from fabdiff.store.stamped import read_stamped, write_stamped
from fabdiff.versions.install import SONAME, copy_headers, plugins_beside

FORMAT = 2
RUNS = {"baseline": "runs", "previous": "against-previous"}
_INSTALLS = "installs"
_NIGHT = re.compile(r"\d{4}-\d\d-\d\d(\.\d+)?")


class Night(msgspec.Struct):
    name: str
    started: float
    version: Version
    done: bool = False

    @property
    def date(self) -> date:
        return datetime.fromtimestamp(self.started, UTC).date()


class Unsettled(msgspec.Struct):
    """A comparison with an earlier night's library, which goes on until a night passes it."""

    against: Night
    known: Known = {}  # the losses against that library that have raised their alarm


class State(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    baseline_source: str | None = None
    baseline: Version | None = None
    previous: Night | None = None
    tonight: Night | None = None
    known: Known = {}  # the losses against the baseline
    ended: list[str] = []  # the keys of the acceptances that no longer hold
    unsettled: Unsettled | None = None
    # The cells of the scenarios that any night's library has failed, the oldest first.
    seeds: list[dict[str, Value]] = []

    def known_against(self, against: str) -> Known:
        if against == "baseline":
            return self.known
        return self.unsettled.known if self.unsettled else {}

    @property
    def last_finished(self) -> Night | None:
        return self.tonight if self.tonight and self.tonight.done else self.previous


def night_order(name: str) -> tuple[str, int, str]:
    """Sort 2026-01-01.2 before 2026-01-01.10."""
    return name[:10], len(name), name


def night_names(directory: Path) -> list[str]:
    """List the nights that have a run, the oldest first. Users keep other things in `runs/` too."""
    runs = (run for run in directory.glob("runs/*") if _NIGHT.fullmatch(run.name))
    return sorted((run.name for run in runs if holds_run(run)), key=night_order)


def read_state(directory: Path) -> State:
    if not (directory / NIGHTLY_FILE).exists():
        return State()
    upgrades = {1: lambda old: upgrade_state(directory, night_names(directory), old)}
    return read_stamped(directory / NIGHTLY_FILE, State, FORMAT, upgrades)


def read_nightly(directory: Path) -> State:
    if not (directory / NIGHTLY_FILE).exists():
        raise UsageError(f"{directory} has no {NIGHTLY_FILE}. Name the --dir of `fabdiff nightly`.")
    return read_state(directory)


def save_state(directory: Path, state: State) -> None:
    write_stamped(directory / NIGHTLY_FILE, state)


def keep(version: Version, directory: Path) -> Version:
    """Pin the version to a copy of its library, since tomorrow's build may replace the original."""
    library = Path(version.library).resolve()

    def copy(target: Path) -> None:
        (target / "lib/libfabric").mkdir(parents=True)
        shutil.copy(library, target / "lib" / SONAME)
        for provider in plugins_beside(library):
            shutil.copy(provider, target / "lib/libfabric")
        copy_headers(Path(version.include_dir), target / "include")

    digest = version.sha256
    if version.plugins:
        digest = hashlib.sha256(
            repr((digest, sorted(version.plugins.items()))).encode()
        ).hexdigest()
    kept = paths.make_once(directory.absolute() / _INSTALLS / digest[:16], copy)
    return msgspec.structs.replace(
        version, library=str(kept / "lib" / SONAME), include_dir=str(kept / "include")
    )


def forget_old_copies(directory: Path, state: State) -> None:
    versions = [
        state.baseline,
        *(night and night.version for night in (state.previous, state.tonight)),
        state.unsettled and state.unsettled.against.version,
    ]
    wanted = {Path(version.include_dir).parent.name for version in versions if version}
    for copy in (directory / _INSTALLS).glob("[0-9a-f]" * 16):
        if copy.name not in wanted:
            paths.remove_unless_busy(copy)
