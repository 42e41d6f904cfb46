"""Which failed trials are repeated, and what a lost node costs, on a fake driver."""

import dataclasses

import pytest

from fabdiff.analysis.judging import judge_run
from fabdiff.base.errors import UsageError
from fabdiff.nodes.agent import NodeLostError
from fabdiff.runner.loop import measure
from fabdiff.runner.retries import transient_failures
from fabdiff.store.directory import read_trials
from support.fake_driver import compare, fake_plan
from support.made_up import NEW, header_of, samples_of, trial_of

HANG = {"status": "failed", "failure": "hang", "reason": "it hung", "transient": True}
CRASH = {"status": "failed", "failure": "crash", "reason": "SIGSEGV"}
KILL = {"status": "failed", "failure": "killed", "reason": "SIGKILL", "transient": True}
LOST = {"status": "lost", "reason": "node0 was lost"}
BRIEFLY = {"trials": 8, "counting": False, "long": False, "stop_early": False}


def fail_new(fake, how, times):
    """Make the new version's next trials fail."""
    left = [dict(how) for _ in range(times)]
    fake.figures = lambda job, version: left.pop() if left and version.name == NEW else {}


def new_rounds(fake):
    return [job.round for job in fake.jobs if job.side.label == NEW and job.kind != "logged"]


@pytest.mark.parametrize(
    ("how", "times", "tries", "code"), [(HANG, 2, 3, 0), (HANG, 3, 3, 4), (CRASH, 1, 1, 4)]
)
def test_retries_run_out_and_never_hide_a_crash(fake, out, how, times, tries, code):
    fail_new(fake, how, times)
    result = judge_run(compare(out, retries=2, **BRIEFLY))
    assert (new_rounds(fake), result.exit_code()) == ([*[0] * tries, *range(1, 8)], code)
    assert code or "was repeated" in result.cells[0].notes[0]


@pytest.mark.parametrize(("how", "tries", "code"), [(KILL, 2, 0), (CRASH, 1, 4)])
def test_resuming_repeats_a_killed_trial_and_never_a_crash(fake, out, how, tries, code):
    fail_new(fake, how, 1)
    assert judge_run(compare(out, **BRIEFLY)).exit_code() == 4
    assert judge_run(compare(out, resume=True, **BRIEFLY)).exit_code() == code
    assert new_rounds(fake).count(0) == tries


def test_resuming_repeats_hangs_after_which_nothing_worked(fake, out):
    fake.figures = lambda job, version: HANG
    assert judge_run(compare(out, **BRIEFLY)).exit_code() == 3
    fake.figures = lambda job, version: {}
    assert judge_run(compare(out, resume=True, **BRIEFLY)).exit_code() == 0


def test_a_loss_that_an_older_fabdiff_took_for_a_hang_is_not_repeated():
    reason = "the server failed: hung while waiting for payloads that were sent but never arrived"
    trials = [
        trial_of({}, NEW, number, status="failed", reason=text, transient=True)
        for number, text in enumerate([reason, "the client was ended by SIGKILL"])
    ]
    assert [one.round for one in transient_failures(samples_of(header_of([{}]), trials))] == [1]


def renewable_plan():
    plan = fake_plan(**BRIEFLY)
    return dataclasses.replace(plan, launcher=dataclasses.replace(plan.launcher, renewable=True))


def test_lost_nodes_are_asked_for_again_while_that_gains_something(fake, out):
    fail_new(fake, LOST, 1)
    assert judge_run(measure(renewable_plan(), out)).exit_code() == 0
    fail_new(fake, LOST, 100)
    with pytest.raises(NodeLostError):
        measure(renewable_plan(), out / "again")


def test_a_trial_keeps_files_beside_it_and_a_repeat_replaces_none(fake, out):
    words = [b"logged", b"second", b"first"]
    fake.figures = lambda job, version: (
        HANG | {"files": {"client.stderr": words.pop()}} if version.name == NEW else {}
    )
    (cell,) = judge_run(compare(out, retries=1, trials=1, counting=False)).cells
    kept = [(out / name).read_bytes() for trial in read_trials(out) for name in trial.files]
    assert kept == [b"first", b"second", b"logged"]
    assert (out / cell.files[0]).read_bytes() == b"second"


def test_files_are_not_written_through_a_link(fake, out, tmp_path):
    out.mkdir()
    (out / "files").symlink_to(tmp_path)
    fake.figures = lambda job, version: {"files": {"note": b"x"}}
    with pytest.raises(UsageError, match="is a link"):
        compare(out, **BRIEFLY)
