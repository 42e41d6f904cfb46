"""Proving that a program's messages went through the version under test."""

import re
from collections.abc import Callable, Collection, Sequence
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
    "MPIR_CVAR_NOLOCAL=1; with Intel MPI, set I_MPI_FABRICS=ofi"
)
_PASSING_ON = (
    "Start each such process as `$FABDIFF_EXEC PROGRAM`, and name every node that it uses in --on"
)
_SPREADING = (
    "Spread its ranks: with Open MPI, add `--map-by node`; with MPICH or Intel MPI, `-ppn 1`; with "
    "srun, `--ntasks-per-node=1`. Over ssh, also name the hosts, as in `-H $NODES` or `-hosts "
    "$NODES`. To measure one node, give fabdiff only one"
)


@dataclass(frozen=True)
class Testimony:
    witnesses: Sequence[Report] = ()
    bystanders: Sequence[Bystander] = ()
    roles: Sequence[str] = ()  # those that have a command
    libraries: Sequence[str] = ()  # the paths by which libfabric must have been loaded
    plugins: Collection[str] = ()  # the real paths of those that the versions have
    hosts: Sequence[str] = ()  # the names of the nodes on which a process opened an endpoint
    spare_hosts: Sequence[str] = ()  # those of the other nodes

    def foreign_library(self) -> str | None:
        paths = (one.text("library") for one in self.witnesses)
        return next((path for path in paths if path not in self.libraries), None)

    def foreign_plugin(self) -> str | None:
        paths = (path for one in self.witnesses for path in one.text("plugins").split("\t"))
        return next((path for path in paths if path and path not in self.plugins), None)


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
    ranks_first = sorted(others, key=lambda one: not one.is_a_rank)
    if static := has_static_copy([path for one in ranks_first for path in one.files]):
        return (
            f"{static} has libfabric linked statically. Link it with the shared library; for "
            "MPICH, that is `configure --with-libfabric=PREFIX`"
        )
    sent = sum(one["messages"] for one in witnesses)
    found = f"libfabric carried {f'only {sent} messages' if sent else 'no message'}"
    if any(one.is_a_rank for one in others) or any(one["world_size"] for one in witnesses):
        return f"{found}, so the MPI chose UCX or its own shared memory. {_MPI_FLAGS}"
    if witnesses:
        return f"{found}, though the program called it. Check what the program printed"
    if any(one.has_libfabric for one in others):
        return f"{found}. It was loaded, but not called, or called only through dlsym()"
    return f"no process loaded libfabric. If one had its environment cleared: {_PASSING_ON}"


def failure_of(
    testimony: Testimony, has_static_copy: Callable[[Sequence[str]], str | None]
) -> Failure | None:
    witnesses = testimony.witnesses
    if path := testimony.foreign_library():
        return Failure(
            "wrong_library",
            f"a process loaded {path}, and not this version. Have the command leave "
            "LD_LIBRARY_PATH and LD_PRELOAD as they are, or only add to their ends",
        )
    if path := testimony.foreign_plugin():
        return Failure(
            "wrong_library",
            f"a process loaded the plug-in {path}, which is not this version's. Have the command "
            "leave FI_PROVIDER_PATH as it is",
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
    if len(testimony.hosts) == 1 and testimony.spare_hosts:
        return Failure(
            "one_node",
            f"the program had {1 + len(testimony.spare_hosts)} nodes and ran on only one, so no "
            f"message crossed the network. {_SPREADING}",
        )
    return None
