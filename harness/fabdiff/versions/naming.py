"""The words on a command line that name versions: a registered name, or else a source."""

import itertools
from pathlib import Path

from fabdiff.model.version import RAW, Spec, Version, name_for
from fabdiff.versions import registry, sources


def is_source(text: str) -> bool:
    scheme, colon, _ = text.partition(":")
    if scheme in registry.names():
        return False
    is_path = "/" in scheme or (text not in ("", RAW) and Path(text).is_dir())
    return (
        is_path or text == "system" or (bool(colon) and scheme.lower() in (*sources.SCHEMES, "git"))
    )


def name_among(source: str, taken: dict[str, str]) -> str:
    """Name a source. `taken` has the sources so far, or the names themselves, by their names."""
    stem = name_for(source)
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if taken.setdefault(name, source) == source)


def load(text: str, name: str | None = None, build: str | None = None) -> Version:
    if not is_source(text):
        return sources.load_current(text)
    needs_building = text.lower().startswith("git:") or Path(text).expanduser().is_file()
    return sources.resolve(
        name or name_for(text), Spec(text, build=build if needs_building else None)
    )
