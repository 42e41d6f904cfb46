"""The benchmark's JSON lines. docs/internals/architecture.md describes the protocol."""

from contextlib import suppress
from typing import Annotated, Literal, TypeVar

import msgspec

from fabdiff.model.scenario import Listing
from fabdiff.model.survey import Offer
from fabdiff.model.trial import Library, RankRecord
from fabdiff.nodes.agent import Process

PROTOCOL_OPTION = "--protocol=2"

T = TypeVar("T")


class Loaded(msgspec.Struct):
    pass


class Idle(msgspec.Struct):
    pass


class Listening(msgspec.Struct):
    port: int


class Ready(msgspec.Struct):
    slot: Annotated[str, msgspec.Meta(pattern=r"^\w{1,7}\Z")]


class Measuring(msgspec.Struct):
    pass


class Description(msgspec.Struct):
    library: Library
    parameters: dict[str, str | None] | None
    parameter_types: dict[str, str] = {}


class GetinfoAnswer(msgspec.Struct):
    providers: list[str]
    error: str | None
    lost_caps: str | None
    cure: str | None
    provider_is_missing: int
    ignored: list[str]
    fields: list[str]


class Offers(msgspec.Struct):
    offers: list[Offer]


class PapiAnswer(msgspec.Struct):
    papi_problem: str | None


class _Envelope(msgspec.Struct):
    protocol: Literal[2]
    type: str


_BODIES: dict[str, type] = {
    "loaded": Loaded,
    "idle": Idle,
    "listening": Listening,
    "ready": Ready,
    "measuring": Measuring,
    "record": RankRecord,
    "error": RankRecord,  # It has only a record's status, failure and reason.
    "scenario": Listing,
    "description": Description,
    "getinfo": GetinfoAnswer,
    "offers": Offers,
    "papi": PapiAnswer,
}


class Messages:
    """The messages of one process. Any other line is a library's, and is passed over."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._latest: dict[type, object] = {}

    def latest(self, kind: type[T]) -> T | None:
        """Return the last message of a kind, since a watchdog may print a second record."""
        for line in (line for line in self.process.new_lines() if line.startswith("{")):
            with suppress(ValueError, KeyError, RecursionError):
                body = _BODIES[msgspec.json.decode(line, type=_Envelope).type]
                self._latest[body] = msgspec.json.decode(line, type=body)
        found = self._latest.get(kind)
        return found if isinstance(found, kind) else None
