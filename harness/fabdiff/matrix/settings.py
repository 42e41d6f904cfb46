"""How a run measures and judges. Flags and config keys share these names and parsers."""

import re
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
    # Each of these three is one value for both peers, or "CLIENT,SERVER".
    device: str | None = None
    port: str | None = None
    address: str | None = None
    control_address: str | None = None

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


def _names(pattern: str, most: int, example: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        names = [name.strip() for name in text.split(",")]
        if len(names) > most or not all(re.fullmatch(pattern, name, re.ASCII) for name in names):
            raise UsageError(f'"{text}" is not understood. Write it like {example}.')
        return ",".join(names)

    return parse


_ADDRESS = r"[\w:][\w.:%-]{0,252}"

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
    "device": _names(r"[\w.-]{1,64}", 2, "mlx5_0, or mlx5_0,mlx5_1 for client and server"),
    "port": _names(r"[1-9]\d{0,2}", 2, "1, or 1,2 for client and server"),
    "address": _names(_ADDRESS, 2, "ib0, or the client's and the server's IP with a comma between"),
    "control_address": _names(_ADDRESS, 1, "node2, or as the server's IP"),
}
