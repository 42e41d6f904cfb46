"""Sweeps on real providers: what a start keeps, and what a fault in one cell costs."""

import signal

import pytest

from support.running import compile_c, count_trials, judged_trials_in, trials_in, wait_for

BRIEFLY = ("--trials=1", "--long=off", "--counting=off", "--duration=1ms", "--warmup=0")
SIZES = "--size=" + ",".join(str(2**n) for n in range(3, 13))
STREAMS = ("--provider=tcp", "--workload=stream", "--wait=yield", SIZES, *BRIEFLY)
# These need one endpoint each, or leave receives of every kind behind.
WORKLOADS = "tagged,tagged-pingpong,unexpected,read,write,counter,iov,incast,overrun,backlog,fanin"


def by_side(run):
    sides = {}
    for trial in trials_in(run):
        sides.setdefault(trial["side"], []).append(trial)
    return sides.values()


@pytest.mark.parametrize("provider", ["shm", pytest.param("tcp+rxm", marks=pytest.mark.full)])
def test_one_start_serves_every_workload(fabdiff, plain, out, provider):
    flags = (f"--provider={provider}", f"--workload={WORKLOADS}", "--size=64,20k", "--window=4")
    flags += ("--wait=yield", "--ranks=2", "--connections=1", "--set=depth=2", "--set=pause=0")
    flags += ("--set=inject=off", "--set=unmatched=receives")
    # Only a second round keeps endpoints, and with this margin no cell leaves the sweeps.
    flags += (*BRIEFLY, "--trials=2", "--margin=100000%", "--timeout=10s", "--budget=1h")
    fabdiff("survey", plain, plain, *flags, "--out", out, expect=4)
    base, new = by_side(out)
    assert {trial["status"] for trial in (*base, *new)} == {"ok"}
    assert [trial["cell"] for trial in base] == [trial["cell"] for trial in new]
    for trial in (*base, *new):
        earlier = trial.get("earlier_trials", 0)
        assert trial["server"].get("earlier_trials", 0) == earlier
        assert ("startup_ns" in trial["server"]) == (not earlier)
    assert max(trial.get("earlier_trials", 0) for trial in base if trial["round"]) > 10


def test_a_crash_that_earlier_traffic_would_hide_is_found(fabdiff, plain, out):
    """rxd 1.22 survives a fetching atomic only on an endpoint that has served plain ones."""
    flags = ("--provider=udp+rxd", "--workload=atomic", "--wait=yield", "--size=8,16,32,64")
    flags += ("--set=fetch=off,on", *BRIEFLY, "--seed=1", "--out", out)
    result = fabdiff.json("compare", fabdiff.version("2.6.0"), plain, *flags, expect=3)
    assert any(cell["swept_pairs"] for cell in result["cells"])
    for cell in result["cells"]:
        assert (cell["standing"] == "failed") == (cell["cell"]["fetch"] == "on"), cell["label"]


def test_after_their_first_pair_cells_that_allow_it_keep_the_connection(fabdiff, plain, out):
    flags = (*STREAMS, "--trials=2", "--turns=off", "--margin=100000%", "--out", out)
    result = fabdiff.brief_result(plain, plain, *flags)
    for trials in by_side(out):
        connected = [trial["round"] for trial in trials if "connect_ns" in trial["client"]]
        assert sorted(connected) == 10 * [0] + 2 * [1]
    gated = [
        cell["cell"]["size"] for cell in result["cells"] if cell["metrics"]["rss_bytes"]["gate"]
    ]
    assert gated == [8]
    assert sum(cell["swept_pairs"] for cell in result["cells"]) == 16
    unmeasured = [c["metrics"]["rss_bytes"] for c in result["cells"] if c["swept_pairs"] == 2]
    assert all(one["new"] is None and "served other cells" in one["reason"] for one in unmeasured)


@pytest.mark.parametrize("turns", ["on", "off"])
def test_a_crash_costs_only_its_own_cell(fabdiff, plain, out, tmp_path, turns):
    library = compile_c("in_one_cell", tmp_path, "-shared", "-fPIC")
    variables = {"LD_PRELOAD": library, "PLANT_IN": "--size=512", "PLANT_CRASH": 1}
    new = fabdiff.version(f"crashes-at-512-{turns}", plain, **variables)
    result = fabdiff.json(
        "compare", plain, new, *STREAMS, f"--turns={turns}", "--out", out, expect=3
    )
    failures = {cell["cell"]["size"]: cell["failure"] for cell in result["cells"]}
    assert failures == {2**n: "crash" if n == 9 else None for n in range(3, 13)}
    assert sum(trial["status"] == "ok" for trial in judged_trials_in(out)) == 19


def test_a_leak_shows_although_earlier_cells_have_freed_memory(fabdiff, plain, out, meddle):
    """Even one batch leaks far more than the kernel's count of resident pages can lag."""
    new = fabdiff.version("leaks-64k", plain, LD_PRELOAD=meddle, MEDDLE_LEAK_BYTES=2**16)
    flags = ("--provider=tcp", "--workload=stream", "--wait=yield", "--size=8,16,32,64")
    flags += ("--set=buffers=2000,3000", "--turns=off")
    fabdiff("compare", plain, new, *flags, *BRIEFLY, "--out", out, expect=(1, 4))
    swept = [t["client"] for t in trials_in(out) if t["side"] == new and t.get("earlier_trials")]
    assert len(swept) == 6
    for client in swept:
        assert client["meters"]["memory"]["counts"]["grown_bytes"] > 0.75 * 2**16 * client["sent"]


def test_a_killed_sweep_resumes_with_nothing_lost_or_repeated(fabdiff, plain, out):
    flags = ("compare", plain, plain, *STREAMS, "--trials=3", "--duration=10ms", "--out", out)
    with fabdiff.start(*flags) as process:
        wait_for(lambda: count_trials(out) >= 7)
        process.send_signal(signal.SIGKILL)
    before = (out / "trials.jsonl").read_text().rpartition("\n")[0]
    fabdiff(*flags, "--resume", expect=4)
    assert (out / "trials.jsonl").read_text().startswith(before)
    keys = [(trial["cell"], trial["side"], trial["round"]) for trial in trials_in(out)]
    assert len(keys) == len(set(keys)) == 60
