"""What libfabric itself costs: a cell's figures beside those of plain TCP or verbs."""

import numpy as np

from fabdiff.analysis.gates import paired_values
from fabdiff.analysis.result import Floor, OverRaw
from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side


def _ratio(raw: Samples, other: Samples, name: str) -> float | None:
    below, above = paired_values(raw, other, name)
    return float(np.median(above / below)) if len(below) and below.all() else None


def of_cell(run: RunSamples, cell: Cell, side: Side) -> Floor | None:
    if not (raw_side := run.header.raw_side()):
        return None
    raw, base, new = (run.of(cell.id, one.label) for one in (raw_side, run.header.sides[0], side))
    metrics = {
        name: OverRaw(
            float(np.median(values)), _ratio(raw, base, name), _ratio(raw, new, name), len(values)
        )
        for name in run.header.gates_of(cell)
        if len(values := raw.values(name))
    }
    reason = raw.failure.reason if raw.failure else "no trial of raw measured a gate"
    return Floor(metrics, None if metrics else reason)
