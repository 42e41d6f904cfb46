"""`fabdiff history`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.cli import terminal
from fabdiff.cli.options import Json


def history(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The directory above the runs.")],
    charts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to draw. [default: DIR/charts]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find steps and drift over many runs, and tell libfabric's from the machine's."""
    from fabdiff.history.judging import judge_history
    from fabdiff.history.timeline import read_timeline
    from fabdiff.report import formats, gnuplot
    from fabdiff.report import history as report

    timeline = read_timeline(directory)
    result = judge_history(timeline)
    terminal.deliver(formats.to_json(result) if as_json else report.render(result))
    terminal.say(gnuplot.draw_all(report.charts(timeline, result), charts or directory / "charts"))
