"""What `fabdiff history` costs on a year of nights, and on ten times as many."""

import sys
import tempfile
from pathlib import Path

from support.running import cost_of
from support.summaries import write_nights

if __name__ == "__main__":
    for runs in (365, 3650):
        with tempfile.TemporaryDirectory() as scratch:
            write_nights(
                Path(scratch), runs, 200, libfabric=lambda night: 1.2 if night > 200 else 1
            )
            seconds, megabytes = cost_of([sys.executable, "-m", "fabdiff", "history", scratch])
            print(f"{runs} runs of 200 cells with 4 gates: {seconds:.1f} s, {megabytes:.0f} MB")
