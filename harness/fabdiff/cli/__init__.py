"""The `fabdiff` command."""

import os
import signal
import sys

from fabdiff.errors import ExitCode, FabdiffError


def _run(arguments: list[str]) -> None:
    # Scripts and prompts ask for this often, and loading Typer would triple its time.
    if arguments in (["versions", "list"], ["versions", "list", "--json"]):
        from fabdiff.versions.listing import render

        print(render(as_json="--json" in arguments))
    else:
        from fabdiff.cli.commands import app

        app(arguments, prog_name="fabdiff")


def main() -> None:
    # Batch systems end a job with SIGTERM; tidy up as for Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        _run(sys.argv[1:])
    except FabdiffError as error:
        print(f"fabdiff: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(
            f"fabdiff: {where}{error.strerror}. Check the path, its rights and free space.",
            file=sys.stderr,
        )
        sys.exit(ExitCode.USAGE)
