"""What turns gain and cost, each beside `--turns off`.

`ci/bench turns [PART...]` runs some parts, or all.
"""

import statistics
import sys
import time
from collections import Counter
from contextlib import nullcontext

from benchmarks.rig import PINGPONG, busy_neighbour, open_rig
from fabdiff.base.units import format_change
from support.running import ROOT

WAYS = ("--turns=on", "--turns=off")
MATRIX = """
margin = "2%"
budget = "60s"
[axes]
workload = ["pingpong", "stream"]
provider = ["tcp", "shm"]
wait = ["spin", "epoll"]
size = ["8", "64", "512", "4k", "64k"]
[[exclude]]
provider = "shm"
wait = "epoll"
"""


def timed(rig, *arguments, **options):
    began = time.monotonic()
    result = rig.compare(*arguments, **options)
    return result, time.monotonic() - began


def planted(rig):
    """Both versions are slowed, since the planted code itself costs about 1%."""
    base = rig.slower(1)
    for percent, margin, is_busy in ((1, "0.3%", False), (2, "0.5%", True)):
        for way, count in zip(WAYS, (20, 5), strict=True):
            flags = (rig.slower(1 + percent), *PINGPONG, f"--margin={margin}", way, "--budget=12s")
            with busy_neighbour() if is_busy else nullcontext():
                runs = [timed(rig, *flags, base=base) for _ in range(count)]
            cells = [result["cells"][0] for result, _ in runs]
            ratio = statistics.median(cell["metrics"]["latency_p50_us"]["ratio"] for cell in cells)
            yield (
                f"{percent}% planted, {format_change(ratio)} measured, busy {is_busy}, {way}: "
                f"{dict(Counter(cell['verdict'] for cell in cells))}, "
                f"median {statistics.median(seconds for _, seconds in runs):.1f} s"
            )


def standings(result):
    return dict(Counter(cell["standing"] for cell in result["cells"]))


def matrix(rig):
    (config := rig.fabdiff.home / "matrix.toml").write_text(MATRIX)
    for way in WAYS:
        result, seconds = timed(rig, rig.plain, "--config", config, way)
        yield f"30 unchanged cells, {way}: {standings(result)} in {seconds:.0f} s"


def demo(rig):
    flags = (rig.plain, "--config", ROOT / "configs/quick.toml")
    for is_busy in (False, True):
        for way in WAYS:
            with busy_neighbour() if is_busy else nullcontext():
                result, seconds = timed(rig, *flags, way, base=rig.fabdiff.version("system"))
            yield f"the demo, busy {is_busy}, {way}: {standings(result)} in {seconds:.0f} s"


def unchanged(rig):
    flags = (rig.plain, *PINGPONG, "--margin=0.5%", "--budget=5s")
    cells = [rig.compare(*flags)["cells"][0] for _ in range(100)]
    yield f"100 runs of a version against itself: {standings({'cells': cells})}"


def agreement(rig):
    (config := rig.fabdiff.home / "matrix.toml").write_text(MATRIX)
    flags = ("--config", config, "--size=64", "--stop-early=off", "--counting=off", "--budget=10m")
    for old, new in (("1.15.2", "1.22.0"), ("1.22.0", "2.6.0")):
        base, other = map(rig.fabdiff.version, (old, new))
        results = [rig.compare(other, *flags, "--trials=16", way, base=base) for way in WAYS]
        for cells in zip(*(result["cells"] for result in results), strict=True):
            name = "latency_p50_us" if cells[0]["cell"]["workload"] == "pingpong" else "msgs_per_s"
            figures = [
                "{} ({} to {}) of {:.3g}".format(
                    *(format_change(one[key]) for key in ("ratio", "low", "high")), one["base"] or 0
                )
                for one in (cell["metrics"][name] for cell in cells)
            ]
            yield f"{new} against {old}, {cells[0]['label']}: {', separately '.join(figures)}"


def main():
    parts = {part.__name__: part for part in (planted, matrix, demo, unchanged, agreement)}
    with open_rig() as rig:
        rig.fabdiff.env |= {"FABDIFF_CHARTS": "off", "FABDIFF_PROFILE": "off"}
        rig.compare(rig.plain, "--trials=1")  # This compiles the benchmark.
        for name in sys.argv[1:] or parts:
            for line in parts[name](rig):
                print(line, flush=True)


if __name__ == "__main__":
    main()
