"""Quantities as people type and read them."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal

from fabdiff.base.errors import UsageError

_NUMBER = re.compile(r"(\d[\d_]{0,19}(?:\.\d{0,12})?|\.\d{1,12})(e[+-]?\d{1,2})?\s*(\D*)", re.ASCII)
_SIZE_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmg", 1)
    for suffix in ("", "b", "i", "ib")
}
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6}
_NANOSECONDS = {
    name: factor
    for names, factor in (
        ("ns", 1),
        ("us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s", 10**3),
        ("ms", 10**6),
        ("s sec secs second seconds", 10**9),
        ("m min mins minute minutes", 60 * 10**9),
        ("h hr hour hours", 3600 * 10**9),
    )
    for name in names.split()
}


def _scaled(text: str, units: Mapping[str, int]) -> Decimal | None:
    match = _NUMBER.fullmatch(" ".join(text.lower().split()))
    if not match or match[3] not in units:
        return None
    return Decimal(match[1].replace("_", "") + (match[2] or "")) * units[match[3]]


def _whole(text: str, units: Mapping[str, int], example: str) -> int:
    value = _scaled(text, units)
    if value is None or value != int(value):
        raise UsageError(f'"{text}" is not {example}.')
    return int(value)


def parse_size(text: str) -> int:
    """Parse a size in bytes. As in fabtests and perftest, k, kB and KiB all mean 1024."""
    return _whole(text, _SIZE_UNITS, "a size. Write it like 64, 64k or 1 MiB")


def parse_count(text: str) -> int:
    return _whole(text, _COUNT_UNITS, "a whole number. Write it like 32 or 10k")


def parse_seconds(text: str, *, unit_needed: bool = False) -> float:
    nanoseconds = _scaled(text, _NANOSECONDS | {"": 10**9})
    if nanoseconds is None or (unit_needed and nanoseconds and not _scaled(text, _NANOSECONDS)):
        raise UsageError(f'"{text}" is not a time. Write it like 50us, 200ms, 60s or 10m.')
    return float(nanoseconds / 10**9)


def parse_margin(text: str) -> float:
    """Parse a margin as a fraction. A bare 5 is refused: it could mean 5% or 500%."""
    percent = _scaled(text, {"%": 1})
    fraction = _scaled(text, {"": 1}) if percent is None else percent / 100
    if fraction is None or (percent is None and fraction >= 1):
        raise UsageError(f'"{text}" is not a margin. Write it like 5%.')
    return float(fraction)


def parse_switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("on", "true", "yes", "1", "off", "false", "no", "0"):
        raise UsageError(f'"{text}" is neither on nor off.')
    return word in ("on", "true", "yes", "1")


def format_size(size: int) -> str:
    for unit, factor in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= factor and size % factor == 0:
            return f"{size // factor} {unit}"
    return f"{size} B"


def format_exact_time(seconds: float) -> str:
    """Format a time in its one exact spelling, which the benchmark reads too."""
    nanoseconds = round(seconds * 1e9)
    if not nanoseconds:
        return "0"
    unit = next(u for u in ("s", "ms", "us", "ns") if nanoseconds % _NANOSECONDS[u] == 0)
    return f"{nanoseconds // _NANOSECONDS[unit]}{unit}"


def format_rough_time(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def format_number(value: float | None) -> str:
    """Format a number to three significant digits."""
    if value is None:
        return "-"
    rounded = float(f"{value:.3g}")
    for suffix, factor in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(rounded) >= factor:
            return f"{rounded / factor:g}{suffix}"
    return f"{rounded:g}"


def format_count(value: float | None, sign: str = "") -> str:
    """Format a count with digits enough to show a change of a few in thousands."""
    if value is None:
        return "-"
    digits = 0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2
    text = f"{value:{sign},.{digits}f}"
    return text.rstrip("0").rstrip(".") if digits else text


def format_span(low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{format_change(low)} to {format_change(high)}"


def format_change(ratio: float | None) -> str:
    """Format a ratio as a percentage, with digits enough to tell -95% from -99.9%."""
    if ratio is None:
        return "-"
    percent = 100 * (ratio - 1)
    if 0 < ratio < 0.1:
        return f"{percent:+.{min(6, math.ceil(-math.log10(ratio)) - 1)}f}%"
    if 0 < abs(percent) < 0.995:
        return f"{percent:+.2f}%"
    return f"{percent:+.1f}%" if abs(percent) < 9.95 else f"{percent:+,.0f}%"
