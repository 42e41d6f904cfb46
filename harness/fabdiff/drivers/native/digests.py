"""Digests of the code that measures, so that an edit to one workload spares the others' history."""

import functools
import re
from collections.abc import Collection
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.compiler import digest_of_build
from fabdiff.model.run import Benchmark

# These start ranks and watch a user's program. No rank of the benchmark runs their code.
FOR_PROGRAMS = ("agent", "witness")
_OPS_TABLE = re.compile(r'struct workload_ops \w+ = \{.*?\.name = "([^"]+)"', re.DOTALL)
_INCLUDE = re.compile(r'^#include "(workloads/.+)\.h"', re.MULTILINE)


def _files_used(root: Path, source: Path) -> set[Path]:
    """Follow the includes among the workloads. A header brings the .c file of its name."""
    found, pending = set(), [source]
    while pending:
        if (file := pending.pop()) not in found and file.exists():
            found.add(file)
            units = _INCLUDE.findall(file.read_text(errors="replace"))
            pending += [root / f"{unit}{suffix}" for unit in units for suffix in (".h", ".c")]
    return found


def files_by_workload(root: Path) -> dict[str, set[Path]]:
    return {
        name: _files_used(root, source)
        for source in root.glob("workloads/**/*.c")
        for name in _OPS_TABLE.findall(source.read_text(errors="replace"))
    }


def of_sources(root: Path, left_out: Collection[str] = ()) -> Benchmark:
    """Hash each workload's files, and all others but those in the folders `left_out`."""
    own = files_by_workload(root)
    # all.c only lists the workloads. workload.c is the core's, and every workload includes it.
    others = {root / "workloads/all.c"}.union(*own.values()) - {*root.glob("workloads/workload.*")}
    shared = {file for file in root.rglob("*.[ch]") if file.parent.name not in left_out} - others
    digests = {name: digest_of_build(files - shared) for name, files in own.items()}
    return Benchmark(digest_of_build(shared), digests)


@functools.cache
def of_our_own(left_out: tuple[str, ...] = ()) -> Benchmark:
    """Read the sources only once, as the cache of builds does."""
    return of_sources(paths.bundled("bench"), left_out)
