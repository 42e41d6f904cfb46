"""What a patch check adds to a comparison's JSON, under `patch`."""

import msgspec

from fabdiff.analysis.finding import Finding
from fabdiff.model.patch import ChangedFunction
from fabdiff.model.privacy import Name, Public, Text


class LineCost(msgspec.Struct, kw_only=True):
    """A line's own instructions, with those of its calls into libc, in its metric's unit."""

    metric: Public
    file: Name
    line: int  # in the new version
    base: float
    new: float
    touched: bool  # the figures are then those of the patch's whole hunk


class Unchecked(msgspec.Struct, kw_only=True):
    """Changed code that did not run: a function, or else what a file declares."""

    file: Name
    line: int | None = None
    function: Public | None = None
    reason: Public
    elsewhere: bool  # --checked-elsewhere lists it, so it keeps no check from passing


class PatchResult(msgspec.Struct, kw_only=True):
    functions: list[ChangedFunction] = []
    unchecked: list[Unchecked] = []
    share_of_lines: float | None = None  # of the changed statements, those that ran
    findings: list[Finding] = []
    remarks: list[Text] = []

    @property
    def is_complete(self) -> bool:
        return all(one.elsewhere for one in self.unchecked)
