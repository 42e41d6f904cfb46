"""Making sure that versions of one build command were built alike."""

import itertools
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.model.version import Version
from fabdiff.versions import builds, recipe, registry, sources, toolchain
from fabdiff.versions.builds import UnlikeBuildsError

_CHANGES = {
    "files": "a script or file that the command names has changed",
    "compiler": "the compiler has changed",
    "variables": "a variable such as CC or CFLAGS has changed",
}


def _recorded_difference(first: Version, second: Version) -> str | None:
    before, after = first.built_with or {}, second.built_with or {}
    changes = [text for part, text in _CHANGES.items() if before.get(part) != after.get(part)]
    return ", and ".join(changes) if before and after and changes else None


def _told_difference(first: Version, second: Version) -> str | None:
    """Compare the compilers that the libraries name, since a script may load one unseen."""
    compilers = [toolchain.of_library(version.library).compiler for version in (first, second)]
    if all(compilers) and compilers[0] != compilers[1]:
        return f"one was compiled by {compilers[0]}, and the other by {compilers[1]}"
    return None


def _inferred_difference(first: Version, second: Version) -> str | None:
    """Look for signs of a change between two builds, of which one has no record."""
    flags = (toolchain.of_library(version.library).flags or "" for version in (first, second))
    levels = [re.findall(r"(?<!\S)-O\S*", text)[-1:] for text in flags]
    if all(levels) and levels[0] != levels[1]:
        return f"one was compiled with {levels[0][0]}, and the other with {levels[1][0]}"
    earlier, later = sorted(Path(version.library).stat().st_mtime for version in (first, second))
    for path in recipe.of_command(first.build or "").files:
        if earlier < path.stat().st_mtime <= later:
            return f"{path} was edited between their builds"
    return None


def _difference(first: Version, second: Version) -> str | None:
    if not first.build or first.build != second.build or first.library == second.library:
        return None
    found = _recorded_difference(first, second) or _told_difference(first, second)
    if found or (first.built_with and second.built_with):
        return found
    return _inferred_difference(first, second)


def _command_to_add(version: Version) -> str:
    flags = [f"--env={name}={value}" for name, value in version.env.items()]
    flags += [f"--api={version.api}"] if version.api else []
    flags += ["--own-rdma-core"] if version.own_rdma_core else []
    add = ["fabdiff", "versions", "add", version.name, version.source]
    return shlex.join([*add, "--build", version.build or "", *flags])


def _fix(pair: tuple[Version, Version]) -> str:
    present = recipe.of_command(pair[0].build or "").digests
    outdated = [version for version in pair if version.built_with != present]
    if not outdated:
        return "Remove those that have names, run `fabdiff builds prune`, and build both again."
    if not (named := [version for version in outdated if version.name in registry.names()]):
        return "Repeat the command."
    return "\n  ".join(["To build them alike:", *map(_command_to_add, named)])


def require(versions: Sequence[Version]) -> None:
    """Refuse versions that one command built in two ways. Two commands differ on purpose."""
    for first, second in itertools.combinations(versions, 2):
        if difference := _difference(first, second):
            raise UnlikeBuildsError(
                f'"{first.name}" and "{second.name}" were not built alike: {difference}. '
                f"{_fix((first, second))}\nTo compare two ways of building, put the difference "
                "in their commands, as in --build 'CFLAGS=-O3 my-build'."
            )


def rebuilt_like(version: Version, model: Version) -> Version:
    """Build a version's sources again as `model` was built, unless they were built so already."""
    if not (version.build and model.build):
        return version
    is_alike = (version.build, version.built_with) == (model.build, model.built_with)
    if is_alike and not _told_difference(version, model):
        return version
    source, files = sources.sources_of(version.source, Path.cwd())
    if files.origin != version.origin:
        raise UsageError(f"{version.source} has changed, so it cannot be built again.")
    how = recipe.of_command(model.build)
    rebuilt = sources.pin_build(version.name, source, builds.ensure(files, how))
    if _told_difference(rebuilt, model):  # The cached build is from before a change of compiler.
        compiler = toolchain.of_library(model.library).compiler or ""
        rebuilt = sources.pin_build(version.name, source, builds.ensure(files, how, label=compiler))
    settings = {name: getattr(version, name) for name in ("env", "api", "own_rdma_core")}
    return msgspec.structs.replace(rebuilt, **settings)


def _as_begun(version: Version, pin: Version) -> Version:
    if not version.build or version.request != pin.request:
        return version
    if difference := _recorded_difference(pin, version):
        raise UnlikeBuildsError(
            f'"{version.name}" is no longer built as when the run began: {difference}. '
            "Undo that to resume the run, or choose another --out."
        )
    with suppress(OSError):
        if pin.built_with is None and registry.sha256_of(pin.library) == pin.sha256:
            return pin
    return version


def as_begun(versions: Sequence[Version], pins: Mapping[str, Version]) -> list[Version]:
    """Give the versions with which a run goes on. One from fabdiff 0.1.0 keeps its own builds."""
    return [_as_begun(version, pins.get(version.name, version)) for version in versions]
