"""The time to call a planted change, beside a fixed-size Mann-Whitney rule on the same samples."""

import math

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.rig import PINGPONG, open_rig
from fabdiff.stats.verdicts import RUN_ALPHA, Pairs, Rule, Verdict, judge

PAIRS = 100
POWER = 0.9
RULE = Rule(math.log(1.05), RUN_ALPHA)


def ours(base, new):
    return judge(Pairs(-np.log(base), -np.log(new)), RULE) is Verdict.WORSE


def like_asv(factor):
    def rule(base, new):
        return np.median(new) > factor * np.median(base) and mannwhitneyu(base, new).pvalue < 0.002

    return rule


def pairs_for_power(rule, base, new, *, may_stop_early):
    """The fewest pairs with which the rule fires from nine in ten of all starting points."""
    fired = np.zeros(len(base), dtype=bool)
    for count in range(4, len(base) // 2 + 1):
        now = [rule(np.roll(base, -i)[:count], np.roll(new, -i)[:count]) for i in range(len(base))]
        fired = fired | now if may_stop_early else np.array(now)
        if fired.mean() >= POWER:
            return count
    return None


def main():
    with open_rig() as rig:
        samples = {
            p: rig.record(rig.slower(p), ["latency_p50_us"], PAIRS, *PINGPONG)
            for p in (7, 10, 15, 25, 50)
        }
    print("planted, measured, and seconds for: fabdiff, Mann-Whitney past 1.1, and past 1.05")
    for percent, (values, seconds) in samples.items():
        base, new = values["latency_p50_us"]
        rules = ((ours, True), (like_asv(1.1), False), (like_asv(1.05), False))
        counts = [pairs_for_power(rule, base, new, may_stop_early=early) for rule, early in rules]
        times = [
            f"{n * seconds:.1f}" if n else f"over {len(base) // 2 * seconds:.0f}" for n in counts
        ]
        print(f"{percent}%", f"{np.median(new / base) - 1:.0%}", *times, sep=", ")


if __name__ == "__main__":
    main()
