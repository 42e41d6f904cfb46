"""Recorded noise between starts of one version. `ci/bench noise` records it afresh."""

import json

import numpy as np

from support.running import DATA

FILE = DATA / "noise.json"


def load():
    """For each cell and metric, the logarithms of consecutive pairs: an array of two rows."""
    return {name: np.log(values) for name, values in json.loads(FILE.read_text()).items()}


def draw(recording, pairs, rng):
    """So many pairs, in stretches of five as they were recorded, each in a fresh random order."""
    starts = rng.integers(0, recording.shape[1] - 5, pairs // 5 + 1)
    drawn = recording[:, (starts[:, None] + np.arange(5)).ravel()[:pairs]]
    return np.where(rng.random(pairs) < 0.5, drawn, drawn[::-1])
