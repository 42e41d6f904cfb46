"""Cells, and the matrix that lists them."""

import itertools
import math
from collections.abc import Mapping, Sequence

from fabdiff.base import units
from fabdiff.base.errors import UsageError
from fabdiff.model.axes import AXES, Value
from fabdiff.model.workloads import FANIN_WINDOW, WAIT_SLEEPS, WORKLOADS, Workload

MAX_CELLS = 10_000
MAX_COMBINATIONS = 100_000

# These give no descriptor that a peer could sleep on, in some releases or in all.
_POLLED_PROVIDERS = ("shm", "sm2", "efa", "opx", "ucx", "lnx", "udp;ofi_rxd")
_RDM_PROVIDERS = (*_POLLED_PROVIDERS, "cxi", "psm2", "psm3")

Selection = Mapping[str, Sequence[Value]]


class Cell:
    """One point of the matrix. Axes that mean nothing to its workload or wait are left out."""

    def __init__(self, given: Mapping[str, Value]) -> None:
        full = {name: given.get(name, axis.default) for name, axis in AXES.items()}
        if "endpoint" not in given and _needs_rdm(full):
            full["endpoint"] = "rdm"
        if "wait" not in given and full["provider"] in _POLLED_PROVIDERS:
            full["wait"] = "spin"
        if full["cq"] == "own" and full["workload"] != "fanin":
            full["cq"] = "shared"
        self.values = {name: value for name, value in full.items() if AXES[name].applies(full)}
        self.changed = {k: v for k, v in self.values.items() if v != AXES[k].default}
        self.id = ",".join(f"{k}={v}" for k, v in sorted(self.changed.items())) or "default"

    def __repr__(self) -> str:
        return f"Cell({self.id})"

    @property
    def workload(self) -> Workload:
        return WORKLOADS[str(self.values["workload"])]

    @property
    def sleeps(self) -> bool:
        return WAIT_SLEEPS[str(self.values["wait"])]

    @property
    def uses_verbs(self) -> bool:
        return str(self.values["provider"]).startswith("verbs")

    @property
    def wait_label(self) -> str:
        spin = self.changed.get("spin")
        return f"{self.values['wait']} {spin}" if spin else str(self.values["wait"])

    def label(self, without: Sequence[str] = ()) -> str:
        """Such as "stream, tcp, epoll, 64 B, window=1"."""
        shown = {name: str(self.values[name]) for name in ("workload", "provider", "wait")}
        shown["size"] = units.format_size(int(self.values["size"]))
        shown |= {k: f"{k}={v}" for k, v in self.changed.items() if k not in shown}
        return ", ".join(text for name, text in shown.items() if name not in without)

    def matches(self, selection: Selection) -> bool:
        return all(self.values.get(name) in values for name, values in selection.items())


def _needs_rdm(values: Mapping[str, Value]) -> bool:
    provider = str(values["provider"])
    return provider in _RDM_PROVIDERS or "ofi_" in provider or values["workload"] == "tagged"


def _effective_id(cell: Cell) -> str:
    """The same for cells that would run alike, since fanin caps its window."""
    if cell.values["workload"] != "fanin":
        return cell.id
    return Cell(cell.values | {"window": min(int(cell.values["window"]), FANIN_WINDOW)}).id


def expand(axes: Selection, excludes: Sequence[Selection] = ()) -> list[Cell]:
    """Every combination that is not excluded, each once."""
    combinations = math.prod(len(values) for values in axes.values())
    if combinations > MAX_COMBINATIONS:
        raise _too_many(f"{combinations:,} combinations", MAX_COMBINATIONS)
    names = [name for name in AXES if name in axes]
    cells: dict[str, Cell] = {}
    for values in itertools.product(*(axes[name] for name in names)):
        cell = Cell(dict(zip(names, values, strict=True)))
        if not any(cell.matches(exclude) for exclude in excludes):
            cells.setdefault(_effective_id(cell), cell)
    if len(cells) > MAX_CELLS:
        raise _too_many(f"{len(cells):,} cells", MAX_CELLS)
    if not cells:
        raise UsageError("every cell is excluded. Remove an [[exclude]], or choose other values.")
    return list(cells.values())


def _too_many(what: str, limit: int) -> UsageError:
    return UsageError(
        f"the matrix has {what}, and the limit is {limit:,}. List fewer values, or split the run."
    )
