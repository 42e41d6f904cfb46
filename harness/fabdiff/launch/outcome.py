"""From two ended processes to a trial's status and its true cause."""

import re
import signal
from dataclasses import dataclass

import msgspec

from fabdiff.errors import last_lines
from fabdiff.launch.node import Process
from fabdiff.store.records import Peer, Status

_EXIT_UNSUPPORTED = 4
# A crash or a corrupted payload is the library's own, and no resumed run may forget it.
_TRANSIENT = re.compile(
    r"SIG(KILL|TERM|HUP|INT)|hung|the peer |connection|cannot reach|operation failed"
)
_DECODER = msgspec.json.Decoder(Peer)


@dataclass(frozen=True, order=True)
class Trouble:
    rank: int  # the lowest is the cause, and the other peer's is its consequence
    status: Status
    reason: str
    output: str
    transient: bool = False


def read_record(process: Process) -> Peer | None:
    """The last record, since a watchdog may print one after the first. Libraries print too."""
    for line in reversed(process.output.splitlines()):
        start = max(line.find(b'{"role":'), line.find(b'{"status":'))
        try:
            return _DECODER.decode(line[max(start, 0) :])
        except ValueError:
            continue
    return None


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def _diagnose(process: Process, peer: Peer | None, library: str) -> tuple[int, str] | None:
    code = process.returncode
    if peer and peer.library and peer.library.libfabric != library:
        return 0, f"loaded {peer.library.libfabric} instead of {library}"
    if process.killed:
        return 6, "hung, and was killed"
    if code is not None and code < 0:
        return 2, f"was ended by {_signal_name(-code)}"
    if peer is None:
        return 3, f"exited with status {code} and no record"
    if peer.reason:
        return (5 if peer.reason.startswith("the peer ") else 4), f"failed: {peer.reason}"
    return (3, f"exited with status {code}") if code else None


def find_trouble(role: str, process: Process, peer: Peer | None, library: str) -> Trouble | None:
    found = _diagnose(process, peer, library)
    if found is None:
        return None
    rank, what = found
    if rank and peer and peer.reason and process.returncode == _EXIT_UNSUPPORTED:
        return Trouble(1, "unsupported", peer.reason, "")
    lines = process.errors.decode(errors="replace").splitlines()
    own = [
        line
        for line in lines
        if not line.startswith(("held", "measuring", "listening on", "fabdiff-bench:"))
    ]
    return Trouble(
        rank,
        "failed",
        f"the {role} {what}",
        last_lines("\n".join(own)),
        bool(_TRANSIENT.search(what)),
    )
