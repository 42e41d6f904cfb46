"""How a run measures and judges. Flags and config keys share these names and parsers."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable

import msgspec

from fabdiff import units
from fabdiff.errors import UsageError, choose
from fabdiff.matrix.axes import Value
from fabdiff.matrix.cells import Cell
from fabdiff.metrics import METRICS, Metric
from fabdiff.metrics.user import EVENT_PREFIX, event_metric
from fabdiff.pcie.model import Bus
from fabdiff.versions.registry import Spec

MAX_EVENTS = 16
COLLAPSE_RATE = "collapse_rate"  # a gate for bisect alone
# These change no trial, so a resumed run may change them.
LIMITS = ("budget", "trials", "timeout", "factor", "nodes", "time_limit", "queue", "expect")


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
    nodes: int | None = None
    constraint: str | None = None
    account: str | None = None
    exclusive: bool = True
    time_limit: float | None = None
    queue: float = 3600.0
    events: list[str] = []
    pcie_pmu: str | None = None  # one, or "CLIENT,SERVER"
    max_payload: int = 256
    max_read_request: int = 512
    neighbour: str | None = None
    neighbour_pmu: str | None = None
    alongside: str | None = None
    alongside_better: str = "less"
    # Set by hunt's flags alone.
    factor: float = 10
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
        gates = (
            [cell.workload.speed] if cell.workload.speed else ["cpu_cores", "empty_wakeups_per_s"]
        )
        # A descriptor that spins can raise throughput, so speed alone is not enough.
        if cell.workload.speed and cell.sleeps:
            gates += ["cpu_us_per_msg", "syscalls_per_msg", "wakeups_per_msg"]
        gates = list(cell.workload.gates) or gates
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


def parse_metric(name: str) -> str:
    return (
        name if name.startswith(EVENT_PREFIX) else choose("metric", name, [*METRICS, COLLAPSE_RATE])
    )


def parse_gates(texts: Iterable[str]) -> list[str]:
    # An event's name may have commas of its own.
    lists = ([text] if text.startswith(EVENT_PREFIX) else text.split(",") for text in texts)
    return list(dict.fromkeys(parse_metric(name) for names in lists for name in names))


def parse_events(texts: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(text.strip() for text in texts))
    if len(names) > MAX_EVENTS:
        raise UsageError(f"at most {MAX_EVENTS} events can be counted. Split the run.")
    for name in names:
        if not re.fullmatch(r"\w[\w:./=,+-]{0,127}", name, re.ASCII) or (
            "," in name and "/" not in name
        ):
            raise UsageError(
                f'"{name}" is not one event. Write it like PAPI_TOT_CYC, page-faults or msr/tsc/.'
            )
    return names


def _pci_address(text: str) -> str:
    found = re.fullmatch(r"([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", text.strip().lower())
    if not found:
        raise UsageError(f'"{text}" is not a PCI address. Write it like 0000:3b:00.0.')
    return found[0] if found[1] else f"0000:{found[0]}"


def _tlp_size(text: str) -> int:
    if (size := units.parse_size(text)) not in (128, 256, 512, 1024, 2048, 4096):
        raise UsageError(f'"{text}" is not a power of two from 128 to 4096. See `lspci -vv`.')
    return size


def _line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise UsageError(f"{text!r} is empty, or is not one line of text.")
    return text.strip()


def _command(text: str) -> str:
    if not text.strip() or len(text) > 2**16 or re.search("[\0\ud800-\udfff]", text):
        raise UsageError("expected a shell command of up to 64 KiB, in UTF-8.")
    return text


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


_PMU = r"\w{1,64}(:\d{1,2})?"
_ADDRESS = r"[\w:][\w.:%-]{0,252}"

SCALARS: dict[str, Callable[[str], object]] = {
    "on": _line,
    "nodes": _count_within(1, 128),
    "constraint": _line,
    "account": _line,
    "exclusive": units.parse_switch,
    "time_limit": _time_within("1m", "240h"),
    "queue": _time_within("1s", "240h"),
    "margin": units.parse_margin,
    "budget": _time_within("1s", "240h"),
    "trials": _count_within(1, 100_000),
    "duration": _time_within("1ms", "1h"),
    "warmup": _time_within("0", "1h"),
    "timeout": _time_within("1s", "5m"),
    "counting": units.parse_switch,
    "seed": _count_within(0, 2**53),
    "cpus": str.strip,
    "pcie_pmu": _names(_PMU, 2, "uncore_iio_3, or amd_df:2 with the part"),
    "max_payload": _tlp_size,
    "max_read_request": _tlp_size,
    "neighbour": _pci_address,
    "neighbour_pmu": _names(_PMU, 1, "uncore_iio_3, or amd_df:2 with the part"),
    "alongside": _command,
    "alongside_better": lambda text: choose("direction", text, ("less", "more")),
    "device": _names(r"[\w.-]{1,64}", 2, "mlx5_0, or mlx5_0,mlx5_1 for client and server"),
    "port": _names(r"[1-9]\d{0,2}", 2, "1, or 1,2 for client and server"),
    "address": _names(_ADDRESS, 2, "ib0, or the client's and the server's IP with a comma between"),
    "control_address": _names(_ADDRESS, 1, "node2, or as the server's IP"),
}


def as_flags(settings: Settings, cell: Cell, without: Collection[str] = ()) -> list[str]:
    """The flags that ask for this cell with these settings."""
    margin = (
        settings.margins.get(settings.gates[0], settings.margin)
        if settings.gates
        else settings.margin
    )
    values = {name: getattr(settings, name) for name in SCALARS if name not in without} | {
        "margin": margin
    }
    defaults = Settings()
    return [
        *(f"--gate={gate}" for gate in settings.gates),
        *(f"--set={axis}={value}" for axis, value in cell.values.items() if _is_needed(cell, axis)),
        *(f"--event={event}" for event in settings.events),
        *(
            f"--{name.replace('_', '-')}={_as_typed(name, value)}"
            for name, value in values.items()
            if value != getattr(defaults, name)
        ),
    ]


def _is_needed(cell: Cell, axis: str) -> bool:
    """Left out, an axis takes its default, and the endpoint whatever the provider needs."""
    return Cell({name: value for name, value in cell.values.items() if name != axis}).id != cell.id


def _as_typed(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{100 * value:g}%" if name == "margin" else units.format_exact_time(value)
    return str(value)
