"""Explanations as paragraphs, each with the topic by which a report gives it only once."""

from fabdiff.analysis.explain import SETTINGS_KINDS
from fabdiff.analysis.result import Cause, Why
from fabdiff.report.document import Paragraph

# Each of these kinds has one cause in a version, whatever its figures in a cell are.
_OF_THE_VERSION = ("rnr", "inline")


def paragraph(why: Why, version: str) -> Paragraph:
    if why.kind in SETTINGS_KINDS:
        # Unless it is all that differs, nothing shows that a setting mattered.
        return Paragraph(why.text, "why" if why.brief else "also", (version, why.text))
    subject = why.kind if why.kind in _OF_THE_VERSION else why.brief
    if not subject:
        return Paragraph(why.text, "why")
    return Paragraph(why.text, "why", (version, subject), f"As above: {why.brief or why.kind}.")


def possible(cause: Cause) -> Paragraph:
    """Word a setting that can matter. A cell's explanation has the same topic."""
    return Paragraph(f"On {cause.new}: {cause.text}", "possible cause", (cause.new, cause.kind))
