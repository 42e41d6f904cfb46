"""Verdicts of real runs: of a version against itself, and against a planted slowdown."""

import statistics
import time
from collections import Counter

from benchmarks.rig import PINGPONG, busy_neighbour, open_rig

RUNS = 20


def tally(what, rig, new, *flags):
    verdicts, seconds = Counter(), []
    for _ in range(RUNS):
        began = time.monotonic()
        (cell,) = rig.compare(new, *flags)["cells"]
        seconds.append(time.monotonic() - began)
        verdicts[cell["standing"]] += 1
    print(f"{what}: {dict(verdicts)}, median {statistics.median(seconds):.1f} s", flush=True)


def main():
    with open_rig() as rig:
        tally("25% slower, with profiles and charts", rig, rig.slower(25), *PINGPONG)
        rig.fabdiff.env |= {"FABDIFF_CHARTS": "off", "FABDIFF_PROFILE": "off"}
        tally("25% slower", rig, rig.slower(25), *PINGPONG)
        tally("unchanged", rig, rig.plain, "--budget=10s")
        with busy_neighbour():
            tally("unchanged, with a busy neighbour", rig, rig.plain, "--budget=10s")


if __name__ == "__main__":
    main()
