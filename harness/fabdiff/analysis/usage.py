"""What a user's program asks of libfabric, and the built-in cell that is most like it."""

import shlex
from collections.abc import Iterable, Iterator

import numpy as np

from fabdiff.analysis.explain.counts import is_descriptor_spin
from fabdiff.analysis.result import CellResult, ProgramUse
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.base.errors import UsageError
from fabdiff.base.text import plural
from fabdiff.base.units import format_change, format_number, format_size
from fabdiff.model.axes import parse_axis
from fabdiff.model.catalogue import AXES, WORKLOADS
from fabdiff.model.program_cells import ProgramCell
from fabdiff.model.trial import Usage
from fabdiff.stats.verdicts import Verdict

_OPERATIONS = {
    "send": "sends",
    "tagged": "tagged sends",
    "read": "RMA reads",
    "write": "RMA writes",
    "atomic": "atomics",
}
_WAITS = {
    "spin": "polls its CQ without sleeping",
    "sread": "waits in fi_cq_sread",
    "epoll": "sleeps in epoll, after fi_trywait",
    "epoll-naive": "sleeps with no fi_trywait",
    "poll": "sleeps in poll, after fi_trywait",
    None: "reads no CQ",
}
_MOST_SIZES = 3


def _wait_of(usage: Usage) -> str | None:
    sleeps = {name: usage.counts.get(f"{name}_sleeps", 0) for name in ("epoll", "poll")}
    if 2 * usage.counts.get("unarmed_sleeps", 0) > sum(sleeps.values()):
        return "epoll-naive"
    sleeps["sread"] = usage.counts.get("sreads", 0)
    if any(sleeps.values()):
        return max(sleeps, key=sleeps.__getitem__)
    return "spin" if usage.counts.get("cq_reads") else None


def _workload_of(usage: Usage) -> str:
    operation = max(usage.operations, key=usage.operations.__getitem__)
    if operation not in ("send", "tagged"):
        return operation
    if usage.processes > 2 and usage.endpoint == "rdm":
        return "alltoall" if operation == "tagged" else "incast"
    if 2 * usage.counts.get("replies", 0) > usage.messages:
        return "pingpong" if operation == "send" else "tagged-pingpong"
    return "stream" if operation == "send" else "tagged"


def _likeness(usage: Usage, size: int | None) -> str | None:
    workload = _workload_of(usage)
    commonest = max(usage.sizes, key=lambda entry: entry[1], default=(64, 0))[0]
    axes = {
        "workload": workload,
        "provider": usage.provider.replace(";ofi_", "+"),
        "endpoint": usage.endpoint,
        "wait": _wait_of(usage) or "spin",
        "size": min(commonest if size is None else size, AXES["size"].max),
    }
    if workload in WORKLOADS and "ranks" in WORKLOADS[workload].uses:
        axes["ranks"] = min(usage.processes, AXES["ranks"].max)
    try:
        for name, value in axes.items():
            parse_axis(name, [str(value)])
    except UsageError:
        return None
    return shlex.join(f"--{name}={value}" for name, value in axes.items())


def _traffic(usage: Usage) -> str:
    counts = sorted(usage.operations.items(), key=lambda item: -item[1])
    posted = " and ".join(f"{format_number(n)} {_OPERATIONS.get(k, k)}" for k, n in counts)
    common = sorted(usage.sizes, key=lambda entry: -entry[1])
    if common[_MOST_SIZES:] and 2 * common[0][1] < usage.messages:
        return f"{posted} of {format_size(min(common)[0])} to {format_size(max(common)[0])}"
    shown = [entry for entry in common[:_MOST_SIZES] if entry[1] >= usage.messages / 100]
    shares = (f"{format_size(size)} ({n / usage.messages:.0%})" for size, n in shown)
    return f"{posted} of about {', '.join(shares)}" if shown else posted


def _account(usage: Usage) -> str:
    hints = [f"API {usage.api}"] if usage.api else []
    hints += [f"{k} {v}" for k, v in (("caps", usage.caps), ("mode", usage.mode)) if v]
    hints += ["a thread-safe domain"] * usage.thread_safe
    return (
        f"{usage.processes} process{'es' * (usage.processes != 1)} on {usage.provider}, "
        f"{usage.endpoint}: {_traffic(usage)}. It {_WAITS[_wait_of(usage)]}."
        + f" It asks for {'; '.join(hints)}."
        * bool(hints)
    )


def contradictions(cell: CellResult) -> Iterator[str]:
    """A program may time only part of its work, as when sends return before they are delivered."""
    whole = cell.metrics.get("wall_s")
    if whole and {whole.verdict, cell.verdict} == {Verdict.WORSE, Verdict.BETTER}:
        yield (
            f"The program as a whole went the other way: wall_s {format_change(whole.ratio)}. "
            "Check that the figure which it prints covers all of the work."
        )


def _warnings(usage: Usage) -> Iterator[str]:
    if _wait_of(usage) == "epoll-naive":
        times = plural(usage.counts["unarmed_sleeps"], "time")
        yield (
            f"It slept on a CQ's descriptor {times} with no "
            "fi_trywait before. Only fi_trywait re-arms that descriptor, so the loop can spin, or "
            "miss completions. Call it before each epoll_wait, and sleep only if it returns 0."
        )
    seconds, empty = max(usage.traffic_ns, 1) / 1e9, usage.counts.get("empty_wakeups", 0)
    if is_descriptor_spin(empty / seconds, usage.messages / seconds):
        yield (
            f"Its descriptor spins: it woke {format_number(empty)} times to find no completion, "
            f"for {format_number(usage.messages)} messages. That burns a core."
        )


def _medians(samples: Samples) -> dict[str, float]:
    names = ("wall_s", "cpu_s", "rss_bytes")
    return {n: float(np.median(values)) for n in names if len(values := samples.values(n))}


def of_run(run: RunSamples, results: Iterable[CellResult]) -> Iterator[ProgramUse]:
    """Describe each program on each version. Of its cells, the worst gives the size to try."""
    cells = (run.cells[result.id] for result in sorted(results, key=CellResult.rank)[::-1])
    for cell in {c.start: c for c in cells if isinstance(c, ProgramCell)}.values():
        for side in run.header.sides:
            samples = run.of(cell.id, side.label)
            use = ProgramUse(program=cell.start, version=side.label, medians=_medians(samples))
            use.hosts = sorted(samples.ran_on)
            if (usage := samples.usage) and usage.operations:
                use.usage, use.wait, use.text = usage, _wait_of(usage), _account(usage)
                use.like, use.warnings = _likeness(usage, cell.size), list(_warnings(usage))
            if use.medians:
                yield use
