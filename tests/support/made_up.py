"""Runs with made-up figures, in the shape of real trials, for what must not depend on timing."""

import json

import msgspec

from fabdiff.analysis.samples import RunSamples
from fabdiff.model.catalogue import FIRST_AXES
from fabdiff.model.cells import Cell
from fabdiff.model.run import Header
from fabdiff.model.trial import Trial
from fabdiff.report import text
from fabdiff.store.directory import MIGRATIONS
from support.running import ROOT, trials_in

_REAL = ROOT / "tests/released/format-1/work/run"
_TEMPLATES = {trial["kind"]: json.dumps(trial) for trial in trials_in(_REAL)}
BASE, NEW = "old", "unbuffered"
_WINDOW_NS = 10**8


def _in_format_1(cell):
    return {axis: value for axis, value in Cell(cell).values.items() if axis in FIRST_AXES}


def header_of(cells, mode="compare", **config):
    """Make a format 1 header. `cells` are dicts of axis values; `config` changes the settings."""
    header = json.loads((_REAL / "run.json").read_text())
    header["config"] |= {"gates": [], "margin": 0.05, "trials": None} | config
    sides = header["sides"][: 1 if mode == "hunt" else 2]
    return header | {"mode": mode, "sides": sides, "cells": list(map(_in_format_1, cells))}


def as_header(header):
    while header["format"] in MIGRATIONS:
        header = MIGRATIONS[header["format"]](header)
    return msgspec.convert(header, Header)


def _in_turns(peer, slowing):
    """Give a record the turns of a trial whose whole window was this much slower than most."""
    cpu_ns = peer["meters"]["cpu"]["counts"]["total_ns"]
    idle = dict.fromkeys(("too_short", "displaced_ns", "waited_ns", "helpers_waiting_ns"), 0)
    typical = {"typical_window_ns": _WINDOW_NS / slowing, "typical_cpu_ns": cpu_ns / slowing}
    peer["turns"] = {"count": 100, **idle, **{name: round(ns) for name, ns in typical.items()}}


def _latency(p50_us, p99_us):
    ns = {"p50_ns": 1000 * p50_us, **dict.fromkeys(("p99_ns", "max_ns"), 1000 * p99_us)}
    return {"count": 1000, "buckets": [(1000 * p50_us, 1000)], **ns}


def trial_of(
    cell,
    side,
    number,
    kind="timing",
    *,
    rate=1e5,
    typical_rate=None,
    late_rate=None,
    latency=None,
    cores=1,
    calls=4,
    queued=0,
    rss=10**7,
    growth=0,
    startup_ms=1,
    **fields,
):
    """Rates are messages a second, and `latency` is the median and the tail in microseconds.

    `calls` is syscalls a message, and `queued` a share of the time.
    """
    trial = json.loads(_TEMPLATES["timing" if kind in ("long", "logged") else kind]) | {
        "kind": kind
    }
    messages = round(rate * _WINDOW_NS / 1e9)
    for role, delivered in (("client", 0), ("server", messages)):
        peer = trial[role]
        peer |= {"messages": delivered, "sent": messages - delivered, "window_ns": _WINDOW_NS}
        peer |= {"longest_stall_ns": 10**6, "queues": dict.fromkeys(peer["queues"], 0)}
        meters = {name: meter.get("counts") for name, meter in peer["meters"].items()}
        meters["cpu"] |= {"total_ns": round(cores * _WINDOW_NS / 2), "voluntary_switches": 0}
        meters["host"]["steal_ns"] = 0
        meters["threads"] |= {"busy_threads": 1, "queued_ns": round(queued * _WINDOW_NS)}
        peer["meters"]["memory"] = {"counts": {"resident_bytes": rss, "grown_bytes": growth}}
        peer["startup_ns"] = {"getinfo": startup_ms * 10**6}
        if typical_rate:
            _in_turns(peer, typical_rate / rate)
        if late_rate:
            peer["late"] = {"window_ns": round(_WINDOW_NS * rate / late_rate)}
        if latency:
            peer["latency"] = _latency(*latency)
        if kind == "counting":
            peer["meters"]["syscalls"]["counts"] = {"sendto": round(calls * messages / 2)}
    return trial | {"cell": Cell(cell).id, "side": side, "round": number, "seconds": 0.25} | fields


def pairs_of(cell, count, kind="timing", base=None, new=None):
    """Each of `base` and `new` is the arguments of trial_of(), or a function of the round."""
    trials = []
    for number in range(count):
        sides = [(BASE, base), (NEW, new)]
        for side, figures in sides[:: 1 if number % 2 else -1]:
            given = figures(number) if callable(figures) else figures or {}
            trials.append(trial_of(cell, side, number, kind, **given))
    return trials


def as_trial(trial):
    return msgspec.convert(trial, Trial)


def samples_of(header, trials=()):
    return RunSamples(as_header(header), map(as_trial, trials))


def text_of(stored):
    return text.render(stored.document(), verbose=True)


def write_run(directory, header, trials):
    directory.mkdir(parents=True)
    (directory / "run.json").write_text(json.dumps(header))
    lines = (json.dumps(trial, separators=(",", ":")) + "\n" for trial in trials)
    (directory / "trials.jsonl").write_text("".join(lines))
    return directory
