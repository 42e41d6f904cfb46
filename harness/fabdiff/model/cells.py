"""Cells, and the matrix that lists them."""

import itertools
import math
from collections.abc import Mapping, Sequence

import msgspec

from fabdiff.base import units
from fabdiff.base.errors import UsageError
from fabdiff.model.catalogue import AXES, CATALOGUE, WORKLOADS, Catalogue, Value
from fabdiff.model.providers import provider_of
from fabdiff.model.scenario import Attempt

MAX_CELLS = 10_000
MAX_COMBINATIONS = 100_000

FITTED_AXES = ("endpoint", "workload", "wait")
# Any cell may have this axis, and one that leaves it at its default lacks it.
MIXED_AXIS = "on_base"
_OF_A_SCENARIO = ("workload", "provider", "endpoint", "ranks", "seed", "keep", MIXED_AXIS)

Selection = Mapping[str, Sequence[Value]]


class Cell:
    """A cell has a value for each axis that means something to its workload and wait.

    A stored run passes its own catalogue, so that its cells mean what they meant then.
    """

    def __init__(self, given: Mapping[str, Value], catalogue: Catalogue = CATALOGUE) -> None:
        self.catalogue = catalogue
        chosen = {axis.name: axis.default for axis in catalogue.axes} | dict(given)
        self.provider = provider = provider_of(chosen["provider"])
        if "wait" not in given and provider.is_polled:
            chosen["wait"] = "spin"
        self.workload = catalogue.workload_by_name[str(chosen["workload"])]
        self.wait = catalogue.wait_by_name[str(chosen["wait"])]
        needs_rdm = provider.is_polled or provider.is_layered or self.workload.prefers_rdm
        if "endpoint" not in given and needs_rdm:
            chosen["endpoint"] = "rdm"
        if chosen.get("cq") == "own" and not self.workload.has_own_cqs:
            chosen["cq"] = "shared"

        defaults = catalogue.defaults_for(self.workload, self.wait)
        if MIXED_AXIS in given and given[MIXED_AXIS] != AXES[MIXED_AXIS].default:
            defaults = defaults | {MIXED_AXIS: AXES[MIXED_AXIS].default}
        if self.workload.has_seeds:  # Its seed decides how it waits, and what it sends.
            defaults = {name: value for name, value in defaults.items() if name in _OF_A_SCENARIO}
            self.wait = catalogue.wait_by_name["spin"]
        self.values = {name: chosen.get(name, default) for name, default in defaults.items()}
        self.changed = {k: v for k, v in self.values.items() if v != defaults[k]}
        self.id = ",".join(f"{k}={v}" for k, v in sorted(self.changed.items())) or "default"

    def __repr__(self) -> str:
        return f"Cell({self.id})"

    @property
    def start(self) -> str:
        """Name what a trial starts. All cells with one start share their trials."""
        return self.id

    @property
    def ranks(self) -> int:
        return int(self.values.get("ranks", 2))

    @property
    def on_base(self) -> Value | None:
        """Name the role that keeps the base's version on every side, if this is a mixed cell."""
        return self.values.get(MIXED_AXIS)

    @property
    def is_search(self) -> bool:
        """Say whether this is a scenario with no seed, in which each trial runs another."""
        return self.workload.has_seeds and not self.values["seed"]

    @property
    def attempt(self) -> Attempt | None:
        """Give the program of a scenario that has a seed."""
        if not self.workload.has_seeds or self.is_search:
            return None
        return Attempt(int(self.values["seed"]), str(self.values["keep"]))

    def running(self, attempt: Attempt) -> "Cell":
        """Give this scenario's cell for another program. The seed 0 gives its search."""
        return Cell(self.values | msgspec.structs.asdict(attempt), self.catalogue)

    @property
    def only_has_to_work(self) -> bool:
        return bool(self.on_base) or self.workload.has_seeds

    def unmixed(self) -> "Cell":
        return Cell({k: v for k, v in self.values.items() if k != MIXED_AXIS}, self.catalogue)

    @property
    def sleeps(self) -> bool:
        return self.wait.sleeps

    @property
    def has_threads(self) -> bool:
        return self.workload.has_threads or self.wait.has_threads or self.has_progress_thread

    @property
    def has_progress_thread(self) -> bool:
        return self.provider.has_threads and self.values.get("progress") != "manual"

    def why_not_exact(self) -> str | None:
        """Say what keeps this cell's ranks from running in lockstep, if anything does."""
        workload, wait = self.workload, self.wait
        if self.has_threads or self.provider.has_threads:
            cause = "its ranks have threads, which run when the kernel lets them"
        elif "ranks" in self.values:
            cause = f"lockstep is for one client and one server, and {workload.name} has ranks"
        elif workload.goes_by_the_clock or not workload.takes_turns:
            cause = f"what {workload.name} does depends on timing"
        elif wait.goes_by_the_clock:
            cause = f"what the wait {wait.name} does depends on timing; use spin or epoll"
        else:
            return None
        return f"it cannot be counted exactly: {cause}"

    @property
    def uses_verbs(self) -> bool:
        return self.provider.uses_verbs

    @property
    def uses_nic(self) -> bool:
        return self.provider.drives_a_nic

    @property
    def moves_payloads(self) -> bool:
        """Say whether each message surely crosses the fabric. regmr's, for one, are calls."""
        is_timed_by_message = self.workload.speed == "latency_p50_us"
        return is_timed_by_message or "window" in self.values or "depth" in self.values

    @property
    def wait_label(self) -> str:
        spin = self.changed.get("spin")
        return f"{self.values['wait']} {spin}" if spin else str(self.values["wait"])

    def label(self, without: Sequence[str] = ()) -> str:
        """Return a label such as "stream, tcp, epoll, 64 B, window=1"."""
        is_timed = not self.workload.has_seeds
        leading = ("workload", "provider", "wait" if is_timed else "endpoint")
        shown = {name: str(self.values[name]) for name in leading}
        if is_timed:
            shown["size"] = units.format_size(int(self.values["size"]))
        shown |= {k: f"{k}={v}" for k, v in self.changed.items() if k not in shown}
        # A reader cannot be expected to know how many ranks are the default.
        if is_timed and "ranks" in self.values:
            shown["ranks"] = f"ranks={self.ranks}"
        return ", ".join(text for name, text in shown.items() if name not in without)

    def matches(self, selection: Selection) -> bool:
        return is_selected(self.values, selection)


def _values_in(cell_id: str) -> dict[str, str]:
    return dict(part.partition("=")[::2] for part in cell_id.split(","))


def workload_in(cell_id: str) -> str:
    return _values_in(cell_id).get("workload", str(AXES["workload"].default))


def mixed_pair_in(cell_id: str) -> tuple[str | None, str | None] | None:
    """Give a key that all mixed cells of one provider and endpoint share, and no other cell has."""
    values = _values_in(cell_id)
    return (values.get("provider"), values.get("endpoint")) if MIXED_AXIS in values else None


def is_selected(values: Mapping[str, Value], selection: Selection) -> bool:
    return all(values.get(name) in wanted for name, wanted in selection.items())


class Expectation(msgspec.Struct, frozen=True):
    """A config's [[expect]] names cells in which a regression is known."""

    cells: dict[str, list[Value]]
    reason: str


def _effective_id(cell: Cell) -> str:
    """Cells that would run alike get one id, where a workload caps its messages in flight."""
    if not (most := cell.workload.max_in_flight):
        return cell.id
    return Cell(cell.values | {"window": min(int(cell.values["window"]), most)}).id


def expand(
    axes: Selection,
    excludes: Sequence[Selection] = (),
    fitted: Mapping[str, Mapping[str, Value]] = {},
) -> list[Cell]:
    """List every combination that is not excluded, each once. `fitted` has providers' defaults."""
    combinations = math.prod(len(values) for values in axes.values())
    if combinations > MAX_COMBINATIONS:
        raise _too_many(f"{combinations:,} combinations", MAX_COMBINATIONS)
    names = [name for name in AXES if name in axes]
    cells: dict[str, Cell] = {}
    for values in itertools.product(*(axes[name] for name in names)):
        given = dict(zip(names, values, strict=True))
        cell = Cell({**fitted.get(str(given.get("provider")), {}), **given})
        if not any(cell.matches(exclude) for exclude in excludes):
            cells.setdefault(_effective_id(cell), cell)
    if len(cells) > MAX_CELLS:
        raise _too_many(f"{len(cells):,} cells", MAX_CELLS)
    if not cells:
        raise UsageError("every cell is excluded. Remove an [[exclude]], or choose other values.")
    if set(axes.get("ranks", ())) - {2} and not any(
        "ranks" in cell.values for cell in cells.values()
    ):
        able = [name for name, one in WORKLOADS.items() if "ranks" in one.uses]
        raise UsageError(
            f"only {' and '.join(able)} have ranks. Add --workload {able[0]}, or leave ranks out."
        )
    return list(cells.values())


def _too_many(what: str, limit: int) -> UsageError:
    return UsageError(
        f"the matrix has {what}, and the limit is {limit:,}. List fewer values, or split the run."
    )
