"""The triage with which a survey or a night ends."""

import os
from collections.abc import Callable, Collection, Sequence

from fabdiff.analysis.causes import of_a_run
from fabdiff.base.errors import FabdiffError
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.triage.result import Step, TriageResult
from fabdiff.commands.triage.run import Request, triage
from fabdiff.commands.triage.subject import of_a_comparison
from fabdiff.model.settings import Settings
from fabdiff.planning.repeating import NEVER_FROM_A_RUN

_LEAST_SECONDS = 10


def follow_up(
    run: Comparison,
    settings: Settings,
    seconds: float,
    steps: Sequence[Step],
    tell: Callable[[str], None],
    among: Collection[str] | None = None,
) -> TriageResult | None:
    """Triage a fresh run's findings, or those `among` some cells. No error alters its verdict."""
    numbers = [
        number
        for number, group in enumerate(of_a_run(run.result), 1)
        if among is None or any(key in among for one in group for key in one.proven)
    ]
    is_off = os.environ.get("FABDIFF_TRIAGE", "").lower() == "off"
    if is_off or not numbers or seconds < _LEAST_SECONDS:
        return None
    given = {name: getattr(settings, name) for name in NEVER_FROM_A_RUN}
    request = Request(given=given, seconds=seconds, steps=steps, numbers=numbers, tell=tell)
    try:
        return triage(of_a_comparison(run), request)
    except FabdiffError as error:
        tell(f"The triage failed: {error}")
        return None
