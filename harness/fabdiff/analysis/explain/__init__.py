"""Why a cell differs: from what its trials recorded, and never from version numbers."""

from fabdiff.analysis.explain import counts, settings, verbs
from fabdiff.analysis.explain.cell_data import CellData
from fabdiff.analysis.result import Why

MAX_REASONS = 5
# These explanations apply even where no gate moved, since each shows a real change in work.
_ALWAYS = (verbs.receiver_not_ready, verbs.inlining, counts.descriptor_spin)
_WHEN_CHANGED = (
    counts.stalls,
    counts.wakeups,
    counts.syscalls,
    counts.device_work,
    counts.nic,
    counts.events,
    counts.user_time,
)
# These explanations list settings that differ, with no evidence that the difference mattered.
_CIRCUMSTANTIAL = (settings.variables, settings.attributes, settings.defaults)


def explain(data: CellData, *, changed: bool) -> list[Why]:
    """Return the reasons why a cell differs, the likeliest first."""
    sources = _ALWAYS + _WHEN_CHANGED if changed else _ALWAYS
    ranked = sorted((found for source in sources for found in source(data)), reverse=True)
    reasons = [Why(found.kind, found.text) for found in ranked]
    if changed and not reasons:
        reasons.append(Why("unexplained", "Nothing that was counted explains this change."))
    if changed:
        reasons += [
            Why(found.kind, found.text) for source in _CIRCUMSTANTIAL for found in source(data)
        ]
    return reasons[:MAX_REASONS]
