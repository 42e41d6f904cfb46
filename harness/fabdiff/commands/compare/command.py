"""`fabdiff compare`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fabdiff.base.errors import Concluded, UsageError
from fabdiff.base.text import plural
from fabdiff.base.units import format_rough_time
from fabdiff.commands import terminal
from fabdiff.commands.options import (
    Build,
    Json,
    Out,
    ReadSettings,
    Resume,
    check_resume,
    takes_settings,
    version_names,
)
from fabdiff.model.settings import Settings

if TYPE_CHECKING:
    from fabdiff.analysis.result import Result
    from fabdiff.commands.compare.stored import Comparison
    from fabdiff.model.experiment import Experiment
    from fabdiff.planning.planner import Planner
    from fabdiff.planning.recipe import Purpose

Strict = Annotated[
    bool, typer.Option("--strict", help="Exit 4 unless the margin itself is ruled out.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the cells and the expected time.")]


def _warn_if_too_short(planner: "Planner") -> None:
    from fabdiff.planning import timing

    draft, pairs = planner.draft, timing.ROUNDS_FOR_AN_INTERVAL
    if all(cell.only_has_to_work for cell in draft.matrix()):
        return
    rounds, needed = (
        timing.rounds_for_a_verdict(draft),
        timing.seconds_for(draft, planner.launcher, pairs),
    )
    if draft.config.trials and draft.config.trials < rounds:
        terminal.say(f"warning: calling a change in a time takes at least --trials {rounds} here.")
    elif timing.budget_of(draft, planner.launcher) < needed:
        terminal.say(
            f"warning: this budget may leave cells open. The {pairs} pairs a cell that it takes to "
            f"rule out a loss need about {format_rough_time(needed)}."
        )


def _seconds(planner: "Planner", draft: "Experiment") -> float | None:
    """Estimate a run's time, unless it has a program, which has yet to show its own."""
    from fabdiff.planning.timing import expected_seconds

    has_a_program = any(cell.workload.is_program for cell in draft.matrix())
    return None if has_a_program else expected_seconds(draft, planner.launcher)


def _outline(planner: "Planner", draft: "Experiment") -> str:
    versions = plural(len(draft.sides), "version")
    if planner.patch:
        return f"Checking a patch to {plural(len(planner.patch.files), 'file')} of the library"
    if (seconds := _seconds(planner, draft)) is None:
        return f"{versions}; the program's cells and time are known once it has run"
    cells = plural(len(draft.cells), "cell") if draft.cells else "A survey"
    about = "up to about" if draft.is_timed else "about"
    return f"{cells}, {versions}: {about} {format_rough_time(seconds)}"


def _print_dry_run(planner: "Planner", as_json: bool) -> None:
    from fabdiff.report.formats import to_json

    if providers := ", ".join(planner.providers_to_ask):
        terminal.say(f"The nodes may choose another endpoint, workload or wait for {providers}.")
    draft = planner.draft if planner.draft.cells else planner.experiment(planner.asked())
    if as_json:
        cells = [{"cell": c.values, "id": c.id, "gates": draft.gates_of(c)} for c in draft.matrix()]
        seconds = (estimate := _seconds(planner, draft)) and round(estimate, 1)
        print(to_json({"format": 1, "cells": cells, "expected_seconds": seconds}), end="")
    else:
        print(*(cell.label() for cell in draft.matrix()), f"{_outline(planner, draft)}.", sep="\n")


def _look_for_workarounds(planner: "Planner", judged: "Comparison") -> None:
    """Spend what is left of a survey's budget. An interrupt ends only this."""
    from fabdiff.commands.triage.unasked import follow_up
    from fabdiff.planning.timing import budget_of

    left = budget_of(judged.run.header, planner.launcher) - judged.run.seconds
    with suppress(KeyboardInterrupt):
        follow_up(judged, planner.settings, left, ["remedy"], terminal.say)


def _measure(
    planner: "Planner", out: Path, *, resume: bool, as_json: bool, verbose: bool
) -> "Result":
    from fabdiff.analysis.causes import of_a_run
    from fabdiff.commands.survey.stored import conclude
    from fabdiff.commands.triage.stored import with_triage
    from fabdiff.report import gnuplot
    from fabdiff.runner.loop import measure

    terminal.say(f"{_outline(planner, planner.draft)}, into {out}")
    with terminal.resumable(out), terminal.progress_display() as tell:
        run = measure(planner, out, resume=resume, tell=tell)
    judged = conclude(out, run)
    if judged.result.survey:
        _look_for_workarounds(planner, judged)
    document = with_triage(judged, out).document
    terminal.deliver_document(judged.result, document, as_json=as_json, verbose=verbose)
    terminal.say(gnuplot.draw_in_run(judged.charts(), out))
    if not judged.result.patch and of_a_run(judged.result):
        terminal.suggest_a_triage(out)
    return judged.result


def _pass_at_once(settings: Settings, *, as_json: bool) -> None:
    from fabdiff.analysis.patching import without_a_run

    result = without_a_run(settings.on)
    terminal.deliver_result(result, lambda: f"{result.headline}\n", as_json=as_json)


def measure_and_judge(
    purpose: "Purpose",
    versions: list[str] | None,
    settings: Settings,
    out: Path | None,
    build: str | None = None,
    *,
    resume: bool = False,
    strict: bool = False,
    dry_run: bool = False,
    as_json: bool = False,
    verbose: bool = False,
) -> None:
    """Do all that a command does which compares versions, and end with its exit code."""
    from fabdiff.planning.patch.recipe import changes_no_library_code
    from fabdiff.planning.planner import plan
    from fabdiff.runner.session import default_directory

    versions = versions or list(settings.versions)
    if len(versions) < 2:
        raise UsageError(
            f"{purpose.command} needs two versions. Name one twice to measure the noise."
        )
    check_resume(resume, out)
    if not dry_run and changes_no_library_code(versions, settings, build):
        _pass_at_once(settings, as_json=as_json)
        return
    planner = plan(versions, settings, purpose, build=build)
    if planner.knows_its_cells and planner.draft.is_timed:
        _warn_if_too_short(planner)
    if dry_run:
        _print_dry_run(planner, as_json)
        return
    out = out or default_directory(*(side.label for side in planner.sides))
    result = _measure(planner, out, resume=resume, as_json=as_json, verbose=verbose)
    raise Concluded(result.exit_code(strict=strict))


@takes_settings
def compare(
    read_settings: ReadSettings,
    versions: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="BASE NEW [MORE]...",
            help="Names or sources; each is compared with BASE. A:B has the client on A and the "
            "server on B. raw is plain TCP or verbs. With none, those that the config lists.",
            autocompletion=version_names,
        ),
    ] = None,
    build: Build = None,
    out: Out = None,
    resume: Resume = False,
    strict: Strict = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Measure versions side by side, and judge each against the first."""
    from fabdiff.planning.recipe import Purpose

    flags = {"resume": resume, "strict": strict, "dry_run": dry_run, "as_json": as_json}
    measure_and_judge(
        Purpose(follows_the_diff=True), versions, read_settings(), out, build, **flags
    )
