"""Bisecting 1,024 commits: a 15% step on recorded noise, beside plain bisection, and failures."""

import math

import numpy as np

from support.simulated_bisect import ours, simulate


def _halve(names, is_bad):
    good, bad = 0, len(names) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if is_bad(names[middle]) else (middle, bad)
    return names[bad]


def plain(bench, names):
    """As `git bisect run` would: one start of each commit, against the midpoint of the ends."""
    ends = bench.measure("", names[0], names[-1], 5)
    threshold = math.sqrt(np.median(ends.base) * np.median(ends.new))
    return _halve(names, lambda name: bench.measure("", names[0], name, 1).new[0] > threshold)


def plain_in_pairs(bench, names):
    """The same, with each commit's one start set against a start of the good end."""

    def ratio(name, pairs):
        sample = bench.measure("", names[0], name, pairs)
        return np.median(sample.new / sample.base)

    threshold = math.sqrt(ratio(names[-1], 5))
    return _halve(names, lambda name: ratio(name, 1) > threshold)


if __name__ == "__main__":
    for amplify in (1, 3):
        for method in (ours, plain, plain_in_pairs):
            print(f"noise x{amplify}, {method.__name__}: {simulate(method, 500, amplify=amplify)}")
    for rates in ((0, 1), (0, 0.2), (0.05, 0.5), (0.1, 0.3)):
        print(f"failures from {rates[0]:.0%} to {rates[1]:.0%}: {simulate(ours, 500, rates=rates)}")
