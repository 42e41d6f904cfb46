"""What a trial shows beyond its metrics: the material for explanations and warnings."""

from collections.abc import Callable, Iterable, Iterator

from fabdiff.analysis import lost_wakeups, pcie_measured
from fabdiff.analysis.counts import TrialCounts
from fabdiff.analysis.metrics import exact
from fabdiff.model.trial import ROLES, TROUBLE, Fact, Kind, RankRecord

_NOTICEABLE_SHARE = 0.1
_TICK_NS = 10**7  # one tick of steal time can be rounding
_WAKING_NS = 10**5  # time in the run queue includes waking up, even on an idle core
_STEAL, _OTHER_LOAD = "steal time", "other load on a peer's core"
LOAD = {_STEAL, _OTHER_LOAD}  # the disturbances that no version is to blame for
_QUEUE_COUNTS = ("wakeups", "empty_wakeups", "trywait_refusals", "lost_wakeups")
_VERBS_COUNTS = (
    "doorbells",
    "requests",
    "sges",
    "signalled",
    "cqes",
    "arms",
    "events",
    "registrations",
)


def _syscalls(trial: TrialCounts) -> Iterator[tuple[str, float]]:
    for name, count in trial.delivered.counts("syscalls").items():
        yield f"syscall:{name}", trial.per_unit(count)


def _verbs(trial: TrialCounts) -> Iterator[tuple[str, float]]:
    counts = trial.delivered.counts("verbs")
    for name in _VERBS_COUNTS:
        yield f"verbs:{name}", trial.per_unit(counts[name])


def _queues(trial: TrialCounts) -> Iterator[tuple[str, float]]:
    yield "stall:longest_ms", trial.longest_stall_ms
    for name in _QUEUE_COUNTS:
        yield f"queue:{name}", trial.per_unit(trial.delivered.queue(name))


def _spinning(trial: TrialCounts) -> Iterator[tuple[str, float]]:
    yield "spin:empty_wakeups_per_s", trial.per_second(trial.queue("empty_wakeups"))
    yield "spin:msgs_per_s", trial.per_second(trial.messages)


def _nic(trial: TrialCounts) -> Iterator[tuple[str, float]]:
    for name, count in trial.device_counts().items():
        if TROUBLE.search(name):
            yield f"nic:{name.removeprefix('hw:').removeprefix('port:')}", count


def _bus(trial: TrialCounts) -> Iterator[tuple[str, float]]:
    for (rank, direction), rate in pcie_measured.rates(trial).items():
        yield f"bus:{rank}:{direction}", rate


# A source yields figures named "source:name".
Source = Callable[[TrialCounts], Iterable[tuple[str, float]]]
SOURCES: dict[Kind, tuple[Source, ...]] = {
    "timing": (_queues, _nic, _bus, lost_wakeups.evidence),
    "long": (),
    "counting": (_syscalls, _verbs),
    "exact": (exact.syscalls, exact.unevenness),
}
# A program's messages and waits are seen only in counting trials.
PROGRAM_SOURCES: dict[Kind, tuple[Source, ...]] = {
    "timing": (_nic, _bus),
    "long": (),
    "counting": (_syscalls, _verbs, _queues, _spinning),
}


def facts(trial: TrialCounts) -> dict[str, Fact]:
    """Return the settings in force, which do not change from trial to trial."""
    client = trial.client
    found: dict[str, Fact] = {f"info:{name}": value for name, value in client.info.items()}
    found |= {f"domain:{role}": trial.by_name[role].info.get("domain") for role in ROLES}
    if syscalls := client.meters.get("syscalls"):
        found |= {"syscalls:method": syscalls.method, "syscalls:blind_spots": syscalls.blind_spots}
    if trial.tallies:
        found["syscalls:method"] = "callgrind"
    sender, receiver = (record.meters.get("verbs") for record in (trial.client, trial.server))
    if sender and receiver and sender.qp and receiver.qp:
        # The NAK carries the receiver's timer.
        qp = sender.qp | {"min_rnr_timer": receiver.qp["min_rnr_timer"]}
        found |= {f"qp:{name}": value for name, value in qp.items()}
    events = [event for meter in client.meters.values() for event in meter.events.values()]
    if any(event.domain == "user" for event in events):
        found["events:domain"] = "user"
    if any(event.threads == "main" for event in events):
        found["events:threads"] = "main"
    return found


def _counts(record: RankRecord, meter: str) -> dict[str, int | None]:
    found = record.meters.get(meter)
    return (found and found.counts) or {}


def _disturbances_of(record: RankRecord) -> Iterator[str]:
    threads, noticeable_ns = (
        _counts(record, "threads"),
        _NOTICEABLE_SHARE * max(0, record.window_ns),
    )
    waking_ns = _WAKING_NS * (_counts(record, "cpu").get("voluntary_switches") or 0)
    if (_counts(record, "host").get("steal_ns") or 0) > max(noticeable_ns, _TICK_NS):
        yield _STEAL
    if (threads.get("first_cpu") or 0) != (threads.get("last_cpu") or 0):
        yield "a migration"
    if (threads.get("busy_threads") or 0) > (threads.get("cores") or 0):
        yield "more busy threads than cores"
    elif (threads.get("queued_ns") or 0) - waking_ns > noticeable_ns:
        yield _OTHER_LOAD


def stolen_share(trial: TrialCounts) -> float:
    """Return the largest share of any host's CPU time that its hypervisor gave to others."""
    hosts = [_counts(record, "host") for record in trial.records]
    return max((h.get("steal_ns") or 0) / (sum(filter(None, h.values())) or 1) for h in hosts)


def disturbances(trial: TrialCounts) -> set[str]:
    """Name what disturbed this trial. A disturbed trial gets a note, and is never dropped."""
    found, are_many = set(), len(trial.records) > 2
    for record, shares_a_core in zip(trial.records, trial.on_a_shared_core, strict=True):
        # Ranks that outnumber the cores queue for each other, which is not outside load.
        found |= set(_disturbances_of(record)) - {_OTHER_LOAD if are_many and shares_a_core else ""}
        if shares_a_core:
            found.add("several ranks on one core" if are_many else "both peers on one core")
    return found
