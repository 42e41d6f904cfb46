"""Copying a version's benchmark and libraries to a node that lacks them."""

import re
from pathlib import Path

import msgspec

from fabdiff.base.errors import FabdiffError
from fabdiff.base.text import last_lines
from fabdiff.model.version import Version
from fabdiff.nodes.agent import Node
from fabdiff.nodes.launchers.bootstrap import SCRATCH_VARIABLE
from fabdiff.versions import benchmark
from fabdiff.versions.registry import sha256_of

_RECEIVE = 'mkdir -p "${0%/*}" && cat >"$0" && chmod +x "$0"'


def _has_same(node: Node, files: list[Path]) -> bool:
    process = node.run(["sha256sum", "--", *map(str, files)])
    digests = re.findall(rb"^\\?([0-9a-f]{64}) ", process.output, re.MULTILINE)
    return [digest.decode() for digest in digests] == [sha256_of(file) for file in files]


def _copy(node: Node, file: Path, target: str) -> str:
    process = node.run(["sh", "-c", _RECEIVE, target], stdin=file.read_bytes())
    if process.returncode:
        raise FabdiffError(
            f"cannot copy {file.name} to {node.name}: {last_lines(process.errors)}\n"
            "Make room in its $TMPDIR, or share FABDIFF_HOME with it."
        )
    return target


def _stage_preloads(node: Node, version: Version, scratch: str) -> Version:
    preloads = re.findall(r"[^ :]+", version.env.get("LD_PRELOAD", ""))
    for index, name in enumerate(preloads):
        file = Path(name)
        if file.is_absolute() and file.is_file() and not _has_same(node, [file]):
            preloads[index] = _copy(node, file, f"{scratch}/preload-{index}/{file.name}")
    changes = {"LD_PRELOAD": " ".join(preloads)} if preloads else {}
    return msgspec.structs.replace(version, env=version.env | changes)


def stage_file(node: Node, file: Path) -> str:
    if _has_same(node, [file]):
        return str(file)
    return _copy(node, file, f"{node.environment[SCRATCH_VARIABLE]}/{file.parent.name}/{file.name}")


def stage(node: Node, version: Version) -> tuple[Version, str]:
    """Return the version and its build directory for a node, copied there if it lacks them."""
    directory = benchmark.directory_of(version)
    scratch = f"{node.environment[SCRATCH_VARIABLE]}/{version.name}"
    version = _stage_preloads(node, version, scratch)
    files = [directory / benchmark.BENCH, *sorted(directory.glob("*/*"))]
    if _has_same(node, files):
        return version, str(directory)
    for file in files:
        _copy(node, file, f"{scratch}/{file.relative_to(directory)}")
    return version, scratch
