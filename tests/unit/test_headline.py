"""The answer that opens a report, and the figures below it, on made-up runs."""

import pytest

from fabdiff.analysis.judging import judge_run
from fabdiff.base.units import format_change
from fabdiff.commands.compare.cells import metric_row
from support.made_up import header_of, pairs_of, samples_of, write_run


def spin(size):
    return {"wait": "spin", "size": size}


def between(low, high):
    return lambda number: {"rate": 1e5 * (high if number % 2 else low)}


def judged(rates, pairs=20):
    """`rates` has the new version's figures for each size."""
    trials = [t for size, new in rates.items() for t in pairs_of(spin(size), pairs, new=new)]
    return judge_run(samples_of(header_of(list(map(spin, rates))), trials))


def test_the_headline_weighs_losses_gains_and_what_could_hide():
    ranges = [(0.8, 0.8), (0.5, 0.5), (1.3, 1.3), (1, 1), (1, 1.2), (0.85, 1.1), (0.9, 1.1)]
    result = judged({size: between(*ends) for size, ends in enumerate(ranges, 1)})
    assert result.headline == (
        "unbuffered against old: of 7 cells, 2 worse, 2 open, 1 better, 1 not worse, 1 same; "
        "the largest loss is msgs_per_s -50% (stream, tcp, spin, 2 B); "
        "the largest gain is msgs_per_s +30% (stream, tcp, spin, 3 B); "
        "at worst, msgs_per_s -15% could still hide (stream, tcp, spin, 6 B)."
    )


def test_a_rise_from_next_to_nothing_is_given_in_its_two_figures():
    assert "msgs_per_s from 100k to 50M (" in judged({1: between(500, 500)}).headline


def test_too_few_pairs_bound_nothing():
    assert "any loss could hide in 1 cell" in judged({1: {}}, pairs=2).headline


def test_a_cell_that_is_not_worse_passes_even_when_strict(fabdiff, out):
    result = judged({1: between(1, 1.2)})
    assert (result.cells[0].verdict, result.cells[0].not_worse) == ("inconclusive", True)
    assert result.exit_code(strict=True) == 0
    run = write_run(out, header_of([spin(1)]), pairs_of(spin(1), 20, new=between(1, 1.2)))
    assert "stream, tcp, spin, 1 B: not worse" in fabdiff("report", run).stdout
    assert 'skipped="0"' in fabdiff("report", run, "--format=junit").stdout


def test_a_rows_figures_agree_with_its_change_where_the_medians_do_not():
    base, new = (1e5, 2e5, 4e5), (1.1e5, 4.4e5, 4.4e5)
    trials = pairs_of(spin(1), 3, base=lambda n: {"rate": base[n]}, new=lambda n: {"rate": new[n]})
    (cell,) = judge_run(samples_of(header_of([spin(1)]), trials)).cells
    assert cell.metrics["msgs_per_s"].new == 4.4e5
    assert metric_row(cell, "msgs_per_s")[1:4] == ["200k", "220k", "+10%"]


def test_large_messages_are_shown_in_bytes_a_second():
    (cell,) = judged({10_000: {}}).cells
    assert metric_row(cell, "msgs_per_s")[:2] == ["msgs_per_s, as bytes/s", "1G"]


@pytest.mark.parametrize(
    ("ratio", "text"),
    [(1.003, "+0.30%"), (0.95, "-5.0%"), (1.5, "+50%"), (12, "+1,100%"), (0.001, "-99.90%")],
)
def test_every_change_is_a_percentage(ratio, text):
    assert format_change(ratio) == text
