"""Findings in the order of their harm, with those of one cause together."""

import itertools
import re
from collections.abc import Iterable, Sequence

from fabdiff.analysis.finding import Aspect, Finding, aspect_of
from fabdiff.analysis.gathering import lead_of, losses
from fabdiff.analysis.result import CellResult, Result
from fabdiff.model.cells import workload_in
from fabdiff.model.trial import OF_THE_SET_UP, crashed_in
from fabdiff.stats.verdicts import Verdict

_GO_TOGETHER = ({Aspect.SPEED, Aspect.CPU}, {Aspect.MEMORY, Aspect.GROWTH})


def failed_in(cell: CellResult) -> str | None:
    """Name the function that crashed or gave an error."""
    if cell.failure == "crash":
        return crashed_in(cell.frames)
    call = re.search(r" failed: (fi_\w+): ", cell.reason or "")
    return call[1] if call else None


def _fail_alike(first: Finding, other: Finding, result: Result) -> bool:
    one, two = ((f.provider, f.failure, failed_in(lead_of(result, f))) for f in (first, other))
    return one == two and bool(one[-1])


def _workloads(finding: Finding) -> set[str]:
    return set(map(workload_in, finding.proven))


def _is_of_few_workloads(finding: Finding, result: Result) -> bool:
    """A survey proves a rise in memory in one cell only, even if every cell has it."""
    shown = _workloads(finding)
    shown |= set(map(workload_in, finding.alike if finding.aspect is Aspect.MEMORY else ()))
    judged = {
        cell.cell["workload"]
        for cell in result.cells
        if cell.cell.get("provider") == finding.provider
        if finding.aspect in map(aspect_of, cell.gates())
    }
    return 2 * len(shown) < len(judged)


def _have_one_cause(first: Finding, other: Finding, result: Result) -> bool:
    if (first.base, first.new) != (other.base, other.new):
        return False
    aspects = {first.aspect, other.aspect}
    if not (first.metric and other.metric):
        return aspects == {Aspect.FAILURE} and _fail_alike(first, other, result)
    if Aspect.STARTUP in aspects:  # fi_getinfo starts every provider.
        return len(aspects) == 1
    if first.provider != other.provider:
        return False
    if aspects in _GO_TOGETHER and not _workloads(first).isdisjoint(_workloads(other)):
        return True
    # Losses that only the same few of many workloads show are hardly apart.
    are_narrow = all(_is_of_few_workloads(one, result) for one in (first, other))
    return are_narrow and _workloads(first) == _workloads(other)


def by_cause(findings: Iterable[Finding], result: Result) -> list[list[Finding]]:
    """Group losses that are in order. The first of a group stands for it."""
    groups: list[list[Finding]] = []
    for finding in findings:
        own = (g for g in groups if any(_have_one_cause(one, finding, result) for one in g))
        if group := next(own, None):
            group.append(finding)
        else:
            groups.append([finding])
    # A shrunk scenario shows a failure best.
    return [sorted(g, key=lambda one: not lead_of(result, one).is_scenario) for g in groups]


def distinct(findings: Sequence[Finding], by_release: Sequence[str]) -> list[Finding]:
    """With many versions, a step from one release to the next tells what the base's would."""
    steps = set(itertools.pairwise(by_release))
    in_steps = {(f.provider, f.aspect, f.verdict) for f in findings if (f.base, f.new) in steps}
    return [
        one
        for one in findings
        if (one.base, one.new) in steps or (one.provider, one.aspect, one.verdict) not in in_steps
    ]


def of_a_run(result: Result) -> list[list[Finding]]:
    """List a run's losses as its report and its triage number them."""
    if survey := result.survey:
        found = distinct(survey.findings, survey.by_release)
    else:
        found = [one for one in losses(result.cells) if one.failure not in OF_THE_SET_UP]
    return by_cause((one for one in found if one.verdict is not Verdict.BETTER), result)
