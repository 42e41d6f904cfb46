import argparse
import os
import platform
import shutil
import tempfile
from pathlib import Path

from benchmarks.speed import harness, instructions, peers
from fabdiff.drivers.native.deploy import deploy
from fabdiff.nodes.agent import Node, this_machine
from fabdiff.versions import benchmark, registry
from support.running import Fabdiff, cmake_build

PARTS = {
    "pingpong": peers.pingpong,
    "stream": peers.stream,
    "verbs": peers.verbs,
    "instructions": instructions.of_benchmark,
    "tap": instructions.on_verbs,
    "trial": harness.per_trial,
    "report": harness.report,
    "rows": harness.rows,
    "start": harness.start_up,
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        "ci/bench speed", description="fabdiff's speed, beside its peers."
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--pairs", type=int, default=41, help="of runs beside a peer (41)")
    parser.add_argument(
        "--fabtests", type=Path, help="the directory with fi_msg_bw, if not on PATH"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"{', '.join(unknown)} is unknown; choose from {', '.join(PARTS)}")
    if arguments.pairs < 1 or len(os.sched_getaffinity(0)) < 2:
        parser.error("it needs two CPUs, and at least one pair")
    return arguments


def deploy_locally(name):
    """The benchmark as the harness would start it."""
    version = registry.load(name)
    with Node(this_machine()) as node:
        node.await_agent()
        return deploy(node, version, str(benchmark.directory_of(version)))


def main():
    rig = parse_arguments()
    if rig.fabtests:
        os.environ["PATH"] = f"{rig.fabtests.absolute()}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="fabdiff-bench-") as scratch:
        rig.directory = Path(scratch)
        os.environ["FABDIFF_HOME"] = scratch
        rig.fabdiff = Fabdiff(rig.directory, [shutil.which("fabdiff")])
        rig.bench = cmake_build(rig.directory / "build", "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -g")
        rig.quick = deploy_locally(rig.fabdiff.version("1.22.0"))
        print(f"Linux {platform.release()}, {rig.pairs} pairs. Ratios are ours over theirs.\n")
        print("| What | Ours | Beside | Result | Target | Met |\n|---|---|---|---|---|---|")
        for name in rig.parts or PARTS:
            for row in PARTS[name](rig):
                print(f"| {' | '.join(row.columns())} |", flush=True)


main()
