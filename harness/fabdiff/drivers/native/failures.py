"""From two ended processes to a trial's status and its true cause."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from fabdiff.base.errors import last_lines
from fabdiff.model.trial import Peer, Status
from fabdiff.nodes.agent import Process

_EXIT_UNSUPPORTED = 4
_DECODER = msgspec.json.Decoder(Peer)
_SIGNALS_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_PAYLOAD_FAILURES = ("corrupt_payload", "truncated_payload", "duplicate_payload", "lost_payload")
# Every kind of failure, with causes before what they lead to in the other peer.
_CAUSES_FIRST = (
    "wrong_library",
    "unsupported",
    *_PAYLOAD_FAILURES,
    "crash",
    "killed",
    "no_record",
    "hang",
    "error",
    "connection",
    "peer_left",
    "unresponsive",
)
# The network or a person may have caused these. The rest are the library's own, and no retry or
# resumed run may forget them.
_TRANSIENT = ("killed", "hang", "connection", "peer_left", "unresponsive")


@dataclass(frozen=True)
class Ended:
    """One peer, after its trial."""

    role: str
    process: Process
    record: Peer | None
    library: str  # the file that it should have mapped


@dataclass(frozen=True)
class Trouble:
    failure: str
    reason: str
    output: str = ""

    @property
    def status(self) -> Status:
        return "unsupported" if self.failure == "unsupported" else "failed"

    @property
    def transient(self) -> bool:
        return self.failure in _TRANSIENT


def read_record(process: Process) -> Peer | None:
    """The last record, since a watchdog may print one after the first. Libraries print too."""
    for line in reversed(process.output.decode(errors="replace").split("\n")):
        try:
            return _DECODER.decode(line[max(line.find('{"role":'), 0) :])
        except ValueError:
            continue
    return None


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def _diagnose(peer: Ended) -> tuple[str, str] | None:
    """The kind of this peer's failure, and what happened to it."""
    code, record = peer.process.returncode, peer.record
    if record and record.library and record.library.libfabric != peer.library:
        return "wrong_library", f"loaded {record.library.libfabric} instead of {peer.library}"
    if record and record.failure in _PAYLOAD_FAILURES:
        return record.failure, f"failed: {record.reason}"
    if peer.process.killed:
        return "unresponsive", "hung, and was killed"
    if code is not None and code < 0:
        kind = "killed" if -code in _SIGNALS_FROM_OUTSIDE else "crash"
        return kind, f"was ended by {_signal_name(-code)}"
    if record is None:
        return "no_record", f"exited with status {code} and no record"
    if record.reason:
        kind = record.failure if record.failure in _CAUSES_FIRST else "error"
        return kind, f"failed: {record.reason}"
    return ("crash", f"exited with status {code}") if code else None


def _last_output(process: Process) -> str:
    ours = ("held", "measuring", "listening on", "fabdiff-bench:")
    lines = process.errors.decode(errors="replace").splitlines()
    return last_lines("\n".join(line for line in lines if not line.startswith(ours)))


def _own_trouble(peer: Ended) -> Trouble | None:
    if not (found := _diagnose(peer)):
        return None
    failure, what = found
    reason = peer.record and peer.record.reason
    if failure != "wrong_library" and reason and peer.process.returncode == _EXIT_UNSUPPORTED:
        return Trouble("unsupported", reason)
    return Trouble(failure, f"the {peer.role} {what}", _last_output(peer.process))


def _losses(client: Ended, server: Ended) -> Iterator[Trouble]:
    """Where both peers waited in vain, neither can tell a loss from a hang, but their counts do."""
    for sender, receiver in ((client, server), (server, client)):
        sent, got = (peer.record.stall if peer.record else None for peer in (sender, receiver))
        if sent and got and sent.sent > got.received:
            yield Trouble(
                "lost_payload",
                f"payloads were lost: the {sender.role} sent {sent.sent}, and only "
                f"{got.received} arrived",
                _last_output(sender.process),
            )


def find_cause(client: Ended, server: Ended) -> Trouble | None:
    troubles = [*filter(None, map(_own_trouble, (client, server))), *_losses(client, server)]
    return min(troubles, key=lambda one: _CAUSES_FIRST.index(one.failure), default=None)
