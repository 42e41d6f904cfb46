"""Trials of more than two ranks, through `incast`."""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest

from support.running import BRIEF, descendants, is_running, ranks_of, trials_in, wait_for

INCAST = ("--workload=incast", "--trials=1", "--counting=off")


@pytest.fixture(scope="module")
def eight(fabdiff, plain, tmp_path_factory):
    run = tmp_path_factory.mktemp("incast") / "run"
    flags = (*INCAST, "--wait=yield", "--ranks=2,8", "--duration=100ms", "--out", run)
    cells = fabdiff.brief_result(plain, plain, *flags)["cells"]
    trials = [trial for trial in trials_in(run) if trial["side"] == plain]
    return {
        cell["cell"]["ranks"]: (cell, next(t for t in trials if t["cell"] == cell["id"]))
        for cell in cells
    }


def test_seven_senders_are_summed_and_their_latencies_merged(eight):
    cell, trial = eight[8]
    server, *clients = ranks_of(trial)
    assert len(clients) == 7
    sent = [client["sent"] for client in clients]
    assert server["messages"] == sum(sent)
    assert min(sent) > 0

    merged = Counter()
    for client in clients:
        merged.update(dict(map(tuple, client["latency"]["buckets"])))
    assert dict(map(tuple, server["clients_latency"]["buckets"])) == merged

    figures = {name: metric["base"] for name, metric in cell["metrics"].items()}
    cpu_us = [record["meters"]["cpu"]["counts"]["total_ns"] / 1e3 for record in (server, *clients)]
    assert figures["fairness"] == pytest.approx(sum(sent) ** 2 / 7 / sum(n * n for n in sent))
    assert figures["receiver_cpu_us_per_msg"] == pytest.approx(cpu_us[0] / sum(sent))
    assert figures["cpu_us_per_msg"] == pytest.approx(sum(cpu_us) / sum(sent))
    assert figures["latency_p50_us"] == pytest.approx(server["clients_latency"]["p50_ps"] / 1e6)


def test_two_ranks_keep_the_shape_of_client_and_server(eight):
    cell, trial = eight[2]
    assert "more_ranks" not in trial
    assert trial["server"]["messages"] == trial["client"]["sent"] > 0
    assert cell["metrics"]["fairness"]["base"] == 1


def rank_in(pid):
    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    given = [word.removeprefix("--rank=") for word in words if word.startswith("--rank=")]
    return 0 if any(word.startswith("--listen") for word in words) else int([*given, 1][0])


def has_a_socket(pid):
    """A rank opens its first socket once its trial has started."""
    try:
        return any("socket:" in str(fd.readlink()) for fd in Path(f"/proc/{pid}/fd").iterdir())
    except OSError:
        return False


@pytest.mark.parametrize("victim", [0, 1, 3])
def test_killing_any_rank_fails_the_trial_names_it_and_leaves_nothing(fabdiff, plain, out, victim):
    flags = (*INCAST, "--wait=epoll", "--ranks=4", "--duration=10m", "--out", out)
    seen, killed = set(), []
    with fabdiff.start("compare", plain, plain, *flags) as harness:

        def next_trials_ranks():
            below = descendants(harness.pid)
            fresh = [pid for pid in below if below[pid] == "fabdiff-bench" and pid not in killed]
            seen.update(below)
            return len(ranks := [*filter(has_a_socket, fresh)]) == 4 and ranks

        try:
            for _ in ("base", "new"):
                killed += (ranks := wait_for(next_trials_ranks))
                os.kill(next(pid for pid in ranks if rank_in(pid) == victim), signal.SIGKILL)
            text, _ = harness.communicate()
        finally:
            harness.kill()
    role = "a client" if victim else "the server"
    reason = f"rank {victim} ({role} on this machine) was ended by SIGKILL"
    assert harness.returncode == 3
    assert [(t["failure"], t["reason"]) for t in trials_in(out)] == [("killed", reason)] * 2
    assert f"rank {victim} (" in text
    wait_for(lambda: not any(map(is_running, seen)))


def test_a_lost_payload_of_one_sender_fails_the_trial(fabdiff, plain, meddled, out):
    flags = (*INCAST, *BRIEF, "--timeout=1s", "--out", out)
    (cell,) = fabdiff.json("compare", plain, meddled(swallow_at=50), *flags, expect=3)["cells"]
    assert cell["failure"] == "lost_payload"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--workload=incast", "--ranks=1"], "2 to 128"),
        (["--workload=incast", "--ranks=129"], "2 to 128"),
        (["--workload=stream", "--ranks=4"], "incast"),
    ],
)
def test_a_number_of_ranks_that_cannot_be_is_refused(fabdiff, plain, flags, words):
    assert words in fabdiff.refuses("compare", plain, plain, *flags)
