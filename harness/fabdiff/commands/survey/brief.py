"""A survey on one screen: the answer, the findings in the order of their harm, and the gains."""

from collections.abc import Iterator, Sequence

from fabdiff.analysis.causes import distinct, of_a_run
from fabdiff.analysis.explain import cause_in
from fabdiff.analysis.finding import Aspect, Finding
from fabdiff.analysis.gathering import lead_of
from fabdiff.analysis.headline import tally
from fabdiff.analysis.result import Result
from fabdiff.analysis.survey_headline import UPGRADE_TOGETHER, in_one_line, question
from fabdiff.analysis.survey_result import Answer, SurveyResult
from fabdiff.base.text import listed, plural
from fabdiff.commands.survey import findings, first_answers, mixed
from fabdiff.report.document import Block, Paragraph, Section
from fabdiff.report.sections import emulation, untitled
from fabdiff.stats.verdicts import Verdict

_MOST_LOSSES, _MOST_GAINS = 10, 3


def _loss(number: int, group: Sequence[Finding], result: Result, survey: SurveyResult) -> Section:
    first, *others = group
    lead = lead_of(result, first)
    pair = f"On {first.new} against {first.base}, " if survey.releases else ""
    text = f"{number}. {pair}{in_one_line(first, lead)}."
    if also := [findings.title(result, one) for one in others if one.metric]:
        text += f" Also, {listed(also, 2, '; ')}."
    if cause := first.metric and cause_in(findings.reasons_for(first, lead)):
        text += f" Likely cause: {cause}."
    if first.aspect is Aspect.MIXED:
        text += f" {UPGRADE_TOGETHER}"
    return Section("", [Paragraph(text)], about=first.key)


def _gains(result: Result, survey: SurveyResult) -> Iterator[Block]:
    found = distinct(survey.findings, survey.by_release)
    gains = [one for one in found if one.verdict is Verdict.BETTER]
    if gains:
        texts = [in_one_line(one, lead_of(result, one)) for one in gains]
        yield Paragraph(f"{listed(texts, _MOST_GAINS, '; ')}.", "Better")


def sections(result: Result, survey: SurveyResult, doubts: Sequence[Section]) -> list[Section]:
    """`doubts` are what an answer other than no must name."""
    is_no = survey.answer is Answer.NO
    answer = f"{question(result, survey)}? No." if is_no else result.headline
    refusals = [f"{one.new} refuses your hints: {one.refused}." for one in survey.refusals()]
    groups = of_a_run(result)
    losses = [_loss(n, group, result, survey) for n, group in enumerate(groups[:_MOST_LOSSES], 1)]
    left_out = len(groups) - _MOST_LOSSES
    rest = f"{plural(left_out, 'more finding')} and " if left_out > 0 else ""
    more = f"For {rest}the evidence, give --verbose here or to `fabdiff report`."
    if is_no and (unknown := [cell for cell in result.cells if cell.standing.is_unknown]):
        more = f"There may be more: of the other cells, {tally(unknown)}. {more}"
    return [
        *untitled(
            [Paragraph(answer), *map(Paragraph, refusals), *emulation(emulated=result.emulated)]
        ),
        *losses,
        *untitled(list(_gains(result, survey))),
        *untitled([*mixed.harmless(survey), *(() if is_no else first_answers.in_brief(survey))]),
        *(() if is_no else doubts),
        *untitled(more),
    ]
