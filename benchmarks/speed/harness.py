"""What the Python side costs: for each trial, for a large report, and to start."""

import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import time

import numpy as np

from benchmarks.speed.rows import alternate, at_most, not_run, ratio
from fabdiff.model.cells import Cell
from support.cluster import CONTROL, NODES, open_cluster
from support.programs import pingpong
from support.running import ENDLESS, Fabdiff, cost_of, trials_in

TRIALS = 80
WINDOW = ("--duration=10ms", "--warmup=1ms")


def _ms_in_harness(rig, *flags, inside=(), **options):
    """From the first trial's start to the last's, so set-up and the report are left out."""
    out = rig.directory / f"run-{time.monotonic_ns()}"
    name = rig.fabdiff.version("1.22.0")
    flags = (*flags, *WINDOW, *ENDLESS, f"--trials={TRIALS // 2}", "--out", out)
    Fabdiff(rig.directory, [*inside, *rig.fabdiff.program])(
        "compare", name, name, *flags, **options
    )
    starts = [trial["started"] for trial in trials_in(out)]
    return 1e3 * (starts[-1] - starts[0]) / (len(starts) - 1)


def _ms_in_shell(rig, address="127.0.0.1", client=(), server=()):
    deployment = rig.quick
    first, *_, last = sorted(os.sched_getaffinity(0))
    serve = shlex.join(
        [*server, *deployment.argv, *WINDOW, f"--cpus={first}", f"--listen={address}:0"]
    )
    call = shlex.join([*client, *deployment.argv, *WINDOW, f"--cpus={last}"])
    loop = f"""for _ in $(seq {TRIALS}); do
        {serve} 2>&1 >/dev/null | {{ read -r _ _ at; {call} --connect="$at" >/dev/null; }} || exit
    done"""
    began = time.monotonic()
    subprocess.run(["sh", "-c", loop], env=deployment.env, check=True)
    return 1e3 * (time.monotonic() - began) / TRIALS


def _overhead(what, figures, limit):
    ours, theirs = (f"{np.median(one):.1f} ms" for one in figures)
    added = float(np.median(figures[0] - figures[1]))
    return at_most(what, added, limit, " ms", ours=ours, theirs=theirs)


def per_trial(rig):
    pairs = rig.pairs // 12 + 1
    figures = alternate(lambda: _ms_in_harness(rig), lambda: _ms_in_shell(rig), pairs)
    yield _overhead("A trial, local, beside a shell loop", figures, 10)
    what = "A trial over ssh, beside a shell loop with no ssh"
    if os.geteuid():
        yield not_run(what, "its network namespaces need root")
        return
    for name in ("cluster", "hidden"):
        (rig.directory / name).mkdir()
    with open_cluster(rig.directory / "cluster", rig.directory / "hidden") as cluster:
        on, env = f"--on=ssh:{','.join(NODES)}", {"FABDIFF_SSH": cluster.ssh}
        entering = [["nsenter", f"--net=/run/netns/{cluster.namespace(node)}"] for node in NODES]
        figures = alternate(
            lambda: _ms_in_harness(rig, on, inside=cluster.inside(NODES[0]), env=env),
            lambda: _ms_in_shell(rig, CONTROL[NODES[1]], *entering),
            pairs,
        )
    yield _overhead(what, figures, 30)


def write_large_run(real, directory, trials, cells=100):
    """Records drawn from a real run's, spread over many cells."""
    header = json.loads((real / "run.json").read_text())
    header["cells"] = [header["cells"][0] | {"size": 64 + extra} for extra in range(cells)]
    ids, choose = [Cell(values).id for values in header["cells"]], random.Random(1).choice
    for name in ("windows", "gates", "turns", "watched"):
        by_id = header["method"][name]
        header["method"][name] = {key: value for key in ids for value in by_id.values()}
    pools = {}
    for trial in trials_in(real):
        if trial["kind"] != "long":  # A cell has about one such pair, however many others.
            pools.setdefault((trial["side"], trial["kind"]), []).append(trial)
    directory.mkdir()
    (directory / "run.json").write_text(json.dumps(header))
    with (directory / "trials.jsonl").open("w") as file:
        for number in range(trials // cells // len(pools)):
            for cell in ids:
                for pool in pools.values():
                    trial = choose(pool) | {"cell": cell, "round": number}
                    print(json.dumps(trial, separators=(",", ":")), file=file)


def report(rig):
    name, real = rig.fabdiff.version("1.22.0"), rig.directory / "real"
    rig.fabdiff(
        "compare", name, name, "--trials=20", "--stop-early=off", "--out", real, expect=(0, 1, 4)
    )
    costs = {}
    for trials in (10_000, 100_000):
        write_large_run(real, run := rig.directory / str(trials), trials)
        tries = [cost_of([*rig.fabdiff.program, "report", run]) for _ in range(3)]
        costs[trials] = [statistics.median(column) for column in zip(*tries, strict=True)]
    (small, _), (large, megabytes) = costs.values()
    beside = {"ours": f"{large:.1f} s", "theirs": f"{small:.1f} s"}
    yield at_most("`report` on 100,000 trials, beside 10,000", large / small, 12, "x", **beside)
    yield at_most("Its time", large, 10, " s")
    yield at_most("Its peak memory", megabytes, 500, " MB")


def rows(rig):
    name = rig.fabdiff.version("1.22.0")

    def seconds(count):
        # The server prints the first row.
        table = f"echo '# Size Latency (us)'; seq -f '%g 20.00' 2 {count}"
        argv = [
            *rig.fabdiff.program,
            "compare",
            name,
            name,
            *pingpong(after=f" >/dev/null; {table}"),
        ]
        argv += ["--trials=4", "--counting=off", "--out", rig.directory / str(time.monotonic_ns())]
        began = time.monotonic()
        done = subprocess.run(argv, env=rig.fabdiff.env, capture_output=True, text=True)
        assert done.returncode == 4, done.stderr
        return time.monotonic() - began

    figures = alternate(lambda: seconds(1000), lambda: seconds(100), 7)
    yield ratio("A program with 1,000 rows, beside 100", figures, "s", 10, at_least=False)


def start_up(rig):
    rig.fabdiff.version("1.22.0")
    figures = alternate(
        lambda: 1e3 * cost_of([*rig.fabdiff.program, "versions", "list"])[0],
        lambda: 1e3 * cost_of([sys.executable, "-c", "pass"])[0],
        rig.pairs,
    )
    yield ratio(
        "`fabdiff versions list`, beside `python -c pass`", figures, "ms", 10, at_least=False
    )
