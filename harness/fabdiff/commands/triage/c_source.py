"""Writing a finding as one C file, from the pieces in reproducer/.

A run may be a stranger's, so only numbers and known words of it reach the source.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from fabdiff.analysis.finding import Aspect
from fabdiff.base import paths
from fabdiff.base.errors import FabdiffError
from fabdiff.base.units import parse_seconds
from fabdiff.commands.triage import c_scenario
from fabdiff.commands.triage.case import Case
from fabdiff.model.cells import Cell
from fabdiff.model.providers import provider_of
from fabdiff.model.version import Version
from fabdiff.versions.install import numbers_in

MOST_LINES = 299
_SECONDS_OF_TRAFFIC, _USUAL_ROUNDS = 0.1, 200
_HEADER = """/*
 * cc -O2 -Wall -o repro repro.c -lfabric
 * {how}
 * {outcome}
 */
"""
_ALONE = """On one node: ./repro, or for a NIC ./repro both ITS_IPV4_ADDRESS
 * On two: ./repro server ADDRESS, and ./repro client ADDRESS. LD_LIBRARY_PATH picks libfabric."""
_MIXED = """Start ./repro server ADDRESS, and then ./repro client ADDRESS. That may be 127.0.0.1.
 * Give each its own libfabric, by LD_LIBRARY_PATH. The {role} keeps {release}."""
# Each figure that a reproducer prints, by the aspect that it shows.
_FIGURES = {
    Aspect.SPEED: ("time_us", "the time of each operation"),
    Aspect.CPU: ("cpu_us", "both ranks' CPU time for each operation"),
    Aspect.MEMORY: ("memory_mb", "the peak memory of a process"),
    Aspect.GROWTH: ("memory_mb", "the peak memory of a process"),
    Aspect.STARTUP: ("start_ms", "the time to an open endpoint"),
}
_ROUND_TRIPS = ("pingpong", "tagged-pingpong", "paced")
_STREAMS = ("stream", "tagged", "iov", "duplex", "incast", "fanin", "unexpected", "reorder")
_UNTAGGED = ("pingpong", "paced", "stream", "iov", "incast", "fanin")
_RMA = {"write": "fi_write", "counter": "fi_write", "read": "fi_read"}
_OF_ANY_TRAFFIC = (Aspect.MEMORY, Aspect.STARTUP)
_DEFINITION = re.compile(r"^#define (\w+)(\(.*?\))?(?:.*\\\n)*.*$", re.MULTILINE)
_PIECE = re.compile(r'^#include "(\w+\.h)"\n+', re.MULTILINE)


@dataclass
class Traffic:
    file: str
    definitions: dict[str, object] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)  # of a scenario


@dataclass(frozen=True)
class Source:
    text: str
    figure: str | None  # None if it fails instead


def _messages(name: str, values: Mapping[str, object], size: int) -> dict[str, object]:
    is_late, is_tagged = name in ("unexpected", "reorder"), name not in _UNTAGGED
    send = f"fi_{'t' if is_tagged else ''}send(ep, buffer, size, desc, peer(!rank), "
    receive = f"fi_{'t' if is_tagged else ''}recv(ep, buffer + SIZE, size, desc, -1, "
    source = "peer(!rank)" if values.get("directed") == "on" else "FI_ADDR_UNSPEC"
    caps = "FI_TAGGED" if is_tagged else "FI_MSG"
    return {
        "CAPS": f"({caps} | FI_DIRECTED_RECV)" if values.get("directed") == "on" else caps,
        "REPLY": "SIZE" if name in _ROUND_TRIPS else 1,
        "SEND": send + ("tag, CONTEXT)" if is_tagged else "CONTEXT)"),
        "RECV": receive.replace("-1", source) + ("tag, 0, CONTEXT)" if is_tagged else "CONTEXT)"),
        "ARRIVES_FIRST": int(is_late),
        "BUFFER_BYTES": 2 * size + 1,
    }


def _of_a_workload(case: Case, cell: Cell) -> Traffic:
    values, name, size = cell.values, cell.workload.name, int(cell.values["size"])
    window = 1 if name in _ROUND_TRIPS else int(values.get("window", values.get("depth", 32)))
    own: dict[str, object] = {"SIZE": size, "BUFFER_BYTES": size + 1}
    if name in _RMA or name == "regmr":
        traffic = Traffic("one_sided.c" if name in _RMA else "registering.c")
        own |= {"CAPS": "(FI_MSG | FI_RMA)", "OPERATION": _RMA.get(name)}
    elif name == "overrun":
        traffic, window = Traffic("overrun.c"), int(values["pause_every"])
        pause = round(1e6 * parse_seconds(str(values["pause"])))
        own |= {"CAPS": "FI_MSG", "RECEIVES": int(values["receives"]), "PAUSE_US": pause}
    elif name in (*_ROUND_TRIPS, *_STREAMS):
        traffic = Traffic("messages.c")
        own |= _messages(name, values, size)
    elif case.finding.aspect in _OF_ANY_TRAFFIC:
        traffic, window = Traffic("messages.c"), 1
        own |= _messages("pingpong", {}, size)
    else:
        raise FabdiffError(f"no plain program is known for the workload {name}")
    rate = case.lead.metrics.get("msgs_per_s")
    slowest = min(filter(None, (rate.base, rate.new)), default=0) if rate else 0
    rounds = max(4, round(slowest * _SECONDS_OF_TRAFFIC / window)) if slowest else _USUAL_ROUNDS
    traffic.definitions = own | {"WINDOW": window, "ROUNDS": rounds, "SLEEPS": int(cell.sleeps)}
    traffic.hints = ["tx_attr->msg_order = h->rx_attr->msg_order = FI_ORDER_SAS"]
    if values.get("progress") == "manual":
        traffic.hints.append("domain_attr->data_progress = FI_PROGRESS_MANUAL")
    return traffic


def _of_a_scenario(case: Case, *, is_rdm: bool) -> Traffic:
    if not (program := case.lead.program):
        raise FabdiffError("its scenario was not listed")
    script = c_scenario.Script(program, is_rdm=is_rdm)
    return Traffic("scenario.c", script.definitions(), script.hints(), script.calls)


def _assembled(traffic: Traffic, endpoint: str) -> str:
    def read(name: str) -> str:
        piece = f"{endpoint}.h" if name == "rdm.h" else name
        return (paths.bundled("reproducer") / piece).read_text(encoding="utf-8")

    def define(found: re.Match[str]) -> str:
        value = traffic.definitions.get(found[1])
        return found[0] if value is None else f"#define {found[1]}{found[2] or ''} {value}"

    text = _DEFINITION.sub(define, _PIECE.sub(lambda one: read(one[1]) + "\n", read(traffic.file)))
    hints = "".join(f"\thints->{hint.replace(' h->', ' hints->')};\n" for hint in traffic.hints)
    calls = "".join(f"\t{call}\n" for call in traffic.calls)
    text = text.replace("\t/* More hints. */\n", hints).replace("\t/* The calls. */\n", calls)
    return text.replace(";\n\n\t", ";\n\t")


def _release(version: Version) -> str:
    return ".".join(map(str, numbers_in(version.release)))


def _header(case: Case, figure: str | None, meaning: str | None) -> str:
    good, bad, how = _release(case.good), _release(case.bad), _ALONE
    good, bad = (good, bad) if good != bad else ("the good build", "the bad one")
    if case.kept and case.kept.pinned:
        how = _MIXED.format(role=case.kept.role, release=_release(case.kept.pinned))
        good, bad = f"{good} in the other half", f"{bad} there"
    outcome = f"It exits 0 with {good}, and 1 with {bad}."
    if figure:
        outcome = f"{figure}, {meaning}, is lower with {good} than with {bad}."
    return _HEADER.format(how=how, outcome=outcome)


def source_of(case: Case) -> Source:
    """Write the program, or raise FabdiffError."""
    if case.is_a_program:
        raise FabdiffError("it was found in your own program")
    cell = case.cell
    if not re.fullmatch(r"[\w;]+", name := str(cell.values["provider"]), re.ASCII):
        raise FabdiffError("its provider has no plain name")
    endpoint = "rdm" if cell.values["endpoint"] == "rdm" else "msg"
    if cell.workload.has_seeds:
        traffic = _of_a_scenario(case, is_rdm=endpoint == "rdm")
    else:
        traffic = _of_a_workload(case, cell)
    provider = provider_of(name)
    uses_ip = provider.needs_ip or not (provider.drives_a_nic or provider.in_shared_memory)
    timeout = round((30 if case.finding.metric else 3) * case.slowness)
    traffic.definitions |= {
        "PROVIDER": f'"{name}"',
        "USES_IP": int(uses_ip),
        "TIMEOUT_SECONDS": timeout,
    }
    figure, meaning = _FIGURES[case.finding.aspect] if case.finding.metric else (None, None)
    text = _header(case, figure, meaning) + _assembled(traffic, endpoint)
    if text.count("\n") > MOST_LINES:
        raise FabdiffError(f"its program would have over {MOST_LINES} lines")
    return Source(text, figure)
