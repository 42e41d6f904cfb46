"""Finding a trial's status and true cause of failure from its ended ranks."""

import dataclasses
import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fabdiff.base.text import last_lines
from fabdiff.model.trial import ROLES, SERVER, RankRecord, Status, rank_number, role_of
from fabdiff.nodes.agent import Process

_EXIT_UNSUPPORTED = 4
_SIGNALS_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_PAYLOAD_FAILURES = (
    "corrupt_payload",
    "truncated_payload",
    "duplicate_payload",
    "wrong_completion",
    "lost_payload",
)
# Each kind of failure comes before those that it leads to in other ranks.
_CAUSES_FIRST = (
    "wrong_library",
    "unsupported",
    *_PAYLOAD_FAILURES,
    "memory_error",
    "crash",
    "killed",
    "no_record",
    "hang",
    "error",
    "leak",
    "connection",
    "peer_left",
    "unresponsive",
)
# The network or a person may have caused these. The rest are the library's own, and no retry or
# resumed run may forget them.
_TRANSIENT = ("killed", "hang", "connection", "peer_left", "unresponsive")
# glibc prints one of these before it aborts.
_BROKEN_HEAP = re.compile(
    r"\b(free|malloc|realloc|munmap_chunk|mremap_chunk|malloc_consolidate|tcache_\w+)\(\): "
    r"(invalid|double free|corrupt|unaligned|mismatching|unsorted|memory corr|too many|\w+bin )"
    r"|double free or corruption|corrupted (size vs\. prev_size|double-linked list)"
    r"|malloc\.c:\d+.* Assertion|malloc assertion failure"
)


@dataclass(frozen=True)
class Ended:
    """One rank, after its trial has ended."""

    rank: str  # its name
    process: Process
    record: RankRecord | None
    library: str  # the file that it should have mapped
    plugins: frozenset[str] = frozenset()  # those that it may have mapped


@dataclass(frozen=True)
class Failure:
    failure: str
    reason: str
    output: str = ""
    rank: str | None = None  # the name of the one that failed

    @property
    def status(self) -> Status:
        return "unsupported" if self.failure == "unsupported" else "failed"

    @property
    def transient(self) -> bool:
        return self.failure in _TRANSIENT


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def ending_by(number: int) -> tuple[str, str]:
    """Give the kind of failure that a signal is, and the words for it."""
    kind = "killed" if number in _SIGNALS_FROM_OUTSIDE else "crash"
    return kind, f"was ended by {_signal_name(number)}"


def tells_of_broken_heap(output: str) -> bool:
    return bool(_BROKEN_HEAP.search(output))


def _diagnose(one: Ended) -> tuple[str, str] | None:
    """Give the kind of this rank's failure, and what happened to it."""
    code, record = one.process.returncode, one.record
    if record and record.library and record.library.libfabric != one.library:
        return "wrong_library", f"loaded {record.library.libfabric} instead of {one.library}"
    if record and record.library and (foreign := set(record.library.plugins) - one.plugins):
        return "wrong_library", f"loaded the plug-in {min(foreign)}, which is not this version's"
    if record and record.failure in _PAYLOAD_FAILURES:
        return record.failure, f"failed: {record.reason}"
    if one.process.killed:
        return "unresponsive", "hung, and was killed"
    if code == -signal.SIGABRT and tells_of_broken_heap(last_lines(one.process.errors)):
        return "memory_error", "was ended by SIGABRT, since malloc found its heap broken"
    if code is not None and code < 0:
        return ending_by(-code)
    if record is None:
        return "no_record", f"exited with status {code} and no record"
    if record.reason:
        kind = record.failure if record.failure in _CAUSES_FIRST else "error"
        return kind, f"failed: {record.reason}"
    return ("crash", f"exited with status {code}") if code else None


def _subject(one: Ended, ranks: int) -> str:
    if ranks == 2:
        return f"the {one.rank}"
    role = "the server" if one.rank == SERVER else "a client"
    return f"rank {rank_number(one.rank)} ({role} on {one.process.node.name})"


def _own_failure(one: Ended, ranks: int) -> Failure | None:
    if not (found := _diagnose(one)):
        return None
    failure, what = found
    reason = one.record and one.record.reason
    if failure != "wrong_library" and reason and one.process.returncode == _EXIT_UNSUPPORTED:
        return Failure("unsupported", reason)
    return Failure(
        failure, f"{_subject(one, ranks)} {what}", last_lines(one.process.errors), one.rank
    )


def _losses(ranks: Sequence[Ended]) -> Iterator[Failure]:
    """Find lost payloads by comparing the ranks' counts, since each rank sees only a hang."""
    stalls = {one.rank: one.record.stall for one in ranks if one.record and one.record.stall}
    if len(stalls) < len(ranks):
        return
    for role in ROLES:
        senders = [one for one in ranks if role_of(one.rank) == role]
        sent = sum(stalls[one.rank].sent for one in senders)
        got = sum(stall.received for rank, stall in stalls.items() if role_of(rank) != role)
        if sent > got:
            yield Failure(
                "lost_payload",
                f"payloads were lost: the {role}{'s' * (len(senders) > 1)} sent {sent}, and only "
                f"{got} arrived",
                last_lines(senders[0].process.errors),
            )


def find_cause(ranks: Sequence[Ended]) -> Failure | None:
    failures = [*filter(None, (_own_failure(one, len(ranks)) for one in ranks)), *_losses(ranks)]
    cause = min(failures, key=lambda one: _CAUSES_FIRST.index(one.failure), default=None)
    killed = next((one for one in failures if one.failure == "killed"), cause)
    if cause and killed and killed is not cause and cause.status == "failed":
        # A library that crashes when its peer is killed is still at fault, but both are told.
        return dataclasses.replace(cause, reason=f"{cause.reason}, and {killed.reason}")
    return cause


def whole_errors(ranks: Sequence[Ended]) -> dict[str, bytes]:
    """Give the end of each rank's stderr as a file, since a trial quotes only a few lines."""
    return {
        f"{one.rank.replace(' ', '-')}.stderr": bytes(one.process.errors)
        for one in ranks
        if one.process.errors.strip()
    }
