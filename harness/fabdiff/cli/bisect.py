"""`fabdiff bisect`."""

from pathlib import Path
from typing import Annotated

from fabdiff.base.errors import Concluded, UsageError, located
from fabdiff.base.units import parse_seconds
from fabdiff.cli import terminal
from fabdiff.cli.options import Json, Out, ReadGiven, Resume, check_resume, takes_settings, valued


@takes_settings(but=("stop_early", "floor", "retries"))
def bisect(
    read_given: ReadGiven,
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
    from_run: Annotated[
        Path | None, valued("RUN", "Take this run's worst regression.", "--from")
    ] = None,
    out: Out = None,
    resume: Resume = False,
    as_json: Json = False,
) -> None:
    """Find the commit that changed one metric in one cell."""
    from fabdiff.commands.bisect.charts import charts
    from fabdiff.commands.bisect.from_run import Lead, lead_from
    from fabdiff.commands.bisect.run import run_bisect
    from fabdiff.commands.bisect.subjects import Commits, Installed, Subject
    from fabdiff.commands.report import formats
    from fabdiff.model.settings import Settings
    from fabdiff.report import gnuplot
    from fabdiff.runner.session import default_directory

    check_resume(resume, out)
    if versions and (repo or good or bad or build or path):
        raise UsageError("--versions takes the place of --repo, --good, --bad, --build and --path.")
    lead = lead_from(from_run, read_given()) if from_run else Lead(Settings(**read_given()))
    if from_run:
        own = {"--repo": repo or versions, "--build": build or versions}
        lead.require_repeated(from_run, [flag for flag, value in own.items() if value])
    repo, good, bad = repo or lead.repo, good or lead.good, bad or lead.bad
    with located("--build-timeout"):
        timeout = parse_seconds(build_timeout)
    subject: Subject
    if versions or (lead.versions and not repo):
        subject = Installed(
            [name.strip() for name in versions.split(",")] if versions else lead.versions
        )
    elif repo and good and bad and build:
        subject = Commits(repo, good, bad, build, path or [], timeout)
    else:
        raise UsageError("bisect needs --repo, --good, --bad and --build, or else --versions.")
    out = out or default_directory("bisect")
    terminal.say(f"bisecting, into {out}")
    with terminal.resumable(out), terminal.status_display() as tell:
        result = run_bisect(subject, lead.settings, out, resume=resume, tell=tell)
    terminal.deliver(formats.render(result, as_json=as_json))
    terminal.say(gnuplot.draw_in_run(charts(result), out))
    raise Concluded(result.exit_code())
