"""Why a cell differs: from what its trials recorded, and never from version numbers."""

from fabdiff.analysis.explain import counts, settings, verbs
from fabdiff.analysis.explain.case import Case
from fabdiff.analysis.result import Why

MAX_REASONS = 5
# These speak even where no gate moved, because each shows work that really changed.
_ALWAYS = (verbs.receiver_not_ready, verbs.inlining, counts.descriptor_spin)
_WHEN_CHANGED = (
    counts.wakeups,
    counts.syscalls,
    counts.device_work,
    counts.nic,
    counts.events,
    counts.user_time,
)
# These only differ. Nothing shows that they mattered.
_CIRCUMSTANTIAL = (settings.variables, settings.attributes, settings.defaults)


def explain(case: Case, *, changed: bool) -> list[Why]:
    """The likeliest first."""
    sources = _ALWAYS + _WHEN_CHANGED if changed else _ALWAYS
    clues = sorted((clue for source in sources for clue in source(case)), reverse=True)
    reasons = [Why(clue.kind, clue.text) for clue in clues]
    if changed and not reasons:
        reasons.append(Why("unexplained", "Nothing that was counted explains this change."))
    if changed:
        reasons += [
            Why(clue.kind, clue.text) for source in _CIRCUMSTANTIAL for clue in source(case)
        ]
    return reasons[:MAX_REASONS]
