"""`fabdiff survey`."""

from typing import Annotated

import typer

from fabdiff.base.errors import located
from fabdiff.commands.compare.command import DryRun, Strict, measure_and_judge
from fabdiff.commands.options import (
    Build,
    Json,
    Out,
    ReadSettings,
    Resume,
    Verbose,
    takes_settings,
    version_names,
)
from fabdiff.model.parsers import parse_use


@takes_settings
def survey(
    read_settings: ReadSettings,
    versions: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="BASE NEW [MORE]...",
            help="Names, or sources such as conda:2.6.0, module:NAME, system or a prefix.",
            autocompletion=version_names,
        ),
    ] = None,
    use: Annotated[
        str | None,
        typer.Option("--for", metavar="mpi|rpc|daq", help="Try only what such users do."),
    ] = None,
    build: Build = None,
    out: Out = None,
    resume: Resume = False,
    strict: Strict = False,
    dry_run: DryRun = False,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Can I upgrade? Find what changed, on every provider and workload, in five minutes.

    --provider, --endpoint and --workload narrow the survey. Any other axis is held at the values
    that you give, in place of the survey's own.
    """
    from fabdiff.planning.recipe import Purpose

    settings = read_settings()
    with located("--for"):
        settings = settings.replace(
            survey=settings.survey or "all" if use is None else parse_use(use)
        )
    purpose = Purpose(command="survey", follows_the_diff=True)
    flags = {"resume": resume, "strict": strict, "dry_run": dry_run, "as_json": as_json}
    measure_and_judge(purpose, versions, settings, out, build, verbose=verbose, **flags)
