"""What the witness costs a program in a timing trial: for each message, and for each process."""

import statistics
import subprocess
import time

from benchmarks.rig import open_rig
from support.programs import pingpong

CELLS = (("--provider=shm", "--workload=tagged"), ("--provider=tcp", "--workload=stream"))
STARTS = 300


def seconds_to_run(command, env):
    began = time.perf_counter()
    subprocess.run(command, env=env, check=True)
    return time.perf_counter() - began


def main():
    with open_rig() as rig:
        home = rig.fabdiff.home
        rig.compare(rig.plain, *pingpong(), "--trials=1")
        (witness,) = home.glob("cache/builds/witness-*/*.so")
        variables = {"LD_PRELOAD": str(witness), "FABDIFF_WITNESS": str(home)}
        watched = rig.fabdiff.version("watched", rig.plain, **variables)
        for cell in CELLS:
            (counted,) = rig.compare(watched, *cell, "--exact")["cells"]
            flags = ("--gate=msgs_per_s", "--margin=1%", "--budget=20s", "--counting=off")
            (timed,) = rig.compare(watched, *cell, *flags)["cells"]
            count, rate = (
                counted["metrics"]["lib_instructions_per_msg"],
                timed["metrics"]["msgs_per_s"],
            )
            changes = (f"{rate[key] - 1:+.2%}" for key in ("ratio", "low", "high"))
            print(
                timed["label"],
                f"instructions {count['ratio'] - 1:+.2%}",
                "rate {} ({} to {})".format(*changes),
                *(
                    f"{row['name']} {row['new'] - row['base']:+.1f}"
                    for row in counted["functions"][:3]
                ),
                sep="; ",
            )
        added = statistics.median(
            seconds_to_run(["/bin/true"], variables) - seconds_to_run(["/bin/true"], {})
            for _ in range(STARTS)
        )
        print(f"each process: {1e3 * added:.2f} ms more")


if __name__ == "__main__":
    main()
