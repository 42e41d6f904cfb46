"""What a survey stores beyond an ordinary comparison."""

import msgspec

from fabdiff.model.privacy import Name, Public

# A survey asks of every cell only whether it is this much worse, unless it looks changed.
LARGE_LOSS = 0.25
# Time that is left goes to ruling out this smaller loss.
SMALL_LOSS = 0.10
USES = ("all", "mpi", "rpc", "daq")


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


class SurveyMethod(msgspec.Struct, frozen=True, kw_only=True):
    use: Public
    offers: dict[Name, list[Offer]]  # by the label of each side
