"""A survey's answer in words: yes or no, and the reasons."""

from collections.abc import Iterator

from fabdiff.analysis.causes import by_cause, failed_in
from fabdiff.analysis.finding import Aspect, Finding
from fabdiff.analysis.gathering import is_of_set_up, lead_of
from fabdiff.analysis.mixing import is_mixed
from fabdiff.analysis.plain_terms import in_plain_terms
from fabdiff.analysis.result import LEAST_SHARE_FOR_A_YES, CellResult, Result
from fabdiff.analysis.survey_result import Answer, SurveyResult
from fabdiff.base.text import plural
from fabdiff.model.metrics import EXACT_GATES, SET_UP_GATES
from fabdiff.stats.verdicts import Verdict

_MOST_REASONS = 4
UPGRADE_TOGETHER = "If you upgrade, upgrade all nodes together."
# Each aspect has its words for a loss, and for a gain.
_WORDS = {
    Aspect.SPEED: ("is slower", "is faster"),
    Aspect.CPU: ("takes more CPU", "takes less CPU"),
    Aspect.MEMORY: ("takes more memory", "takes less memory"),
    Aspect.GROWTH: ("grows more as it runs", "grows less as it runs"),
    Aspect.STARTUP: ("is slower to start", "is quicker to start"),
}
_OF_COUNTS = {
    **dict.fromkeys(EXACT_GATES, ("does more work a message", "does less work a message")),
    **dict.fromkeys(SET_UP_GATES, ("does more work to start", "does less work to start")),
    "close_instructions": ("does more work to close", "does less work to close"),
}
FAILING = {
    "hang": "hangs",
    "unresponsive": "hangs",
    "crash": "crashes",
    "memory_error": "misuses memory",
    "leak": "leaks",
    "wrong_completion": "gives a wrong completion",
    "corrupt_payload": "corrupts data",
    "truncated_payload": "truncates messages",
    "lost_payload": "loses messages",
    "duplicate_payload": "delivers messages twice",
}


def claim(finding: Finding, lead: CellResult) -> str:
    """Word a finding, as in "shm is slower"."""
    if finding.aspect is Aspect.LOST:
        return f"{finding.provider} refuses what it used to run"
    if finding.aspect is Aspect.MIXED:
        return f"old and new cannot talk over {finding.provider}"
    when = " after other traffic" if lead.only_after_other_traffic else ""
    if finding.aspect is Aspect.FAILURE:
        # A seed's number tells nothing of what ran, so a scenario's function is named.
        where = f" in {function}" if lead.is_scenario and (function := failed_in(lead)) else ""
        return f"{finding.provider} {FAILING.get(lead.failure or '', 'fails')}{where}{when}"
    words = _OF_COUNTS.get(finding.metric or "") or _WORDS[finding.aspect]
    if finding.aspect is Aspect.SPEED and is_of_set_up(lead, finding.metric):
        words = "is slower to set up", "is quicker to set up"
    return f"{finding.provider} {words[finding.verdict is Verdict.BETTER]}{when}"


def in_one_line(finding: Finding, lead: CellResult) -> str:
    size = f"{in_plain_terms(lead, name)}, " if (name := finding.metric) else ""
    return f"{claim(finding, lead)} ({size}in {lead.label.replace(f', {finding.provider},', ',')})"


def _reason(result: Result, alike: list[Finding], *, with_versions: bool) -> str:
    """Word a loss once, with its size in the version that has it worst."""
    lead = lead_of(result, finding := alike[0])
    others = f" and {len(alike) - 1} more" * (len(alike) > 1)
    on = f"on {finding.new}{others} " * with_versions
    return f"{on}{in_one_line(finding, lead)}"


def _reasons(result: Result, survey: SurveyResult, *, with_versions: bool) -> list[str]:
    losses: dict[object, list[Finding]] = {}
    base = result.cells[0].base
    found = (f for f in survey.findings if f.base == base and f.verdict is not Verdict.BETTER)
    for one, *_ in by_cause(found, result):
        losses.setdefault((claim(one, lead_of(result, one)), one.failure), []).append(one)
    refusing = dict.fromkeys(one.new for one in survey.refusals())
    return [
        *(f"{new} refuses your hints" for new in refusing),
        *(_reason(result, alike, with_versions=with_versions) for alike in losses.values()),
    ]


def _doubts(result: Result, survey: SurveyResult) -> Iterator[str]:
    suspects = [cell for cell in result.cells if cell.suspect]
    if failing := sum(cell.unsteady or cell.is_scenario for cell in suspects):
        yield f"only the new version failed in {plural(failing, 'cell')}"
    if others := len(suspects) - failing:
        yield f"{plural(others, 'cell')} looked worse without a proof"
    if unreached := sum(row.not_reached for row in survey.coverage):
        yield f"{plural(unreached, 'cell')} went unmeasured"
    if any(cell.is_scenario and cell.standing.is_unmeasured for cell in result.cells):
        yield "too few scenarios ran"
    mixed = (cell for cell in result.cells if is_mixed(cell))
    if any(cell.standing.is_unmeasured for cell in mixed):
        yield "old was not fully tried against new"


def question(result: Result, survey: SurveyResult) -> str:
    news = list(dict.fromkeys(cell.new for cell in result.cells))
    to = news[0] if len(news) == 1 else f"any of these {len(news)} versions"
    use = "" if survey.use == "all" else f" for {survey.use}"
    return f"Can I upgrade from {result.cells[0].base} to {to}{use}"


def headline(result: Result, survey: SurveyResult) -> str:
    base, asked = result.cells[0].base, question(result, survey)
    news = {cell.new for cell in result.cells}
    if survey.answer is Answer.NO:
        reasons = _reasons(result, survey, with_versions=len(news) > 1)
        more = f"; and {len(reasons) - _MOST_REASONS} more" * (len(reasons) > _MOST_REASONS)
        cannot_talk = any(finding.aspect is Aspect.MIXED for finding in survey.findings)
        advice = f" {UPGRADE_TOGETHER}" if cannot_talk else ""
        return f"{asked}? No: {'; '.join(reasons[:_MOST_REASONS])}{more}.{advice}"
    able = sum(row.planned - row.unsupported for row in survey.coverage)
    ruled_out = sum(row.ruled_out for row in survey.coverage)
    basis = (
        f"a loss of {survey.large_loss:.0%} is ruled out in {ruled_out:,} of the "
        f"{plural(able, 'cell')} that can run"
    )
    basis += " (in exact counts)" if result.exact else " (on emulated times)" * result.emulated
    if not survey.coverage:
        basis = "no speed was judged"
    if survey.answer is Answer.YES:
        return f"{asked}? Yes: nothing was found worse, and {basis}."
    if survey.coverage and not able:
        return f"{asked}? Not known: {base} could run none of the cells."
    doubts = " and ".join(_doubts(result, survey)) or "too many cells are open"
    needed = f"a yes needs {LEAST_SHARE_FOR_A_YES:.0%}"
    return f"{asked}? Not known yet: nothing is proven worse, but {doubts}; {basis} ({needed})."
