"""The versions that a config lists, and the lock file that pins them for colleagues."""

import re
from collections.abc import Collection
from pathlib import Path

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import UsageError, located
from fabdiff.model.version import Spec, Version
from fabdiff.store.stamped import read_stamped
from fabdiff.versions import sources

FORMAT = 1


class Pin(msgspec.Struct, omit_defaults=True):
    source: str  # as the config had it; the pin lapses if that changes
    release: str
    origin: str
    plugins: dict[str, str] = {}  # checksums, kept only if `origin` is the library's checksum


class Lock(msgspec.Struct):
    format: int = FORMAT
    versions: dict[str, Pin] = {}


def lock_path(config: Path) -> Path:
    return config.with_suffix(".lock")


def _pinned_source(source: str, pin: Pin) -> str:
    """Return a source that names exactly what was pinned, where there is a way to name it."""
    if source.lower().startswith("git:"):
        return f"git:{sources.split_git(source[4:])[0]}@{pin.origin}"
    if source.lower().startswith("conda:") and re.fullmatch(r"\w+", pin.origin):
        return f"{source.partition('=')[0]}={pin.origin}"
    return source


def _pin(spec: Spec, version: Version) -> Pin:
    plugins = version.plugins if version.origin == version.sha256 else None
    return Pin(spec.source, version.release, version.origin or "", plugins or {})


def _resolve(
    name: str, spec: Spec, pin: Pin | None, config: Path, known: dict[str, Version]
) -> Version:
    if pin and spec.source not in known:
        spec = msgspec.structs.replace(spec, source=_pinned_source(spec.source, pin))
    version = sources.resolve(name, spec, relative_to=config.absolute().parent, known=known)
    if pin and (pin.origin != version.origin or pin.plugins not in ({}, version.plugins)):
        raise UsageError(
            f"this is not the build that {lock_path(config).name} pins (libfabric {pin.release}). "
            f"To pin it instead, run `fabdiff versions lock {config} --update`."
        )
    return version


def resolve_listed(
    config: Path, specs: dict[str, Spec], wanted: Collection[str], *, update: bool = False
) -> dict[str, Version]:
    """Resolve the wanted versions and those that they are made from, and save any new pins."""
    needed = set(wanted)
    for name in reversed(specs):
        if name in needed:
            needed.add(specs[name].source)
    path = lock_path(config)
    earlier = read_stamped(path, Lock, FORMAT) if path.exists() and not update else Lock()
    pins = {n: p for n, p in earlier.versions.items() if n in specs and specs[n].source == p.source}
    known: dict[str, Version] = {}
    for name in (name for name in specs if name in needed):
        with located(f"{config}: version {name}"):
            known[name] = _resolve(name, specs[name], pins.get(name), config, known)
        pins[name] = pins.get(name) or _pin(specs[name], known[name])
    if pins != earlier.versions:
        content = msgspec.json.format(msgspec.json.encode(Lock(versions=pins))) + b"\n"
        paths.write_atomically(path, content)
    return known
