"""`fabdiff accept`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.base.errors import UsageError
from fabdiff.commands import terminal
from fabdiff.commands.options import Json, valued


def accept(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The --dir of the nightly.")],
    cell: Annotated[
        str | None, valued("WORDS", "Words of the cells' labels. [default: all worse or failed]")
    ] = None,
    metric: Annotated[
        str | None,
        valued("NAME", "One gate or kind of failure. [default: each that is bad]", "--metric"),
    ] = None,
    ceiling: Annotated[
        str | None,
        valued("PERCENT", "The largest loss against the baseline. [default: two margins more]"),
    ] = None,
    reason: Annotated[str | None, valued("TEXT", "Why it is accepted; needed.")] = None,
    until: Annotated[str, valued("DATE", "Its last day, or a span such as 6w.")] = "30d",
    show: Annotated[bool, typer.Option("--list", help="List what is accepted.")] = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Withdraw what --cell and --metric name.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Accept a nightly's loss up to a ceiling, or its kind of failure, until a date."""
    from fabdiff.commands.nightly import accepting
    from fabdiff.commands.nightly.accepted import Accepted

    if (show and (remove or cell or metric)) or ((show or remove) and (ceiling or reason)):
        raise UsageError("--list goes alone, and --remove only with --cell and --metric.")
    if show:
        title, listed = "Accepted:", accepting.in_force(directory)
    elif remove:
        title, listed = "Withdrawn:", accepting.withdraw(directory, cell, metric)
    else:
        terms = accepting.Terms(cell, metric, ceiling, (reason or "").strip(), until)
        title, listed = "From the next night on:", accepting.accept(directory, terms)
    terminal.deliver_result(
        Accepted(accepted=listed), lambda: accepting.render(title, listed), as_json=as_json
    )
