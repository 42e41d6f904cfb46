"""Whether old and new can talk, from the cells that keep one half of the new side on the base."""

from collections.abc import Iterable, Sequence

from fabdiff.analysis.failures import Failure
from fabdiff.analysis.result import CellResult
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.survey_result import MixedPair
from fabdiff.model.cells import MIXED_AXIS, Cell
from fabdiff.model.trial import CLIENT, ROLES

_LOST_NODE = "lost_node"
# If mixing did no harm, so many pairs would fail only when mixed with a chance of at most 4^-4.
_FAILURES_TO_SAY_SO = 4


def is_mixed(cell: CellResult) -> bool:
    return MIXED_AXIS in cell.cell


def tells_of_talking(cell: CellResult) -> bool:
    return is_mixed(cell) and cell.failure != _LOST_NODE


def _has_one_version(run: RunSamples, cell: Cell) -> bool:
    survey = run.header.method.survey
    return survey is not None and cell.values["provider"] in survey.of_one_version


def _fails_alone(run: RunSamples, cell: Cell, new: str) -> bool:
    """Say whether the new version mostly fails this traffic even with its own kind."""
    alone = run.of(cell.unmixed().id, new)
    return 2 * alone.failed("timing") > len(alone.done["timing"])


def is_excused(run: RunSamples, cell: Cell, failure: Failure) -> bool:
    """Say whether a mixed cell's failure harms nobody, or else is another cell's to report."""
    if not cell.on_base or failure.is_of_base or failure.kind == _LOST_NODE:
        return False
    return _has_one_version(run, cell) or _fails_alone(run, cell, failure.trial.side)


def is_evident(run: RunSamples, cells: Iterable[Cell], new: str) -> bool:
    """Say whether these cells show a failure that harms nobody, and so needs no full proof."""
    base, failures = run.header.sides[0].label, 0
    for cell in cells:
        old, mixed = run.of(cell.id, base), run.of(cell.id, new)
        only_fails_mixed = old.series and not (old.failures or mixed.series)
        if only_fails_mixed and _has_one_version(run, cell) and not _fails_alone(run, cell, new):
            failures += mixed.failed("timing")
    return failures >= _FAILURES_TO_SAY_SO


def _reason(cell: CellResult) -> str:
    return (cell.reason or "").removeprefix(f"{cell.new}: ")


def _verdict(
    run: RunSamples, cells: Sequence[CellResult], *, is_proven: bool
) -> tuple[bool | None, str | None, list[CellResult]]:
    """Say whether one direction works, or why not, and give the cells that show it."""
    failed = [cell for cell in cells if cell.failure and tells_of_talking(cell)]
    if own := [c for c in failed if not _fails_alone(run, run.cells[c.id], c.new)]:
        if is_proven:
            return False, _reason(own[0]), own
        return None, f"it failed in too few rounds for a proof: {_reason(own[0])}", own
    if failed:
        return None, f"{failed[0].new} fails by itself too: {_reason(failed[0])}", failed
    sound = [cell for cell in cells if cell.has_pairs() and cell.standing.passes]
    lacking = [cell for cell in cells if not cell.standing.passes]
    if sound and not lacking:
        return True, None, sound
    reason = (lacking or cells)[0].reason or ""
    return None, reason if reason.startswith(f"{cells[0].base}: ") else "it was not reached", []


def pairs(run: RunSamples, cells: Iterable[CellResult]) -> list[MixedPair]:
    """Judge each direction. One proof that two versions cannot talk serves both directions."""
    ways: dict[tuple[str, str, str, str], list[CellResult]] = {}
    proven = set()
    for cell in filter(is_mixed, cells):
        provider, endpoint, role = (str(cell.cell[a]) for a in ("provider", "endpoint", MIXED_AXIS))
        ways.setdefault((cell.new, provider, endpoint, role), []).append(cell)
        has_failed = cell.has_failed() and tells_of_talking(cell)
        if has_failed and not _fails_alone(run, run.cells[cell.id], cell.new):
            proven.add((cell.new, provider, endpoint))
    found = []
    for (new, provider, endpoint, role), own in ways.items():
        both = (run.cells[c.id] for r in ROLES for c in ways.get((new, provider, endpoint, r), ()))
        is_proven = (new, provider, endpoint) in proven or is_evident(run, both, new)
        works, reason, shown = _verdict(run, own, is_proven=is_proven)
        client, server = (own[0].base, new) if role == CLIENT else (new, own[0].base)
        found.append(
            MixedPair(
                provider=provider,
                endpoint=endpoint,
                client=client,
                server=server,
                works=works,
                reason=reason,
                required=not _has_one_version(run, run.cells[own[0].id]),
                cells=[cell.id for cell in shown],
            )
        )
    return found
