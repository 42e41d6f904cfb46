"""Talking to the user: results on stdout, and all else on stderr."""

import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from fabdiff.base.errors import ExitCode
from fabdiff.base.text import plural, printable
from fabdiff.base.units import format_rough_time

if TYPE_CHECKING:
    from fabdiff.report.document import Document
    from fabdiff.runner.loop import Progress

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_BARS = 10, 0.2
_COLOURS = {
    "worse": "bold red",
    "failed": "bold red",
    "better": "green",
    "open": "yellow",
    "suspect": "red",
    "(not|partly) measured": "yellow",
}


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def deliver(report: str) -> None:
    """Print a report. On a terminal, a verdict that ends a line is in colour."""
    if not sys.stdout.isatty():
        print(report, end="", flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    text = Text(report)
    for verdict, style in _COLOURS.items():
        text.highlight_regex(rf"(?m)\b{verdict}$", style)
    Console(soft_wrap=True).print(text, end="")


def deliver_result(result: object, as_text: Callable[[], str], *, as_json: bool) -> None:
    from fabdiff.report.formats import to_json

    deliver(to_json(result) if as_json else printable(as_text()))


def deliver_document(
    result: object, document: Callable[[], "Document"], *, as_json: bool, verbose: bool = False
) -> None:
    from fabdiff.report import text

    deliver_result(result, lambda: text.render(document(), verbose=verbose), as_json=as_json)


def _status(progress: "Progress") -> str:
    left = format_rough_time(progress.seconds_left)
    return f"{plural(progress.trials, 'trial')}, up to {left} left; {progress.doing}"


def _news(progress: "Progress") -> str:
    return f"Proven after {progress.seconds:.0f} s: {progress.proven}"


@contextmanager
def progress_display() -> Iterator[Callable[["Progress"], None]]:
    """Show progress as a bar on a terminal, and as a line now and then elsewhere."""
    due = 0.0
    if not sys.stderr.isatty():

        def print_line(progress: "Progress") -> None:
            nonlocal due
            if progress.proven:
                say(_news(progress))
            elif progress.seconds >= due:
                due = progress.seconds + _SECONDS_BETWEEN_LINES
                say(_status(progress))

        yield print_line
        return
    from rich import console, table
    from rich import progress as bars

    text = bars.TextColumn(
        "{task.description}", markup=False, table_column=table.Column(ratio=1, no_wrap=True)
    )
    # The bar is redrawn only between trials: a refresh thread would run beside the ranks.
    with bars.Progress(
        bars.BarColumn(16),
        text,
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        expand=True,
    ) as bar:
        task = bar.add_task("starting")
        bar.refresh()

        def redraw(progress: "Progress") -> None:
            nonlocal due
            if progress.proven:
                bar.console.print(printable(_news(progress)), markup=False, highlight=False)
            elif progress.seconds >= due:
                due = progress.seconds + _SECONDS_BETWEEN_BARS
                total, text = progress.seconds + progress.seconds_left, _status(progress)
                bar.update(
                    task, completed=progress.seconds, total=total, description=text, refresh=True
                )

        yield redraw


@contextmanager
def status_display() -> Iterator[Callable[[str, str], None]]:
    """Show work of unknown length, with a line whenever what is being done changes."""
    began, last = time.monotonic(), ""

    def tell(doing: str, standing: str) -> None:
        nonlocal last
        if doing != last:
            last = doing
            say(f"{time.monotonic() - began:5.0f} s  {doing} ({standing})")

    yield tell


@contextmanager
def resumable(out: Path, how: str = "") -> Iterator[None]:
    """Tell a user whose run was cut short how to go on."""
    from fabdiff.nodes.agent import NodeLostError

    how = how or f"repeat the command with --out {shlex.quote(str(out))} --resume"
    advice = f"Finished trials are kept. To go on, {how}."
    try:
        yield
    except KeyboardInterrupt:
        say(f"fabdiff: interrupted. {advice if any(out.glob('*.json')) else ''}")
        raise typer.Exit(ExitCode.INTERRUPTED) from None
    except NodeLostError as error:
        raise NodeLostError(
            f"{error}\n{advice}" if any(out.glob("*.json")) else str(error)
        ) from None


def suggest_a_triage(run: Path) -> None:
    command = shlex.join(["fabdiff", "triage", str(run)])
    say(f"For cures, the first bad release and a reproducer: {command}")
