"""Real runs on conda-forge's 1.22.0, in a scratch store."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from fabdiff.analysis.gates import paired_values
from fabdiff.analysis.samples import read_run
from support.running import ENDLESS, Fabdiff, compile_c

PINGPONG = ("--workload=pingpong", "--wait=spin")

# Busy for 30 ms in every 50, on whichever core the kernel gives it.
_NEIGHBOUR = """
import time
while True:
    end = time.monotonic() + 0.03
    while time.monotonic() < end:
        pass
    time.sleep(0.02)
"""


@contextmanager
def busy_neighbour():
    with subprocess.Popen([sys.executable, "-c", _NEIGHBOUR]) as neighbour:
        try:
            yield
        finally:
            neighbour.kill()


def tally(what, runs, run_once):
    """Call `run_once` so many times, and print how often it gave each answer and how soon."""
    answers, seconds = Counter(), []
    for _ in range(runs):
        began = time.monotonic()
        answer = run_once()
        seconds.append(time.monotonic() - began)
        answers[answer] += 1
        print(f"  {answer} in {seconds[-1]:.1f} s", file=sys.stderr)
    times = f"median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s"
    print(f"{what}: {dict(answers)}, {times}", flush=True)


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

    def run(self, new, *flags, base=None):
        arguments = (base or self.plain, new, *flags, "--out", next(self._runs))
        return self.fabdiff("compare", *arguments, expect=(0, 1, 3, 4))

    def compare(self, new, *flags, base=None):
        return json.loads(self.run(new, *flags, "--json", base=base).stdout)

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
            "--turns=off",
            "--out",
            out,
            expect=(0, 1, 3, 4),
        )
        run = read_run(out)
        sides = [run.of(*run.cells, side.label) for side in run.header.sides]
        values = {metric: paired_values(*sides, metric) for metric in metrics}
        return values, run.seconds / len(sides[0].done["timing"])


@contextmanager
def open_rig():
    with tempfile.TemporaryDirectory() as directory:
        yield Rig(Path(directory))
