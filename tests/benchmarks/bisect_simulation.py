"""Bisecting a 15% step among 1,024 commits on recorded noise, beside plain bisection."""

import math
from collections import Counter

import numpy as np

from benchmarks import noise
from fabdiff.commands.bisect.revisions import line_of_names
from fabdiff.commands.bisect.search import Search
from fabdiff.commands.bisect.signals import Level, Sample
from fabdiff.model.metrics import METRICS

RECORDING = "pingpong, spin: latency_p50_us"
BUILD_COST_IN_PAIRS = 150


class SimulatedBench:
    """`level` gives a revision's true value as a logarithm, or None if it does not build."""

    def __init__(self, level, rng, amplify=1):
        self._level, self._rng = level, rng
        recording = noise.load()[RECORDING]
        self._recording = (recording - recording.mean()) * amplify
        self.built, self.pairs = set(), 0

    def prepare(self, revision):
        self.built.add(revision)
        return self.is_ready(revision)

    def is_ready(self, revision):
        return revision in self.built and self._level(revision) is not None

    def build_cost(self):
        return BUILD_COST_IN_PAIRS

    def measure(self, purpose, base, new, pairs):
        self.built |= {base, new}
        self.pairs += pairs
        levels = np.array([[self._level(base)], [self._level(new)]])
        return Sample(*np.exp(noise.draw(self._recording, pairs, self._rng) + levels))


def search(bench, line, **options):
    signal = Level(METRICS["latency_p50_us"], 0.05)
    found = Search(bench, signal, signal.most_pairs, **options)
    found.run(line)
    return found.found


def ours(bench, names):
    return next((step.commit for step in search(bench, line_of_names(names))), None)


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


def simulate(method, runs, commits=1024, amplify=1, seed=1):
    """How often it was right, wrong and silent, and the mean builds and pairs."""
    rng, tally = np.random.default_rng(seed), Counter()
    names = [str(number) for number in range(commits + 1)]
    for _ in range(runs):
        culprit = int(rng.integers(1, commits + 1))
        bench = SimulatedBench(
            lambda name, at=culprit: math.log(1.15) * (int(name) >= at), rng, amplify
        )
        answer = method(bench, names)
        tally["none" if answer is None else "right" if int(answer) == culprit else "wrong"] += 1
        tally.update(builds=len(bench.built), pairs=bench.pairs)
    return {key: tally[key] / runs for key in ("right", "wrong", "none", "builds", "pairs")}


if __name__ == "__main__":
    for amplify in (1, 3):
        for method in (ours, plain, plain_in_pairs):
            print(f"noise x{amplify}, {method.__name__}: {simulate(method, 500, amplify=amplify)}")
