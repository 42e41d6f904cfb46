"""Getting our programs onto a node that may not share this machine's files."""

import re
from pathlib import Path

import msgspec

from fabdiff.base.errors import FabdiffError, last_lines
from fabdiff.nodes.agent import Node
from fabdiff.versions import benchmark
from fabdiff.versions.registry import Version, sha256_of

_SCRATCH = "FABDIFF_SCRATCH"
# One line with no single quote or "!", so that any login shell passes it on intact.
_BOOTSTRAP = (
    'd=$(mktemp -d "${TMPDIR:-/tmp}/fabdiff.XXXXXX") || exit; '
    'trap "rm -rf \\"\\$d\\"" EXIT; trap exit HUP INT TERM PIPE; '
    'head -c "$0" >"$d/fabdiff-agent" && chmod +x "$d/fabdiff-agent" && '
    f'{_SCRATCH}="$d" "$d/fabdiff-agent"'
)
_RECEIVE = 'mkdir -p "${0%/*}" && cat >"$0" && chmod +x "$0"'


def bootstrap() -> tuple[list[str], bytes]:
    """A command that reads the agent from its stdin and runs it, and the agent to send."""
    agent = benchmark.agent().read_bytes()
    return ["sh", "-c", _BOOTSTRAP, str(len(agent))], agent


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


def stage(node: Node, version: Version) -> tuple[Version, str]:
    """The version and its build directory as the node can use them: in place, or as copies."""
    directory = benchmark.benchmark(version)
    scratch = f"{node.environment[_SCRATCH]}/{version.name}"
    version = _stage_preloads(node, version, scratch)
    files = [directory / benchmark.BENCH, *sorted(directory.glob("*/*"))]
    if _has_same(node, files):
        return version, str(directory)
    for file in files:
        _copy(node, file, f"{scratch}/{file.relative_to(directory)}")
    return version, scratch
