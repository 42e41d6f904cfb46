"""What a trial leaves behind. The ranks' records are as the benchmark prints them."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import msgspec

from fabdiff.model.patch import MemoryCheck
from fabdiff.model.privacy import FilePath, HostName, Message, Name, Printed, Public, Variables
from fabdiff.model.profile import Profile, Tallies
from fabdiff.model.scenario import Attempt, Listing

Status = Literal["ok", "unsupported", "failed", "lost"]
Kind = Literal[
    "timing",
    "long",
    "counting",
    "exact",
    "sampled",
    "logged",
    "search",
    "reach",
    "mapped",
    MemoryCheck,
]
Fact = str | int | float | None

# A timed run is judged by these. An exact run is judged by "exact" alone.
TIMED_KINDS: tuple[Kind, ...] = ("timing", "long", "counting")
KINDS: tuple[Kind, ...] = ("timing", "counting")  # those whose window is the usual one
PROFILED_KINDS: tuple[Kind, ...] = ("exact", "sampled")
MEMORY_CHECKS: tuple[MemoryCheck, ...] = ("soak", "memcheck")
# A long trial runs past the first of these two marks, so that this last share of it lies beyond.
LONG_SECONDS, LONG_MESSAGES, LATE_SHARE = 1.0, 100_000, 0.2
HANGS = ("hang", "unresponsive")  # the kinds of failure that a longer timeout could have avoided
LEAK = "leak"
MEMORY_ERROR = "memory_error"  # malloc found its heap broken, or memcheck an error
CRASHES = ("crash", MEMORY_ERROR)
# These kinds of failure are the set-up's, so libfabric has no part in them.
OF_THE_SET_UP = ("wrong_library", "unused_library", "one_node", "lost_node")
WRONG_DATA = "corrupt_payload"  # a kind of failure
CLIENT, SERVER = ROLES = ("client", "server")
# This matches the labels of the NIC's counters that mean trouble, rather than traffic.
# Soft-RoCE's ack_deferred only counts how it scheduled its own work.
TROUBLE = re.compile(
    r"(?<!def)err|out_of_|retrans|dupl|cnp|ecn|discard|_wait|timeout|exceeded|integrity|^aer|^neigh"
)


def rank_names(count: int) -> list[str]:
    """Name a trial's ranks. The server is rank 0, the client rank 1, and the rest are clients."""
    return [*ROLES, *(f"rank {number}" for number in range(2, count))]


def rank_number(name: str) -> int:
    return {SERVER: 0, CLIENT: 1}[name] if name in ROLES else int(name.split()[1])


def role_of(name: str) -> str:
    return SERVER if name == SERVER else CLIENT


class Record(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    pass


class Library(Record):
    release: Public
    libfabric: FilePath | None = None
    libibverbs: FilePath | None = None
    plugins: list[FilePath] = []  # the providers that it mapped as libraries of their own


class Latency(Record):
    count: int
    p50_ns: int
    p99_ns: int
    max_ns: int
    buckets: list[tuple[int, int]]  # lower edge in ns, count
    p50_ps: int | None = None  # finer than p50_ns; format 1 lacks it


class Event(Record):
    # A count, and the nanoseconds that its counter was enabled and really running.
    window: tuple[int, int, int] | None
    idle: tuple[int, int, int] | None = None
    method: Public | None = None
    domain: Public | None = None  # "user" if the kernel's part could not be counted
    threads: Public | None = None  # "main" if the others could not be followed
    reason: Message | None = None


class Meter(Record):
    counts: dict[Public, int | None] | None = None
    events: dict[Public, Event] = {}
    qp: dict[Public, int] = {}
    reason: Message | None = None
    method: Public | None = None
    blind_spots: Public | None = None
    shared: list[Public] = []  # counters that moved during turns, for no one knows which version


class Stall(Record):
    """A failed rank that had long waited for payloads gives its counts over the whole trial."""

    sent: int
    received: int


class Turns(Record):
    """A rank that took turns gives these beside its totals."""

    count: int
    too_short: int  # the turns that were too short to be true to the workload
    displaced_ns: int  # the time in its turns for which other programs had its core
    waited_ns: int  # between its turns
    helpers_waiting_ns: int  # the CPU time of its other threads meanwhile
    # The benchmark gives each turn's messages, ns, CPU ns and median latency in ps. The driver
    # sets them beside the other versions' turns, and keeps only the three fields that follow.
    each: list[tuple[int, int, int, int]] = []
    # The first two would be the totals if every turn had been a typical one.
    typical_window_ns: int = 0
    typical_cpu_ns: int = 0
    typical_p50_ps: int = 0


class Late(Record):
    """What a long trial's totals would be, if all of it had run as its last part did."""

    window_ns: int
    cpu_ns: int = 0  # this and the next are known only in turns
    p50_ps: int = 0


class Lockstep(Record):
    messages: tuple[int, int]  # those that ended their journey at this rank, in each window
    empty_polls: int
    grown_bytes: tuple[int, int] | None = None  # of heap and mappings, in each window


class RankRecord(Record):
    """Only a rank whose status is "ok" has the fields from `messages` on."""

    status: Status
    failure: Public | None = None  # its kind, as in bench/support/outcome.c
    reason: Message | None = None
    earlier_trials: int = 0  # those that its process had run before, in a sweep
    stall: Stall | None = None
    library: Library | None = None
    env: Variables | None = None
    info: dict[Public, Annotated[Fact, "text"]] = {}
    messages: int = -1  # payloads that ended their journey at this rank
    bytes: int = -1
    sent: int = -1
    ctrl_length: int = 0  # of the message that ends a phase
    connect_ns: int | None = None
    startup_ns: dict[Public, int] = {}  # by part, from fi_getinfo to the first message
    window_ns: int = -1
    longest_stall_ns: int = -1
    series: list[tuple[int, int]] = []  # microseconds, payloads so far
    latency: Latency | None = None
    clients_latency: Latency | None = None  # a server of several clients merges theirs
    figures: dict[Public, int] = {}  # the workload's own counters
    queues: dict[Public, int] = {}
    turns: Turns | None = None
    late: Late | None = None
    lockstep: Lockstep | None = None
    meters: dict[Public, Meter] = {}


class Alongside(Record):
    status: int | None = None
    value: float | None = None
    reason: Message | None = None


class Row(Record):
    """The figures that a user's program printed for one test and size."""

    figures: dict[Public, Annotated[float, msgspec.Meta(ge=0)]]
    test: Annotated[str, "test"] | None = None
    size: int | None = None
    # Half of each figure's last printed digit, where that is large enough to matter.
    rounding: dict[Public, Annotated[float, msgspec.Meta(ge=0)]] = {}
    is_wrong: bool = False  # the program said that its data was wrong


class Usage(Record):
    """What all processes of a user's program asked of libfabric. The busiest gives the hints."""

    provider: Public
    endpoint: Public
    api: Public | None
    caps: Public
    mode: Public
    thread_safe: bool
    processes: int
    operations: dict[Public, Annotated[int, msgspec.Meta(gt=0)]]
    sizes: list[tuple[int, int]]  # for each power of two, one size that occurred, and its messages
    counts: dict[Public, int]  # as bench/witness/record.h names them
    traffic_ns: int

    @property
    def messages(self) -> int:
        return sum(self.operations.values())


class Frame(msgspec.Struct, frozen=True, gc=False):
    """One call on a stack. An inlined call has its caller's object and offset."""

    function: Public | None
    object: Annotated[str, "object"]  # the file's name, with no directory
    offset: int | None  # memcheck gives none
    file: Name | None = None  # with no directory
    line: int | None = None

    @property
    def is_in_libc(self) -> bool:
        """memcheck's stand-ins for libc's functions count too."""
        return bool(re.match(r"lib(c|pthread)[.-]|vgpreload", self.object))


class MemoryFault(Record):
    """An error or a leak, as memcheck reports it. The innermost frame is first."""

    kind: Public  # such as InvalidRead
    rank: Public
    text: Public
    frames: list[Frame]
    blocks: int = 0  # those that leaked
    block: Public | None = None  # what is known of the address
    block_frames: list[Frame] = []  # where its block was freed, or else allocated


def crashed_in(stacks: Mapping[str, Sequence[Frame]]) -> str:
    """Name the first stack's innermost function outside libc, or give "" if none is named."""
    frames = next(iter(stacks.values()), ())
    return next((frame.function for frame in frames if frame.function and not frame.is_in_libc), "")


class Trial(Record):
    cell: Public
    side: Name
    kind: Kind
    round: int  # trials of one cell, kind and round are a pair
    status: Status  # "lost": its node went away, and a resumed run repeats it
    started: float  # Unix time
    seconds: float  # its share of the run's time, loading included
    reason: Message | None = None
    failure: Public | None = None  # the kind, if it failed
    hosts: int = 0  # which of the header's sets of hosts it ran on
    benchmark: int = 0  # which of the header's benchmarks measured it
    earlier_trials: int = 0  # of its start; a trial with none had a start of its own
    transient: bool = False  # it failed in a way that the network or a person may have caused
    no_turns: Message | None = None  # why its round was repeated with separate starts
    output: Printed | None = None  # the last output of a rank that failed
    # After a crash or a hang, by rank, with the one that caused it first. A hung rank's further
    # threads follow all ranks, as "client, thread 2". The innermost frame is first.
    backtraces: dict[Public, list[Frame]] = {}
    log: Printed | None = None  # libfabric's warnings, if this is a logged trial
    attempt: Attempt | None = None  # the program that it ran, in place of its cell's own
    listing: Listing | None = None  # of a scenario; one that was sound keeps only its parts
    client: RankRecord | None = None
    server: RankRecord | None = None
    more_ranks: list[RankRecord | None] = []  # from rank 2 on
    alongside: Alongside | None = None
    # By rank's name, in a hunt with --profile.
    stacks: dict[Public, dict[Public, int]] | None = None
    tallies: Tallies | None = None
    profile: Profile | None = None
    memory_faults: list[MemoryFault] = []
    mapped: dict[Public, int] = {}  # the largest rank's bytes at its peak, by what mapped them
    rows: list[Row] = []  # of a program; the trial then belongs to the cell of each
    usage: Usage | None = None
    ran_on: list[HostName] = []  # the nodes on which a program opened an endpoint
    # Those kept beside it, as paths below the run's directory.
    files: Annotated[list[str], "left out"] = []

    def records(self) -> list[RankRecord | None]:
        """List the records in the order of rank_names(). A rank that left none has None."""
        return [self.client, self.server, *self.more_ranks]

    def clients_latency(self) -> Latency | None:
        if self.more_ranks:
            return self.server.clients_latency if self.server else None
        return self.client.latency if self.client else None


class _BriefRecord(RankRecord):
    series: msgspec.Raw = msgspec.Raw(b"[]")  # type: ignore[assignment]
    library: msgspec.Raw = msgspec.Raw(b"null")  # type: ignore[assignment]
    env: msgspec.Raw = msgspec.Raw(b"null")  # type: ignore[assignment]


class BriefTrial(Trial):
    """A trial that leaves unparsed what is slow to parse, and what verdicts do not need."""

    client: _BriefRecord | None = None
    server: _BriefRecord | None = None
    more_ranks: list[_BriefRecord | None] = []  # type: ignore[assignment]
