"""`accepted.json`: known regressions with their limits. A night only reads it."""

from datetime import date
from pathlib import Path

import msgspec

from fabdiff.base.units import format_change
from fabdiff.model.catalogue import Positive
from fabdiff.model.privacy import Identity, Public, Text
from fabdiff.store.stamped import read_stamped, write_stamped

FORMAT = 1
FILE = "accepted.json"


class Acceptance(msgspec.Struct, kw_only=True):
    id: Public
    label: Public
    metric: Public
    ceiling: Positive  # the worst ratio to the baseline that is accepted
    reason: Text
    until: date  # the last day on which it holds
    baseline: Identity  # the ceiling means nothing against another
    created: Public

    @property
    def key(self) -> str:
        return f"{self.created} {self.id} {self.metric}"

    @property
    def factor(self) -> float:
        return max(self.ceiling, 1 / self.ceiling)

    @property
    def terms(self) -> str:
        return f"accepted up to {format_change(self.ceiling)} until {self.until}: {self.reason}"


class Accepted(msgspec.Struct, kw_only=True):
    """This is also the JSON of `accept --json`."""

    format: int = FORMAT
    accepted: list[Acceptance]


def read_accepted(directory: Path) -> list[Acceptance]:
    path = directory / FILE
    return read_stamped(path, Accepted, FORMAT).accepted if path.exists() else []


def save_accepted(directory: Path, accepted: list[Acceptance]) -> None:
    write_stamped(directory / FILE, Accepted(accepted=accepted))
