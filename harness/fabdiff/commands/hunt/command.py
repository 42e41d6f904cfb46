"""`fabdiff hunt`."""

from typing import Annotated

import typer

from fabdiff.base.errors import Concluded
from fabdiff.commands import terminal
from fabdiff.commands.options import (
    Build,
    Json,
    Out,
    ReadSettings,
    Resume,
    check_resume,
    takes_settings,
    version_names,
)


@takes_settings
def hunt(
    read_settings: ReadSettings,
    versions: Annotated[
        list[str],
        typer.Argument(
            metavar="VERSION [VERSION]",
            help="One, or two to compare.",
            autocompletion=version_names,
        ),
    ],
    starts: Annotated[
        int | None,
        typer.Option(
            min=3, max=100_000, metavar="N", help="The starts of each version. [default: 200]"
        ),
    ] = None,
    build: Build = None,
    out: Out = None,
    resume: Resume = False,
    as_json: Json = False,
) -> None:
    """Start one cell many times, and catch the starts that collapse."""
    from fabdiff.commands.hunt.run import plan_hunt
    from fabdiff.commands.hunt.stored import Hunt
    from fabdiff.report import gnuplot
    from fabdiff.runner.loop import measure
    from fabdiff.runner.session import default_directory

    settings = read_settings()
    check_resume(resume, out)
    planner = plan_hunt(versions, settings.replace(trials=starts or settings.trials), build)
    path = out or default_directory(*(side.label for side in planner.sides))
    terminal.say(f"{planner.settings.trials} starts of each version, into {path}")
    with terminal.resumable(path), terminal.progress_display() as tell:
        run = measure(planner, path, resume=resume, tell=tell)
    judged = Hunt(path, run.header)
    terminal.deliver_document(judged.result, judged.document, as_json=as_json)
    terminal.say(gnuplot.draw_in_run(judged.charts(), path))
    if judged.result.differ:
        terminal.suggest_a_triage(path)
    raise Concluded(judged.result.exit_code())
