"""What a triage has found. These structs are `triage.json`, and the JSON of `triage --json`."""

from typing import Annotated, Literal

import msgspec
from msgspec import field

from fabdiff.analysis.finding import Finding
from fabdiff.base.errors import ExitCode
from fabdiff.model.privacy import Clause, FilePath, Message, Name, Public, Text, Variables

FORMAT = 1
Step = Literal["remedy", "reproducer", "releases", "culprit"]


class Remedy(msgspec.Struct, kw_only=True):
    """It has an `env`, which may choose another `provider`; or else a `version`."""

    env: Variables | None = None
    provider: Public | None = None
    version: Public | None = None
    on: list[Name] = []  # the versions that need the variables
    recovers: float | None = None  # the share of the loss that an `env` takes back
    costs: list[Public] | None = None  # what a short survey found worse; null if none ran
    caveats: list[Message] = []  # the checks that gave no answer


class Triaged(Finding, frozen=True, kw_only=True):
    number: int
    title: Text
    remedy: Remedy | None = None
    tried: list[Public] = field(default_factory=list)  # the settings that were no cure
    tried_all: bool = False
    last_good: Public | None = None
    first_bad: Public | None = None
    mended_in: Public | None = None  # the first later release that is rid of it
    culprit: Public | None = None
    culprit_title: Text | None = None
    main_has_it: bool | None = None
    reproducer: FilePath | None = None
    reproducer_shows: Text | None = None
    source: Public | None = None  # of the reproducer
    nearest: list[list[Public]] = field(default_factory=list)  # commands, if there is no reproducer
    reasons: dict[Public, Clause] = field(default_factory=dict)  # why a field is null, by its name
    # The steps that have ended, each with a digest of the flags that it went by.
    done: Annotated[dict[str, str], "left out"] = field(default_factory=dict)

    @property
    def has_something(self) -> bool:
        return bool(self.remedy or self.first_bad or self.culprit or self.reproducer)


class TriageResult(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    findings: list[Triaged]
    seconds: float = 0
    build_seconds: float = 0  # the part of those that went to builds

    def exit_code(self) -> ExitCode:
        has_all = all(finding.has_something for finding in self.findings)
        return ExitCode.OK if has_all else ExitCode.INCONCLUSIVE
