"""`fabdiff hunt`."""

from typing import TYPE_CHECKING, Annotated

import typer

from fabdiff.base.errors import Concluded, UsageError
from fabdiff.cli import terminal
from fabdiff.cli.options import Json, Out, Resume, check_resume, takes_settings, version_names

if TYPE_CHECKING:
    from fabdiff.model.settings import Settings


@takes_settings(
    but=("gate", "margin", "trials", "stop_early", "alongside_better", "floor", "retries")
)
def hunt(
    settings: "Settings",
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
        typer.Option(min=3, max=100_000, metavar="N", help="Of each version. [default: 200]"),
    ] = None,
    factor: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="A start this many times below the median has collapsed. "
            "[default: 10, or any distinct group from 2]",
        ),
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Also keep perf's stacks.")] = False,
    out: Out = None,
    resume: Resume = False,
    as_json: Json = False,
) -> None:
    """Start one cell many times, and catch the starts that collapse."""
    import msgspec

    from fabdiff.commands.hunt.run import plan_hunt, run_hunt
    from fabdiff.commands.report import formats, stored
    from fabdiff.report import gnuplot
    from fabdiff.runner.session import default_directory
    from fabdiff.store import directory

    check_resume(resume, out)
    if factor is not None and not 1 < factor <= 1e6:
        raise UsageError(f"--factor {factor:g} is out of range. Use a number above 1, such as 10.")
    changes = {
        "trials": starts or settings.trials,
        "factor": factor or settings.factor,
        "factor_is_given": factor is not None,
        "profile": profile,
    }
    plan = plan_hunt(versions, msgspec.structs.replace(settings, **changes))
    path = out or default_directory(*(side.label for side in plan.sides))
    terminal.say(f"{plan.settings.trials} starts of each version, into {path}")
    with terminal.resumable(path), terminal.progress_display() as tell:
        run_hunt(plan, path, resume=resume, tell=tell)
    judged = stored.Hunt(path, directory.read_header(path))
    terminal.deliver(formats.render(judged.result, as_json=as_json))
    terminal.say(gnuplot.draw_in_run(judged.charts(), path))
    raise Concluded(judged.result.exit_code())
