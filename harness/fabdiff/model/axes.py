"""Every axis of the matrix. A default never changes, because cell ids leave defaults out."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from fabdiff.base import units
from fabdiff.base.errors import UsageError, choose
from fabdiff.model.workloads import WAIT_SLEEPS, WORKLOADS

Value = str | int


@dataclass(frozen=True)
class Axis:
    """Its name and values are also an option of the benchmark."""

    name: str
    default: Value
    parse: Callable[[str], Value]
    only_for_wait: str | None = None

    def applies(self, values: Mapping[str, Value]) -> bool:
        if self.only_for_wait:
            return values["wait"] == self.only_for_wait
        if self.name in _WORKLOAD_AXES:
            workload = WORKLOADS.get(str(values["workload"]))
            return workload is not None and self.name in workload.axes
        return True


def _choice(name: str, default: str, choices: Iterable[str]) -> Axis:
    return Axis(name, default, lambda text: choose(name, text, choices))


def _switch(name: str) -> Axis:
    return Axis(name, "off", lambda text: "on" if units.parse_switch(text) else "off")


def _number(
    name: str, default: int, most: int, parse: Callable[[str], int] = units.parse_count
) -> Axis:
    def parse_within(text: str) -> int:
        if not (least := min(1, default)) <= (value := parse(text)) <= most:
            raise UsageError(f'{name} "{text}" is out of range. Use {least} to {most:,}.')
        return value

    return Axis(name, default, parse_within)


def _short_time(text: str) -> str:
    seconds = units.parse_seconds(text, unit_needed=True)
    if seconds > 1:
        raise UsageError(f'"{text}" is too long. Use at most 1s.')
    return units.format_exact_time(seconds)


def _provider(text: str) -> str:
    """Any provider by name. `verbs+rxm` spares quoting libfabric's `verbs;ofi_rxm`."""
    layers = [layer.strip() for layer in re.split(r"[;+]", text.lower())]
    if not all(re.fullmatch(r"[a-z][a-z0-9_]{0,31}", layer) for layer in layers):
        raise UsageError(f'"{text}" is not a provider. Write it like verbs or tcp+rxm.')
    layers = [f"ofi_{layer}" if layer in ("rxm", "rxd") else layer for layer in layers]
    return ";".join(sorted(layers, key=lambda layer: layer.startswith("ofi_")))


_WORKLOAD_AXES = {name for workload in WORKLOADS.values() for name in workload.axes}

AXES = {
    axis.name: axis
    for axis in (
        _choice("workload", "stream", WORKLOADS),
        Axis("provider", "tcp", _provider),
        _choice("endpoint", "msg", ("msg", "rdm")),
        _choice("wait", "epoll", WAIT_SLEEPS),
        _choice("eq", "off", ("off", "epoll", "spin")),
        _number("size", 64, 2**30, units.parse_size),
        _number("window", 32, 65536),
        _number("rate", 10_000, 100_000_000),
        Axis("spin", "50us", _short_time, only_for_wait="hybrid"),
        _switch("inject"),
        _choice("completion", "all", ("all", "selective")),
        _number("batch", 16, 65536),
        _choice("cq", "shared", ("shared", "split", "own")),
        _switch("cq_data"),
        _number("receives", 8, 65536),
        Axis("pause", "5ms", _short_time),
        _number("pause_every", 32, 10**9),
        _number("threads", 4, 256),
        _choice("threading", "safe", ("safe", "domain")),
        _choice("policy", "all", ("all", "trylock", "one", "own")),
        Axis("suspend", "0", _short_time),
        Axis("compute", "50us", _short_time),
        _number("connections", 16, 1000),
        _number("active", 1000, 1000),
        _number("idle_fds", 0, 100_000),
        _switch("traffic"),
        _choice("fault", "kill", ("kill", "close", "freeze")),
    )
}


def parse_axis(name: str, texts: Iterable[str]) -> tuple[str, list[Value]]:
    """An axis's own name and its values, each once. Each text may be a comma list."""
    axis = AXES[choose("axis", name, AXES)]
    words = [word.strip() for text in texts for word in text.split(",")]
    if any(re.fullmatch(r"0\d\d\D*", word) for word in words):
        raise UsageError(f"{axis.name}: commas separate values. Write 10000 or 10k, not 10,000.")
    values = [axis.parse(word) for word in words if word]
    if not values:
        raise UsageError(f"{axis.name} has no values. Give at least one, such as {axis.default}.")
    return axis.name, list(dict.fromkeys(values))
