"""What one night leaves for the next: `nightly.json`, and copies of the libraries that it names."""

import hashlib
import shutil
from pathlib import Path

import msgspec

from fabdiff.base import paths
from fabdiff.model.version import Version
from fabdiff.store.stamped import read_stamped, write_stamped
from fabdiff.versions.install import SONAME, copy_headers, plugins_beside

FORMAT = 1
FILE = "nightly.json"
_INSTALLS = "installs"


class Night(msgspec.Struct):
    name: str
    started: float
    version: Version
    done: bool = False


class State(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    baseline_source: str | None = None
    baseline: Version | None = None
    previous: Night | None = None
    tonight: Night | None = None
    # For each cell's id and gate that is worse than the baseline, the night that announced it.
    announced: dict[str, dict[str, str]] = {}


def read_state(directory: Path) -> State:
    return read_stamped(directory / FILE, State, FORMAT) if (directory / FILE).exists() else State()


def save_state(directory: Path, state: State) -> None:
    write_stamped(directory / FILE, state)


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
    ]
    wanted = {Path(version.include_dir).parent.name for version in versions if version}
    for copy in (directory / _INSTALLS).glob("[0-9a-f]*"):
        if copy.name not in wanted:
            paths.remove_unless_busy(copy)
