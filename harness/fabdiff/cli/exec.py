"""`fabdiff exec`."""

from typing import Annotated

import typer

from fabdiff.base.errors import Concluded
from fabdiff.commands.options import Build, version_names


def exec_(
    version: Annotated[
        str,
        typer.Argument(metavar="VERSION", help="A name or a source.", autocompletion=version_names),
    ],
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="Not read by a shell.")],
    build: Build = None,
) -> None:
    """Run a command with a version's libfabric and variables, and exit as it does."""
    from fabdiff.drivers.program.unmeasured import run_under
    from fabdiff.versions import naming

    raise Concluded(run_under(naming.load(version, build=build), command))
