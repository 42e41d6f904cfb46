"""`fabdiff history`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.cli import terminal
from fabdiff.cli.options import Json, valued


def history(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The directory above the runs.")],
    cell: Annotated[
        str | None, valued("WORDS", "Give one cell's figures, by words of its label.")
    ] = None,
    charts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to draw. [default: DIR/charts]")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Take the exact runs, where there are timed ones too.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what is worse than the baseline and since when, and find steps and drift."""
    from fabdiff.commands.history.stored import History
    from fabdiff.report import gnuplot

    judged = History(directory, exact=exact, cell=cell)
    terminal.deliver_result(judged.result, judged.text, as_json=as_json)
    drawn = judged.charts()
    terminal.say(
        gnuplot.draw_all(drawn, charts) if charts else gnuplot.draw_in_run(drawn, directory)
    )
