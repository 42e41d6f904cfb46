"""One night as text: what is new first."""

from fabdiff.nightly.result import NightResult, Regression
from fabdiff.report import bisect, text
from fabdiff.report.layout import paragraph
from fabdiff.units import format_change, format_number, plural


def _line(one: Regression) -> list[str]:
    change = f" ({format_change(one.ratio)})" if one.ratio else ""
    figures = f"{one.metric} {format_number(one.new)}, was {format_number(one.base)}{change}"
    status = (
        f"expected: {one.expected}"
        if one.expected
        else f"since {one.since}"
        if one.since
        else f"against {one.against}"
    )
    return paragraph(f"{one.label}: {figures}; {status}", "  ")


def render(result: NightResult) -> str:
    count = len({one.id for one in result.new})
    news = f"new regressions in {plural(count, 'cell')}" if count else "no new regression"
    lines = [
        f"Night of {result.night}: {news}",
        *(line for one in result.new for line in _line(one)),
    ]
    if result.known:
        lines += ["Known already:", *(line for one in result.known for line in _line(one))]
    lines += [line for note in result.notes for line in paragraph(note, "note: ")]
    sections = {
        "Bisect": result.bisect and bisect.render(result.bisect),
        "Against the night before": result.previous and text.render(result.previous),
        "Against the baseline": text.render(result.baseline),
    }
    parts = [f"== {title} ==\n{body}" for title, body in sections.items() if body]
    return "\n".join([*lines, "", *parts])
