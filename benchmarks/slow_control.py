"""Whether a slow control network lowers `stream`'s rate in turns. It needs root.

Two network namespaces have a veth for the fabric, one for ssh, and a slow link that carries only
the control socket. That link is a pair of TUN devices, since many kernels lack netem.
"""

import ctypes
import fcntl
import itertools
import os
import select
import socket
import statistics
import struct
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.rig import open_rig
from fabdiff.analysis.samples import read_run
from support.cluster import NODES, open_cluster
from support.running import ENDLESS

DELAY = 200e-6  # in each direction
SECONDS = 130
FEWEST_CYCLES = 5
SLOW = dict(zip(NODES, ("10.77.3.1", "10.77.3.2"), strict=True))
WAYS = {
    "separate": ("--turns=off", "--control-address=slow"),
    "slow": ("--turns=on", "--control-address=slow"),
    "quick": ("--turns=on", "--control-address=control"),
}
STREAM = ("--workload=stream", "--provider=tcp", "--wait=spin,epoll", "--size=64", "--trials=3")
FLAGS = (*STREAM, *ENDLESS, "--duration=25ms", "--address=fabric", f"--on=ssh:{','.join(NODES)}")
METRICS = ("msgs_per_s", "cpu_us_per_msg")
CLONE_NEWNET, TUNSETIFF, IFF_TUN_NO_PI = 0x40000000, 0x400454CA, 0x1001


def enter(namespace):
    """Move into the namespace, and stop unless that worked: no packet may reach a real network."""
    path = Path("/run/netns", namespace)
    with path.open() as handle:
        ctypes.CDLL(None).setns(handle.fileno(), CLONE_NEWNET)
    if not path.samefile("/proc/self/ns/net"):
        raise SystemExit(f"cannot enter the network namespace {namespace}")


def open_end(cluster, node):
    end = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", b"new", IFF_TUN_NO_PI))
    cluster.ip(NODES[0], "link", "set", "new", "netns", cluster.namespace(node), "name", "slow")
    cluster.ip(node, "address", "add", f"{SLOW[node]}/24", "dev", "slow")
    cluster.ip(node, "link", "set", "slow", "up")
    return end


def carry_packets(ends):
    """Pass each packet to the other end, late. Spinning ranks must not add to the delay."""
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    on_the_way = deque()
    with suppress(OSError):  # The devices go with their namespaces.
        while True:
            timeout = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
            for end in select.select(ends, [], [], timeout)[0]:
                other = ends[1 - ends.index(end)]
                on_the_way.append((time.monotonic() + DELAY, other, os.read(end, 2**16)))
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                os.write(*on_the_way.popleft()[1:])


def round_trip_us():
    """Time a connection that the other node refuses."""
    with socket.socket() as probe:
        began = time.monotonic()
        probe.connect_ex((SLOW[NODES[1]], 1))
        return 1e6 * (time.monotonic() - began)


def undisturbed_figures(directory, *, in_turns):
    """Yield a run's medians. Other load slows a separate start, and hardly a typical turn."""
    run = read_run(directory)
    for cell, name in itertools.product(run.cells.values(), METRICS):
        sides = [run.of(cell.id, side.label) for side in run.header.sides]
        assert all(bool(samples.trials_in_turns) == in_turns for samples in sides)
        values = [
            value
            for samples in sides
            for number, value in samples.series[name].by_round().items()
            if number not in samples.under_load
        ]
        if values:
            yield f"{name}, {cell.values['wait']}", statistics.median(values)


def measure(rig):
    """Give each figure by way and cycle. The ways alternate, since the machine drifts."""
    figures = defaultdict(lambda: defaultdict(dict))
    end = time.monotonic() + SECONDS
    for cycle in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        for way, flags in WAYS.items():
            out = rig.fabdiff.home / f"{way}-{cycle}"
            rig.fabdiff.compare_briefly(rig.plain, rig.plain, *FLAGS, *flags, "--out", out)
            for label, value in undisturbed_figures(out, in_turns=way != "separate"):
                figures[label][way][cycle] = value
    return figures


def describe_ratio(values, references):
    ratios = [values[cycle] / references[cycle] for cycle in values.keys() & references.keys()]
    if len(ratios) < FEWEST_CYCLES:
        return "unknown, as the machine was too busy"
    resampled = np.random.default_rng(0).choice(ratios, (2000, len(ratios)))
    low, high = np.quantile(np.median(resampled, axis=1), (0.025, 0.975))
    return f"{np.median(ratios):.3f} ({low:.3f} to {high:.3f}, {len(ratios)} runs)"


def main():
    with open_rig() as rig:
        rig.fabdiff.env |= {"FABDIFF_CHARTS": "off", "FABDIFF_PROFILE": "off"}
        (hidden := rig.fabdiff.home / "nothing").mkdir()
        with open_cluster(rig.fabdiff.home, hidden) as cluster:
            enter(cluster.namespace(NODES[0]))
            ends = [open_end(cluster, node) for node in reversed(NODES)]
            threading.Thread(target=carry_packets, args=[ends], daemon=True).start()
            trip_us = statistics.median(round_trip_us() for _ in range(50))
            print(f"A round trip on the slow link takes {trip_us:.0f} µs.", flush=True)
            rig.fabdiff.env["FABDIFF_SSH"] = cluster.ssh
            rig.fabdiff.program[:0] = cluster.inside(NODES[0])
            figures = measure(rig)
    for label, ways in sorted(figures.items(), reverse=True):
        print(f"{label}, in turns with the slow link:")
        print(f"  against separate starts: {describe_ratio(ways['slow'], ways['separate'])}")
        print(f"  against turns with a quick link: {describe_ratio(ways['slow'], ways['quick'])}")


if __name__ == "__main__":
    main()
