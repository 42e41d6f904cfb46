"""Gathering judged cells into findings, so that one change is told once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from fabdiff.analysis.failures import REFUSAL
from fabdiff.analysis.finding import Aspect, Finding, aspect_of
from fabdiff.analysis.mixing import tells_of_talking
from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.analysis.standing import Standing
from fabdiff.model.metrics import SET_UP_CALLS
from fabdiff.model.providers import provider_of
from fabdiff.stats.verdicts import Verdict

_OF_MEMORY = (Aspect.MEMORY, Aspect.GROWTH)


def _looks(gate: MetricResult, verdict: Verdict) -> bool:
    if gate.verdict is verdict or (verdict is Verdict.WORSE and gate.suspect):
        return True
    is_gain = ((gate.ratio or 1) > 1) == gate.more_is_better
    return verdict is Verdict.BETTER and is_gain and gate.looks_changed()


def changed_gates(cell: CellResult, aspect: Aspect, verdict: Verdict) -> dict[str, MetricResult]:
    """Pick the gates that look changed. CPU that only follows the speed is not its own news."""
    found = {name: gate for name, gate in cell.gates().items() if _looks(gate, verdict)}
    own = {name: gate for name, gate in found.items() if aspect_of(name) is aspect}
    speeds = [gate for name, gate in found.items() if aspect_of(name) is Aspect.SPEED]
    if aspect is Aspect.CPU and any(gate.verdict is verdict for gate in speeds):
        most = max(gate.severity() for gate in speeds)
        return {name: gate for name, gate in own.items() if gate.severity() > most**2}
    return own


def _repeatability(cell: CellResult) -> tuple[bool, int]:
    """Give a key that is least for the cell whose command is the plainest way to see a change."""
    return cell.only_after_other_traffic, cell.id.count(",")


def _lead(
    proven: dict[str, dict[str, MetricResult]], cells: dict[str, CellResult]
) -> tuple[str, str]:
    """Choose the largest change, and of those about as large the plainest cell."""
    gates = [
        (gate.margins_moved(), key, name)
        for key, of_cell in proven.items()
        for name, gate in of_cell.items()
        if not cells[key].repeats_another_gate(name)
    ] or [(1.0, key, name) for key, of_cell in proven.items() for name in of_cell]
    largest = max(gates)[0]
    near = (entry for entry in gates if entry[0] >= 0.7 * largest)
    return min(near, key=lambda entry: (_repeatability(cells[entry[1]]), -entry[0]))[1:]


def _is_clear(cell: CellResult, aspect: Aspect, verdict: Verdict, least: float) -> bool:
    """Say whether the cell's intervals leave no room for a change by the factor `least`."""
    harms = [g.harm() for name, g in cell.gates().items() if aspect_of(name) is aspect]
    typical = harms[0] if harms else None
    return bool(typical and (typical[1] if verdict is Verdict.WORSE else 1 / typical[0]) < least)


def _neighbours(cells: Iterable[CellResult], shown: Sequence[CellResult]) -> list[CellResult]:
    workloads, ids = {cell.cell["workload"] for cell in shown}, {cell.id for cell in shown}
    return [cell for cell in cells if cell.cell["workload"] in workloads and cell.id not in ids]


def _provider_of(cell: CellResult) -> str:
    return str(cell.cell.get("provider", cell.cell["workload"]))


def _finding(
    lead: CellResult, aspect: Aspect, verdict: Verdict, metric: str | None, **ids: list[str]
) -> Finding:
    return Finding(
        base=lead.base,
        new=lead.new,
        provider=_provider_of(lead),
        aspect=aspect,
        verdict=verdict,
        lead=lead.id,
        metric=metric,
        failure=None if metric else lead.failure,
        proven=ids["proven"],
        alike=ids["alike"],
        clear=ids["clear"],
    )


def _of_gates(cells: list[CellResult], aspect: Aspect, verdict: Verdict) -> Iterator[Finding]:
    changed = {c.id: gates for c in cells if (gates := changed_gates(c, aspect, verdict))}
    proven = {
        key: sure
        for key, gates in changed.items()
        if (sure := {name: gate for name, gate in gates.items() if gate.verdict is verdict})
    }
    if not proven:
        return
    by_id = {cell.id: cell for cell in cells}
    key, metric = _lead(proven, by_id)
    gate = by_id[key].metrics[metric]
    least = max(1 + gate.margin, min(gate.severity(), 4) ** 0.5)
    others = _neighbours(cells, [by_id[one] for one in changed])
    yield _finding(
        by_id[key],
        aspect,
        verdict,
        metric,
        proven=list(proven),
        alike=[one for one in changed if one not in proven],
        clear=[cell.id for cell in others if _is_clear(cell, aspect, verdict, least)],
    )


def _of_failures(cells: list[CellResult], aspect: Aspect) -> Iterator[Finding]:
    is_loss, of_pairs = aspect is Aspect.LOST, aspect is Aspect.MIXED
    counted = (cell for cell in cells if cell.standing is not Standing.UNSUPPORTED)
    cells = [cell for cell in counted if tells_of_talking(cell) == of_pairs]
    proven = [
        c for c in cells if c.has_failed() and (of_pairs or (c.failure == REFUSAL) == is_loss)
    ]
    if not proven:
        return
    alike = [] if is_loss else [cell for cell in cells if cell.unsteady]
    others = _neighbours(cells, [*proven, *alike])
    yield _finding(
        min(proven, key=_repeatability),
        aspect,
        Verdict.FAILED,
        None,
        proven=[cell.id for cell in proven],
        alike=[cell.id for cell in alike],
        clear=[cell.id for cell in others if cell.has_pairs() and not cell.unsteady],
    )


def is_of_set_up(cell: CellResult, metric: str | None = None) -> bool:
    is_of_a_start = metric == "connect_us" or aspect_of(metric or "") is Aspect.STARTUP
    return is_of_a_start or cell.cell["workload"] in SET_UP_CALLS


def _of_one_provider(cells: list[CellResult]) -> Iterator[Finding]:
    for aspect in Aspect:
        if aspect in (Aspect.LOST, Aspect.FAILURE, Aspect.MIXED):
            yield from _of_failures(cells, aspect)
            continue
        # A slower registration must not stand for slower traffic, nor hide it.
        set_up = [c for c in cells if aspect in (Aspect.SPEED, Aspect.CPU) and is_of_set_up(c)]
        for part in ([cell for cell in cells if not (set_up and is_of_set_up(cell))], set_up):
            yield from _of_gates(part, aspect, Verdict.WORSE)
            yield from _of_gates(part, aspect, Verdict.BETTER)


def _rank(finding: Finding, cells: list[CellResult]) -> tuple[float, ...]:
    """Order by harm: what cannot work, slower traffic, more CPU or memory, and slower set-up.

    Gains come last. A change is weighed against its own margin.
    """
    if not finding.metric:
        return 0, provider_of(finding.provider).is_deprecated, finding.aspect.rank
    lead = next(cell for cell in cells if cell.id == finding.lead)
    is_set_up = finding.aspect not in _OF_MEMORY and is_of_set_up(lead, finding.metric)
    harm = 3 if is_set_up else 1 if finding.aspect is Aspect.SPEED else 2
    moved = lead.metrics[finding.metric].margins_moved()
    return 1 if finding.verdict is Verdict.WORSE else 2, harm, -moved


def gather(cells: Iterable[CellResult]) -> list[Finding]:
    """List the findings, the gravest first."""
    groups: dict[tuple[object, ...], list[CellResult]] = defaultdict(list)
    for cell in cells:
        # A search has told its faults apart already, and each has one seed.
        groups[cell.base, cell.new, _provider_of(cell), cell.is_scenario and cell.id].append(cell)
    found = [(one, group) for group in groups.values() for one in _of_one_provider(group)]
    return [one for one, _ in sorted(found, key=lambda entry: _rank(*entry))]


def losses(cells: Iterable[CellResult]) -> list[Finding]:
    return [finding for finding in gather(cells) if finding.verdict is not Verdict.BETTER]


def lead_of(result: Result, finding: Finding) -> CellResult:
    key = finding.base, finding.new, finding.lead
    return next(c for c in (*result.cells, *result.steps) if (c.base, c.new, c.id) == key)
