"""Deciding how a cell stands. The policies and the reports all take it from here."""

from dataclasses import dataclass

from fabdiff.analysis import lost_wakeups, memory_checks
from fabdiff.analysis.failures import Failure, FailureVerdict
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.samples import Samples
from fabdiff.analysis.scenarios import Search, way_of
from fabdiff.analysis.standing import Standing, worst
from fabdiff.model.cells import Cell
from fabdiff.model.metrics import FOOTPRINT_MARGINS, Metric
from fabdiff.stats.verdicts import FEWEST_PAIRS_TO_PASS

_OF_FAILURES = {
    FailureVerdict.FATAL: Standing.FAILED,
    FailureVerdict.REFUSED: Standing.FAILED,
    FailureVerdict.PROVEN: Standing.FAILED,
    FailureVerdict.SUSPECT: Standing.SUSPECT,
}


@dataclass(frozen=True)
class Assessment:
    standing: Standing
    gates: dict[Metric, Standing]  # with those of the long pair that show a change, or lack a pair
    deciding: dict[Metric, Standing]  # the gates that its standing follows from
    failure: Failure | None
    loses_wakeups: bool  # on both versions, most of each window went to lost wake-ups
    why_unchecked: str | None = None  # a check of its memory is due, and gave no answer

    @property
    def can_be_measured(self) -> bool:
        """Say whether no failure or refusal has put an end to the cell's trials."""
        return not self.failure or self.failure.verdict >= FailureVerdict.SUSPECT

    @property
    def has_unusable_base(self) -> bool:
        return _makes_base_unusable(self.failure)


def _makes_base_unusable(failure: Failure | None) -> bool:
    return failure is not None and failure.verdict is FailureVerdict.UNUSABLE


def _deciding(judge: Judge, gates: dict[Metric, Standing]) -> dict[Metric, Standing]:
    """Leave out open gates on emulated times, if the cell's work has a count to judge by."""
    has_count = any(
        gate.is_count and (gate.twin_of or gate.name) not in FOOTPRINT_MARGINS
        for gate, standing in gates.items()
        if standing is not Standing.UNSUPPORTED
    )
    undecided = (Standing.OPEN, Standing.BOUNDED, Standing.NOT_WORSE)
    return {
        gate: standing
        for gate, standing in gates.items()
        if not (has_count and judge.is_emulated(gate) and standing in undecided)
    }


def _both_lose_wakeups(base: Samples, new: Samples) -> bool:
    shares = [samples.series.get(lost_wakeups.EVIDENCE) for samples in (base, new)]
    return all(series and lost_wakeups.dominate(series.values) for series in shares)


def _gates(judge: Judge, cell: Cell, base: Samples, new: Samples) -> dict[Metric, Standing]:
    """Judge a cell's gates. Its long pair is not due while it has too few short ones to pass."""
    gates = {gate: judge.standing(cell, gate, base, new) for gate in judge.gates(cell, base, new)}
    short = {gate: standing for gate, standing in gates.items() if not gate.twin_of}
    is_early = len(new.done["timing"]) < FEWEST_PAIRS_TO_PASS and not new.done["long"]
    is_unknown = worst(_deciding(judge, short).values()).is_unknown
    return short if is_early and is_unknown and not judge.rules.has_probes else gates


def _beside_a_failing_base(base: Samples, new: Samples) -> Standing:
    """Judge a seed that the base fails. A fault that both versions have fails no run."""
    of_base, of_new = ({way_of(t) for t in side.failures.values()} for side in (base, new))
    if not of_new <= of_base:
        return Standing.UNSUPPORTED
    return Standing.BETTER if not of_new and len(base.failures) > 1 else Standing.NOT_WORSE


def assess(judge: Judge, cell: Cell, base: Samples, new: Samples) -> Assessment:
    gates = _gates(judge, cell, base, new)
    if cell.is_search:
        standing = Search(judge, cell, base, new).standing()
        gates = dict.fromkeys(gates, standing)
        return Assessment(standing, gates, gates, None, loses_wakeups=False)
    deciding, failure = _deciding(judge, gates), judge.failures.gravest(base, new)
    of_gates, why_unchecked = worst(deciding.values()), None
    if patch := judge.run.header.method.patch:
        failures = filter(None, [failure, *memory_checks.added_faults(patch, base, new)])
        failure = min(failures, key=lambda one: one.verdict, default=None)
        if of_gates.passes and (
            why_unchecked := memory_checks.why_unchecked(patch, cell.id, base, new)
        ):
            of_gates = Standing.PARTLY_MEASURED
    has_pairs = any(gate.name in base.series and gate.name in new.series for gate in gates)
    if of_gates is Standing.NOT_MEASURED and has_pairs:
        of_gates = Standing.PARTLY_MEASURED
    loses_wakeups = _both_lose_wakeups(base, new)
    # One version that loses more wake-ups than the other is a finding, and stands.
    is_void = loses_wakeups and all(gate.name != lost_wakeups.GATE for gate in gates)
    is_void |= _makes_base_unusable(failure)
    if is_void and of_gates not in (Standing.WORSE, Standing.FAILED):
        # A provider that was asked for and never ran must not pass beside those that did.
        is_lacking = not judge.rules.has_probes and judge.is_of_a_lacking_provider(cell)
        of_gates = Standing.NOT_MEASURED if is_lacking else Standing.UNSUPPORTED
    standing = of_gates
    if failure and cell.attempt and failure.is_of_base and failure.trial.status == "failed":
        standing = _beside_a_failing_base(base, new)
    elif failure and judge.is_excused(cell, failure):
        standing = Standing.UNSUPPORTED
    elif failure and (of_failure := _OF_FAILURES.get(failure.verdict)):
        # Wrong data from the base is no reason to stay with it, and leaves nothing to compare with.
        is_bases_alone = (
            judge.rules.has_probes and failure.is_of_base and failure.trial.status == "failed"
        )
        standing = worst([of_gates, Standing.NOT_MEASURED if is_bases_alone else of_failure])
    return Assessment(standing, gates, deciding, failure, loses_wakeups, why_unchecked)


def short_gates(assessed: Assessment) -> list[Metric]:
    """List the gates that a cell's timing pairs decide."""
    gates = assessed.gates.items()
    return [
        g for g, standing in gates if g.kind == "timing" and standing is not Standing.UNSUPPORTED
    ]
