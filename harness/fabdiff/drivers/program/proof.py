"""Proving that a program's messages went through the version under test."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fabdiff.drivers.native.failures import Failure
from fabdiff.drivers.program.witnesses import Bystander, Report

# An MPI may greet its peers through libfabric, and then use another transport.
_GREETINGS_PER_RANK = 4
_MISSING_ABI = re.compile(
    r"libfabric\.so[.\d]*: version [`'‘](FABRIC_[\d.]+)['’] not found"  # noqa: RUF001
    r"|undefined symbol: (fi_\w+)"
)
_MPI_FLAGS = (
    "To make it use libfabric: with Open MPI, add `--mca pml cm --mca mtl ofi --mca "
    "mtl_ofi_provider_include PROVIDER`; with MPICH, set MPIR_CVAR_CH4_NETMOD=ofi and "
    "MPIR_CVAR_NOLOCAL=1; with Intel MPI, set I_MPI_FABRICS=ofi and I_MPI_OFI_LIBRARY_INTERNAL=0"
)
_PASSING_ON = (
    "Start each such process as `$FABDIFF_EXEC PROGRAM`, and name every node that it uses in --on"
)


@dataclass(frozen=True)
class Testimony:
    witnesses: Sequence[Report]
    bystanders: Sequence[Bystander]
    libraries: Sequence[str]  # the paths by which the versions' libfabric must have been loaded
    roles: Sequence[str]  # those that have a command

    def foreign_library(self) -> str | None:
        paths = (one.text("library") for one in self.witnesses)
        return next((path for path in paths if path not in self.libraries), None)


def too_old(testimony: Testimony, output: str) -> Failure | None:
    if found := _MISSING_ABI.search(output):
        need = found[1] or found[2]
    elif api := max((one["refused_api"] for one in testimony.witnesses), default=0):
        need = f"API {api >> 16}.{api & 0xFFFF}"
    else:
        return None
    return Failure(
        "unsupported",
        f"the program needs {need}, which this libfabric lacks. Build it against the oldest "
        "version that you compare",
    )


def _unused(testimony: Testimony, has_static_copy: Callable[[Sequence[str]], str | None]) -> str:
    others, witnesses = testimony.bystanders, testimony.witnesses
    if static := has_static_copy([one.program for one in others if not one.library]):
        return f"{static} has libfabric linked statically. Link it with the shared library"
    sent = sum(one["messages"] for one in witnesses)
    found = f"libfabric carried {f'only {sent} messages' if sent else 'no message'}"
    if any(one.is_a_rank for one in others) or any(one["world_size"] for one in witnesses):
        return f"{found}, so the MPI chose UCX or its own shared memory. {_MPI_FLAGS}"
    if witnesses:
        return f"{found}, though the program called it. Check what the program printed"
    if any(one.library for one in others):
        return f"{found}. It was loaded, but not called, or called only through dlsym()"
    return f"no process loaded libfabric. If one had its environment cleared: {_PASSING_ON}"


def doubt(
    testimony: Testimony, has_static_copy: Callable[[Sequence[str]], str | None]
) -> Failure | None:
    witnesses = testimony.witnesses
    if path := testimony.foreign_library():
        return Failure(
            "wrong_library",
            f"a process loaded {path}, and not this version. Have the command leave "
            "LD_LIBRARY_PATH and LD_PRELOAD as they are, or only add to their ends",
        )
    ranks = max((one["world_size"] for one in witnesses), default=0)
    if sum(one["messages"] for one in witnesses) <= _GREETINGS_PER_RANK * ranks:
        return Failure("unused_library", _unused(testimony, has_static_copy))
    if (seen := sum(bool(one["world_size"]) for one in witnesses)) < ranks:
        return Failure(
            "wrong_library",
            f"only {seen} of {ranks} ranks showed that they used this version. {_PASSING_ON}",
        )
    if silent := set(testimony.roles) - {one.text("role") for one in witnesses}:
        return Failure(
            "wrong_library",
            f"no process of the {min(silent)} showed that it used this version. {_PASSING_ON}",
        )
    return None
