import argparse
import os
import platform
import shutil
import tempfile
from pathlib import Path

from benchmarks.speed import harness, instructions, peers
from support import Fabdiff, cmake_build

PARTS = {
    "pingpong": peers.pingpong,
    "stream": peers.stream,
    "verbs": peers.verbs,
    "instructions": instructions.of_benchmark,
    "tap": instructions.on_verbs,
    "trial": harness.per_trial,
    "report": harness.report,
    "start": harness.start_up,
}


def parse_arguments():
    parser = argparse.ArgumentParser("ci/bench", description="fabdiff's speed, beside its peers.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--pairs", type=int, default=21, help="of runs for each ratio (21)")
    parser.add_argument(
        "--fabtests", type=Path, help="the directory with fi_msg_bw, if not on PATH"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"{', '.join(unknown)} is unknown; choose from {', '.join(PARTS)}")
    if arguments.pairs < 1 or len(os.sched_getaffinity(0)) < 2:
        parser.error("it needs two CPUs, and at least one pair")
    return arguments


def main():
    rig = parse_arguments()
    if rig.fabtests:
        os.environ["PATH"] = f"{rig.fabtests.absolute()}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="fabdiff-bench-") as scratch:
        rig.directory = Path(scratch)
        os.environ["FABDIFF_HOME"] = scratch
        rig.fabdiff = Fabdiff(rig.directory, [shutil.which("fabdiff")])
        rig.bench = cmake_build(rig.directory / "build", "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -g")
        print(f"Linux {platform.release()}, {rig.pairs} pairs. Ratios are ours over theirs.\n")
        print("| What | Ours | Beside | Result | Target | Met |\n|---|---|---|---|---|---|")
        for name in rig.parts or PARTS:
            for row in PARTS[name](rig):
                print(f"| {' | '.join(row.columns())} |", flush=True)


main()
