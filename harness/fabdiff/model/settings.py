"""How a run measures and judges."""

import dataclasses
from typing import Annotated

import msgspec

from fabdiff.analysis.metrics import METRICS
from fabdiff.analysis.metrics.metric import Metric
from fabdiff.analysis.metrics.user import EVENT_PREFIX, event_metric
from fabdiff.analysis.pcie_model import Bus
from fabdiff.base.errors import UsageError
from fabdiff.model.axes import Value
from fabdiff.model.cells import Cell
from fabdiff.versions.registry import Spec

COLLAPSE_RATE = "collapse_rate"  # a gate for bisect alone
# These change no trial, so a resumed run may change them.
LIMITS = (
    "budget",
    "trials",
    "stop_early",
    "timeout",
    "retries",
    "factor",
    "factor_is_given",
    "nodes",
    "time_limit",
    "queue",
    "expect",
)


# The ranges that a stored run is held to. Flags and configs are checked by their parsers.
_Margin = Annotated[float, msgspec.Meta(ge=0)]
_Bytes = Annotated[int, msgspec.Meta(ge=1)]


class Expectation(msgspec.Struct, frozen=True):
    """Cells in which a regression is known."""

    cells: dict[str, list[Value]]
    reason: str


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    axes: dict[str, list[Value]] = {}
    exclude: list[dict[str, list[Value]]] = []
    versions: dict[str, Spec] = {}
    config_file: str | None = None  # where those came from
    expect: list[Expectation] = []
    on: str = "local"
    gates: list[str] = []  # empty: each cell's default gates
    margin: _Margin = 0.05
    margins: dict[str, _Margin] = {}
    budget: float | None = None
    trials: int | None = None
    stop_early: bool = True
    duration: float | None = None
    warmup: float = 0.02
    timeout: float = 10.0
    retries: int = 0
    counting: bool = True
    floor: bool = False
    seed: int | None = None
    cpus: str | None = None
    # Each of these three is one value for both peers, or "CLIENT,SERVER".
    device: str | None = None
    port: str | None = None
    address: str | None = None
    control_address: str | None = None
    nodes: int | None = None
    constraint: str | None = None
    account: str | None = None
    exclusive: bool = True
    time_limit: float | None = None
    queue: float = 3600.0
    events: list[str] = []
    pcie_pmu: str | None = None  # one, or "CLIENT,SERVER"
    max_payload: _Bytes = 256
    max_read_request: _Bytes = 512
    neighbour: str | None = None
    neighbour_pmu: str | None = None
    alongside: str | None = None
    alongside_better: str = "less"
    # Set by hunt's flags alone.
    factor: Annotated[float, msgspec.Meta(gt=1)] = 10
    factor_is_given: bool | None = None  # if not, a distinct slow group has collapsed too
    profile: bool = False

    def metrics(self) -> dict[str, Metric]:
        own = [event_metric(name) for name in self.events]
        more = self.alongside_better == "more"
        own.append(dataclasses.replace(METRICS["alongside_value"], more_is_better=more))
        return METRICS | {metric.name: metric for metric in own}

    def expectation(self, cell: Cell) -> str | None:
        return next((known.reason for known in self.expect if cell.matches(known.cells)), None)

    def bus(self) -> Bus:
        return Bus(self.max_payload, self.max_read_request, completion_bytes=self.max_payload)

    def gates_of(self, cell: Cell) -> list[str]:
        if self.gates:
            return self.gates
        gates = list(cell.workload.gates)
        if not gates and cell.workload.speed:
            # A descriptor that spins can raise throughput, so speed alone is not enough.
            costs = ["cpu_us_per_msg", "syscalls_per_msg", "wakeups_per_msg"] if cell.sleeps else []
            gates = [cell.workload.speed, *costs]
        gates += ["alongside_status"] if self.alongside else []
        return [gate for gate in gates if self.counting or not METRICS[gate].counting]

    def check(self) -> None:
        """What no single key can show."""
        for name in (*self.gates, *self.margins):
            if name == COLLAPSE_RATE:
                raise UsageError(f"{name} is for bisect. To compare collapses, use `fabdiff hunt`.")
            if name not in self.metrics():
                raise UsageError(
                    f"{name} is not counted. Add --event {name.removeprefix(EVENT_PREFIX)}."
                )
