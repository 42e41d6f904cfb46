"""The metrics that decide a cell: by default, all that a user of the library pays."""

from collections.abc import Sequence

from fabdiff.model.cells import Cell
from fabdiff.model.metrics import FOOTPRINT_MARGINS, LONG_TWINS, METRICS, OVERALL, TAIL
from fabdiff.model.settings import Settings

_RATE, _CPU = "msgs_per_s", "cpu_us_per_msg"


def _of_traffic(cell: Cell, *, in_turns: bool) -> list[str]:
    """List the gates on time and CPU, and on syscalls where timing cannot change them."""
    if cell.workload.gates or not (speed := cell.workload.speed):
        return list(cell.workload.gates)
    # A median is blind to stalls, which the rate over the whole window sees.
    gates = [speed, OVERALL[_RATE] if in_turns else _RATE, _CPU]
    if speed == "latency_p50_us":
        gates.append(TAIL)
    if cell.sleeps and in_turns:
        gates.append(OVERALL[_CPU])
    # In a stream, a quicker receiver finds smaller batches, and so makes more calls for each.
    if cell.sleeps and "window" not in cell.values:
        gates.append("syscalls_per_msg")
    return gates


def default_gates(cell: Cell, settings: Settings, *, in_turns: bool) -> list[str]:
    gates = [*_of_traffic(cell, in_turns=in_turns), *FOOTPRINT_MARGINS]
    if settings.alongside:
        gates.append("alongside_status")
    return [
        name for name in dict.fromkeys(gates) if settings.counting or not METRICS[name].counting
    ]


def with_totals(gates: Sequence[str]) -> list[str]:
    """Give each gate on a typical turn its total over all turns, which sees stalls."""
    return list(dict.fromkeys([*gates, *(OVERALL[name] for name in gates if name in OVERALL)]))


def long_twins(gates: Sequence[str]) -> list[str]:
    """List the metrics in which a long pair looks for a loss that these gates end too soon for."""
    names = [_RATE if name == "gbit_per_s" else name for name in gates]
    if _RATE in names:
        names.append(OVERALL[_RATE])
    twins = (LONG_TWINS[n] for n in names if n in LONG_TWINS and not METRICS[n].needs_own_start)
    return [name for name in dict.fromkeys(twins) if name not in gates]
