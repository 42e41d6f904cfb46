"""One cell of a comparison as a night sees it, with each known loss judged by its ceiling."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from fabdiff.analysis.assessment import assess
from fabdiff.analysis.finding import Aspect
from fabdiff.analysis.gates import Ceiling, Judge
from fabdiff.analysis.mixing import tells_of_talking
from fabdiff.analysis.result import CellResult
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.standing import Standing, worst
from fabdiff.commands.nightly.limits import Announced, CellLimits
from fabdiff.model.trial import HANGS

_BY_CEILING = {
    Ceiling.PAST: Standing.WORSE,
    Ceiling.SUSPECT: Standing.SUSPECT,
    Ceiling.OPEN: Standing.OPEN,
    Ceiling.WITHIN: Standing.NOT_WORSE,
}
LOOKS_WORSE = (Standing.WORSE, Standing.SUSPECT)


def sizes_of(run: RunSamples, cell: CellResult) -> dict[str, float]:
    """Give the factor by which each gate looks worse, on the scale that a ceiling is tested on."""
    judge, sides = Judge(run), (run.of(cell.id, cell.base), run.of(cell.id, cell.new))
    gains = {name: judge.pairs(run.metrics[name], *sides).gains for name in cell.gates()}
    return {name: math.exp(-np.median(logs)) for name, logs in gains.items() if len(logs)}


def failures_of(run: RunSamples, cell: CellResult) -> list[str]:
    """Name every kind of failure that counts against a cell. Its result names only the gravest."""
    if not (cell.failure or cell.unsteady) or cell.standing is Standing.UNSUPPORTED:
        return []
    if tells_of_talking(cell):  # Such a pair may hang on one night, and crash on the next.
        return [Aspect.MIXED.value]
    new = run.of(cell.id, cell.new)
    kinds = [cell.failure, *(trial.failure for trial in new.failures.values())]
    kinds += ["gate"] if new.broken.keys() & cell.gates().keys() else []
    return list(dict.fromkeys("hang" if kind in HANGS else kind for kind in kinds if kind))


class CellReview:
    """The standings that a cell and its gates have for the night."""

    def __init__(
        self,
        run: RunSamples,
        judge: Judge,
        cell: CellResult,
        limits: CellLimits,
        held: Mapping[str, Standing] | None = None,
    ) -> None:
        """Review a cell against the baseline, or with `held` against the library before.

        `held` has the standings against the baseline of the gates in which a step is no news.
        """
        self.cell, self.limits = cell, limits
        self._run, self._judge, self.held = run, judge, held or {}
        self._sides = base, new = run.of(cell.id, cell.base), run.of(cell.id, cell.new)
        # Tonight's library cannot mend a failure of the one before.
        self._is_past_fault = held is not None and bool(
            (base.failures or base.broken) and not (new.failures or new.broken)
        )
        self.failures = [] if self._is_past_fault else failures_of(run, cell)
        self.unaccepted = [kind for kind in self.failures if not limits.accepts(kind)]
        self.gates = {
            name: gate.standing for name, gate in cell.gates().items() if gate.standing is not None
        }
        self.standing = cell.standing
        has_limits = limits.known or limits.accepted or self.held or self._is_past_fault
        if has_limits and cell.standing is not Standing.UNSUPPORTED:
            self.gates = {name: self._of_gate(name, own) for name, own in self.gates.items()}
            self.standing = self._of_cell()

    def _by_limit(self, name: str, own: Standing) -> Standing:
        if self.held.get(name, Standing.WORSE) is not Standing.WORSE:
            return self.held[name]
        limit = self.limits.of(name)
        if not limit or (own.passes and not self.limits.has_its_own(name)):
            return own
        metric = self._run.metrics[name]
        found = _BY_CEILING[self._judge.against_ceiling(metric, *self._sides, limit.factor)]
        is_unsure = self._judge.why_unsure(self._run.cells[self.cell.id], metric, *self._sides)
        return worst([found, Standing.SUSPECT]) if is_unsure else found

    def _of_gate(self, name: str, standing: Standing) -> Standing:
        if standing.is_within_margin or standing is Standing.UNSUPPORTED:
            return standing
        if not self.cell.metrics[name].pairs or standing is Standing.FAILED:
            is_excused = self._is_past_fault or (self.failures and not self.unaccepted)
            return Standing.UNSUPPORTED if is_excused else standing
        standing = self._by_limit(name, standing)
        is_excused = self._is_past_fault and standing not in LOOKS_WORSE
        return Standing.UNSUPPORTED if is_excused else standing

    def _of_cell(self) -> Standing:
        cell = self.cell
        deciding = assess(self._judge, self._run.cells[cell.id], *self._sides).deciding
        found = [self.gates[metric.name] for metric in deciding]
        if self.unaccepted:
            found.append(Standing.FAILED if cell.has_failed() else Standing.SUSPECT)
        elif not (self.failures or self._is_past_fault) and cell.standing.is_unmeasured:
            found.append(cell.standing)
        is_partial = worst(found) is Standing.NOT_MEASURED and cell.has_pairs()
        return Standing.PARTLY_MEASURED if is_partial else worst(found)

    def having(self, standing: Standing) -> list[str]:
        """List the measured gates of this standing, less those that only repeat another."""
        gates = self.cell.metrics
        names = [name for name in self.gates if self.gates[name] is standing and gates[name].pairs]
        return [
            name for name in names if not gates[name].secondary or not self._repeats(name, names)
        ]

    def _repeats(self, name: str, others: Collection[str]) -> bool:
        gates = self.cell.metrics
        size = gates[name].severity()
        return any(not gates[n].secondary and gates[n].severity() ** 2 >= size for n in others)

    def still_known(self) -> dict[str, Announced]:
        """Forget each loss that is shown gone, and the rest once none of them is a gate."""
        gates = self.cell.gates()
        left = {
            name: announced
            for name, announced in self.limits.known.items()
            if not (name in gates and gates[name].not_worse)
        }
        return left if left.keys() & gates.keys() else {}

    def announce(self, night: str, gates: Collection[str]) -> dict[str, Announced]:
        """Add those of `gates` that look a margin worse than was known, proven or not.

        They are part of tonight's news, so proving one of them later raises no second alarm.
        """
        known = self.still_known()
        for name, size in sizes_of(self._run, self.cell).items():
            was, margin = known.get(name), self.cell.metrics[name].margin
            before = was.size if was and self.gates[name] is not Standing.WORSE else 1
            if name in gates and size > before * (1 + margin):
                known[name] = Announced(was.since if was else night, size, margin)
        return known
