"""What a failed trial is blamed on, and which failures are ever repeated."""

import json
from types import SimpleNamespace

import msgspec
import pytest

from fabdiff.drivers.native.failures import Ended, find_cause
from fabdiff.drivers.native.trial import end_processes
from fabdiff.model.trial import RankRecord
from fabdiff.nodes.agent import Node, NodeCommand, Process
from support.running import BRIEF, judged_trials_in, run_two_ranks

QUICK = ("--timeout=1s", "--retries=1", "--trials=1")


def ended(role, code=3, *, killed=False, **record):
    process = Process(SimpleNamespace(name="n1"), 1)
    process.returncode, process.killed = code, killed
    fields = {"status": "failed", "reason": record.get("failure", "no")} | record
    return Ended(role, process, msgspec.convert(fields, RankRecord) if record else None, "lib")


def stall(sent, received):
    return {"stall": {"sent": sent, "received": received}}


@pytest.mark.parametrize(
    ("one", "other", "failure", "transient"),
    [
        ({"code": -9}, {"failure": "error"}, "killed", True),
        ({"code": -9}, {"code": -11}, "crash", False),
        ({"code": -9}, {"failure": "corrupt_payload"}, "corrupt_payload", False),
        ({"failure": "error"}, {"failure": "peer_left"}, "error", False),
        (
            {"failure": "error", "reason": "the peer hung"},
            {"code": -9, "killed": True},
            "error",
            False,
        ),
        ({"failure": "hang"}, {"failure": "error"}, "hang", True),
        ({"failure": "connection"}, {"failure": "peer_left"}, "connection", True),
        (
            {"failure": "hang", **stall(9, 2)},
            {"failure": "error", **stall(2, 8)},
            "lost_payload",
            False,
        ),
        ({"failure": "hang", **stall(9, 2)}, {"failure": "hang", **stall(2, 9)}, "hang", True),
        ({"failure": "hang", **stall(9, 2)}, {"failure": "hang"}, "hang", True),
        ({"code": 4, "reason": "no provider"}, {"failure": "peer_left"}, "unsupported", False),
    ],
)
def test_the_cause_is_told_by_its_kind_and_not_by_its_wording(one, other, failure, transient):
    for client, server in ((one, other), (other, one)):
        cause = find_cause([ended("client", **client), ended("server", **server)])
        assert (cause.failure, cause.transient) == (failure, transient)


def test_among_many_ranks_the_killed_one_is_named_even_if_another_then_crashes():
    others = [ended(name, failure="peer_left") for name in ("client", "rank 2")]
    killed = ended("rank 3", -9)
    cause = find_cause([*others, ended("server", failure="error"), killed])
    assert cause.reason == "rank 3 (a client on n1) was ended by SIGKILL"
    cause = find_cause([*others, ended("server", -11), killed])
    assert (cause.failure, cause.transient) == ("crash", False)
    assert cause.reason.endswith("SIGSEGV, and rank 3 (a client on n1) was ended by SIGKILL")


def test_a_payload_that_one_of_many_clients_lost_shows_in_their_counts():
    clients = [ended(name, failure="hang", **stall(9, 0)) for name in ("client", "rank 2")]
    cause = find_cause([*clients, ended("server", failure="hang", **stall(0, 17))])
    assert cause.reason == "payloads were lost: the clients sent 18, and only 17 arrived"


def test_a_node_that_is_slow_to_reap_a_rank_is_not_lost_under_a_short_timeout():
    late_agent = r"sleep 0.3; printf '\nhello 0 1\n1exit 1 2\n-9'; cat >/dev/null"
    with Node(NodeCommand("n1", ["sh", "-c", late_agent])) as node:
        spec, launcher = SimpleNamespace(timeout=0.01), SimpleNamespace(slowness=1)
        rank = node.spawn(["rank"])
        end_processes(SimpleNamespace(nodes=[node], spec=spec, launcher=launcher), [rank])
    assert rank.returncode == -9


@pytest.mark.parametrize(
    ("workload", "fault"),
    [
        ("stream", "drop_at"),
        ("stream", "swallow_at"),
        ("pingpong", "drop_at"),
        ("fanin", "drop_at"),
    ],
)
def test_a_lost_payload_is_named_and_never_repeated(fabdiff, plain, meddled, out, workload, fault):
    faulty = meddled(**{fault: 3})
    flags = (f"--workload={workload}", "--connections=2", "--counting=off", *QUICK, *BRIEF)
    command = ("compare", plain, faulty, *flags, "--out", out, "--resume")
    (cell,) = fabdiff.json(*command, expect=3)["cells"]
    assert "payloads were lost" in cell["reason"]
    assert cell["failure"] == "lost_payload"
    fabdiff(*command, expect=3)
    assert [trial["side"] for trial in judged_trials_in(out)].count(faulty) == 1


@pytest.mark.parametrize(
    ("faults", "failure", "words"),
    [
        ({"truncate_at": 3}, "truncated_payload", "truncated, with 32 bytes of 64"),
        ({"zero_at": 3}, "corrupt_payload", "corrupted at byte 0 of 64"),
        ({"repeat_at": 3}, "duplicate_payload", "were sent, but"),
    ],
    ids=["truncated", "zeroed", "repeated"],
)
def test_one_bad_payload_among_thousands_fails_its_cell(
    fabdiff, plain, meddled, out, faults, failure, words
):
    # With no warm-up, the third payload is inside the window.
    flags = ("--duration=20ms", "--warmup=0", *QUICK, "--out", out)
    (cell,) = fabdiff.json("compare", plain, meddled(**faults), *flags, expect=3)["cells"]
    assert words in cell["reason"]
    assert (cell["verdict"], cell["failure"]) == ("failed", failure)
    assert [trial["status"] for trial in judged_trials_in(out)].count("failed") == 1


@pytest.mark.parametrize("options", [[], ["--raw"], ["--workload=contend"], ["--size=1m"]])
def test_checking_every_payload_finds_no_fault_in_a_sound_library(bench, options):
    assert [end.record["status"] for end in run_two_ranks(bench, "--counting", *options)] == [
        "ok"
    ] * 2


def test_the_watchdog_allows_a_large_job_more_time(fabdiff, meddled, out):
    # Draining 32 sends takes 1.6 s after the warm-up and after the window, as large ones might.
    flags = ("--size=8m", "--timeout=1s", "--starts=3", "--budget=1s", "--counting=off", *BRIEF)
    hunt = fabdiff("hunt", meddled(delay_ns=50_000_000), *flags, "--out", out, "--json")
    (version,) = json.loads(hunt.stdout)["versions"]
    assert (version["starts"], version["failed"]) == (1, 0)


@pytest.mark.full
@pytest.mark.parametrize("flags", [["--size=1g"], ["--workload=contend", "--threads=256"]])
def test_the_largest_jobs_finish(fabdiff, plain, out, flags):
    fabdiff.compare_briefly(plain, plain, *flags, "--trials=1", "--counting=off", "--out", out)
