"""`fabdiff triage`."""

import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fabdiff.base.errors import Concluded, UsageError, located
from fabdiff.commands import terminal
from fabdiff.commands.options import Json, ReadSettings, takes_settings, valued

_SECONDS, _SECONDS_WITH_BUILDS = 600, 3600


def _words(text: str | None) -> list[str]:
    return [word.strip() for word in (text or "").split(",") if word.strip()]


def _directory_of(run: Path) -> Path:
    """Unpack an archive or a mail for good, since a triage is kept in its run's directory."""
    from fabdiff.runner.session import default_directory
    from fabdiff.store import archive

    if not run.is_file():
        return run
    if run.name in archive.OWN_FILES:
        return run.parent
    with tempfile.TemporaryDirectory() as scratch, located(run):
        out = shutil.copytree(archive.unpack(run, Path(scratch)), default_directory("unpacked"))
    terminal.say(f"Unpacked into {out}. To go on later, name that.")
    return Path(out)


@takes_settings
def triage(
    read_settings: ReadSettings,
    path: Annotated[
        Path, typer.Argument(metavar="RUN", help="A survey, comparison or hunt; or its archive.")
    ],
    finding: Annotated[
        list[int] | None, valued("N", "Only this finding, by its number; repeatable.", "--finding")
    ] = None,
    releases: Annotated[
        str | None,
        valued("A,B,C", "The versions to search. [default: those registered or on conda-forge]"),
    ] = None,
    repo: Annotated[Path | None, valued("DIR", "A clone of libfabric. It is only read.")] = None,
    build: Annotated[
        str | None, valued("CMD", "Builds a checkout into $PREFIX; exit 125 skips.")
    ] = None,
    versions: Annotated[
        str | None, valued("BASE,NEW", "Your own versions, for a run from another machine.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find a workaround, the first bad release, the commit and a reproducer for each finding.

    Repeat the command to go on. --budget is 10m, or 1h with --repo. Exit 4 if a finding is left
    with nothing.
    """
    from fabdiff.commands.triage import run as triaging
    from fabdiff.commands.triage import stored
    from fabdiff.commands.triage.subject import read_subject
    from fabdiff.versions.git import open_repository

    settings = read_settings()
    if repo and not build:
        raise UsageError("--repo needs --build, your command that builds it into $PREFIX.")
    directory = _directory_of(path)
    subject = read_subject(directory)
    request = triaging.Request(
        given=settings.given_values(),
        seconds=settings.budget or (_SECONDS_WITH_BUILDS if repo else _SECONDS),
        numbers=finding or (),
        versions=_words(versions),
        releases=_words(releases),
        repository=repo and open_repository(repo).path,
        build=build,
        announce=terminal.say,
        tell=terminal.say,
    )
    with terminal.resumable(directory, "repeat the command"):
        result = triaging.triage(subject, request)
    terminal.deliver_document(result, lambda: stored.document(result), as_json=as_json)
    if result.findings:
        mail = ["fabdiff", "report", str(directory), "--format", "mail", "--out", "report.eml"]
        terminal.say(f"To tell the maintainers: {shlex.join(mail)}")
    raise Concluded(result.exit_code())
