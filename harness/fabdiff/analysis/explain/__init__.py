"""Why a cell differs: from what its trials recorded, and never from version numbers."""

from collections.abc import Mapping, Sequence

from fabdiff.analysis.explain import counts, memory, profiles, settings, verbs
from fabdiff.analysis.explain.cell_data import LEAST_SHARE_OF_A_CAUSE, CellData, Change
from fabdiff.analysis.finding import Aspect, aspect_of
from fabdiff.analysis.result import MetricResult, Why

MAX_REASONS = 5
UNEXPLAINED = "unexplained"  # The JSON has a reason of this kind, and no report prints it.
SETTINGS_KINDS = ("environment", "attributes", "defaults")
_OF_MEMORY = (Aspect.MEMORY, Aspect.GROWTH)
_OF_THE_FOOTPRINT = (*_OF_MEMORY, Aspect.STARTUP)
# While a sender waits out an RNR timer nothing is batched, and the NIC counts its retries.
_EFFECTS_OF_RNR = ("nic", "device", "wakeups", "syscalls")
# These explanations apply even where no gate moved, since each shows a real change in work.
_ALWAYS = (verbs.receiver_not_ready, verbs.inlining, counts.descriptor_spin)
_WHEN_CHANGED = (
    counts.stalls,
    counts.wakeups,
    counts.syscalls,
    counts.device_work,
    counts.nic,
    counts.events,
    counts.cpu_mode,
    profiles.functions,
    profiles.dearer_syscalls,
)
# These explanations list settings that differ, with no evidence that the difference mattered.
_CIRCUMSTANTIAL = (settings.variables, settings.attributes, settings.defaults)


def _ns_added(data: CellData) -> float | None:
    """Give the change in time per message: of CPU where ranks sleep, and else of the clock."""
    if data.cell.sleeps and (cpu_us := data.medians("cpu_us_per_msg")):
        return 1e3 * (cpu_us[1] - cpu_us[0])
    rates = None if data.cell.workload.is_program else data.medians("msgs_per_s")
    return 1e9 / rates[1] - 1e9 / rates[0] if rates and all(rates) else None


def _sign_of(gate: MetricResult) -> int:
    """Give 1 for a loss, and -1 for a gain."""
    return -1 if ((gate.ratio or 0) > 1 or not gate.base) == gate.more_is_better else 1


def _change_of(data: CellData, moved: Mapping[str, MetricResult]) -> Change:
    signs = frozenset(map(_sign_of, moved.values()))
    is_of_time = any(not gate.unit.endswith(("calls/message", "bytes")) for gate in moved.values())
    return Change(frozenset(moved), signs, _ns_added(data) if is_of_time else None)


def _of_traffic(moved: Mapping[str, MetricResult]) -> dict[str, MetricResult]:
    """Pick the gates that counts of traffic can explain.

    They say nothing of memory or start-up. Where only those lost, the reasons for a gain in speed
    would read as the reasons for that loss, so none is picked.
    """
    traffic = {
        name: gate for name, gate in moved.items() if aspect_of(name) not in _OF_THE_FOOTPRINT
    }
    losses = {name for name, gate in moved.items() if _sign_of(gate) > 0}
    return {} if losses and losses.isdisjoint(traffic) else traffic


def explain(data: CellData, moved: Mapping[str, MetricResult]) -> list[Why]:
    """Return the reasons why the gates in `moved` did, the one that accounts for most first."""
    change = _change_of(data, of_traffic := _of_traffic(moved))
    sources = _ALWAYS + _WHEN_CHANGED if of_traffic else _ALWAYS
    ranked = sorted((found for source in sources for found in source(data, change)), reverse=True)
    if ranked and ranked[0].kind == "rnr":
        ranked = [one for one in ranked if one.kind not in _EFFECTS_OF_RNR or one.weight >= 1]
    reasons = [
        Why(one.kind, one.text, (one.weight >= LEAST_SHARE_OF_A_CAUSE and one.brief) or None)
        for one in ranked
    ]
    if of_traffic and not reasons:
        reasons.append(Why(UNEXPLAINED, "Nothing that was counted explains this change."))
    if any(aspect_of(name) in _OF_MEMORY for name in moved):
        reasons += [Why(one.kind, one.text, one.brief or None) for one in memory.mappings(data)]
    if moved:
        reasons += [
            Why(one.kind, one.text, one.brief or None)
            for source in _CIRCUMSTANTIAL
            for one in source(data)
        ]
    return reasons[:MAX_REASONS]


def cause_in(reasons: Sequence[Why]) -> str | None:
    """Name the cause in a few words: the one setting that differs, or else the first reason."""
    settings = [why for why in reasons if why.kind == "environment"]
    return next((why.brief for why in (*settings, *reasons[:1]) if why.brief), None)
