"""The options of every command that measures cells, declared once."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from fabdiff.base.errors import UsageError, located

PLACEMENT = (
    "on",
    "constraint",
    "account",
    "exclusive",
    "time_limit",
    "queue",
    "cpus",
    "device",
    "port",
    "address",
    "control_address",
    "pcie_pmu",
)

Command = Callable[..., None]
ReadGiven = Callable[[], dict[str, Any]]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run directory. [default: in results/]")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")]

_AXIS_FLAGS = {
    "workload": "stream, pingpong, paced, idle, tagged, read, write, regmr, overrun, "
    "contend, overlap, fanin, connect or failover.",
    "provider": "tcp, verbs, sockets, shm, tcp+rxm, verbs+rxm, or another by its name.",
    "endpoint": "msg or rdm.",
    "wait": "On the CQ: spin, yield, hybrid, epoll, epoll-naive, notify, poll or sread.",
    "eq": "On the EQ: off, epoll or spin.",
    "size": "Payload sizes, such as 64,4k,1MiB.",
    "window": "Messages in flight.",
    "rate": "Messages a second, for paced.",
    "threads": "For contend.",
    "connections": "For fanin.",
}
_SETTING_FLAGS = {
    "on": ("WHERE", "local, lab, ssh:CLIENT,SERVER or slurm[:PARTITION]. [default: local]"),
    "margin": ("PERCENT", "The change that matters. [default: 5%]"),
    "budget": ("TIME", "For the whole run. [default: 60s, or what the matrix needs]"),
    "trials": ("N", "At most this many starts of each version in each cell."),
    "stop_early": ("on|off", "Whether a decided cell stops. [default: on]"),
    "duration": ("TIME", "Of each trial's timed window. [default: by workload]"),
    "warmup": ("TIME", "Before each window. [default: 20ms]"),
    "timeout": ("TIME", "A trial this long overdue has hung. [default: 10s]"),
    "retries": ("N", "Repeat a trial that hung or was killed, this often. [default: 0]"),
    "counting": ("on|off", "Whether to add trials that count syscalls. [default: on]"),
    "floor": ("on|off", "Whether to measure raw too: plain TCP or verbs. [default: off]"),
    "cpus": ("CLIENT:SERVER", "CPUs to pin the peers to, such as 2:3 or 2-3:4-5."),
    "device": (
        "NAME[,NAME]",
        "The RDMA device; two for client and server. [default: first active]",
    ),
    "port": ("N[,N]", "Its port."),
    "address": ("ADDR[,ADDR]", "The IP address or interface for the fabric."),
    "control_address": ("ADDR", "Where the server listens. [default: where ssh reached it]"),
    "nodes": ("N", "Slurm nodes; cells are spread over their pairs. [default: 2, or the job's]"),
    "constraint": ("FEATURES", "For Slurm."),
    "account": ("NAME", "For Slurm."),
    "exclusive": ("on|off", "Whether to ask Slurm for whole nodes. [default: on]"),
    "time_limit": ("TIME", "For Slurm; the run asks again if it is reached."),
    "queue": ("TIME", "How long to wait for nodes. [default: 1h]"),
    "pcie_pmu": ("PMU[,PMU]", "The NIC's uncore PMU, where the kernel does not say."),
    "max_payload": ("BYTES", "For the PCIe model. [default: 256]"),
    "max_read_request": ("BYTES", "For the PCIe model. [default: 512]"),
    "neighbour": ("PCI-ADDRESS", "Another card to watch."),
    "neighbour_pmu": ("PMU", "Its uncore PMU, where the kernel does not say."),
    "alongside": ("CMD", "Your own check, run by sh during each trial."),
    "alongside_better": ("less|more", "Of the number that it prints. [default: less]"),
    "seed": ("N", "For the order of trials."),
}


def valued(metavar: str, text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=text)


def version_names(incomplete: str) -> list[str]:
    """For the shell's completion."""
    from fabdiff.versions import registry

    return [name for name in registry.names() if name.startswith(incomplete)]


def check_resume(resume: bool, out: Path | None) -> None:
    if resume and out is None:
        raise UsageError("--resume needs --out, to say which run to go on with.")


def _parameter(name: str, kind: object, metavar: str, text: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


_PARAMETERS = [
    _parameter("config", str | None, "FILE", "A TOML matrix, or the name of a bundled one."),
    *(_parameter(name, list[str] | None, "LIST", text) for name, text in _AXIS_FLAGS.items()),
    _parameter("set", list[str] | None, "AXIS=LIST", "Values for any axis."),
    _parameter("event", list[str] | None, "NAME", "A PAPI or perf event to count; repeatable."),
    _parameter("gate", list[str] | None, "METRIC", "The metrics that decide. [default: by cell]"),
    *(_parameter(name, str | None, *shown) for name, shown in _SETTING_FLAGS.items()),
]


def _given_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """The fields of Settings that the config or a flag gives, even at their defaults."""

    from fabdiff.model.axes import parse_axis
    from fabdiff.model.parsers import SCALARS, parse_events, parse_gates
    from fabdiff.store.config import find_config, read_config

    listed = {} if flags["config"] is None else read_config(find_config(flags["config"]))
    given = [(name, f"--{name}", flags[name]) for name in _AXIS_FLAGS if flags[name]]
    for assignment in flags["set"] or ():
        name, equals, values = assignment.partition("=")
        if not equals:
            raise UsageError(f'--set "{assignment}": write it like --set window=1,32.')
        given.append((name, f"--set {name}", [values]))
    axes: dict[str, list[str | int]] = {}
    for name, flag, texts in given:
        with located(flag):
            axis, parsed = parse_axis(name, texts)
        axes[axis] = list(dict.fromkeys(axes.get(axis, []) + parsed))
    changes: dict[str, object] = {"axes": listed.get("axes", {}) | axes}
    for name, parse in (("gate", parse_gates), ("event", parse_events)):
        if flags[name]:
            with located(f"--{name}"):
                changes[f"{name}s"] = parse(flags[name])
    for name in _SETTING_FLAGS:
        if flags[name] is not None:
            with located(f"--{name.replace('_', '-')}"):
                changes[name] = SCALARS[name](flags[name])
    return listed | changes


def takes_settings(
    only: Collection[str] = (), but: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command these options, or some of them, in place of its first parameter.

    That is `settings`; or `read_given`, for a command that reads the given fields itself.
    """
    offered = [p for p in _PARAMETERS if (p.name in only or not only) and p.name not in but]

    def decorate(command: Command) -> Command:
        first, *own = inspect.signature(command).parameters.values()

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            from fabdiff.model.settings import Settings

            flags = dict.fromkeys(parameter.name for parameter in _PARAMETERS)
            flags |= {parameter.name: arguments.pop(parameter.name) for parameter in offered}
            read_given = functools.partial(_given_settings, flags)
            command(
                read_given if first.name == "read_given" else Settings(**read_given()), **arguments
            )

        signature = inspect.Signature([*own, *offered])
        wrapper.__signature__ = signature  # type: ignore[attr-defined]
        wrapper.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
        return wrapper

    return decorate
