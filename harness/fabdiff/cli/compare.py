"""`fabdiff compare`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fabdiff.base.errors import Concluded, UsageError
from fabdiff.base.text import plural
from fabdiff.base.units import format_rough_time
from fabdiff.cli import terminal
from fabdiff.cli.options import (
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
    from fabdiff.runner.plan import Plan

Strict = Annotated[
    bool, typer.Option("--strict", help="Exit 4 unless the margin itself is ruled out.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the cells and the expected time.")]


def _warn_if_too_short(plan: "Plan") -> None:
    from fabdiff.runner.plan import ROUNDS_FOR_AN_INTERVAL

    rounds = plan.rounds_for_a_verdict()
    if plan.settings.trials and plan.settings.trials < rounds:
        terminal.say(f"warning: calling a change in a time takes at least --trials {rounds} here.")
    elif plan.budget() < (needed := plan.seconds_for(ROUNDS_FOR_AN_INTERVAL)):
        terminal.say(
            f"warning: this budget may leave cells open. The {ROUNDS_FOR_AN_INTERVAL} pairs a cell "
            f"that it takes to rule out a loss need about {format_rough_time(needed)}."
        )


def _outline(plan: "Plan") -> str:
    if plan.needs_pilots:
        versions = plural(len(plan.sides), "version")
        return f"{versions}; the program's cells and time are known once it has run"
    cells = "A survey" if plan.needs_offers else plural(len(plan.cells), "cell")
    return (
        f"{cells}, {plural(len(plan.sides), 'version')}: "
        f"{'up to ' * (not plan.settings.exact)}about {format_rough_time(plan.expected_seconds())}"
    )


def _print_dry_run(plan: "Plan", as_json: bool) -> None:
    from fabdiff.report.formats import to_json

    if as_json:
        cells = [
            {"cell": c.values, "id": c.id, "gates": plan.method.gates[c.id]} for c in plan.cells
        ]
        seconds = None if plan.has_programs else round(plan.expected_seconds(), 1)
        print(to_json({"format": 1, "cells": cells, "expected_seconds": seconds}), end="")
    else:
        print(*(cell.label() for cell in plan.cells), f"{_outline(plan)}.", sep="\n")


def _measure(plan: "Plan", out: Path, *, resume: bool, as_json: bool) -> "Result":
    from fabdiff.commands.survey.stored import conclude
    from fabdiff.report import gnuplot
    from fabdiff.runner.measuring import run_comparison

    terminal.say(f"{_outline(plan)}, into {out}")
    with terminal.resumable(out), terminal.progress_display() as tell:
        run = run_comparison(plan, out, resume=resume, tell=tell)
    judged = conclude(out, run)
    terminal.deliver_result(judged.result, judged.text, as_json=as_json)
    terminal.say(gnuplot.draw_in_run(judged.charts(), out))
    return judged.result


def measure_and_judge(
    command: str,
    versions: list[str] | None,
    settings: Settings,
    build: str | None,
    out: Path | None,
    *,
    resume: bool,
    strict: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    from fabdiff.runner.plan import make_plan
    from fabdiff.runner.session import default_directory
    from fabdiff.runner.touched import cells_for_a_patch
    from fabdiff.versions.patches import changed_functions, require_one_build_script

    versions = versions or list(settings.versions)
    if len(versions) < 2:
        raise UsageError(f"{command} needs two versions. Name one twice to measure the noise.")
    check_resume(resume, out)
    plan = make_plan(versions, settings, build=build)
    require_one_build_script(plan.versions)
    patch_cells = [] if plan.has_programs else cells_for_a_patch(plan.versions, plan.settings)
    if patch_cells:
        plan = dataclasses.replace(plan, cells=patch_cells)
    if settings.exact:
        plan = dataclasses.replace(plan, changed_functions=changed_functions(plan.versions))
    if not (plan.needs_offers or plan.needs_pilots or settings.exact):
        _warn_if_too_short(plan)
    if dry_run:
        if providers := ", ".join(plan.providers_to_fit):
            terminal.say(
                f"The nodes may choose another endpoint, workload or wait for {providers}."
            )
        _print_dry_run(plan.asked() if plan.needs_offers else plan, as_json)
        return
    out = out or default_directory(*(side.label for side in plan.sides))
    raise Concluded(_measure(plan, out, resume=resume, as_json=as_json).exit_code(strict=strict))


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
    measure_and_judge(
        "compare",
        versions,
        read_settings(),
        build,
        out,
        resume=resume,
        strict=strict,
        dry_run=dry_run,
        as_json=as_json,
    )
