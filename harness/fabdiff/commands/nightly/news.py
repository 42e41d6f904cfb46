"""Telling tonight's new regressions from those that were announced before."""

from collections.abc import Iterator

from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.survey_result import aspect_of
from fabdiff.commands.nightly.result import Regression
from fabdiff.model.metrics import OVERALL
from fabdiff.model.settings import Settings
from fabdiff.stats.verdicts import Verdict

Announced = dict[str, dict[str, str]]


def regression(cell: CellResult, name: str, against: str) -> Regression:
    gate = cell.metrics[name]
    return Regression(
        id=cell.id,
        label=cell.label,
        metric=name,
        against=against,
        base=gate.base,
        new=gate.new,
        ratio=gate.ratio,
    )


def _regressions(result: Result | None, against: str, settings: Settings) -> Iterator[Regression]:
    for cell in result.cells if result else ():
        for name, gate in cell.gates().items():
            if gate.verdict is Verdict.WORSE and not cell.is_echo(name):
                found = regression(cell, name, against)
                found.expected = settings.expectation(cell.cell)
                yield found


def _not_decided(baseline: Result, announced: Announced) -> Iterator[Regression]:
    """List the announced regressions that tonight neither proved nor ruled out."""
    for cell in (cell for cell in baseline.cells if cell.verdict is not Verdict.WORSE):
        told = announced.get(cell.id, {})
        names = [n for n, gate in cell.gates().items() if n in told and not gate.not_worse]
        for name in [name for name in names if name not in OVERALL.values()] or names:
            found = regression(cell, name, "baseline")
            found.since, found.decided = min(told.values()), False
            yield found


def spread_over_findings(announced: Announced, baseline: Result) -> Announced:
    """Count all the cells of a survey's finding as announced, once one of them is.

    Which of them are measured to a proof differs from night to night.
    """
    spread = dict(announced)
    for finding in baseline.survey.findings if baseline.survey else ():
        cells = *finding.proven, *finding.alike
        told = [
            (night, gate)
            for key in cells
            for gate, night in announced.get(key, {}).items()
            if aspect_of(gate) is finding.aspect and finding.verdict is Verdict.WORSE
        ]
        for night, gate in sorted(told)[:1]:
            spread |= {key: {gate: night} | spread.get(key, {}) for key in cells}
    return spread


def open_questions(
    baseline: Result, previous: Result | None, announced: Announced, settings: Settings
) -> tuple[list[Regression], list[str]]:
    """Return the suspects, worst first, and the ids of all undecided cells.

    Either could hide a new regression. A cell in which `worse` would be no news is left out.
    """
    cells = [
        (against, cell)
        for against, result in (("previous", previous), ("baseline", baseline))
        for cell in (result.cells if result else ())
        if not settings.expectation(cell.cell)
        and (against == "previous" or cell.id not in announced)
    ]
    suspects = [
        regression(cell, cell.telling_gate() or "", against)
        for against, cell in sorted(cells, key=lambda entry: entry[1].rank())
        if cell.suspect
    ]
    return suspects, sorted(
        {
            cell.id
            for _, cell in cells
            if not cell.not_worse and cell.verdict is Verdict.INCONCLUSIVE
        }
    )


def sort_out(
    baseline: Result, previous: Result | None, announced: Announced, settings: Settings
) -> tuple[list[Regression], list[Regression]]:
    """Return the new regressions and the known ones.

    Worse than last night is new, even in a known cell. A cell is known as a whole, since which of
    its gates is decided first is a matter of noise.
    """
    new = list(_regressions(previous, "previous", settings))
    fresh, known = {one.id for one in new}, []
    for one in _regressions(baseline, "baseline", settings):
        one.since = min(announced.get(one.id, {}).values(), default=None)
        if one.since or one.expected:
            known.append(one)
        elif one.id not in fresh:
            new.append(one)
    return [one for one in new if not one.expected], [*known, *_not_decided(baseline, announced)]


def remember(
    announced: Announced, baseline: Result, new: list[Regression], night: str
) -> Announced:
    """Update the announced regressions. One is forgotten once it is shown gone, or is no gate."""
    updated = {cell: dict(gates) for cell, gates in announced.items()}
    for cell in baseline.cells:
        earlier = announced.get(cell.id, {})
        updated[cell.id] = {
            name: earlier.get(name, night)
            for name, gate in cell.gates().items()
            if gate.verdict is Verdict.WORSE or (name in earlier and not gate.not_worse)
        }
    for one in new:
        updated.setdefault(one.id, {}).setdefault(one.metric, night)
    kept = {cell: gates for cell, gates in updated.items() if gates}
    return spread_over_findings(kept, baseline)
