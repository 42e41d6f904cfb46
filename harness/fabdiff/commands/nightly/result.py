"""One night's findings. These structs are the JSON of `nightly --json`."""

import msgspec

from fabdiff.analysis.result import CellResult, Result
from fabdiff.base.errors import ExitCode
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.nightly.accepted import Acceptance
from fabdiff.model.privacy import Clause, Headline, Public, Text


class Regression(msgspec.Struct, kw_only=True):
    id: Public
    label: Public
    metric: Public
    against: Public  # "baseline" or "previous"
    base: float | None
    new: float | None
    ratio: float | None
    since: Public | None = None  # the night that first announced this regression
    expected: Text | None = None  # the config's reason for expecting it
    decided: bool = True  # false for a known one that tonight neither proved nor ruled out
    accepted: Acceptance | None = None
    again: Text | None = None  # why an accepted one is new, or a suspect, again


class NightResult(msgspec.Struct, kw_only=True):
    format: int = 1
    headline: Headline = ""  # the answer in one sentence
    night: Public
    new: list[Regression]
    known: list[Regression]
    baseline: Result
    previous: Result | None  # null if there is no other library to compare with
    bisect: BisectResult | None = None
    notes: list[Clause] = []
    suspects: list[Regression] = []  # gates that look worse, were not settled, and are not known
    undecided: list[Public] = []  # the ids of the cells that --strict would not pass
    resumed: bool = False

    def comparisons(self) -> list[Result]:
        return [one for one in (self.baseline, self.previous) if one]

    def cells(self) -> list[CellResult]:
        return [cell for one in self.comparisons() for cell in one.cells]

    def exit_code(self, *, strict: bool = False) -> ExitCode:
        if self.new:
            return ExitCode.REGRESSION
        if any(cell.has_failed() for cell in self.cells()):
            return ExitCode.FAILED
        lacks_gates = any(cell.standing.is_unknown for cell in self.cells())
        is_open = self.suspects or lacks_gates or (strict and self.undecided)
        return ExitCode.INCONCLUSIVE if is_open else ExitCode.OK


class UnfinishedNight(msgspec.Struct, kw_only=True):
    """What night.json holds for a night with no result.

    It has no field `new`, since an empty one would read as "no regressions".
    """

    format: int = 1
    failure: str
