"""What a survey adds to a comparison's JSON, under `survey`."""

from enum import StrEnum

import msgspec

from fabdiff.analysis.finding import Finding
from fabdiff.model.privacy import Message, Name, Public
from fabdiff.model.survey import OWN_HINTS
from fabdiff.stats.verdicts import Verdict


class Answer(StrEnum):
    YES = "yes"
    NO = "no"
    OPEN = "open"  # nothing is proven worse, and too little is ruled out


class Coverage(msgspec.Struct, kw_only=True):
    """The fates of one provider's planned cells, which add up to `planned`."""

    new: Name
    provider: Public
    planned: int = 0
    ruled_out: int = 0  # a large loss is ruled out in every gate
    small_loss_ruled_out: int = 0  # these are among the ruled out
    changed: int = 0  # proven worse
    failed: int = 0
    suspect: int = 0
    open: int = 0
    unsupported: int = 0
    not_reached: int = 0  # not measured, or only partly


class ReleaseRow(msgspec.Struct, kw_only=True):
    """One gate of one cell, with an entry for each of `by_release`."""

    id: Public
    label: Public
    metric: Public
    medians: list[float | None]
    steps: list[Verdict | None]  # against the release before


class MixedPair(msgspec.Struct, kw_only=True):
    """One direction of the base against another version, on one provider and type of endpoint."""

    provider: Public
    endpoint: Public
    client: Name
    server: Name
    works: bool | None  # null if that is not known
    reason: Message | None = None  # why it does not work, or why that is not known
    required: bool = True  # false where all ranks have one version anyway
    cells: list[Public] = []  # those that show it


class FieldChange(msgspec.Struct, frozen=True):
    """A field of fi_info with another value. For flags, `base` has only those that were lost."""

    field: Public
    base: Public | int
    new: Public | int | None


class Given(msgspec.Struct, kw_only=True):
    """How a version's first answer to some hints differs from the base's, for the worse."""

    new: Name
    hints: Public  # "none", a kind of user, or "own"
    provider: Public | None  # the one that the hints name
    endpoint: Public | None
    refused: Public | None = None  # the new version's error, where the base has an answer
    changes: list[FieldChange] = []


class SurveyResult(msgspec.Struct, kw_only=True):
    answer: Answer
    use: Public
    large_loss: float
    ruled_out_share: float  # of the planned cells, the unsupported ones included
    findings: list[Finding]
    suspects: list[Public]  # cells that look worse, and belong to no finding
    not_reached: list[Public]
    coverage: list[Coverage]
    by_release: list[Name]
    releases: list[ReleaseRow] = []  # with three versions or more
    added: list[Public] = []  # those that were not planned: around a finding, or pairs of axes
    mixed: list[MixedPair] = []
    getinfo: list[Given] = []  # one for each question that the base answers

    def refusals(self) -> list[Given]:
        """List the user's own hints that a new version refuses."""
        return [one for one in self.getinfo if one.refused and one.hints == OWN_HINTS]
