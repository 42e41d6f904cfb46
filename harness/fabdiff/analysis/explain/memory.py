"""Which of libfabric's allocations and mappings grew."""

from collections.abc import Iterator

from fabdiff.analysis.explain.cell_data import LEAST_SHARE_OF_A_CAUSE, CellData, Reason
from fabdiff.base.units import format_number
from fabdiff.model.profile import UNNAMED

KIND = "memory"
_MOST_NAMED, _LEAST_BYTES = 3, 2**19


def _size(count: float) -> str:
    return f"{format_number(count / 1e6)} MB"


def mappings(data: CellData) -> Iterator[Reason]:
    base, new = data.base.samples.mapped, data.new.samples.mapped
    if not (base and new) or (added := sum(new.values()) - sum(base.values())) < _LEAST_BYTES:
        return
    # A stripped base may have had any of these, under no name.
    is_comparable = base.get(UNNAMED, 0) < LEAST_SHARE_OF_A_CAUSE * added
    grown = {name: size - base.get(name, 0) * is_comparable for name, size in new.items()}
    named = sorted(grown.keys() - {UNNAMED}, key=lambda name: -grown[name])[:_MOST_NAMED]
    if not (named := [name for name in named if grown[name] >= 0.1 * added]):
        return
    parts = [
        f"{_size(new[name])} in {name}"
        + (f", was {_size(base.get(name, 0))}" if is_comparable else "")
        for name in named
    ]
    text = f"A rank maps {_size(added)} more at its peak. It has {'; '.join(parts)} (by massif)."
    text += "" if is_comparable else f" {data.base.label} has no symbols to compare those with."
    yield Reason(1, KIND, text, f"{named[0]} grew" if is_comparable else "")
