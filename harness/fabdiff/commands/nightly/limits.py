"""Holding accepted regressions to their ceilings and their dates."""

from collections.abc import Sequence
from datetime import date

from fabdiff.analysis.gates import Ceiling, Judge
from fabdiff.analysis.result import CellResult
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.text import plural
from fabdiff.base.units import format_change
from fabdiff.commands.nightly.accepted import Acceptance
from fabdiff.commands.nightly.news import regression
from fabdiff.commands.nightly.result import NightResult, Regression
from fabdiff.model.metrics import OVERALL
from fabdiff.stats.verdicts import Verdict


def ceilings_of(accepted: Sequence[Acceptance]) -> dict[str, dict[str, float]]:
    ceilings: dict[str, dict[str, float]] = {}
    for one in accepted:
        ceilings.setdefault(one.id, {})[one.metric] = one.factor
    return ceilings


class _Limits:
    """The acceptances of one cell. If one of them is broken, all of them end."""

    def __init__(
        self, run: RunSamples, cell: CellResult, accepted: Sequence[Acceptance], today: date
    ) -> None:
        self._cell, self._today = cell, today
        self._accepted = {one.metric: one for one in accepted if one.metric in cell.gates()}
        judge, pair = Judge(run), (run.of(cell.id, cell.base), run.of(cell.id, cell.new))
        self._standings = {
            name: judge.against_ceiling(run.metrics[name], *pair, one.factor)
            for name, one in self._accepted.items()
        }

    def _told(self, name: str, again: str) -> Regression:
        told = regression(self._cell, name, "baseline")
        told.accepted, told.again = self._accepted[name], again
        return told

    def _broken(self, at_ceiling: Ceiling, *, proven: bool) -> Regression | None:
        for name, one in self._accepted.items():
            gate = self._cell.metrics[name]
            if self._standings[name] is at_ceiling:
                verb = "is" if proven else "looks"
                return self._told(
                    name, f"it {verb} past its ceiling of {format_change(one.ceiling)}"
                )
            is_worse = gate.verdict is Verdict.WORSE if proven else gate.suspect
            if self._today > one.until and is_worse:
                return self._told(name, f"it was accepted only until {one.until}")
        return None

    def _covers(self, one: Regression) -> bool:
        names = (n for n, accepted in self._accepted.items() if self._today <= accepted.until)
        return one.id == self._cell.id and any(one.metric in (n, OVERALL.get(n)) for n in names)

    def _make_new(self, result: NightResult, broken: Regression) -> None:
        """A step since the last library is kept as it is, so that it can be bisected."""
        own = [one for one in result.new if one.id == broken.id and one.against == "previous"]
        for one in own:
            one.accepted, one.again = broken.accepted, broken.again
        result.new = [*(one for one in result.new if one.id != broken.id), *(own or [broken])]
        result.known = [one for one in result.known if one.id != broken.id]

    def apply(self, result: NightResult) -> list[Acceptance]:
        """Change the night's lists, and return the acceptances that end."""
        accepted, cell = list(self._accepted.values()), self._cell
        if broken := self._broken(Ceiling.PAST, proven=True):
            self._make_new(result, broken)
            return accepted
        if accepted and all(cell.metrics[name].not_worse for name in self._accepted):
            result.notes.append(f"{cell.label} is no longer worse, so its acceptance has ended.")
            return accepted
        result.new = [one for one in result.new if not self._covers(one)]
        result.suspects = [one for one in result.suspects if not self._covers(one)]
        result.suspects += filter(None, [self._broken(Ceiling.SUSPECT, proven=False)])
        for one in (one for one in result.known if one.id == cell.id):
            one.accepted = self._accepted.get(one.metric)
        is_late = any(self._today > one.until for one in accepted)
        if is_late or any(at is not Ceiling.WITHIN for at in self._standings.values()):
            result.undecided = sorted({*result.undecided, cell.id})
        return []


def apply(
    result: NightResult, run: RunSamples, accepted: Sequence[Acceptance], today: date
) -> list[Acceptance]:
    """Excuse what is within its limits, and make new what is past them. Return those that end."""
    if absent := {one.id for one in accepted} - {cell.id for cell in result.baseline.cells}:
        result.notes.append(
            f"Tonight's matrix lacks {plural(len(absent), 'cell')} that `fabdiff accept --list` "
            "names, so those limits were not checked."
        )
    return [
        ended
        for cell in result.baseline.cells
        if (own := [one for one in accepted if one.id == cell.id])
        for ended in _Limits(run, cell, own, today).apply(result)
    ]
