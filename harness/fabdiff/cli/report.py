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
    from fabdiff.analysis.judging import judge_run, load_run
    from fabdiff.report.charts import draw_charts
    from fabdiff.report.formats import FORMATS
    from fabdiff.store.directory import HEADER_FILE, TRIALS_FILE

    format_name = choose("--format", format_name, FORMATS)
    if out and out.resolve() in {(directory / n).resolve() for n in (HEADER_FILE, TRIALS_FILE)}:
        raise UsageError(f"--out {out} would overwrite the run itself. Choose another path.")
    if plots and not (charts and plots.is_dir()):
        raise UsageError("--plots must name a directory, and goes with --charts DIR.")
    run = load_run(directory)
    rendered = FORMATS[format_name](judge_run(run))
    if out:
        out.write_text(rendered, encoding="utf-8")
    elif format_name == "text":
        terminal.show(rendered)
    else:
        print(rendered, end="")
    if charts:
        terminal.say(draw_charts(run, charts, plots))
