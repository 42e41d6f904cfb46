"""A change in its user's terms, such as "from 94 to 177 MB a process"."""

from fabdiff.analysis.headline import metric_name
from fabdiff.analysis.result import CellResult
from fabdiff.base.text import with_aside
from fabdiff.base.units import format_change, format_number
from fabdiff.model.metrics import COMMON_METRICS, OVERALL, SET_UP_CALLS

_PREFIXES = (("G", 1e9), ("M", 1e6), ("k", 1e3), ("", 1), ("m", 1e-3), ("µ", 1e-6), ("n", 1e-9))
# By metric, its factor to seconds or bytes, that unit, and the words after it.
_TERMS = {
    "latency_p50_us": (1e-6, "s", "of latency"),
    "latency_p99_us": (1e-6, "s", "of latency at the 99th percentile"),
    "cpu_us_per_msg": (1e-6, "s", "of CPU a message"),
    "connect_us": (1e-6, "s", "to connect"),
    "startup_ms": (1e-3, "s", "to start"),
    "wall_s": (1, "s", "a run"),
    "cpu_s": (1, "s", "of CPU a run"),
    "rss_bytes": (1, "B", "a process"),
    "rss_growth_bytes": (1, "B", "of growth"),
}
_TYPICAL = {overall: typical for typical, overall in reversed(OVERALL.items())}
_LARGE_BYTES, _LARGEST_RATIO_IN_PERCENT = 4096, 10


def _from_to(base: float, new: float, unit: str) -> str:
    def scaled(value: float) -> tuple[str, str]:
        fitting = (one for one in _PREFIXES if float(f"{value:.3g}") >= one[1])
        prefix, factor = next(fitting, ("", 1)) if unit == "s" or value >= 1 else ("", 1)
        prefix, factor = ("", 1) if unit == "s" and factor > 1 else (prefix, factor)
        return format_number(value / factor), f"{prefix}{unit}"

    (before, old_unit), (after, new_unit) = scaled(base), scaled(new)
    return (
        f"from {before if old_unit == new_unit else f'{before} {old_unit}'} to {after} {new_unit}"
    )


def _figures(cell: CellResult, name: str, base: float, new: float) -> str | None:
    call, size = SET_UP_CALLS.get(str(cell.cell["workload"])), cell.cell.get("size")
    if name in _TERMS:
        factor, unit, words = _TERMS[name]
        words = words.replace("a message", call) if call else words
        return f"{_from_to(base * factor, new * factor, unit)} {words}"
    if name != "msgs_per_s" or not (base and new):
        return None
    if call:
        return f"{_from_to(1 / base, 1 / new, 's')} {call}"
    if isinstance(size, int) and size >= _LARGE_BYTES:
        return _from_to(base * size, new * size, "B/s")
    return f"from {format_number(base)} to {format_number(new)} messages a second"


def in_plain_terms(cell: CellResult, name: str) -> str:
    """The new figure is the base's with the change applied, as in the tables."""
    gate = cell.metrics[name]
    base = gate.base or 0
    new = base * gate.ratio if base and gate.ratio else gate.new or 0
    plain = (name in COMMON_METRICS and COMMON_METRICS[name].twin_of) or name
    plain = _TYPICAL.get(plain, plain)
    if figures := _figures(cell, plain, base, new):
        figures = with_aside(figures, "emulated" if gate.emulated else None)
    else:
        figures = f"{metric_name(name, gate)} from {format_number(base)} to {format_number(new)}"
    is_a_time = plain == "msgs_per_s" and cell.cell["workload"] in SET_UP_CALLS
    if not gate.ratio or gate.severity() >= _LARGEST_RATIO_IN_PERCENT:
        return figures
    return f"{figures}, {format_change(1 / gate.ratio if is_a_time else gate.ratio)}"
