"""What a program's processes recorded of themselves. bench/witness/record.h describes the files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fabdiff.model.trial import Fact, Meter, RankRecord, Usage

_OPERATIONS = ("send", "tagged", "read", "write", "atomic")
_WAITING = ("sreads", "epoll_sleeps", "poll_sleeps", "unarmed_sleeps", "wakeups", "empty_wakeups")
_QUEUES = ("cq_reads", "cq_empty_reads", "wakeups", "empty_wakeups", "trywait_refusals")
_INFO = ("inject_size", "tx_size", "rx_size", "iov_limit")
_BLIND_SPOTS = (
    "calls that libc makes itself (futex under a lock, mmap), inline syscall instructions, "
    "and unlisted wrappers"
)
_CUT_SHORT = "a process of the program was killed before it could give its counts"


class Report:
    """The "name value" lines of a witness or an escort."""

    def __init__(self, content: bytes) -> None:
        lines = content.decode(errors="replace").split("\n")
        self._fields = {name: value for name, _, value in (line.partition(" ") for line in lines)}

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def text(self, name: str) -> str:
        return self._fields.get(name, "")

    def __getitem__(self, name: str) -> int:
        """A count that is absent or garbled is 0."""
        digits = (text := self.text(name)).removeprefix("-")
        return int(text) if digits.isascii() and digits.isdigit() and len(digits) < 19 else 0

    def group(self, prefix: str) -> dict[str, int]:
        names = (name for name in self._fields if name.startswith(prefix))
        return {name.removeprefix(prefix): self[name] for name in names}

    @property
    def has_ended(self) -> bool:
        return "user_ns" in self


@dataclass(frozen=True)
class Bystander:
    """A process that never called libfabric."""

    is_a_rank: bool
    files: Sequence[str]  # its program and libraries, but for libfabric
    has_libfabric: bool


def bystanders_in(content: bytes) -> list[Bystander]:
    found = []
    for line in filter(None, content.decode(errors="replace").split("\n")):
        world_size, *files = line.split("\t")
        others = [path for path in files if "/libfabric.so" not in path]
        found.append(Bystander(bool(world_size), others, has_libfabric=others != files))
    return found


def _sums(witnesses: Iterable[Report], prefix: str) -> dict[str, int]:
    totals = Counter[str]()
    for one in witnesses:
        totals.update(one.group(prefix))
    return dict(totals)


def _of_time_and_memory(escort: Report | None, own: Sequence[Report]) -> dict[str, Meter]:
    """An escort has all of its descendants. Ranks that a daemon started have only their word."""
    parts = [*([escort] if escort else []), *(one for one in own if not one["is_escorted"])]
    if not all(part.has_ended for part in parts):
        return dict.fromkeys(("cpu", "memory"), Meter(reason=_CUT_SHORT))
    user, system = (sum(part[name] for part in parts) for name in ("user_ns", "system_ns"))
    peak = max((part["resident_bytes"] for part in parts), default=0)
    return {
        "cpu": Meter(counts={"total_ns": user + system, "user_ns": user, "system_ns": system}),
        "memory": Meter(counts={"resident_bytes": peak}),
    }


def _of_the_tap(own: Sequence[Report], everyone: Sequence[Report]) -> dict[str, Meter]:
    if not all(one.has_ended for one in everyone):
        return dict.fromkeys(("syscalls", "verbs"), Meter(reason=_CUT_SHORT))
    calls = {name: count for name, count in _sums(own, "syscall:").items() if count}
    meters = {"syscalls": Meter(counts={**calls}, method="libc", blind_spots=_BLIND_SPOTS)}
    verbs = _sums(everyone, "verbs:")
    if not verbs.get("requests"):
        return meters | {"verbs": Meter(reason="this provider posts nothing through ibv_post_send")}
    qp = next(filter(None, (one.group("qp:") for one in (*own, *everyone))), {})
    return meters | {
        "verbs": Meter(counts={**dict.fromkeys(verbs, 0), **_sums(own, "verbs:")}, qp=qp)
    }


def _busiest(witnesses: Sequence[Report]) -> Report:
    return max(witnesses, key=lambda one: one["messages"])


def record_of(
    role: str, escort: Report | None, everyone: Sequence[Report], wall_ns: int, *, counting: bool
) -> RankRecord:
    """Add up the processes of one command. With no server, its record is the sum of none."""
    own, lead = [one for one in everyone if one.text("role") == role], _busiest(everyone)
    info: dict[str, Fact] = {"provider": lead.text("provider"), **{n: lead[n] for n in _INFO}}
    record = RankRecord(
        status="ok", info=info, window_ns=wall_ns, meters=_of_time_and_memory(escort, own)
    )
    if counting and not any(one["lost_hooks"] for one in everyone):
        record.messages = record.sent = sum(one["messages"] for one in own)
        record.bytes = sum(one["bytes"] for one in own)
        record.longest_stall_ns = max((one["longest_stall_ns"] for one in own), default=0)
        record.queues = {name: sum(one[name] for one in own) for name in _QUEUES}
        record.meters |= _of_the_tap(own, everyone)
    return record


def usage_of(witnesses: Sequence[Report]) -> Usage:
    lead = _busiest(witnesses)

    def totals(names: Iterable[str]) -> dict[str, int]:
        return {name: count for name in names if (count := sum(one[name] for one in witnesses))}

    return Usage(
        provider=lead.text("provider"),
        endpoint=lead.text("endpoint"),
        api=f"{lead['api'] >> 16}.{lead['api'] & 0xFFFF}" if lead["api"] else None,
        caps=lead.text("caps"),
        mode=lead.text("mode"),
        thread_safe=lead.text("threading") == "safe",
        processes=sum(bool(one.text("endpoint")) for one in witnesses),
        operations=totals(_OPERATIONS),
        sizes=[(int(k), n) for k, n in _sums(witnesses, "size:").items() if k.isdecimal()],
        counts=totals(("injects", "replies", "cq_reads", *_WAITING)),
        traffic_ns=max(one["traffic_ns"] for one in witnesses),
    )
