"""`fabdiff history`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.commands import terminal
from fabdiff.commands.options import Json, anonymize_option, valued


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
    anonymize: Annotated[
        bool | None,
        anonymize_option("For the charts. [default: anonymize those of an anonymized nightly]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what is worse than the baseline and since when, and find steps and drift."""
    from fabdiff.commands.history.stored import History
    from fabdiff.commands.nightly import site
    from fabdiff.commands.report.copies import anonymous_history
    from fabdiff.report import gnuplot

    judged = History(directory, exact=exact, cell=cell)
    terminal.deliver_document(judged.result, judged.document, as_json=as_json)
    if anonymize is None:  # CI publishes a nightly's charts/.
        anonymize = site.is_anonymized(directory)
    drawn = (anonymous_history(judged)[1] if anonymize else judged).charts()
    terminal.say(
        gnuplot.draw_all(drawn, charts) if charts else gnuplot.draw_in_run(drawn, directory)
    )
