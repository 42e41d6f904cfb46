"""Explanations from two verbs mechanisms: receiver-not-ready stalls and inlining."""

from collections.abc import Iterator

import numpy as np

from fabdiff.analysis.explain.cell_data import CellData, Change, Reason, VersionData
from fabdiff.base.units import format_number
from fabdiff.model.providers import provider_of

# What each min_rnr_timer code means, from the InfiniBand specification. 0 is the longest.
RNR_TIMER_MS = (
    *(655.36, 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12),
    *(0.16, 0.24, 0.32, 0.48, 0.64, 0.96, 1.28, 1.92),
    *(2.56, 3.84, 5.12, 7.68, 10.24, 15.36, 20.48, 30.72),
    *(40.96, 61.44, 81.92, 122.88, 163.84, 245.76, 327.68, 491.52),
)


def _timers(data: CellData) -> tuple[int, int] | None:
    base, new = data.facts("qp:min_rnr_timer")
    return (base, new) if isinstance(base, int) and isinstance(new, int) and base != new else None


def _timer_change(base: int, new: int) -> str:
    return (
        f"Each receiver-not-ready NAK stalls the sender {format_number(RNR_TIMER_MS[new])} ms, "
        f"not {format_number(RNR_TIMER_MS[base])} ms (min_rnr_timer {new}, was {base}"
    )


def receiver_not_ready(data: CellData, change: Change) -> Iterator[Reason]:
    if not (timers := _timers(data)):
        return
    base, new = timers
    if not change.allows(RNR_TIMER_MS[new] - RNR_TIMER_MS[base]):
        return
    slower, timer = max((data.base, base), (data.new, new), key=lambda one: RNR_TIMER_MS[one[1]])
    naks = slower.samples.values("rnr_naks")
    stalls = slower.samples.values("stall:longest_ms")
    if len(naks) and naks.sum():
        seen = f"{naks.sum():,.0f} NAKs in all on {slower.label}"
    elif not len(naks) and len(stalls) and np.max(stalls) > max(10, RNR_TIMER_MS[timer] / 2):
        # Some NICs have no such counter, but a long timer shows in the time series.
        seen = f"{slower.label} stalled for up to {format_number(float(np.max(stalls)))} ms"
    else:
        return
    advice = data.experiment("FI_VERBS_MIN_RNR_TIMER", base, new, slower.label, role="server")
    before, after = (format_number(RNR_TIMER_MS[code]) for code in timers)
    brief = f"RNR timer {after} ms, was {before} ms"
    yield Reason(3, "rnr", f"{_timer_change(base, new)}; {seen}).{advice}", brief)


def _inline_limit(version: VersionData) -> int | None:
    """Return the largest inlined size: the inject size, if the QP has room for that much."""
    facts = version.samples.facts
    room, used = facts.get("qp:max_inline_data"), facts.get("info:inject_size")
    if not isinstance(room, int):
        return None
    injects_inline = provider_of(facts.get("info:provider")).is_plain_verbs
    return min(room, used) if isinstance(used, int) and injects_inline else room


def _inline_change(data: CellData) -> str | None:
    base, new = _inline_limit(data.base), _inline_limit(data.new)
    if base is None or new is None or base == new:
        return None
    return (
        f"The inline limit is {new} bytes, was {base}, which affects only payloads of "
        f"{min(base, new) + 1} to {max(base, new)} bytes."
        f"{data.experiment('FI_VERBS_INLINE_SIZE', base, new)}"
    )


def inlining(data: CellData, change: Change) -> Iterator[Reason]:
    """Inlining saves a DMA read and costs a copy, so it can explain a change either way."""
    share = data.shift("inline_share")
    if not share or share.size < 0.1:
        return
    how = (
        "sent inline, so the NIC no longer fetches them by DMA"
        if share.new > share.base
        else "no longer sent inline, so the NIC fetches each by DMA"
    )
    yield Reason(
        2,
        "inline",
        f"Payloads are {how} (inline share {share}). {_inline_change(data) or ''}".strip(),
        f"payloads {'now' if share.added > 0 else 'no longer'} sent inline",
    )


def latent_causes(data: CellData) -> Iterator[Reason]:
    """List differing settings that matter under some load, even if this cell lacks that load."""
    if timers := _timers(data):
        is_longer = RNR_TIMER_MS[timers[1]] > RNR_TIMER_MS[timers[0]]
        faulty = (data.new if is_longer else data.base).label
        advice = data.experiment("FI_VERBS_MIN_RNR_TIMER", *timers, faulty, role="server")
        yield Reason(
            0,
            "rnr",
            f"{_timer_change(*timers)}). That affects every size, but only when the receiver "
            f"runs out of posted buffers.{advice}",
        )
    if inline := _inline_change(data):
        yield Reason(0, "inline", inline)
