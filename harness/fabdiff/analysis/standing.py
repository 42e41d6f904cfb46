"""How a gate or a cell stands, and what that means for whoever asked.

Exit codes, headlines, JUnit, pytest and a night's news all follow from this one value.
"""

from collections.abc import Iterable
from enum import StrEnum

from fabdiff.base.errors import ExitCode
from fabdiff.stats.verdicts import Verdict


class Standing(StrEnum):
    """The members are in order, the worst first."""

    WORSE = "worse"
    FAILED = "failed"
    SUSPECT = "suspect"  # it looks worse, or only the new version failed, without a proof
    NOT_MEASURED = "not measured"
    PARTLY_MEASURED = "partly measured"
    OPEN = "open"
    BOUNDED = "bounded"  # a loss past the gate's bound is ruled out, and one past its margin is not
    BETTER = "better"
    NOT_WORSE = "not worse"
    SAME = "same"
    UNSUPPORTED = "unsupported"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def verdict(self) -> Verdict:
        """Give the verdict in whose colour a report shows this standing."""
        return _MEANINGS[self][1]

    def exit_code(self, *, strict: bool = False) -> ExitCode:
        return ExitCode.INCONCLUSIVE if strict and self is Standing.BOUNDED else _MEANINGS[self][0]

    @property
    def passes(self) -> bool:
        return self.exit_code() is ExitCode.OK

    @property
    def is_unknown(self) -> bool:
        return self.exit_code() is ExitCode.INCONCLUSIVE

    @property
    def is_within_margin(self) -> bool:
        """Say whether a loss past the margin itself is ruled out."""
        return self in (Standing.BETTER, Standing.NOT_WORSE, Standing.SAME)

    @property
    def is_unmeasured(self) -> bool:
        return self in (Standing.NOT_MEASURED, Standing.PARTLY_MEASURED)


_RANKS = {standing: rank for rank, standing in enumerate(Standing)}
_MEANINGS = {
    Standing.WORSE: (ExitCode.REGRESSION, Verdict.WORSE),
    Standing.FAILED: (ExitCode.FAILED, Verdict.FAILED),
    Standing.SUSPECT: (ExitCode.INCONCLUSIVE, Verdict.INCONCLUSIVE),
    Standing.NOT_MEASURED: (ExitCode.INCONCLUSIVE, Verdict.INCONCLUSIVE),
    Standing.PARTLY_MEASURED: (ExitCode.INCONCLUSIVE, Verdict.INCONCLUSIVE),
    Standing.OPEN: (ExitCode.INCONCLUSIVE, Verdict.INCONCLUSIVE),
    Standing.BOUNDED: (ExitCode.OK, Verdict.SAME),
    Standing.BETTER: (ExitCode.OK, Verdict.BETTER),
    Standing.NOT_WORSE: (ExitCode.OK, Verdict.SAME),
    Standing.SAME: (ExitCode.OK, Verdict.SAME),
    Standing.UNSUPPORTED: (ExitCode.OK, Verdict.UNSUPPORTED),
}


def worst(standings: Iterable[Standing]) -> Standing:
    return min(standings, key=_RANKS.__getitem__, default=Standing.UNSUPPORTED)
