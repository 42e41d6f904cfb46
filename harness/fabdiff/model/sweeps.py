"""Which cells can share a start, and which an endpoint. bench/core/reuse.c has the last word."""

from collections.abc import Hashable

from fabdiff.model.cells import Cell

# A change that sweeps show is measured on this many starts of its own, before it is called.
CONFIRMING_PAIRS = 6
_OF_AN_ENDPOINT = (
    "wait",
    "progress",
    "eq",
    "cq",
    "cq_size",
    "completion",
    "directed",
    "cq_data",
    "ranks",
)
# A cell with more in flight than this needs a larger CQ, and maybe deeper queues.
_SHALLOW = 128


def endpoint_kind(cell: Cell) -> tuple[object, object]:
    return cell.values.get("provider"), cell.values.get("endpoint")


def keeps_endpoint(cell: Cell) -> bool:
    return cell.workload.leaves_endpoint_clean and cell.ranks == 2


def endpoint_key(cell: Cell) -> Hashable:
    """Give cells one key if they are likely to run on one endpoint, one after another."""
    if not keeps_endpoint(cell):
        return cell.id
    is_deep = max(int(cell.values.get(n, 0)) for n in ("window", "depth", "receives")) > _SHALLOW
    return (
        *endpoint_kind(cell),
        cell.workload.caps,
        is_deep,
        *(cell.changed.get(axis) for axis in _OF_AN_ENDPOINT),
    )
