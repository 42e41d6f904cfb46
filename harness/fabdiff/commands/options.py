"""The options that several commands share. Those of axes and settings come from their tables."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from fabdiff.base.errors import UsageError, located
from fabdiff.model.axes import choices_of, parse_axis
from fabdiff.model.catalogue import AXES, CATALOGUE, Axis, Value
from fabdiff.model.flags import default_of, flag_of, flags_of
from fabdiff.model.settings import SETTINGS, Settings
from fabdiff.store.config import find_config, read_config

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run directory. [default: in results/]")
]
Verbose = Annotated[
    bool, typer.Option("--verbose", help="Print all of a survey, and not one screen.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")]
Build = Annotated[
    str | None,
    typer.Option(
        metavar="CMD", help="Builds a git: source, a working tree or a tarball into $PREFIX."
    ),
]


def anonymize_option(text: str) -> object:
    return typer.Option("--anonymize/--no-anonymize", help=text, show_default=False)


ReadSettings = Callable[[], Settings]


def valued(metavar: str, text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=text)


def version_names(incomplete: str) -> list[str]:
    """List the names that the shell may complete this to."""
    from fabdiff.versions import registry

    return [name for name in registry.names() if name.startswith(incomplete)]


def check_resume(resume: bool, out: Path | None) -> None:
    if resume and out is None:
        raise UsageError("--resume needs --out, to say which run to go on with.")


def _option(name: str, metavar: str, text: str, *, repeats: bool = False) -> inspect.Parameter:
    kind = list[str] | None if repeats else str | None if metavar else bool | None
    option = typer.Option(flag_of(name), metavar=metavar or None, help=text)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


def _axis_help(axis: Axis, command: str) -> str:
    owners = [one.name for one in CATALOGUE.workloads if axis in one.axes]
    if axis.name == "ranks":
        owners = [one.name for one in CATALOGUE.workloads if axis.name in one.uses]
    choices = ", ".join(choices_of(axis))
    text = axis.help + f", for {' or '.join(owners)}" * bool(owners) + (choices and f": {choices}")
    default = "the survey's choice" if command == "survey" else axis.default
    return f"{text[0].upper()}{text[1:]}. [default: {default}]"


def _options_of(command: str) -> Iterator[inspect.Parameter]:
    measures_cells = command not in ("doctor", "triage")
    if measures_cells:
        yield _option("config", "FILE", "A TOML matrix, or the name of a bundled one.")
    for name, axis in AXES.items():
        if axis.has_flag and (measures_cells or (name, command) == ("provider", "doctor")):
            yield _option(name, "LIST", _axis_help(axis, command), repeats=True)
    if measures_cells:
        yield _option("set", "AXIS=LIST", "Values for any axis.", repeats=True)
    for name, setting in flags_of(command).items():
        default = f" [default: {default_of(name)}]" if default_of(name) else ""
        yield _option(name, setting.metavar, setting.help + default, repeats=setting.repeats)


def _given_axes(flags: Mapping[str, Any]) -> dict[str, list[Value]]:
    # The flag --seed is the run's, and not the axis of that name.
    named = (name for name, axis in AXES.items() if axis.has_flag and name in flags)
    given = [(name, flag_of(name), flags[name]) for name in named]
    for assignment in flags.get("set", ()):
        name, equals, values = assignment.partition("=")
        if not equals:
            raise UsageError(f'--set "{assignment}": write it like --set window=1,32.')
        given.append((name, f"--set {name}", [values]))
    axes: dict[str, list[Value]] = {}
    for name, flag, texts in given:
        with located(flag):
            axis, parsed = parse_axis(name, texts)
        axes[axis] = list(dict.fromkeys(axes.get(axis, []) + parsed))
    return axes


def _read_settings(flags: Mapping[str, Any]) -> Settings:
    """Read the config, and then the flags, which override it."""
    given = read_config(find_config(flags["config"])) if "config" in flags else {}
    if "run" in flags or "program" in flags:
        given.pop("axes", None)  # A config's axes are those of its built-in workloads.
    if axes := _given_axes(flags):
        given["axes"] = given.get("axes", {}) | axes
    for name, setting in SETTINGS.items():
        if setting.parse and name in flags:
            with located(flag_of(name)):
                given[name] = setting.parse(flags[name])
    return Settings.of(given)


def takes_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command its axes' and settings' options, in place of its first parameter.

    That parameter is a ReadSettings, so that the command decides when bad input may stop it.
    Typer's only stable way to declare an option is a signature, so this makes one.
    """
    _, *own = inspect.signature(command).parameters.values()
    offered = list(_options_of(command.__name__))

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        flags = {option.name: arguments.pop(option.name) for option in offered}
        given = {name: value for name, value in flags.items() if value or value == ""}
        command(functools.partial(_read_settings, given), **arguments)

    signature = inspect.Signature([*own, *offered])
    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    return wrapper
