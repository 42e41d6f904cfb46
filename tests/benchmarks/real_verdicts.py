"""Verdicts of real runs: of a version against itself, and against a planted slowdown."""

import statistics
import subprocess
import sys
import time
from collections import Counter

from benchmarks.rig import PINGPONG, open_rig

RUNS = 20
# Busy for 30 ms in every 50, on whichever core the kernel gives it.
NEIGHBOUR = """
import time
while True:
    end = time.monotonic() + 0.03
    while time.monotonic() < end:
        pass
    time.sleep(0.02)
"""


def tally(what, rig, new, *flags):
    verdicts, seconds = Counter(), []
    for _ in range(RUNS):
        began = time.monotonic()
        (cell,) = rig.compare(new, *flags)["cells"]
        seconds.append(time.monotonic() - began)
        verdicts[cell["verdict"]] += 1
    print(f"{what}: {dict(verdicts)}, median {statistics.median(seconds):.1f} s", flush=True)


def main():
    with open_rig() as rig:
        tally("25% slower", rig, rig.slower(25), *PINGPONG)
        unchanged = (rig.plain, "--budget=10s", "--duration=30ms")
        tally("unchanged", rig, *unchanged)
        with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as neighbour:
            try:
                tally("unchanged, with a busy neighbour", rig, *unchanged)
            finally:
                neighbour.kill()


if __name__ == "__main__":
    main()
