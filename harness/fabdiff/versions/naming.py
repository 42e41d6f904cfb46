"""The words on a command line that name versions: a registered name, or else a source."""

import itertools
import os
import re
from collections.abc import Collection
from pathlib import Path

from fabdiff.base.paths import expanded
from fabdiff.model.version import RAW, Spec, Version, name_for
from fabdiff.versions import registry, sources, working_tree
from fabdiff.versions.install import SONAME

_SCHEMES = (*sources.SCHEMES, "git")


def _is_a_path(text: str) -> bool:
    return "/" in text.partition(":")[0] or (text not in ("", RAW) and Path(text).is_dir())


def is_source(text: str, listed: Collection[str] = ()) -> bool:
    """`listed` has a config's names. conda:2.6.0 is a source even if a version is named conda."""
    scheme, colon, _ = text.partition(":")
    if not colon and text in (*registry.names(), *listed):
        return False
    return _is_a_path(text) or text == "system" or bool(colon and scheme.lower() in _SCHEMES)


def halves_of(text: str, listed: Collection[str] = ()) -> list[str]:
    """Split a mixed pair into the client's version and the server's, or else give the one version.

    The colon of a source's scheme splits nothing, and neither does one in a path that exists.
    """
    if os.path.lexists(expanded(text)):
        return [text]
    first, _, rest = text.partition(":")
    names = {*registry.names(), *listed}
    is_scheme = first.lower() in _SCHEMES
    if first in names and is_scheme:  # A version may be named as a scheme is.
        is_a_prefix = "/" in rest and first.lower() not in ("git", "module")
        is_scheme = not (is_a_prefix or rest.partition(":")[0] in (*names, *_SCHEMES, "system"))
    # A repository's path may have colons too. Its commit has one only in braces, or to begin with.
    of_scheme = r"git:.+?@[^{](?:[^:{]|\{[^}]*\})*" if first.lower() == "git" else r"\w+:[^:]*"
    found = re.fullmatch(rf"({of_scheme if is_scheme else '[^:]*'}):(.*)", text, re.IGNORECASE)
    return list(found.groups()) if found else [text]


def name_among(source: str, taken: dict[str, str]) -> str:
    """Name a source. `taken` has the sources so far, or the names themselves, by their names."""
    stem = name_for(source)
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if taken.setdefault(name, source) == source)


def load(text: str, name: str | None = None, build: str | None = None) -> Version:
    if not is_source(text):
        return sources.load_current(text)
    name, path = name or name_for(text), expanded(text).absolute()
    if text != "system" and path.is_dir():
        if build and working_tree.is_repository(path):
            return working_tree.built(name, path, build)
        if not build or any(path.rglob(SONAME)):
            return working_tree.as_it_stands(name, path)
    if build and (text.lower().startswith("git:") or (text != "system" and path.exists())):
        return sources.built(name, text, build, Path.cwd(), reuse=True)
    return sources.resolve(name, Spec(text))
