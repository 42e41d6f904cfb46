"""`fabdiff report`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.cli import terminal
from fabdiff.errors import UsageError, choose


def report(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.")],
    format_name: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="text, json or csv.")
    ] = "text",
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write here instead of to stdout.")
    ] = None,
    charts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw the charts, into DIR.")
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your own copies of the gnuplot scripts.")
    ] = None,
) -> None:
    """Judge a stored run again and print it. This needs no libfabric."""
    from fabdiff.report import gnuplot
    from fabdiff.report.formats import FORMATS, render
    from fabdiff.report.stored import load
    from fabdiff.store.directory import BISECT_FILE, HEADER_FILE, TRIALS_FILE

    format_name = choose("--format", format_name, FORMATS)
    if out and out.resolve() in {
        (directory / n).resolve() for n in (HEADER_FILE, TRIALS_FILE, BISECT_FILE)
    }:
        raise UsageError(f"--out {out} would overwrite the run itself. Choose another path.")
    if plots and not (charts and plots.is_dir()):
        raise UsageError("--plots must name a directory, and goes with --charts DIR.")
    result, make_charts = load(directory)
    if out:
        out.write_text(render(result, format_name), encoding="utf-8")
    else:
        terminal.deliver(render(result, format_name))
    if charts:
        terminal.say(gnuplot.draw_all(make_charts(), charts, plots))
