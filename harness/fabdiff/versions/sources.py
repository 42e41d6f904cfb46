"""From the SOURCE that a user names to a pinned version."""

import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff import paths
from fabdiff.errors import UsageError
from fabdiff.versions import conda, debian, install, registry
from fabdiff.versions.install import Install, header_release, release_key
from fabdiff.versions.registry import Version

OLDEST_RELEASE = (1, 4)
# conda-forge ships later releases without headers.
_LAST_CONDA_RELEASE_WITH_HEADERS = "1.22.0"

SCHEMES: dict[str, Callable[[str], Install]] = {"conda": conda.fetch, "debian": debian.fetch}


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


def _find_install(source: str) -> tuple[str, Install]:
    """The install, and the source as it should be remembered."""
    scheme, colon, rest = source.partition(":")
    if source.lower() == "system":
        return "system", install.on_system()
    if colon and scheme.lower() in SCHEMES:
        return source.lower(), SCHEMES[scheme.lower()](rest)
    prefix = Path(source).expanduser().absolute()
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

    def copy(directory: Path) -> None:
        (directory / "rdma").mkdir()
        for header in [include_dir / "rdma/fabric.h", *include_dir.glob("rdma/fi_*.h")]:
            shutil.copy(header, directory / "rdma")

    # A copy, so that the version outlives the one that lent them.
    return paths.make_once(paths.data_home() / "headers" / found, copy), found


def pin(name: str, source: str, found: Install) -> Version:
    release = found.release()
    if release_key(release) < OLDEST_RELEASE:
        raise UsageError(f"{found.library} is libfabric {release}. Use 1.4 or later.")
    include_dir, borrowed = (
        (found.include_dir, None) if found.include_dir else _borrow_headers(source, release)
    )
    return Version(
        name=name,
        source=source,
        release=release,
        library=str(found.library),
        sha256=registry.sha256_of(found.library),
        include_dir=str(include_dir),
        borrowed_headers=borrowed,
        search_dirs=[str(directory) for directory in found.search_dirs],
    )


def _check_api(api: str, version: Version) -> None:
    newest = release_key(version.borrowed_headers or version.release)
    if not re.fullmatch(r"\d+\.\d+", api) or not OLDEST_RELEASE <= release_key(api) <= newest:
        raise UsageError(f'--api "{api}" is out of range. Use 1.4 to {newest[0]}.{newest[1]}.')


def resolve(
    name: str,
    source: str,
    env: dict[str, str] | None = None,
    api: str | None = None,
    own_rdma_core: bool = False,
) -> Version:
    """A version that is not yet stored. One made from another inherits its settings."""
    registry.check_name(name)
    if source != "system" and source in registry.names():
        version = registry.load_unchanged(source)
    else:
        version = pin(name, *_find_install(source))
    if api:
        _check_api(api, version)
    return msgspec.structs.replace(
        version,
        name=name,
        env=version.env | (env or {}),
        api=api or version.api,
        own_rdma_core=own_rdma_core or version.own_rdma_core,
    )
