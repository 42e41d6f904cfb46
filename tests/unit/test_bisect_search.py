"""The search, on real git histories and recorded noise, with no trials."""

import math

import numpy as np
import pytest

from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.revisions import GitHistory, line_of_names
from fabdiff.commands.bisect.search import Search
from fabdiff.commands.bisect.signals import CollapseRate, Level, Sample
from fabdiff.model.metrics import METRICS
from fabdiff.stats.verdicts import Verdict
from fabdiff.versions.git import Repository
from support.history import History
from support.simulated_bisect import SimulatedBench, ours, search, simulate

NAMES = [str(number) for number in range(257)]
STEP = math.log(1.3)


def along_names(level, seed=1):
    bench = SimulatedBench(lambda name: level(int(name)), np.random.default_rng(seed))
    return search(bench, line_of_names(NAMES)), bench


def test_a_step_of_one_printed_digit_is_no_change():
    level, values = Level(METRICS["latency_p50_us"], 0.05), (np.full(20, 0.09), np.full(20, 0.1))
    assert level.verdict(Sample(*values)) is Verdict.WORSE
    assert level.verdict(Sample(*values, uncertainty=0.1)) is Verdict.INCONCLUSIVE


def test_a_small_step_among_1024_commits_is_found_in_few_builds():
    figures = simulate(ours, 40)
    assert figures["right"] >= 0.95
    assert figures["wrong"] == 0
    assert figures["builds"] <= 15


@pytest.mark.parametrize("seed", range(10))
def test_no_commit_is_named_when_nothing_changed(seed):
    found, bench = along_names(lambda n: 0, seed)
    assert (found, len(bench.built)) == ([], 2)


def test_no_commit_is_named_for_a_change_that_is_spread_evenly():
    assert not any(step.commit for step in along_names(lambda n: STEP * n / 256)[0])


@pytest.mark.parametrize("second", [STEP, 2 * STEP, -STEP / 2], ids=["equal", "larger", "back"])
def test_several_steps_are_all_found(second):
    found, _ = along_names(lambda n: STEP * (n >= 70) + second * (n >= 200))
    verdicts = {"70": Verdict.WORSE, "200": Verdict.WORSE if second > 0 else Verdict.BETTER}
    assert {step.commit: step.verdict for step in found} == verdicts


def test_a_step_within_the_margin_is_no_culprit():
    found, _ = along_names(lambda n: math.log(1.04) * (n >= 70) + math.log(1.025) * n / 256)
    assert not any(step.commit for step in found)


@pytest.mark.parametrize("seed", range(3))
def test_a_step_just_past_the_margin_is_found(seed):
    found, _ = along_names(lambda n: math.log(1.065) * (n >= 70), seed)
    assert [(step.commit, step.verdict) for step in found] == [("70", Verdict.WORSE)]


def test_a_long_broken_stretch_is_stepped_over():
    (found,), bench = along_names(lambda n: None if 100 < n < 160 else -STEP * (n >= 30))
    assert (found.commit, found.verdict) == ("30", Verdict.BETTER)
    assert len(bench.built) < 20


def test_a_change_inside_a_broken_stretch_gives_its_range():
    (found,), _ = along_names(lambda n: None if 100 < n < 105 else STEP * (n >= 103))
    assert (found.commit, found.before, found.after) == (None, "100", "105")


def test_a_change_in_the_collapse_rate_is_found():
    rng = np.random.default_rng(1)

    class Collapsing(SimulatedBench):
        def measure(self, purpose, base, new, pairs):
            sample = super().measure(purpose, base, new, pairs)
            slow = [np.where(rng.random(pairs) < 0.2 * (int(n) >= 77), 40, 1) for n in (base, new)]
            return Sample(sample.base / slow[0], sample.new / slow[1])

    signal = CollapseRate(METRICS["msgs_per_s"], 10)
    hunt = Search(Collapsing(lambda name: 0, rng), signal, signal.most_pairs)
    hunt.run(line_of_names(NAMES))
    assert [(step.commit, step.verdict) for step in hunt.found] == [("77", Verdict.WORSE)]


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "repo")


def in_git(history, good, bad, needs, paths=()):
    """The steps found, if a revision is slow once it has all the commits in `needs`."""
    git = GitHistory(Repository(history.path), paths)
    bench = SimulatedBench(
        lambda commit: STEP * (set(needs) <= set(history.git("rev-list", commit).split())),
        np.random.default_rng(1),
    )
    return search(bench, git.between(good, bad), open_merge=git.open), bench


def branch_and_merge(history):
    history.commits(3)
    history.git("checkout", "-q", "-b", "topic")
    topic = history.commits(5)
    history.git("checkout", "-q", "main")
    mainline = history.commits(3)
    return topic, mainline, history.merge("topic"), history.commits(3)[-1]


@pytest.mark.parametrize("index", [0, 2, 4])
def test_the_culprit_inside_a_merged_branch_is_named(history, index):
    topic, _, _, last = branch_and_merge(history)
    (found,), _ = in_git(history, history.first, last, [topic[index]])
    assert (found.commit, found.before) == (
        topic[index],
        history.git("rev-parse", f"{topic[index]}^"),
    )


def test_a_merge_that_is_slow_only_in_combination_is_itself_the_culprit(history):
    topic, mainline, merge, last = branch_and_merge(history)
    (found,), _ = in_git(history, history.first, last, [topic[1], mainline[1]])
    assert found.commit == merge


@pytest.mark.parametrize("where", ["stable", "main"])
def test_ends_on_two_branches_are_joined_through_their_fork(history, where):
    history.git("checkout", "-q", "-b", "stable")
    commits = {"stable": history.commits(5)}
    history.git("checkout", "-q", "main")
    commits["main"] = history.commits(9)
    (found,), _ = in_git(history, commits["stable"][-1], commits["main"][-1], [commits[where][2]])
    assert found.commit == commits[where][2]
    assert found.verdict is (Verdict.BETTER if where == "stable" else Verdict.WORSE)


def test_ends_in_reverse_order_work_through_a_merge(history):
    topic, _, _, last = branch_and_merge(history)
    (found,), _ = in_git(history, last, history.first, [topic[2]])
    assert (found.commit, found.verdict) == (topic[2], Verdict.BETTER)


@pytest.mark.full
def test_a_path_filter_saves_builds_and_never_blames_the_wrong_commit(history):
    outside = history.commits(12)
    inside = history.commit(delay_ns=1)
    last = history.commits(12)[-1]
    (found,), bench = in_git(history, history.first, last, [inside], ["src"])
    assert (found.commit, len(bench.built)) == (inside, 4)
    (found,), _ = in_git(history, history.first, last, [outside[3]], ["src"])
    assert (found.commit, found.before, found.after) == (None, history.first, inside)
    with pytest.raises(UsageError, match="no commit between"):
        in_git(history, history.first, last, [], ["nowhere"])


@pytest.mark.parametrize("rates", [(0, 1), (1, 0)], ids=["came", "mended"])
def test_a_certain_failure_takes_the_builds_of_a_plain_bisect_and_few_pairs(rates):
    figures = simulate(ours, 10, rates=rates)
    assert (figures["right"], figures["builds"]) == (1, 2 + math.log2(1024))
    assert figures["pairs"] <= 70


@pytest.mark.parametrize("rates", [(0, 0.2), (0.2, 0), (0.05, 0.5)])
def test_a_rare_failure_takes_more_pairs_and_hardly_more_builds(rates):
    figures = simulate(ours, 10, rates=rates)
    assert figures["right"] >= 0.9
    assert figures["wrong"] == 0
    assert figures["builds"] <= 14


def test_a_failure_that_every_commit_has_now_and_then_has_no_culprit():
    assert simulate(ours, 3, rates=(0.2, 0.2))["none"] == 1
