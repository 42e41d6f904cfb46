"""The words on a command line that name versions: a registered name, or else a source."""

import itertools
from collections.abc import Collection
from pathlib import Path

from fabdiff.model.version import RAW, Spec, Version, name_for
from fabdiff.versions import registry, sources, working_tree
from fabdiff.versions.install import SONAME


def is_source(text: str, listed: Collection[str] = ()) -> bool:
    """`listed` has a config's names. conda:2.6.0 is a source even if a version is named conda."""
    scheme, colon, rest = text.partition(":")
    if scheme in (names := {*registry.names(), *listed}):
        is_a_prefix = "/" in rest and scheme.lower() not in ("git", "module")
        is_mixed = rest in names or rest == "system" or is_a_prefix
        if not colon or is_mixed or rest.partition(":")[0] in (*sources.SCHEMES, "git"):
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
    name, path = name or name_for(text), Path(text).expanduser().absolute()
    if text != "system" and path.is_dir():
        if build and working_tree.is_repository(path):
            return working_tree.built(name, path, build)
        if not build or any(path.rglob(SONAME)):
            return working_tree.as_it_stands(name, path)
    if build and (text.lower().startswith("git:") or (text != "system" and path.exists())):
        return sources.built(name, text, build, Path.cwd(), reuse=True)
    return sources.resolve(name, Spec(text))
