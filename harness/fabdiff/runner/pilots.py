"""Starting each program once before a run, since only its output tells what its cells are."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from fabdiff.drivers.driver import DrivenTestbed, Job, Times
from fabdiff.model.program_cells import ProgramCell
from fabdiff.model.program_rows import Pilot
from fabdiff.model.run import Side


def fly(
    testbed: DrivenTestbed, starts: Iterable[ProgramCell], sides: Sequence[Side]
) -> Iterator[Pilot]:
    """The first version on which a program works gives its rows. No pilot is kept as a trial."""
    for start in starts:
        logging.getLogger("fabdiff").warning(
            "Starting %s once, to see what it prints.", start.label()
        )
        for side in sides:
            with closing(testbed.run([Job(start, side, "timing", 0, Times(1, 0))])) as trials:
                finished = next(trials)
            # A hang would cost its whole limit again on each version, before the run repeats it.
            if finished.trial.status == "ok" or finished.trial.failure == "hang":
                break
        yield Pilot(start, finished.readings, finished.trial.seconds, finished.trial.status == "ok")
