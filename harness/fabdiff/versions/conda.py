"""conda-forge's builds, with no need of conda. Run as a script, this module asks or installs."""

import dataclasses
import os
import re
import sys
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.versions.install import Install, in_prefix


def install(spec: str, prefix: Path) -> None:
    output_of(
        [sys.executable, "-m", __name__, spec, prefix, paths.cache_home() / "conda"],
        problem=f"cannot install {spec.replace('==', '')} from conda-forge",
        fix="Check the release and the network. With no network, name a prefix instead.",
    )


def releases() -> list[str]:
    listed = output_of(
        [sys.executable, "-m", __name__, paths.cache_home() / "conda"],
        problem="cannot list conda-forge's releases",
        fix="Name your own with --releases.",
        timeout=60,
    )
    return re.findall(r"^\d+\.\d+(?:\.\d+)?$", listed, re.MULTILINE)


def fetch(release: str) -> Install:
    """Install a release, or one of its builds if given RELEASE=BUILD."""
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?(=\w+)?", release, re.ASCII):
        raise UsageError(f'"conda:{release}" names no release. Write it like conda:1.22.0.')

    spec = f"libfabric =={release.replace('=', ' ')}"
    place = paths.data_home() / "installs" / f"conda-{release}"
    prefix = paths.make_once(place, lambda prefix: install(spec, prefix))
    # Installing writes the prefix into the library, so only the build's name identifies it.
    build = next(prefix.glob("conda-meta/libfabric-[0-9]*.json")).stem.rpartition("-")[2]
    return dataclasses.replace(in_prefix(prefix), origin=build)


async def _print_releases(cache: Path) -> None:
    import rattler

    gateway, platforms = rattler.Gateway(cache_dir=cache / "repodata"), [rattler.Platform.current()]
    for records in await gateway.query(["conda-forge"], platforms, ["libfabric"], recursive=False):
        print(*{str(record.version) for record in records}, sep="\n", flush=True)


async def _install(spec: str, prefix: Path, cache: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    import asyncio

    status = 0
    try:
        cache = Path(sys.argv[-1])
        is_install = len(sys.argv) > 2
        asyncio.run(
            _install(sys.argv[1], Path(sys.argv[2]), cache)
            if is_install
            else _print_releases(cache)
        )
    except Exception as error:  # rattler's errors share no base class
        print(error, file=sys.stderr, flush=True)
        status = 1
    # rattler's threads can crash an interpreter that shuts down normally.
    os._exit(status)
