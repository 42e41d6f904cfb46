"""`fabdiff bisect`."""

from pathlib import Path
from typing import Annotated

from fabdiff.base.errors import Concluded, UsageError, located
from fabdiff.base.units import parse_seconds
from fabdiff.commands import terminal
from fabdiff.commands.options import (
    Json,
    Out,
    ReadSettings,
    Resume,
    check_resume,
    takes_settings,
    valued,
)


@takes_settings
def bisect(
    read_settings: ReadSettings,
    repo: Annotated[Path | None, valued("DIR", "A clone of libfabric. It is only read.")] = None,
    good: Annotated[str | None, valued("REF", "One end. It need not be the faster one.")] = None,
    bad: Annotated[str | None, valued("REF", "The other end.")] = None,
    build: Annotated[
        str | None, valued("CMD", "Builds a checkout into $PREFIX; exit 125 skips.")
    ] = None,
    path: Annotated[
        list[str] | None, valued("PATH", "Try only commits that touch this.", "--path")
    ] = None,
    build_timeout: Annotated[str, valued("TIME", "Skip a build that takes longer.")] = "1h",
    versions: Annotated[
        str | None, valued("A,B,C", "Installed versions in order, for no repo.")
    ] = None,
    keep_client: Annotated[
        str | None, valued("VERSION", "Keep the clients on this version, source or commit.")
    ] = None,
    keep_server: Annotated[
        str | None, valued("VERSION", "Keep the server on this version, source or commit.")
    ] = None,
    from_run: Annotated[
        Path | None, valued("RUN", "Take this run's gravest failure or regression.", "--from")
    ] = None,
    out: Out = None,
    resume: Resume = False,
    as_json: Json = False,
) -> None:
    """Find the commit that changed one metric, or brought a failure, in one cell."""
    from fabdiff.commands.bisect.candidates import Candidates, Commits, Kept, installed
    from fabdiff.commands.bisect.from_run import Question, question_from_run
    from fabdiff.commands.bisect.run import Sitting, run_bisect
    from fabdiff.commands.bisect.stored import Bisect
    from fabdiff.report import gnuplot
    from fabdiff.runner.session import default_directory

    check_resume(resume, out)
    if versions and (repo or good or bad or build or path):
        raise UsageError("--versions takes the place of --repo, --good, --bad, --build and --path.")
    if keep_client and keep_server:
        raise UsageError("--keep-client and --keep-server leave nothing to search. Give one.")
    question = Question(read_settings())
    if from_run:
        question = question_from_run(from_run, question.settings.given_values())
        own = {"--repo": repo or versions, "--build": build or versions}
        own |= {"--keep-client": keep_client, "--keep-server": keep_server}
        question.require_repeated(from_run, [flag for flag, value in own.items() if value])
    repo, good, bad = repo or question.repo, good or question.good, bad or question.bad
    if keep_client:
        question.kept = Kept("client", keep_client, may_be_a_source=True)
    if keep_server:
        question.kept = Kept("server", keep_server, may_be_a_source=True)
    with located("--build-timeout"):
        timeout = parse_seconds(build_timeout)
    candidates: Candidates
    if versions or (question.versions and not repo):
        candidates = installed(
            [name.strip() for name in versions.split(",")] if versions else question.versions,
            may_be_sources=bool(versions),
        )
    elif repo and good and bad and build:
        candidates = Commits(repo, good, bad, build, path or [], timeout)
    else:
        raise UsageError("bisect needs --repo, --good, --bad and --build, or else --versions.")
    out = out or default_directory("bisect")
    terminal.say(f"bisecting, into {out}")
    with terminal.resumable(out), terminal.status_display() as tell:
        run_bisect(
            candidates,
            question.settings,
            out,
            Sitting(kept=question.kept, resume=resume, tell=tell),
        )
    found = Bisect(out)
    terminal.deliver_document(found.result, found.document, as_json=as_json)
    terminal.say(gnuplot.draw_in_run(found.charts(), out))
    raise Concluded(found.result.exit_code())
