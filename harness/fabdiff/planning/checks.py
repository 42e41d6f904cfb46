"""Refusing flags that do not go together, before anything is built or started."""

import shutil
from collections.abc import Sequence

from fabdiff.base.errors import UsageError
from fabdiff.base.paths import expanded
from fabdiff.drivers.driver import HOW_TO_INSTALL_VALGRIND
from fabdiff.model.cells import Cell
from fabdiff.model.metrics import (
    COLLAPSE_RATE,
    EVENT_PREFIX,
    EXACT_METRICS,
    FAILURE_RATE,
    METRICS,
    PROGRAM_GATES,
)
from fabdiff.model.program_cells import programs_of
from fabdiff.model.scenario import WHOLE
from fabdiff.model.settings import Settings
from fabdiff.model.version import RAW
from fabdiff.planning.recipe import metrics_of
from fabdiff.store.hints_file import hints_for_trials
from fabdiff.versions import registry


def check_gates(settings: Settings) -> None:
    """Refuse gates and margins on metrics that the other settings do not measure."""
    # A config's margins may serve runs of both kinds.
    margins = (n for n in settings.margins if n not in METRICS and n not in EXACT_METRICS)
    for name in (*settings.gates, *margins):
        if name in PROGRAM_GATES and not (settings.run or settings.programs):
            raise UsageError(f"{name} is for a program of your own. Add --run CMD.")
        if name == COLLAPSE_RATE and not settings.exact:
            raise UsageError(f"{name} is for bisect. To compare collapses, use `fabdiff hunt`.")
        if name == FAILURE_RATE:
            raise UsageError(
                f"{name} is for bisect, without --exact. A comparison always judges failures, and "
                "`fabdiff hunt` counts rare ones."
            )
        if name in metrics_of(settings) or settings.run or settings.programs:
            continue  # Only its first start tells what a program prints.
        if settings.exact:
            raise UsageError(f"--exact has no {name}. Gate on one of: {', '.join(EXACT_METRICS)}.")
        fix = "--exact" if name in EXACT_METRICS else f"--event {name.removeprefix(EVENT_PREFIX)}"
        raise UsageError(f"{name} is not counted. Add {fix}.")


def _check_exact(names: Sequence[str], settings: Settings) -> None:
    for flag, is_given in (
        ("raw", RAW in names and RAW not in (*registry.names(), *settings.versions)),
        ("--event", settings.events),
        ("--alongside", settings.alongside),
        ("scenario", "scenario" in settings.axes.get("workload", ())),
    ):
        if is_given:
            raise UsageError(f"--exact counts libfabric's own work alone. Leave out {flag}.")
    # The nodes are asked later too, but by then a build or a boot has taken minutes.
    if settings.on.lower() in ("local", "lab") and not shutil.which("valgrind"):
        raise UsageError(f"--exact needs valgrind. {HOW_TO_INSTALL_VALGRIND}")


def _check_programs(names: Sequence[str], settings: Settings) -> None:
    only_programs = settings.measures_only_programs
    for flag, is_given in (
        ("--exact", settings.exact),
        ("survey", settings.survey),
        ("raw", settings.floor or (RAW in names and RAW not in registry.names())),
        ("--hints", settings.hints and only_programs),
        *((f"the axis {axis}", only_programs and axis != "size") for axis in settings.axes),
    ):
        if is_given:
            raise UsageError(
                f"{flag} is for the built-in workloads, and a program decides such things itself. "
                "Leave it out; --parameter gives a program axes of its own."
            )


def _with_hints(settings: Settings) -> Settings:
    """Read --hints. Their provider and endpoint type stand unless the user named others."""
    if not settings.hints:
        return settings
    fields, axes = hints_for_trials(expanded(settings.hints))
    return settings.replace(hint_fields=fields, axes=axes | settings.axes)


def checked(names: Sequence[str], settings: Settings) -> Settings:
    """Return the settings as a run stores them, or raise UsageError."""
    check_gates(settings)
    if settings.exact:
        _check_exact(names, settings)
        settings = settings.replace(floor=False)
    if set(settings.axes.get("keep", ())) - {WHOLE} and not all(settings.axes.get("seed", [0])):
        raise UsageError("keep needs a seed, whose parts it names. Add --set seed=N.")
    settings = _with_hints(settings)
    if programs_of(settings):
        _check_programs(names, settings)
    return settings


def require_one_cell(cells: Sequence[Cell], command: str) -> None:
    if command != "bisect" and any(cell.workload.has_seeds for cell in cells):
        raise UsageError(f"{command} needs a speed, which a scenario lacks. Use `fabdiff compare`.")
    if any(cell.is_search for cell in cells):
        raise UsageError(
            f"{command} follows one scenario. Add --set seed=N, or take a finding with --from RUN."
        )
    if len(cells) > 1 and any(cell.workload.is_program for cell in cells):
        labels = [cell.label() for cell in cells[:4]] + (["..."] if cells[4:] else [])
        raise UsageError(
            f"{command} takes one cell, and there are {len(cells)}: {'; '.join(labels)}. Choose "
            "with --program, --parameter, --test or --size."
        )
    if len(cells) > 1:
        raise UsageError(
            f"{command} takes one cell, and these axes give {len(cells)}. Give one value each."
        )
