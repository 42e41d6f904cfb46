"""Resolving the SOURCE that a user names to a pinned version."""

import functools
import logging
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.base.paths import expanded
from fabdiff.model.version import Spec, Version, check_name
from fabdiff.versions import builds, conda, debian, install, modules, recipe, registry
from fabdiff.versions.git import open_repository
from fabdiff.versions.install import Install, header_release, release_key

OLDEST_RELEASE = (1, 4)
# conda-forge ships later releases without headers.
_LAST_CONDA_RELEASE_WITH_HEADERS = "1.22.0"

SCHEMES: dict[str, Callable[[str], Install]] = {
    "conda": conda.fetch,
    "debian": debian.fetch,
    "module": modules.find,
}


def split_git(text: str) -> tuple[str, str]:
    """Split DIR@REF. Either part may have an @ of its own, as in main@{1}."""
    found = re.fullmatch(r"(.+)@([^{].*)", text)
    if not found:
        raise UsageError(f'"git:{text}" names no commit. Write it like git:~/libfabric@v1.18.0.')
    return found[1], found[2]


def sources_of(source: str, relative_to: Path) -> tuple[str, builds.Source]:
    """Return the source as it should be remembered, and the files to build."""
    if not source.lower().startswith("git:"):
        path = relative_to / expanded(source)
        return str(path), builds.of_files(path)
    directory, ref = split_git(source[4:])
    repository = open_repository(relative_to / expanded(directory))
    files = builds.of_commit(repository, repository.commit_of(ref))
    return f"git:{repository.path}@{files.origin}", files


def pin_build(name: str, source: str, build: builds.Build) -> Version:
    return msgspec.structs.replace(
        pin(name, source, build.install),
        origin=build.source.origin,
        build=build.recipe.command,
        built_with=build.recipe.digests,
    )


def built(
    name: str, source: str, command: str, relative_to: Path, *, reuse: bool = False
) -> Version:
    source, files = sources_of(source, relative_to)
    return pin_build(name, source, builds.ensure(files, recipe.of_command(command), reuse=reuse))


def could_build(version: Version, spec: Spec) -> bool:
    """Say whether this spec asks for this version's sources and command, without building it."""
    source, files = sources_of(spec.source, Path.cwd())
    asked = source, files.origin, spec.build, spec.env, spec.api, spec.own_rdma_core
    return asked == version.request


def load_current(name: str) -> Version:
    """Load a named version, provided that neither its library nor its sources have changed.

    An earlier state of a source tree stays usable once its present state has a name too, since that
    is how a patch is compared with the code before it.
    """
    version = registry.load_unchanged(name)
    tree = Path(version.source)
    if version.build is None or not tree.is_absolute() or not tree.exists():
        return version
    if (present := builds.of_files(tree).origin) == version.origin:
        return version
    for other in map(registry.load, registry.names()):
        if (other.source, other.origin) == (version.source, present):
            logging.getLogger("fabdiff").warning(
                '"%s" is %s as it was when it was added; "%s" is as it is now.',
                name,
                tree,
                other.name,
            )
            return version
    add = shlex.join(["fabdiff", "versions", "add", "NAME", str(tree), "--build", version.build])
    raise UsageError(
        f'version "{name}": {tree} has changed since it was built. To measure it as it is now, '
        f'run `{add}`: with a new NAME to keep "{name}" beside it, or after '
        f"`fabdiff versions remove {name}`."
    )


def _find_install(source: str, relative_to: Path) -> tuple[str, Install]:
    """Return the source as it should be remembered, and its install."""
    scheme, colon, rest = source.partition(":")
    if source.lower() == "system":
        return "system", install.on_system()
    if colon and scheme.lower() in SCHEMES:
        remembered = f"module:{rest}" if scheme.lower() == "module" else source.lower()
        return remembered, SCHEMES[scheme.lower()](rest)
    prefix = relative_to / expanded(source)
    if (colon and scheme.lower() == "git") or prefix.is_file():
        raise UsageError(
            f"{source} has to be built. Give --build CMD, which installs into $PREFIX."
        )
    if not source or not prefix.is_dir():
        raise UsageError(
            f'source "{source}" is not a directory or a known version. '
            "Use system, a prefix, module:NAME, conda:RELEASE, debian:SUITE or a version's name."
        )
    return str(prefix), install.in_prefix(prefix)


def _header_candidates(source: str) -> list[Path]:
    if source.startswith("conda:"):
        lender = conda.fetch(_LAST_CONDA_RELEASE_WITH_HEADERS).include_dir
        return [lender] if lender else []
    candidates = [Path("/usr/include"), Path("/usr/local/include")]
    for name in registry.names():
        with suppress(UsageError):
            candidates.append(Path(registry.load(name).include_dir))
    return candidates


def _borrow_headers(source: str, release: str) -> tuple[Path, str]:
    """Copy the newest headers that are not newer than the library, whose ABI supports them."""
    usable = [
        (release_key(found), found, include_dir)
        for include_dir in _header_candidates(source)
        if (found := header_release(include_dir)) and release_key(found) <= release_key(release)
    ]
    if not usable:
        raise UsageError(
            f"{source} has no headers, and none from {release} or earlier are at hand. "
            "Install its development package, or first add an older version that has headers."
        )
    _, found, include_dir = max(usable)

    copy = functools.partial(install.copy_headers, include_dir)
    # The headers are copied, so that this version outlives the one that lent them.
    return paths.make_once(paths.data_home() / "headers" / found, copy), found


def pin(name: str, source: str, found: Install) -> Version:
    release = found.release()
    if release_key(release) < OLDEST_RELEASE:
        raise UsageError(f"{found.library} is libfabric {release}. Use 1.4 or later.")
    include_dir, borrowed = (
        (found.include_dir, None) if found.include_dir else _borrow_headers(source, release)
    )
    sha256 = registry.sha256_of(found.library)
    return Version(
        name=name,
        source=source,
        release=release,
        library=str(found.library),
        sha256=sha256,
        origin=found.origin or sha256,
        include_dir=str(include_dir),
        borrowed_headers=borrowed,
        search_dirs=[str(directory) for directory in found.search_dirs],
        env=found.env,
        plugins=registry.plugin_digests(found.library),
    )


def _check_api(api: str, version: Version) -> None:
    newest = release_key(version.borrowed_headers or version.release)
    if not re.fullmatch(r"\d+\.\d+", api) or not OLDEST_RELEASE <= release_key(api) <= newest:
        raise UsageError(f'--api "{api}" is out of range. Use 1.4 to {newest[0]}.{newest[1]}.')


def resolve(
    name: str, spec: Spec, *, relative_to: Path | None = None, known: Mapping[str, Version] = {}
) -> Version:
    """Pin a version without storing it. One made from another inherits its settings."""
    check_name(name)
    source, relative_to = spec.source, relative_to or Path.cwd()
    if spec.build is not None:
        version = built(name, source, spec.build, relative_to)
    elif source in known:
        version = known[source]
    elif source != "system" and source in registry.names():
        version = load_current(source)
    else:
        version = pin(name, *_find_install(source, relative_to))
    if spec.api:
        _check_api(spec.api, version)
    return msgspec.structs.replace(
        version,
        name=name,
        env=version.env | spec.env,
        api=spec.api or version.api,
        own_rdma_core=spec.own_rdma_core or version.own_rdma_core,
    )


def known_or_system(most: int | None = 1) -> list[Version]:
    """Return named versions, or else the system's, for work that any libfabric can do."""
    known = [registry.load_unchanged(name) for name in registry.names()[:most]]
    return known or [resolve("system", Spec("system"))]
