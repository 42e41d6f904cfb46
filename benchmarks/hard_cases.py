"""contend on spinlocks and on mutexes, and fanin as it grows."""

from benchmarks.rig import open_rig
from fabdiff.base.units import format_number

RUNS = {
    ("msgs_per_s", "work_per_s", "poll_max_us"): (
        "--workload=contend",
        "--threads=1,8",
        "--set=policy=all,trylock",
    ),
    ("cpu_us_per_msg", "bytes_per_connection"): (
        *("--workload=fanin", "--connections=1,100,1000", "--set=active=1", "--set=cq=shared,own"),
    ),
}

if __name__ == "__main__":
    with open_rig() as rig:
        old = rig.fabdiff.version("1.11.0")
        for metrics, flags in RUNS.items():
            print("1.11.0, then 1.22.0:", *metrics)
            for cell in rig.compare(old, *flags, "--trials=3", "--counting=off")["cells"]:
                figures = (
                    cell["metrics"][name][side] for name in metrics for side in ("new", "base")
                )
                print(cell["label"], *map(format_number, figures), cell["reason"] or "", sep=" | ")
