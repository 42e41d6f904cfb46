"""Planning a run of users' programs. Each is started first, since its output gives its cells."""

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

from fabdiff.base.errors import UsageError, unknown
from fabdiff.base.text import printable
from fabdiff.drivers.driver import DrivenTestbed, Finished, Job, Times
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Rules, Side
from fabdiff.model.metrics import EXACT_METRICS, METRICS, PROGRAM_GATES, Metric
from fabdiff.model.program import Program
from fabdiff.model.program_cells import ProgramCell, programs_of, starts_of
from fabdiff.model.program_matrix import Pilot, ProgramMatrix, matrix_of, require_a_figure
from fabdiff.planning.recipe import Recipe, metrics_of

# These cover a program's whole start, whatever it prints. Its time includes its start-up.
_GATES_OF_A_START = ("wall_s", "cpu_s", "rss_bytes")


@dataclass
class ProgramRecipe(Recipe):
    rows: ProgramMatrix  # what the programs print

    driver = "program"

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return metrics_of(self.settings) | self.rows.metrics

    def named_gates(self, cell: Cell) -> list[str]:
        """Keep those of the user's gates that this cell has."""
        workload = cell.workload
        measured = {
            name
            for name in self.metrics.keys() & set(self.settings.gates) - set(workload.printed)
            if self.metrics[name].applies_to(workload)
        }
        has = measured | self.rows.figures.get(cell.id, set())
        return [name for name in self.settings.gates if name in has]

    @cached_property
    def _first_of_each_start(self) -> set[str]:
        return {cell.id for cell in {c.start: c for c in reversed(self.cells)}.values()}

    def gates(self, cell: Cell) -> list[str]:
        """All rows of a start share its time and memory, so its first cell gates on those."""
        if not cell.workload.is_program or self.named_gates(cell):
            return super().gates(cell)
        gates = list(self.rows.gates.get(cell.id, ()))
        if cell.id in self._first_of_each_start:
            gates += _GATES_OF_A_START
        if self.settings.alongside:
            gates.append("alongside_status")
        return list(dict.fromkeys(gates))

    def has_long_pair(self, cell: Cell) -> bool:
        return super().has_long_pair(cell) and not cell.workload.is_program

    def rules(self) -> Rules:
        return Rules()  # A program may be rebuilt between two nights, so it lends no pairs.


def _start(testbed: DrivenTestbed, start: ProgramCell, side: Side) -> Finished:
    with closing(testbed.run([Job(start, side, "timing", 0, Times(1, 0))])) as trials:
        return next(trials)


def _probe_output(
    testbed: DrivenTestbed,
    start: ProgramCell,
    sides: Sequence[Side],
    program: Program,
    *,
    needs_a_figure: bool,
) -> Pilot:
    """See what a program prints, on the first version on which it works. No trial is kept.

    A second start shows the fields that change from start to start, and rows that the first lacked.
    """
    log = logging.getLogger("fabdiff")
    log.warning("Starting %s, to see what it prints.", start.label())
    for side in sides:
        first = _start(testbed, start, side)
        # A hang would cost its whole limit again on each version, before the run repeats it.
        if first.output or first.trial.failure == "hang":
            break
    if not first.output:
        # The trials may work, and then nothing else would tell the cause.
        told = "\n".join(filter(None, [first.trial.reason, first.trial.output]))
        log.warning("The first start failed: %s", printable(told))
        return Pilot(start, [], first.trial.seconds)
    first.output.require_sound()
    if needs_a_figure:
        require_a_figure(first.output, program, start.label())
    has_rows = any(one.format or one.test or one.size is not None for one in first.output.readings)
    second = _start(testbed, start, side).output if has_rows else None
    return Pilot(start, [first.output, *filter(None, [second])], first.trial.seconds)


def _with_named_gates(recipe: ProgramRecipe) -> ProgramRecipe:
    """Keep the cells that have one of the user's gates, and refuse a gate that none has."""
    settings, printed = recipe.settings, [*recipe.rows.metrics, *PROGRAM_GATES]
    for name in (*settings.gates, *settings.margins):
        if name not in recipe.metrics and name not in EXACT_METRICS:
            raise unknown("metric", name, printed)
    if not (cells := [c for c in recipe.cells if not settings.gates or recipe.named_gates(c)]):
        raise UsageError(
            f"the program has no {settings.gates[0]}. Gate on one of: "
            f"{', '.join([*printed, 'rss_bytes', 'syscalls_per_msg'])}."
        )
    return dataclasses.replace(recipe, cells=cells)


def program_recipe(
    built_in: Recipe, sides: Sequence[Side], testbed: DrivenTestbed | None
) -> ProgramRecipe:
    """Add the programs' cells to the built-in ones. With no testbed, each start is one cell."""
    settings, programs = built_in.settings, programs_of(built_in.settings)
    rows, pilots = ProgramMatrix(list(starts_of(programs))), []
    if testbed:
        needs_a_figure = not settings.gates or not set(settings.gates) <= METRICS.keys()
        pilots = [
            _probe_output(
                testbed, c, sides, programs[c.workload.name], needs_a_figure=needs_a_figure
            )
            for c in rows.cells
        ]
        rows = matrix_of(pilots, programs)
    cells = [*built_in.cells, *rows.cells]
    recipe = ProgramRecipe(settings, built_in.purpose, built_in.launcher, cells, rows)
    # A program that never worked keeps its cell, whose trials will say why it fails.
    has_worked = pilots and all(pilot.outputs for pilot in pilots)
    return _with_named_gates(recipe) if has_worked else recipe
