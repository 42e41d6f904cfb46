"""`fabdiff nightly`."""

import shlex
import signal
from pathlib import Path
from typing import Annotated

import typer

from fabdiff.base.errors import Concluded, located
from fabdiff.base.units import parse_seconds
from fabdiff.commands import terminal
from fabdiff.commands.options import Json, ReadSettings, anonymize_option, takes_settings


@takes_settings
def nightly(
    read_settings: ReadSettings,
    directory: Annotated[
        Path,
        typer.Option("--dir", metavar="DIR", help="Keeps the runs and history between nights."),
    ],
    baseline: Annotated[
        str,
        typer.Option(
            metavar="SOURCE", help="Pinned on the first night, and kept until this changes."
        ),
    ],
    tonight: Annotated[
        str,
        typer.Option(
            metavar="SOURCE", help="Such as git:DIR@origin/main, or a prefix that you fill."
        ),
    ],
    build: Annotated[
        str | None, typer.Option(metavar="CMD", help="For git: sources and tarballs.")
    ] = None,
    bisect_budget: Annotated[str, typer.Option(metavar="TIME", help="0 for no bisect.")] = "1h",
    triage_budget: Annotated[
        str, typer.Option(metavar="TIME", help="For workarounds and reproducers; 0 for none.")
    ] = "10m",
    strict: Annotated[
        bool, typer.Option("--strict", help="Pass a cell only if its margin itself is ruled out.")
    ] = False,
    anonymize: Annotated[
        bool,
        anonymize_option("For reports/, charts/ and site/ in --dir. [default: anonymize]"),
    ] = True,
    as_json: Json = False,
) -> None:
    """Compare tonight's libfabric with the baseline and with last night's. Exit 1 only for news."""
    from fabdiff.commands.nightly.directory import tonights_directory
    from fabdiff.commands.nightly.run import NightJob
    from fabdiff.commands.nightly.state import save_state

    with (
        terminal.resumable(directory, "repeat the command"),
        tonights_directory(directory, anonymize=anonymize),
    ):
        settings = read_settings()
        with located("--bisect-budget"):
            seconds = parse_seconds(bisect_budget)
        with located("--triage-budget"):
            for_triage = parse_seconds(triage_budget)
        with terminal.progress_display() as tell, terminal.status_display() as tell_bisect:
            night, state = NightJob(
                directory,
                settings,
                baseline,
                tonight,
                build,
                seconds,
                tell,
                tell_bisect,
                anonymize,
                for_triage,
            ).run()
        result = night.result
        terminal.deliver_document(result, night.document, as_json=as_json)
        reports, site = directory / "reports" / result.night, directory / "site/index.html"
        terminal.say(f"Reports are in {reports}, and the site is {site}.")
        worse = {cell.id for cell in result.baseline.cells if not cell.standing.passes}
        if any(fault.id in worse for fault in (*result.new, *result.failed)):
            command = shlex.join(["fabdiff", "accept", str(directory), "--reason", "WHY"])
            terminal.say(f"To accept this until a date: {command}")
        code = result.exit_code(strict=strict)
        # No later night repeats the alarm once the state is saved, so the exit code must get out.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        save_state(directory, state)
    raise Concluded(code)
