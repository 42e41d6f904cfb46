"""The rate at which busy-polling starts to pay."""

import pytest

from fabdiff.analysis.waits import Load, break_even

pytestmark = pytest.mark.charts

SPINNING = [Load(rate, 2, 10) for rate in (1, 2, 3, 4)]


def sleeping(*costs):
    return [Load(rate, cores, latency) for rate, (cores, latency) in enumerate(costs, 1)]


def test_it_pays_from_where_sleeping_saves_little_and_stays_slower():
    spin, _, pays = break_even(SPINNING, sleeping((1.5, 50), (0.5, 50), (1.1, 50), (1.9, 50)))
    assert (spin.rate, pays) == (3, True)


def test_it_never_pays_if_it_is_not_faster():
    spin, _, pays = break_even(SPINNING, sleeping((1.5, 50), (1.9, 9)))
    assert (spin.rate, pays) == (2, False)
    assert break_even(SPINNING, []) is None


def test_the_bundled_config_gives_advice_and_its_chart(fabdiff, plain, out):
    flags = ("--config=epoll-vs-poll", "--rate=100,200", "--trials=1", "--out", out)
    advice = fabdiff.brief_result(plain, plain, *flags)["advice"]
    assert [(one["version"], one["rate"]) for one in advice] == [
        (plain, None),
        (f"{plain}#2", None),
    ]
    assert "does not pay at 200 messages/s" in " ".join(fabdiff("report", out).stdout.split())
    assert "Median latency" in next(out.glob("charts/load-*.svg")).read_text()
