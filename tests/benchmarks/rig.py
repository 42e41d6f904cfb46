"""Real runs on conda-forge's 1.22.0, in a scratch store."""

import itertools
import tempfile
from contextlib import contextmanager
from pathlib import Path

from fabdiff.analysis.gates import paired_values
from fabdiff.analysis.samples import read_run
from support import ENDLESS, Fabdiff, compile_c

PINGPONG = ("--workload=pingpong", "--wait=spin")


class Rig:
    def __init__(self, directory):
        self.fabdiff = Fabdiff(directory)
        self.plain = self.fabdiff.version("1.22.0")
        self._meddle = compile_c("meddle", directory, "-shared", "-fPIC")
        self._runs = (directory / f"run-{number}" for number in itertools.count())

    def slower(self, percent):
        """A version whose round trips take this much longer."""
        variables = {"LD_PRELOAD": self._meddle, "MEDDLE_SLOWER_PERCENT": percent}
        return self.fabdiff.version(f"slower-{percent}", self.plain, **variables)

    def compare(self, new, *flags):
        return self.fabdiff.json(
            "compare", self.plain, new, *flags, "--out", next(self._runs), expect=(0, 1, 3)
        )

    def record(self, new, metrics, pairs, *flags):
        """Each metric's base and new values, and the seconds that a pair took."""
        out = next(self._runs)
        self.fabdiff(
            "compare",
            self.plain,
            new,
            *flags,
            f"--trials={pairs}",
            *ENDLESS,
            "--out",
            out,
            expect=(0, 1, 3),
        )
        run = read_run(out)
        sides = [run.of(*run.cells, side.label) for side in run.header.sides]
        values = {metric: paired_values(*sides, metric) for metric in metrics}
        return values, run.seconds / len(sides[0].done["timing"])


@contextmanager
def open_rig():
    with tempfile.TemporaryDirectory() as directory:
        yield Rig(Path(directory))
