"""The benchmark beside fi_pingpong, fabtests and perftest: same library, cores, sizes and calls."""

import functools
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

from benchmarks.speed.rows import alternate, not_run, ratio
from fabdiff.base.units import format_size
from support.lab import LAB_ADDRESS, open_lab, run_in_lab, run_perftest
from support.running import run_two_ranks, start_rank, wait_for

SECONDS = 0.15
ENDPOINTS = {"tcp": "msg", "shm": "rdm"}
# fabtests' own window.
WINDOW = 64


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    return re.search(rf":{port:04X} 0+:0000 0A", tables)


def run_theirs(rig, argv, server_flags, client_flags, port):
    """The client's output, on the cores that run_two_ranks() gives our own peers."""
    first, *_, last = sorted(os.sched_getaffinity(0))
    with start_rank(["taskset", "-c", first, *argv, *server_flags], rig.quick.env) as server:
        try:
            wait_for(lambda: is_listening(port) or server.poll() is not None, 30)
            client = ["taskset", "-c", last, *argv, *client_flags, "127.0.0.1"]
            done = subprocess.run(
                list(map(str, client)),
                capture_output=True,
                text=True,
                timeout=60,
                env=rig.quick.env,
            )
            assert done.returncode == 0, done.stderr
            server.wait(30)
        finally:
            server.kill()
    return done.stdout


def run_ours(rig, *options):
    options = ("--wait=spin", f"--duration={SECONDS}s", *options)
    return run_two_ranks(*rig.quick.argv, *options, env=rig.quick.env)


def our_rate(rig, *options):
    client, server = run_ours(rig, *options)
    assert client.returncode == server.returncode == 0, client.stderr + server.stderr
    return sum(1e9 * end.record["messages"] / end.record["window_ns"] for end in (client, server))


def like_theirs(rig, size, *options):
    """Our options, and our rate with them. The peers inject whatever is under the limit."""
    limit = run_ours(rig, *options)[0].record["info"]["inject_size"]
    options = (*options, f"--size={size}", f"--inject={'on' if size < limit else 'off'}")
    return options, our_rate(rig, *options)


def _pingpong(rig, provider, size):
    flags = f"--provider={provider}", f"--endpoint={ENDPOINTS[provider]}", "--workload=pingpong"
    options, rate = like_theirs(rig, size, *flags)
    argv = ["fi_pingpong", "-p", provider, "-e", ENDPOINTS[provider], "-S", size]

    def theirs():
        port, rounds = free_port(), int(rate * SECONDS / 2)
        output = run_theirs(rig, [*argv, "-I", rounds], ["-B", port], ["-P", port], port)
        return size / float(output.splitlines()[-1].split()[-3])  # from MB/s, which has more digits

    figures = alternate(lambda: 1e6 / our_rate(rig, *options), theirs, rig.pairs)
    what = f"`pingpong`, {provider}, {format_size(size)}, beside `fi_pingpong`"
    return ratio(what, figures, "µs", 1, at_least=False)


def pingpong(rig):
    if not shutil.which("fi_pingpong"):
        return [not_run("`pingpong`", "fi_pingpong is not installed")]
    return (_pingpong(rig, provider, size) for provider in ENDPOINTS for size in (64, 65536))


def _stream(rig, provider, size):
    program, workload = (
        ("fi_msg_bw", "stream") if provider == "tcp" else ("fi_rdm_tagged_bw", "tagged")
    )
    flags = f"--provider={provider}", f"--endpoint={ENDPOINTS[provider]}", f"--workload={workload}"
    options, rate = like_theirs(rig, size, *flags, f"--window={WINDOW}")
    counts = [
        "-I",
        max(WINDOW, int(rate * SECONDS)),
        "-w",
        WINDOW * (int(rate * 0.02) // WINDOW + 1),
    ]

    def theirs():
        port = free_port()
        argv = [program, "-p", provider, "-S", size, "-W", WINDOW, *counts]
        flags = ["-s", "127.0.0.1", "-B", port], ["-P", port]
        if provider == "shm":  # It has no port of its own to wait for.
            argv.append(f"-b={port}")
        return 1e6 * float(run_theirs(rig, argv, *flags, port).splitlines()[-1].split()[-3]) / size

    figures = alternate(lambda: our_rate(rig, *options), theirs, rig.pairs)
    what = f"`{workload}`, {provider}, {format_size(size)}, beside `{program}`"
    return ratio(what, figures, "msg/s", 1, at_least=True)


def stream(rig):
    if not shutil.which("fi_msg_bw"):
        return [not_run("`stream`", "fabtests is not on PATH; give --fabtests")]
    return (_stream(rig, name, size) for name in ENDPOINTS for size in (64, 4096, 65536, 2**20))


def run_ours_in_lab(node, bench, *options, client_prefix=(), server_prefix=(), env=None):
    argv = [bench, "--provider=verbs", f"--address={LAB_ADDRESS}", "--wait=spin", *options]
    return run_in_lab(
        node,
        [*server_prefix, *argv, "--listen=127.0.0.1:7777"],
        [*client_prefix, *argv, "--connect=127.0.0.1:7777"],
        lambda server: b"listening" in server.errors,
        env,
    )


def _verbs(rig, node, size):
    def ours():
        _, server = run_ours_in_lab(node, rig.bench, f"--size={size}", f"--window={WINDOW}")
        record = json.loads(server.output)
        return 1e9 * record["messages"] / record["window_ns"]

    # Every send completes, and libfabric's verbs provider inlines up to 256 bytes.
    argv = ["ib_send_bw", "-R", "-F", "-N", "-Q", 1, "-t", WINDOW, "-s", size]
    argv += ["-I", 256 if size <= 256 else 0, "-n", max(WINDOW, int(ours()))]

    def theirs():
        return 1e6 * float(run_perftest(node, argv).splitlines()[-2].split()[-1])

    what = f"`stream`, verbs, {format_size(size)}, beside `ib_send_bw -R` (emulated)"
    return ratio(what, alternate(ours, theirs, rig.pairs // 3 + 1), "msg/s", 0.9, at_least=True)


def verbs(rig):
    if not shutil.which("ib_send_bw"):
        yield not_run("`stream` on verbs", "perftest is not installed")
        return
    with open_lab() as node:
        yield from map(functools.partial(_verbs, rig, node), (64, 65536))
