"""Reading each setting's value. Flags and config keys share these names and parsers."""

import re
from collections.abc import Callable, Iterable

from fabdiff.analysis.metrics import METRICS
from fabdiff.analysis.metrics.user import EVENT_PREFIX
from fabdiff.base import units
from fabdiff.base.errors import UsageError, choose
from fabdiff.model.settings import COLLAPSE_RATE

MAX_EVENTS = 16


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


def parse_command(text: str) -> str:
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
    "stop_early": units.parse_switch,
    "duration": _time_within("1ms", "1h"),
    "warmup": _time_within("0", "1h"),
    "timeout": _time_within("1s", "5m"),
    "retries": _count_within(0, 100),
    "counting": units.parse_switch,
    "floor": units.parse_switch,
    "seed": _count_within(0, 2**53),
    "cpus": str.strip,
    "pcie_pmu": _names(_PMU, 2, "uncore_iio_3, or amd_df:2 with the part"),
    "max_payload": _tlp_size,
    "max_read_request": _tlp_size,
    "neighbour": _pci_address,
    "neighbour_pmu": _names(_PMU, 1, "uncore_iio_3, or amd_df:2 with the part"),
    "alongside": parse_command,
    "alongside_better": lambda text: choose("direction", text, ("less", "more")),
    "device": _names(r"[\w.-]{1,64}", 2, "mlx5_0, or mlx5_0,mlx5_1 for client and server"),
    "port": _names(r"[1-9]\d{0,2}", 2, "1, or 1,2 for client and server"),
    "address": _names(_ADDRESS, 2, "ib0, or the client's and the server's IP with a comma between"),
    "control_address": _names(_ADDRESS, 1, "node2, or as the server's IP"),
}
