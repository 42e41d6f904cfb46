"""`accepted.json`: the losses and failures that a user has accepted. A night only reads it."""

from datetime import date
from pathlib import Path

import msgspec

from fabdiff.base.units import format_change
from fabdiff.model.catalogue import Positive
from fabdiff.model.cells import mixed_pair_in
from fabdiff.model.privacy import Identity, Public, Text
from fabdiff.store.directory import ACCEPTED_FILE
from fabdiff.store.stamped import read_stamped, write_stamped

FORMAT = 1


class Acceptance(msgspec.Struct, kw_only=True):
    """A loss in one gate up to a ceiling, or else one kind of failure, in one cell."""

    id: Public
    label: Public
    metric: Public | None = None
    ceiling: Positive | None = None  # the worst ratio to the baseline that is accepted
    failure: Public | None = None
    reason: Text
    until: date  # the last day on which it holds
    baseline: Identity  # the ceiling means nothing against another
    created: Public

    def __post_init__(self) -> None:
        if bool(self.metric) != bool(self.ceiling) or bool(self.metric) == bool(self.failure):
            raise ValueError("an acceptance has either a metric and a ceiling, or a failure")

    @property
    def subject(self) -> str:
        return self.metric or self.failure or ""

    @property
    def key(self) -> str:
        return f"{self.created} {self.id} {self.subject}"

    def covers(self, cell_id: str) -> bool:
        """Versions that cannot talk may show it in any cell of their provider and endpoint."""
        pair = mixed_pair_in(self.id)
        return pair == mixed_pair_in(cell_id) if pair else self.id == cell_id

    @property
    def terms(self) -> str:
        limit = f" up to {format_change(self.ceiling)}" if self.ceiling else ""
        return f"accepted{limit} until {self.until}: {self.reason}"


class Accepted(msgspec.Struct, kw_only=True):
    """This is also the JSON of `accept --json`."""

    format: int = FORMAT
    accepted: list[Acceptance]


def read_accepted(directory: Path) -> list[Acceptance]:
    path = directory / ACCEPTED_FILE
    return read_stamped(path, Accepted, FORMAT).accepted if path.exists() else []


def save_accepted(directory: Path, accepted: list[Acceptance]) -> None:
    write_stamped(directory / ACCEPTED_FILE, Accepted(accepted=accepted))
