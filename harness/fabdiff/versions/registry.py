"""The version store: one small JSON file for each name."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import UsageError, unknown
from fabdiff.versions.install import plugins_beside

FORMAT = 1
RAW = "raw"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}")


class Spec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A version as a user asks for it."""

    source: str
    env: dict[str, str] = {}
    api: str | None = None
    own_rdma_core: bool = False
    build: str | None = None


class Version(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    source: str
    release: str
    library: str  # as the install names it; `sha256` pins what that leads to
    sha256: str
    # What it is on any machine: a commit, a digest of its sources or library, or conda's build.
    origin: str | None = None
    build: str | None = None  # the user's command, if it was built from source
    include_dir: str
    borrowed_headers: str | None = None  # their release, if the install has none
    search_dirs: list[str] = []  # where the libraries that it needs are found
    env: dict[str, str] = {}
    api: str | None = None
    own_rdma_core: bool = False
    # The SHA-256 of each provider plug-in, by file name; null if an older fabdiff pinned it.
    plugins: dict[str, str] | None = None

    def is_pinned_as(self, other: "Version") -> bool:
        """Equal, but for plug-ins that one of the two never recorded."""
        if self.plugins is None or other.plugins is None:
            return msgspec.structs.replace(self, plugins=other.plugins) == other
        return self == other

    @property
    def is_raw(self) -> bool:
        return self.release == RAW

    def as_raw(self) -> "Version":
        """The floor. It borrows this version's benchmark, and sends nothing through libfabric."""
        return msgspec.structs.replace(
            self,
            name=RAW,
            source=RAW,
            release=RAW,
            origin=RAW,
            env={},
            api=None,
            borrowed_headers=None,
            build=None,
        )


def sha256_of(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def plugin_digests(library: Path | str) -> dict[str, str]:
    return {path.name: sha256_of(path) for path in plugins_beside(Path(library).resolve())}


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a version. Use up to 64 ASCII letters, digits and . _ + -, "
            "starting with a letter or digit."
        )


def parse_env(assignments: Iterable[str]) -> dict[str, str]:
    env = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if (
            not equals
            or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
            or not value.isprintable()
        ):
            raise UsageError(f"--env {assignment!r}: write it as NAME=VALUE, on one line.")
        env[name] = value
    return env


def _directory() -> Path:
    return paths.data_home() / "versions"


def _file(name: str) -> Path:
    return _directory() / f"{name}.json"


def names() -> list[str]:
    return sorted(path.stem for path in _directory().glob("*.json") if _NAME.fullmatch(path.stem))


def _require(name: str) -> Path:
    known = names()
    if name not in known:
        cause = unknown("version", name, known) if known else f'version "{name}" is unknown.'
        raise UsageError(f"{cause} To add one: fabdiff versions add NAME SOURCE")
    return _file(name)


def load(name: str) -> Version:
    path = _require(name)
    try:
        version = msgspec.json.decode(path.read_bytes(), type=Version)
    except ValueError as error:
        raise UsageError(
            f"{path} is damaged: {error}. Run `fabdiff versions remove {name}`, and add it again."
        ) from None
    if version.format > FORMAT:
        raise UsageError(f"{path} is in format {version.format}, from a newer fabdiff. Upgrade.")
    return version


def load_unchanged(name: str) -> Version:
    """The version, provided that its library is still the one that was pinned."""
    version = load(name)
    if not Path(version.library).is_file():
        change = f"{version.library} is gone"
    elif sha256_of(version.library) != version.sha256:
        change = f"{version.library} has changed"
    elif version.plugins not in (None, plugin_digests(version.library)):
        change = f"the provider plug-ins beside {version.library} have changed"
    else:
        return version
    raise UsageError(
        f'version "{name}": {change} since it was pinned. '
        f"Run `fabdiff versions remove {name}`, and add it again."
    )


def save(version: Version) -> None:
    _directory().mkdir(parents=True, exist_ok=True)
    paths.write_atomically(_file(version.name), msgspec.json.format(msgspec.json.encode(version)))


def remove(name: str) -> None:
    _require(name).unlink()
