"""What a triage is about: a comparison's findings, or the collapses that a hunt caught."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from fabdiff.analysis.causes import of_a_run
from fabdiff.analysis.finding import Aspect, Finding
from fabdiff.analysis.gathering import lead_of
from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.result import Result
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.analysis.survey_headline import in_one_line
from fabdiff.base.errors import UsageError
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.hunt.stored import Hunt
from fabdiff.model.metrics import COLLAPSE_RATE
from fabdiff.stats.verdicts import Verdict
from fabdiff.store.directory import read_header


@dataclass(frozen=True)
class Subject:
    directory: Path
    run: RunSamples
    result: Result
    findings: list[Finding]  # the most harmful first
    titles: list[str]
    settings: Mapping[str, Any] = field(default_factory=dict)  # what else repeats them


def of_a_comparison(stored: Comparison) -> Subject:
    findings = [first for first, *_ in of_a_run(stored.result)]
    titles = [in_one_line(one, lead_of(stored.result, one)) for one in findings]
    return Subject(stored.directory, stored.run, stored.result, findings, titles)


def of_a_hunt(stored: Hunt) -> Subject:
    """The version that collapses more often is the bad one, whichever was named first."""
    hunt, header = stored.result, stored.header
    if not hunt.differ:
        raise UsageError(
            f"{stored.directory} does not show that one version collapses more often than another. "
            "Hunt two versions, with enough --starts for their rates to differ."
        )
    good, bad = sorted(hunt.versions, key=lambda version: version.collapsed / version.starts)
    sides = [header.side(version.name) for version in (good, bad)]
    run = read_run(stored.directory, msgspec.structs.replace(header, sides=sides))
    lead = (result := judge_run(run)).cells[0]
    finding = Finding(
        good.name,
        bad.name,
        Aspect.SPEED,
        Verdict.WORSE,
        provider=str(lead.cell.get("provider", lead.cell["workload"])),
        lead=lead.id,
        metric=COLLAPSE_RATE,
        proven=[lead.id],
        alike=[],
        clear=[],
    )
    counts = f"{bad.collapsed} of {bad.starts} starts, and {good.collapsed} on {good.name}"
    title = f"{bad.name} collapses ({counts}, in {hunt.label})"
    # A search knows no slow groups, so its bar goes halfway to the one that the hunt saw.
    halfway = math.sqrt(bad.slow_group.factor) if bad.slow_group else math.inf
    factor = min(hunt.factor, halfway)
    return Subject(stored.directory, run, result, [finding], [title], {"factor": factor})


def read_subject(directory: Path) -> Subject:
    if (header := read_header(directory)).is_imported:
        raise UsageError(
            f"{directory} holds saved output, which cannot be measured again. Name the directory "
            "of a survey, a comparison or a hunt."
        )
    if header.mode == "hunt":
        return of_a_hunt(Hunt(directory, header))
    return of_a_comparison(Comparison(directory, read_run(directory, header)))
