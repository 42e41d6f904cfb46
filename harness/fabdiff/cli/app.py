"""The subcommands. Each imports its heavy parts late, to keep start-up quick."""

import importlib
from pathlib import Path
from typing import Annotated, Any

import typer

from fabdiff import __version__, commands
from fabdiff.cli import accept, builds, exec, help, prune, versions

# Help lists these first. Any folder of commands/ with a command.py adds the function of its name.
_ORDER = (
    "survey",
    "triage",
    "compare",
    "hunt",
    "bisect",
    "report",
    "history",
    "nightly",
    "accept",
    "prune",
    "doctor",
)

app = typer.Typer(
    help="Tells whether a libfabric version is slower than another, by how much, and why.",
    epilog="To begin, try `fabdiff survey system conda:2.6.0`. Each command's --help opens with "
    "examples.\n\nExit codes: 0 no regression, 1 regression, 2 bad usage or input, "
    "3 a cell failed, most were not measured, or fabdiff itself broke, 4 not known yet.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(versions.app, name="versions")
app.add_typer(builds.app, name="builds")
_FOLDERS = Path(commands.__file__).parent.glob("*/command.py")
_COMMANDS: dict[str, Any] = {"accept": accept.accept, "prune": prune.prune, "exec": exec.exec_} | {
    name: getattr(importlib.import_module(f"{commands.__name__}.{name}.command"), name)
    for name in sorted(path.parent.name for path in _FOLDERS)
}
for name in dict.fromkeys([*_ORDER, *_COMMANDS]):
    app.command(name)(_COMMANDS[name])
help.apply_to(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fabdiff {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print fabdiff's version.")
    ] = False,
) -> None:
    pass
