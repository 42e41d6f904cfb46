"""How often simulated runs of unchanged cells are called worse."""

import pytest
from scipy.stats import binom

from support import false_alarms


@pytest.mark.parametrize("condition", false_alarms.CONDITIONS)
def test_unchanged_runs_seldom_raise_an_alarm(condition):
    with_margin, without = false_alarms.alarmed_runs(condition, 200, (0.05, 0))
    assert with_margin <= 2
    # With no margin the bound of 1% is nearly tight, so leave room for chance.
    assert without <= binom.ppf(0.999, 200, 0.01)
