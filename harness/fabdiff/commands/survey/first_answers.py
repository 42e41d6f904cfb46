"""What a survey's report says of the answers that fi_getinfo gives an application."""

from collections.abc import Sequence

from fabdiff.analysis.survey_result import FieldChange, Given, SurveyResult
from fabdiff.base.text import plural
from fabdiff.model.survey import NO_HINTS, OWN_HINTS
from fabdiff.report.document import Block, Paragraph, and_more

_MOST_LINES, _MOST_IN_BRIEF, _MOST_CHANGES = 8, 3, 4


def _change(change: FieldChange) -> str:
    if change.new is None:
        return f"{change.field} lacks {change.base}"
    base, new = (f"{v:,}" if isinstance(v, int) else v for v in (change.base, change.new))
    return f"{change.field} is {new}, was {base}"


def _what(alike: Sequence[Given]) -> str:
    if error := alike[0].refused:
        return f"refused ({error})"
    changes = list(dict.fromkeys(change for one in alike for change in one.changes))
    texts = [*map(_change, changes[:_MOST_CHANGES])]
    return "; ".join([*texts, *(more.text for more in and_more(changes, _MOST_CHANGES))])


def _asked(alike: Sequence[Given]) -> str:
    first = alike[0]
    named = " ".join(filter(None, [first.provider, first.endpoint]))
    if first.hints == NO_HINTS:
        return f"for {named}" if named else "with no hints"
    uses = " or ".join(one.hints for one in alike)
    hints = "your hints" if first.hints == OWN_HINTS else f"the hints of {uses}"
    return f"for {named} with {hints}" if named else f"with {hints}"


def _changed(survey: SurveyResult) -> list[Block]:
    """Give a line to each provider and endpoint that was asked for, and has changed."""
    groups: dict[object, list[Given]] = {}
    for one in survey.getinfo:
        if one.refused or one.changes:
            key = one.new, one.hints == OWN_HINTS, one.provider, one.endpoint, one.refused
            groups.setdefault(key, []).append(one)
    lines: list[Block] = []
    for alike in groups.values():
        opening = f"On {alike[0].new}, asked" if survey.releases else "Asked"
        lines.append(Paragraph(f"{opening} {_asked(alike)}: {_what(alike)}."))
    return lines


def in_brief(survey: SurveyResult) -> list[Block]:
    lines = _changed(survey)
    return [*lines[:_MOST_IN_BRIEF], *and_more(lines, _MOST_IN_BRIEF, " of fi_getinfo's answers")]


def blocks(survey: SurveyResult) -> list[Block]:
    lines = _changed(survey)
    if survey.getinfo and not lines:
        count = len({(one.hints, one.provider, one.endpoint) for one in survey.getinfo})
        same = "the same provider and protocol, and has lost no capability and lowered no limit"
        return [Paragraph(f"For {plural(count, 'set')} of hints, fi_getinfo gives {same}.")]
    return [*lines[:_MOST_LINES], *and_more(lines, _MOST_LINES, ", which the JSON has")]
