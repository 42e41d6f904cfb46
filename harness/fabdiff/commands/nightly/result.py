"""One night's findings. These structs are the JSON of `nightly --json`."""

from collections.abc import Mapping

import msgspec

from fabdiff.analysis.result import Result
from fabdiff.analysis.standing import Standing
from fabdiff.base.errors import ExitCode
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.nightly.accepted import Acceptance
from fabdiff.commands.triage.result import TriageResult
from fabdiff.model.privacy import Clause, Headline, Public, Text


class Regression(msgspec.Struct, kw_only=True):
    """A loss in one gate of a cell, or else one kind of failure."""

    id: Public
    label: Public
    metric: Public | None = None
    failure: Public | None = None
    against: Public  # "baseline" or "previous"
    base: float | None = None
    new: float | None = None
    ratio: float | None = None
    since: Public | None = None  # the night that first announced this regression
    expected: Text | None = None  # the config's reason for expecting it
    decided: bool = True  # false for a known one that tonight neither proved nor ruled out
    ceiling: float | None = None  # the worst ratio at which it is no news
    within_ceiling: bool | None = None  # whether tonight showed that it is no worse than that
    accepted: Acceptance | None = None
    again: Text | None = None  # why a known or accepted one counts again


def exit_code_of(
    result: Result, standings: Mapping[str, Standing], *, strict: bool = False
) -> ExitCode:
    """Apply a comparison's own rule to the standings that its cells have for the night."""
    replace = msgspec.structs.replace
    cells = [replace(cell, standing=standings[cell.id]) for cell in result.cells]
    return replace(result, cells=cells).exit_code(strict=strict)


class NightResult(msgspec.Struct, kw_only=True):
    format: int = 1
    headline: Headline = ""  # the answer in one sentence
    night: Public
    # By cell's id, the worse of its two comparisons, with known losses judged by their ceilings.
    standings: dict[Public, Standing] = {}
    new: list[Regression]
    failed: list[Regression] = []
    suspects: list[Regression] = []  # what would be new or failed, if it were proven
    known: list[Regression]
    undecided: list[Public] = []  # the ids of the cells that --strict would not pass
    baseline: Result
    previous: Result | None  # null if there is no other library to compare with
    bisect: BisectResult | None = None
    triage: TriageResult | None = None  # of what is new
    notes: list[Clause] = []
    resumed: bool = False

    def known_cells(self) -> set[str]:
        """Give the ids of the cells that pass only because their faults are known."""
        return {loss.id for loss in self.known if self.standings[loss.id].passes}

    def exit_code(self, *, strict: bool = False) -> ExitCode:
        standings = dict(self.standings)
        for key in self.known_cells():
            if standings[key] is Standing.UNSUPPORTED:  # An accepted failure left no figures.
                standings[key] = Standing.NOT_WORSE
        results = filter(None, [self.baseline, self.previous])
        codes = [exit_code_of(result, standings, strict=strict) for result in results]
        # A survey may leave a few cells open, but no known loss.
        if any(loss.within_ceiling is False for loss in self.known):
            codes.append(ExitCode.INCONCLUSIVE)
        return min(filter(None, codes), default=ExitCode.OK)


class UnfinishedNight(msgspec.Struct, kw_only=True):
    """What night.json holds for a night with no result.

    It has no field `new`, since an empty one would read as "no regressions".
    """

    format: int = 1
    failure: str
