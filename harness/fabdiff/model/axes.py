"""Reading the values that a user gives for an axis."""

import re
from collections.abc import Collection, Iterable

from fabdiff.base import units
from fabdiff.base.errors import UsageError, choose
from fabdiff.model.catalogue import AXES, WAITS, WORKLOADS, Axis, Value
from fabdiff.model.scenario import parse_keep

_LONGEST_TIME = "1s"


def choices_of(axis: Axis) -> Collection[str]:
    named: dict[str, Collection[str]] = {"workload": WORKLOADS, "wait": WAITS}
    return named.get(axis.name, axis.choices)


def _number(axis: Axis, text: str) -> int:
    value = units.parse_size(text) if axis.kind == "bytes" else units.parse_count(text)
    if not axis.min <= value <= axis.max:
        raise UsageError(f'{axis.name} "{text}" is out of range. Use {axis.min} to {axis.max:,}.')
    return value


def _time(text: str) -> str:
    seconds = units.parse_seconds(text, unit_needed=True)
    if seconds > units.parse_seconds(_LONGEST_TIME):
        raise UsageError(f'"{text}" is too long. Use at most {_LONGEST_TIME}.')
    return units.format_exact_time(seconds)


def _provider(text: str) -> str:
    """Parse any provider's name. `verbs+rxm` spares quoting libfabric's `verbs;ofi_rxm`."""
    layers = [layer.strip() for layer in re.split(r"[;+]", text.lower())]
    if not all(re.fullmatch(r"[a-z][a-z0-9_]{0,31}", layer) for layer in layers):
        raise UsageError(f'"{text}" is not a provider. Write it like verbs or tcp+rxm.')
    layers = [f"ofi_{layer}" if layer in ("rxm", "rxd") else layer for layer in layers]
    return ";".join(sorted(layers, key=lambda layer: layer.startswith("ofi_")))


def _parse_value(axis: Axis, text: str) -> Value:
    if axis.name == "provider":
        return _provider(text)
    if axis.choices == ("off", "on"):
        return "on" if units.parse_switch(text) else "off"
    if choices := choices_of(axis):
        return choose(axis.name, text, choices)
    if axis.name == "keep":
        return parse_keep(text)
    if axis.kind == "text":
        return text
    return _time(text) if axis.kind == "time" else _number(axis, text)


def parse_axis(name: str, texts: Iterable[str]) -> tuple[str, list[Value]]:
    """Return an axis's own name and its distinct values. Each text may be a comma list."""
    axis = AXES[choose("axis", name, AXES)]
    words = [word.strip() for text in texts for word in text.split(",")]
    if any(re.fullmatch(r"0\d\d\D*", word) for word in words):
        raise UsageError(f"{axis.name}: commas separate values. Write 10000 or 10k, not 10,000.")
    values = [_parse_value(axis, word) for word in words if word]
    if not values:
        raise UsageError(f"{axis.name} has no values. Give at least one, such as {axis.default}.")
    return axis.name, list(dict.fromkeys(values))
