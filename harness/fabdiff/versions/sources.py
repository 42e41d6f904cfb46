"""From the SOURCE that a user names to a pinned version."""

import functools
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff import paths
from fabdiff.errors import UsageError
from fabdiff.versions import builds, conda, debian, install, registry
from fabdiff.versions.git import open_repository
from fabdiff.versions.install import Install, header_release, release_key
from fabdiff.versions.registry import Spec, Version

OLDEST_RELEASE = (1, 4)
# conda-forge ships later releases without headers.
_LAST_CONDA_RELEASE_WITH_HEADERS = "1.22.0"

SCHEMES: dict[str, Callable[[str], Install]] = {"conda": conda.fetch, "debian": debian.fetch}


def split_git(text: str) -> tuple[str, str]:
    """DIR@REF. Either may have an @ of its own, as in main@{1}."""
    found = re.fullmatch(r"(.+)@([^{].*)", text)
    if not found:
        raise UsageError(f'"git:{text}" names no commit. Write it like git:~/libfabric@v1.18.0.')
    return found[1], found[2]


def _build(name: str, source: str, command: str, relative_to: Path) -> Version:
    if source.lower().startswith("git:"):
        directory, ref = split_git(source[4:])
        repository = open_repository(relative_to / Path(directory).expanduser())
        files = builds.of_commit(repository, repository.commit_of(ref))
        source = f"git:{repository.path}@{files.origin}"
    else:
        source = str(relative_to / Path(source).expanduser())
        files = builds.of_files(Path(source))
    version = pin(name, source, builds.ensure(files, command)[0])
    return msgspec.structs.replace(version, origin=files.origin, build=command)


def _find_install(source: str, relative_to: Path) -> tuple[str, Install]:
    """The install, and the source as it should be remembered."""
    scheme, colon, rest = source.partition(":")
    if source.lower() == "system":
        return "system", install.on_system()
    if colon and scheme.lower() in SCHEMES:
        return source.lower(), SCHEMES[scheme.lower()](rest)
    prefix = relative_to / Path(source).expanduser()
    if (colon and scheme.lower() == "git") or prefix.is_file():
        raise UsageError(
            f"{source} has to be built. Give --build CMD, which installs into $PREFIX."
        )
    if not source or not prefix.is_dir():
        raise UsageError(
            f'source "{source}" is not a directory or a known version. '
            "Use system, a prefix, conda:RELEASE, debian:SUITE or a version's name."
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
    """The newest headers that are not newer than the library: its ABI keeps those working."""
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
    # A copy, so that the version outlives the one that lent them.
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
    )


def _check_api(api: str, version: Version) -> None:
    newest = release_key(version.borrowed_headers or version.release)
    if not re.fullmatch(r"\d+\.\d+", api) or not OLDEST_RELEASE <= release_key(api) <= newest:
        raise UsageError(f'--api "{api}" is out of range. Use 1.4 to {newest[0]}.{newest[1]}.')


def resolve(
    name: str, spec: Spec, *, relative_to: Path | None = None, known: Mapping[str, Version] = {}
) -> Version:
    """A version that is not yet stored. One made from another inherits its settings."""
    registry.check_name(name)
    source, relative_to = spec.source, relative_to or Path.cwd()
    if spec.build is not None:
        version = _build(name, source, spec.build, relative_to)
    elif source in known:
        version = known[source]
    elif source != "system" and source in registry.names():
        version = registry.load_unchanged(source)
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
    """For work that any libfabric will do for."""
    known = [registry.load_unchanged(name) for name in registry.names()[:most]]
    return known or [resolve("system", Spec("system"))]
