"""How often, and how soon, `--config quick` passes a version against itself."""

import statistics
import sys
import time
from collections import Counter

from benchmarks.rig import busy_neighbour, open_rig


def tally(what, rig, runs):
    codes, seconds = Counter(), []
    for _ in range(runs):
        began = time.monotonic()
        done = rig.run(rig.plain, "--config=quick")
        seconds.append(time.monotonic() - began)
        codes[done.returncode] += 1
        print(f"  exit {done.returncode} in {seconds[-1]:.0f} s", file=sys.stderr)
    times = f"median {statistics.median(seconds):.0f} s, longest {max(seconds):.0f} s"
    print(f"{what}: exit codes {dict(codes)}, {times}", flush=True)


def main(runs=20):
    with open_rig() as rig:
        tally("quiet", rig, runs)
        with busy_neighbour():
            tally("with a busy neighbour", rig, runs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
