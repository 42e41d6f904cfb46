"""Record afresh the noise between starts of one version, which the simulations draw on."""

import json

import numpy as np

from benchmarks.rig import PINGPONG, open_rig
from support.noise import FILE, load

CELLS = {
    "pingpong, spin": (PINGPONG, ["latency_p50_us"]),
    "stream, epoll": ((), ["msgs_per_s", "cpu_us_per_msg", "wakeups_per_msg"]),
    "paced, epoll": (("--workload=paced",), ["latency_p50_us", "cpu_us_per_msg"]),
}


def main():
    lines = []
    with open_rig() as rig:
        for cell, (flags, metrics) in CELLS.items():
            for metric, values in rig.record(rig.plain, metrics, 100, *flags)[0].items():
                rounded = [[float(f"{value:.4g}") for value in side] for side in values]
                lines.append(f'"{cell}: {metric}": {json.dumps(rounded)}')
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name, (first, second) in load().items():
        paired = np.std(first - second) / 2**0.5
        print(f"{name}: over the run {np.std(first):.1%}, within a pair {paired:.1%}")


if __name__ == "__main__":
    main()
