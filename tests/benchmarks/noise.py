"""Real noise between starts of one version, for simulations. Run it to record afresh."""

import json
from pathlib import Path

import numpy as np

from benchmarks.rig import PINGPONG, open_rig

FILE = Path(__file__).with_name("noise.json")
CELLS = {
    "pingpong, spin": (PINGPONG, ["latency_p50_us"]),
    "stream, epoll": ((), ["msgs_per_s", "cpu_us_per_msg", "wakeups_per_msg"]),
    "paced, epoll": (("--workload=paced",), ["latency_p50_us", "cpu_us_per_msg"]),
}


def load():
    """For each cell and metric, the logarithms of consecutive pairs: an array of two rows."""
    return {name: np.log(values) for name, values in json.loads(FILE.read_text()).items()}


def draw(recording, pairs, rng):
    """So many pairs, in stretches of five as they were recorded, each in a fresh random order."""
    starts = rng.integers(0, recording.shape[1] - 5, pairs // 5 + 1)
    drawn = recording[:, (starts[:, None] + np.arange(5)).ravel()[:pairs]]
    return np.where(rng.random(pairs) < 0.5, drawn, drawn[::-1])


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
