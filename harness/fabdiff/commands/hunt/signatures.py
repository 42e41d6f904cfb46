"""Naming what went wrong in a start, from its evidence and a healthy start's."""

from fabdiff.analysis.explain.counts import is_descriptor_spin
from fabdiff.commands.hunt.result import Evidence

UNKNOWN = "unknown"
# A cause must account for at least this share of the window.
_TELLING_SHARE = 0.2


def _receiver_not_ready(start: Evidence, healthy: Evidence) -> bool:
    stall_ms, timer_ms, naks = start.longest_stall_ms, start.rnr_timer_ms, start.rnr_naks
    telling_ms = 1e3 * _TELLING_SHARE * start.seconds
    if naks is None:
        return timer_ms is not None and min(stall_ms, timer_ms) > telling_ms
    if timer_ms is None:
        return naks > 0 and stall_ms > telling_ms
    # Timers are rounded up, by Soft-RoCE to whole ticks, so also look at how often they fire.
    often = naks * max(1, healthy.messages) > 10 * max(1, healthy.rnr_naks or 0) * start.messages
    return naks * timer_ms > telling_ms or (often and naks >= 10)


def _lost_wakeup(start: Evidence, healthy: Evidence) -> bool:
    return (start.overslept_ms or 0) / 1e3 > _TELLING_SHARE * start.seconds


def _shared_core(start: Evidence, healthy: Evidence) -> bool:
    return start.share_a_core and (start.queued_cores or 0) > _TELLING_SHARE


def _lock_contention(start: Evidence, healthy: Evidence) -> bool:
    def futex_per_message(one: Evidence) -> float:
        return (one.syscalls or {}).get("futex", 0) / max(1, one.messages)

    return futex_per_message(start) > max(1, 10 * futex_per_message(healthy))


def _descriptor_spin(start: Evidence, healthy: Evidence) -> bool:
    return is_descriptor_spin(start.empty_wakeups / start.seconds, start.messages / start.seconds)


# Causes come before what they can lead to: a stall is spent spinning, not the reverse.
_SIGNATURES = {
    "receiver-not-ready stall": _receiver_not_ready,
    "lost wake-up": _lost_wakeup,
    "peers sharing a core": _shared_core,
    "lock contention": _lock_contention,
    "descriptor spin": _descriptor_spin,
}


def signatures_of(start: Evidence, healthy: Evidence) -> list[str]:
    return [name for name, fits in _SIGNATURES.items() if fits(start, healthy)] or [UNKNOWN]
