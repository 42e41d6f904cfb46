"""Starting each program before a run, since only its output tells what its cells are."""

import logging
from collections.abc import Sequence
from contextlib import closing

from fabdiff.drivers.driver import DrivenTestbed, Finished, Job, Times
from fabdiff.model.program import Program
from fabdiff.model.program_cells import ProgramCell
from fabdiff.model.program_matrix import Pilot, require_a_figure
from fabdiff.model.run import Side


def _start(testbed: DrivenTestbed, start: ProgramCell, side: Side) -> Finished:
    with closing(testbed.run([Job(start, side, "timing", 0, Times(1, 0))])) as trials:
        return next(trials)


def probe_output(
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
    logging.getLogger("fabdiff").warning("Starting %s, to see what it prints.", start.label())
    for side in sides:
        first = _start(testbed, start, side)
        # A hang would cost its whole limit again on each version, before the run repeats it.
        if first.output or first.trial.failure == "hang":
            break
    if not first.output:
        return Pilot(start, [], first.trial.seconds)
    first.output.require_sound()
    if needs_a_figure:
        require_a_figure(first.output, program, start.label())
    has_rows = any(one.format or one.test or one.size is not None for one in first.output.readings)
    second = _start(testbed, start, side).output if has_rows else None
    return Pilot(start, [first.output, *filter(None, [second])], first.trial.seconds)
