"""Bisects on recorded noise, with no builds and no trials."""

import math
from collections import Counter

import numpy as np

from fabdiff.commands.bisect.revisions import line_of_names
from fabdiff.commands.bisect.search import Search
from fabdiff.commands.bisect.signals import FailureRate, Level, Sample
from fabdiff.model.metrics import METRICS
from support import noise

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


class FailingBench(SimulatedBench):
    """`level` gives the share of a revision's starts that fail."""

    def measure(self, purpose, base, new, pairs):
        self.built |= {base, new}
        self.pairs += pairs
        return Sample(*(1.0 * (self._rng.random(pairs) < self._level(one)) for one in (base, new)))


def search(bench, line, **options):
    is_failing = isinstance(bench, FailingBench)
    signal = FailureRate() if is_failing else Level(METRICS["latency_p50_us"], 0.05)
    found = Search(bench, signal, signal.most_pairs, **options)
    found.run(line)
    return found.found


def ours(bench, names):
    return next((step.commit for step in search(bench, line_of_names(names))), None)


def simulate(method, runs, commits=1024, amplify=1, seed=1, rates=None):
    """How often it was right, wrong and silent, and the mean builds and pairs.

    The step is a slowdown, unless `rates` gives the shares of starts that fail before and after it.
    """
    kind, levels = (FailingBench, rates) if rates else (SimulatedBench, (0, math.log(1.15)))
    rng, tally = np.random.default_rng(seed), Counter()
    names = [str(number) for number in range(commits + 1)]
    for _ in range(runs):
        culprit = int(rng.integers(1, commits + 1))
        bench = kind(lambda name, at=culprit: levels[int(name) >= at], rng, amplify)
        answer = method(bench, names)
        tally["none" if answer is None else "right" if int(answer) == culprit else "wrong"] += 1
        tally.update(builds=len(bench.built), pairs=bench.pairs)
    return {key: tally[key] / runs for key in ("right", "wrong", "none", "builds", "pairs")}
