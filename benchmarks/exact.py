"""How closely exact counts repeat, quiet and under load, and how long twenty cells take."""

import os
import time
from contextlib import ExitStack

from benchmarks.rig import busy_neighbour, open_rig

PROVIDERS = ("shm", "tcp", "tcp;ofi_rxm", "udp;ofi_rxd")
WORKLOADS = ("pingpong", "tagged", "write", "unexpected", "atomic")
RDM = ("--exact", "--endpoint=rdm", "--wait=spin", f"--provider={','.join(PROVIDERS)}")
RUNS = 10


def counts(rig, version, *, neighbours):
    """Give each cell's instructions in one run, on both sides."""
    with ExitStack() as stack:
        for _ in range(neighbours):
            stack.enter_context(busy_neighbour())
        flags = (*RDM, "--workload=pingpong,tagged", "--trials=1")
        cells = rig.compare(version, *flags, base=version)["cells"]
    metrics = {cell["label"]: cell["metrics"]["lib_instructions_per_msg"] for cell in cells}
    return {label: (metric["base"], metric["new"]) for label, metric in metrics.items()}


def main():
    with open_rig() as rig:
        old, new = rig.fabdiff.version("2.5.1", "conda:2.5.1"), rig.fabdiff.version("2.6.0")
        load = 2 * len(os.sched_getaffinity(0))
        runs = [counts(rig, new, neighbours=load * (n % 2)) for n in range(RUNS)]
        print(f"cell; its least count in {RUNS} runs, half of them loaded; the most is larger by")
        for label in sorted(runs[0]):
            values = [value for run in runs for value in run[label]]
            print(label, f"{min(values):,.1f}", f"{max(values) / min(values) - 1:.3%}", sep="; ")
        began = time.monotonic()
        result = rig.compare(new, *RDM, f"--workload={','.join(WORKLOADS)}", base=old)
        seconds = time.monotonic() - began
        print(f"{len(result['cells'])} cells, {result['trials']} trials: {seconds:.0f} s")


if __name__ == "__main__":
    main()
