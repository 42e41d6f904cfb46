"""`fabdiff prune`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.commands import terminal
from fabdiff.commands.options import Json


def prune(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The --dir of the nightly.")],
    keep: Annotated[
        int, typer.Option(metavar="N", min=1, help="The latest nights, which stay whole.")
    ] = 30,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be freed, and delete nothing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Delete old nights' trials and charts. Their verdicts, and the history, stay."""
    from fabdiff.commands.nightly import pruning

    pruned = pruning.prune(directory, keep, dry_run=dry_run)
    terminal.deliver_result(pruned, pruned.render, as_json=as_json)
