"""Telling a distinct group of slow starts from wide noise."""

import numpy as np
import pytest

from fabdiff.stats.bimodality import slow_group, split_in_two


def test_wide_noise_is_one_hump_and_a_gap_makes_two():
    wide = np.exp(np.random.default_rng(1).normal(0, 0.3, 40))
    assert split_in_two(wide) is None
    count, factor = split_in_two(np.append(wide, [0.02, 0.025]))
    assert (count, factor) == (2, pytest.approx(45, rel=0.2))


ONE_HUMP = {
    "wide": lambda dice: dice.normal(0, 0.6, 200),
    "a long tail": lambda dice: -dice.exponential(0.4, 200),
    "heavy tails": lambda dice: 0.1 * dice.standard_t(2, 200),
    "flat": lambda dice: dice.uniform(0, 2, 200),
    "one burst of load": lambda dice: dice.normal(0, 0.05, 200) - (abs(np.arange(200) - 90) < 9),
}


@pytest.mark.parametrize("logs", ONE_HUMP.values(), ids=ONE_HUMP)
def test_no_slow_group_is_invented_in_a_single_hump(logs):
    dice = np.random.default_rng(1)
    assert sum(bool(slow_group(np.exp(logs(dice)))) for _ in range(200)) <= 4


@pytest.mark.parametrize(("factor", "share"), [(2, 0.1), (2.5, 0.05), (8.5, 0.05), (3, 0.4)])
def test_a_slow_group_is_found_among_noise_and_stragglers(factor, share):
    dice, found = np.random.default_rng(1), 0
    for _ in range(100):
        speeds = dice.lognormal(0, 0.07, 200) / np.where(dice.random(200) < share, factor, 1)
        speeds[:2] /= dice.uniform(1, 3, 2)
        found += bool(slow_group(speeds))
    assert found >= 85
