"""What a survey stores beyond an ordinary comparison."""

import msgspec

from fabdiff.model.privacy import Name, Public

# A survey asks of every cell only whether it is this much worse, unless it looks changed.
LARGE_LOSS = 0.25
# Time that is left goes to ruling out this smaller loss.
SMALL_LOSS = 0.10
USES = ("all", "mpi", "rpc", "daq")
NO_HINTS, OWN_HINTS = "none", "own"


class Offer(msgspec.Struct, frozen=True):
    """What one version's provider gives on one type of endpoint."""

    provider: Public
    endpoint: Public
    inject_size: int = 0
    iov_limit: int = 1
    sleeping_waits: tuple[Public, ...] = ()  # the most usual first
    sends: Public = "any"  # or "tagged", if it has no untagged messages
    answered_by: Public | None = None  # the layered provider that libfabric gives in its place
    largest_message: int | None = None
    deepest_queues: int | None = None  # of the two directions, the one that holds less


class FirstAnswer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The first fi_info that some hints get, by the names of its fields; or else an error."""

    error: Public | None = None
    names: dict[Public, Public] = {}  # the provider, the type of endpoint and the protocol
    flags: dict[Public, list[Public]] = {}
    limits: dict[Public, int] = {}


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """Some hints for fi_getinfo, and what each side was given for them."""

    hints: Public  # NO_HINTS, OWN_HINTS or a use
    provider: Public | None = None
    endpoint: Public | None = None
    answers: dict[Name, FirstAnswer] = {}


class SurveyMethod(msgspec.Struct, frozen=True, kw_only=True):
    use: Public
    offers: dict[Name, list[Offer]]  # by the label of each side
    questions: list[Question] = []
    # On these providers all ranks have one version anyway, so old and new need not talk.
    of_one_version: list[Public] = []
