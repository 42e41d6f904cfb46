"""The version store: one small JSON file for each name."""

import hashlib
from pathlib import Path

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import UsageError, unknown
from fabdiff.model.version import VERSION_FORMAT, VERSION_NAME, Version
from fabdiff.versions.install import plugins_beside


def sha256_of(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def plugin_digests(library: Path | str) -> dict[str, str]:
    return {path.name: sha256_of(path) for path in plugins_beside(Path(library).resolve())}


def _directory() -> Path:
    return paths.data_home() / "versions"


def _file(name: str) -> Path:
    return _directory() / f"{name}.json"


def names() -> list[str]:
    return sorted(
        path.stem for path in _directory().glob("*.json") if VERSION_NAME.fullmatch(path.stem)
    )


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
    if version.format > VERSION_FORMAT:
        raise UsageError(f"{path} is in format {version.format}, from a newer fabdiff. Upgrade.")
    return version


def load_unchanged(name: str) -> Version:
    """Load a version, provided that its library is still the one that was pinned."""
    return require_unchanged(load(name))


def require_unchanged(version: Version) -> Version:
    if not Path(version.library).is_file():
        change = f"{version.library} is gone"
    elif sha256_of(version.library) != version.sha256:
        change = f"{version.library} has changed"
    elif version.plugins not in (None, plugin_digests(version.library)):
        change = f"the provider plug-ins beside {version.library} have changed"
    else:
        return version
    raise UsageError(
        f'version "{version.name}": {change} since it was pinned. '
        f"Run `fabdiff versions remove {version.name}`, and add it again."
    )


def _mark_of(version: Version) -> Path:
    record = msgspec.json.encode(version, order="sorted")
    return paths.cache_home() / "measured" / hashlib.sha256(record).hexdigest()


def note_as_measured(version: Version) -> None:
    """Remember that the user chose to run this very record, so that a triage may run it again."""
    _mark_of(version).parent.mkdir(parents=True, exist_ok=True)
    _mark_of(version).touch()


def was_measured(version: Version) -> bool:
    return _mark_of(version).exists()


def save(version: Version) -> None:
    _directory().mkdir(parents=True, exist_ok=True)
    paths.write_atomically(_file(version.name), msgspec.json.format(msgspec.json.encode(version)))


def remove(name: str) -> None:
    _require(name).unlink()
