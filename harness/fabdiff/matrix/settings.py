"""How a run measures and judges. Flags and config keys share these names and parsers."""

from collections.abc import Callable, Iterable

import msgspec

from fabdiff import units
from fabdiff.errors import UsageError, choose
from fabdiff.matrix.axes import Value
from fabdiff.matrix.cells import Cell
from fabdiff.metrics import METRICS


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    axes: dict[str, list[Value]] = {}
    exclude: list[dict[str, list[Value]]] = []
    gates: list[str] = []  # empty: each cell's default gates
    margin: float = 0.05
    margins: dict[str, float] = {}
    budget: float | None = None
    trials: int | None = None
    duration: float | None = None
    warmup: float = 0.02
    timeout: float = 10.0
    counting: bool = True
    seed: int | None = None
    cpus: str | None = None

    def gates_of(self, cell: Cell) -> list[str]:
        if self.gates:
            return self.gates
        if cell.workload.speed is None:
            return ["cpu_cores", "empty_wakeups_per_s"]
        # A descriptor that spins can raise throughput, so speed alone is not enough.
        costs = ["cpu_us_per_msg", "syscalls_per_msg", "wakeups_per_msg"] if cell.sleeps else []
        gates = [cell.workload.speed, *costs]
        return [gate for gate in gates if self.counting or not METRICS[gate].counting]


def parse_gates(texts: Iterable[str]) -> list[str]:
    names = [name for text in texts for name in text.split(",")]
    return list(dict.fromkeys(choose("metric", name, METRICS) for name in names))


def _time_within(least: str, most: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        seconds = units.parse_seconds(text)
        if not units.parse_seconds(least) <= seconds <= units.parse_seconds(most):
            raise UsageError(f'"{text}" is out of range. Use {least} to {most}.')
        return seconds

    return parse


def _count_within(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not least <= (count := units.parse_count(text)) <= most:
            raise UsageError(f'"{text}" is out of range. Use {least} to {most:,}.')
        return count

    return parse


SCALARS: dict[str, Callable[[str], object]] = {
    "margin": units.parse_margin,
    "budget": _time_within("1s", "240h"),
    "trials": _count_within(1, 100_000),
    "duration": _time_within("1ms", "1h"),
    "warmup": _time_within("0", "1h"),
    "timeout": _time_within("1s", "5m"),
    "counting": units.parse_switch,
    "seed": _count_within(0, 2**53),
    "cpus": str.strip,
}
