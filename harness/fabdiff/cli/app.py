"""The subcommands. Each imports its heavy parts late, to keep start-up quick."""

from typing import Annotated

import typer

from fabdiff import __version__
from fabdiff.cli import (
    accept,
    bisect,
    builds,
    compare,
    doctor,
    exec,
    help,
    history,
    hunt,
    nightly,
    prune,
    report,
    survey,
    versions,
)

app = typer.Typer(
    help="Tells whether a libfabric version is slower than another, by how much, and why.",
    epilog="To begin, try `fabdiff survey system conda:2.6.0`. Each command's --help opens with "
    "examples.\n\nExit codes: 0 no regression, 1 regression, 2 bad usage or input, "
    "3 a cell failed, most were not measured, or fabdiff itself broke, 4 undecided.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(versions.app, name="versions")
app.add_typer(builds.app, name="builds")
app.command()(survey.survey)
app.command()(compare.compare)
app.command()(hunt.hunt)
app.command()(bisect.bisect)
app.command()(report.report)
app.command()(history.history)
app.command()(nightly.nightly)
app.command()(accept.accept)
app.command()(prune.prune)
app.command()(doctor.doctor)
app.command("exec")(exec.exec_)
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
