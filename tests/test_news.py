"""What a night announces, remembers and leaves open, on made-up comparisons."""

from fabdiff.analysis.judging import judge_run
from fabdiff.commands.nightly import news
from fabdiff.commands.nightly.result import NightResult
from fabdiff.model.cells import Expectation
from fabdiff.model.settings import Settings
from made_up import NEW, header_of, pairs_of, samples_of, trial_of

SPIN = {"wait": "spin"}
KNOWN = {"wait=spin": {"msgs_per_s": "monday"}}


def compared(pairs, rate, *more_trials):
    trials = [*pairs_of(SPIN, pairs, new={"rate": rate}), *more_trials]
    return judge_run(samples_of(header_of([SPIN]), trials))


def night(baseline, previous=None, announced=None, settings=None):
    arguments = baseline, previous, announced or {}, settings or Settings()
    new, known = news.sort_out(*arguments)
    suspects, undecided = news.open_questions(*arguments)
    return NightResult(
        night="tuesday",
        new=new,
        known=known,
        baseline=baseline,
        previous=previous,
        suspects=suspects,
        undecided=undecided,
    )


def test_a_regression_is_new_once_and_forgotten_only_when_it_is_shown_gone():
    worse, undecided, same = compared(10, 5e4), compared(2, 1e5), compared(10, 1e5)
    assert night(worse).exit_code() == 1
    assert news.remember({}, worse, night(worse).new, "monday") == KNOWN
    assert night(worse, announced=KNOWN).exit_code() == 0
    assert night(worse, previous=worse, announced=KNOWN).exit_code() == 1
    assert news.remember(KNOWN, undecided, [], "tuesday") == KNOWN
    assert news.remember(KNOWN, same, [], "tuesday") == {}


def test_a_suspect_is_open_unless_its_regression_would_be_no_news():
    suspect, expected = (
        compared(3, 5e4),
        Settings(expect=[Expectation({"wait": ["spin"]}, "known")]),
    )
    assert night(suspect).exit_code() == 4
    assert night(suspect, announced=KNOWN).exit_code(strict=True) == 0
    assert night(suspect, settings=expected).exit_code(strict=True) == 0
    assert night(suspect, previous=suspect, announced=KNOWN).exit_code() == 4


def test_any_undecided_cell_is_open_when_strict():
    undecided = night(compared(2, 1e5))
    assert (undecided.exit_code(), undecided.exit_code(strict=True)) == (0, 4)


def test_a_known_regression_does_not_hide_a_crash():
    crash = trial_of(SPIN, NEW, 10, status="failed", failure="crash", reason="SIGSEGV")
    assert night(compared(10, 5e4, crash), announced=KNOWN).exit_code() == 3


def test_a_regression_on_a_metric_that_no_longer_gates_excuses_nothing_later():
    announced = {"wait=spin": {"wakeups_per_msg": "monday"}}
    assert news.remember(announced, compared(2, 1e5), [], "tuesday") == {}
