"""One night's findings. These structs are the JSON of `nightly --json`."""

import msgspec

from fabdiff.analysis.result import Result
from fabdiff.bisect.result import BisectResult
from fabdiff.errors import ExitCode
from fabdiff.stats.verdicts import Verdict


class Regression(msgspec.Struct, kw_only=True):
    id: str
    label: str
    metric: str
    against: str  # "baseline" or "previous"
    base: float | None
    new: float | None
    ratio: float | None
    since: str | None = None  # the night that first announced it
    expected: str | None = None  # the config's reason


class NightResult(msgspec.Struct, kw_only=True):
    format: int = 1
    night: str
    new: list[Regression]
    known: list[Regression]
    baseline: Result
    previous: Result | None  # null on the first night, and if the library is last night's
    bisect: BisectResult | None = None
    notes: list[str] = []

    def exit_code(self) -> ExitCode:
        if self.new:
            return ExitCode.REGRESSION
        results = filter(None, (self.baseline, self.previous))
        broken = any(r.tally()[Verdict.FAILED] or r.exit_code() is ExitCode.FAILED for r in results)
        return ExitCode.FAILED if broken else ExitCode.OK
