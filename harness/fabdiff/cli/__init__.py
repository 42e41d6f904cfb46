"""The `fabdiff` command."""

import os
import signal
import sys

from fabdiff.base.errors import Concluded, ExitCode, FabdiffError
from fabdiff.base.text import last_lines, printable
from fabdiff.cli import streams


def _run(arguments: list[str]) -> None:
    # Scripts and prompts ask for this often, and loading Typer would triple its time.
    if arguments in (["versions", "list"], ["versions", "list", "--json"]):
        from fabdiff.cli.version_list import render

        print(render(as_json="--json" in arguments))
    else:
        from fabdiff.cli import libraries

        with libraries.restrained():
            from fabdiff.cli.app import app

            app(arguments, prog_name="fabdiff")


def _complain(message: str) -> None:
    print(f"fabdiff: {printable(message)}", file=sys.stderr)


def _report_own_fault(error: BaseException) -> ExitCode:
    if os.environ.get("FABDIFF_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    cause = last_lines(str(error), 1)
    _complain(
        f"internal error, with no verdict: {type(error).__name__}{cause and ': '}{cause}\n"
        "Finished trials are kept. Check `ulimit -a` and free memory; if those are ample, this is "
        "a bug, and FABDIFF_DEBUG=1 shows where."
    )
    return ExitCode.FAILED


def _run_to_the_end(arguments: list[str]) -> int:
    try:
        _run(arguments)
    except Concluded as conclusion:
        return int(conclusion.code or 0)
    except SystemExit as end:
        if end.code not in (None, ExitCode.OK, ExitCode.USAGE, ExitCode.INTERRUPTED):
            raise
        return int(end.code or 0)
    return ExitCode.OK


def _exit_code(arguments: list[str]) -> int:
    """1 means a regression, so nothing that goes wrong may end in Python's usual 1."""
    try:
        code = _run_to_the_end(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except FabdiffError as error:
        _complain(str(error))
        return error.exit_code
    except OSError as error:
        if not error.filename:
            return _report_own_fault(error)
        path = os.fsdecode(error.filename)
        _complain(f"{path}: {error.strerror}. Check the path, its rights and free space.")
        return ExitCode.USAGE
    except (Exception, SystemExit) as error:
        return _report_own_fault(error)
    return code


def main() -> None:
    # Batch systems end a job with SIGTERM; tidy up as for Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    streams.prepare()
    sys.exit(_exit_code(sys.argv[1:]))
