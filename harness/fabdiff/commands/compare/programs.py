"""What a report says of users' own programs."""

import itertools
from collections.abc import Iterator, Sequence

from fabdiff.analysis.result import ProgramUse
from fabdiff.base.units import format_number
from fabdiff.report.document import Paragraph


def _costs(uses: Sequence[ProgramUse]) -> str:
    def on(use: ProgramUse) -> str:
        figures = (f"{name} {format_number(value)}" for name, value in use.medians.items())
        return f"on {use.version}, {', '.join(figures)}"

    return f"A whole start has, {'; '.join(map(on, uses))}."


def _places(uses: Sequence[ProgramUse]) -> list[str]:
    places = {use.version: ", ".join(use.hosts) for use in uses if use.hosts}
    if len(set(places.values())) == 1:
        return [f"Its ranks ran on {next(iter(places.values()))}."]
    return [f"With {version}, its ranks ran on {hosts}." for version, hosts in places.items()]


def remarks(all_uses: Sequence[ProgramUse]) -> Iterator[Paragraph]:
    """A program asks much the same of each version, so one account of that is given."""
    for program, group in itertools.groupby(all_uses, lambda use: use.program):
        uses = list(group)
        described = next((use for use in uses if use.text), None)
        if described and described.text:
            yield Paragraph(described.text, program, topic=("use", program))
        yield from (Paragraph(text, program) for text in _places(uses))
        yield Paragraph(_costs(uses), program)
        for use in uses:
            yield from (Paragraph(f"On {use.version}: {text}", "warning") for text in use.warnings)
        if described and described.like:
            command = f"fabdiff compare BASE NEW {described.like}"
            text = f"The built-in cell most like it is `{command}`."
            yield Paragraph(text, program, topic=("like", program))
