"""The search for a variable or a provider that takes a finding away."""

import shutil
import time
from collections.abc import Callable

from fabdiff.commands.bisect.measuring import BudgetSpentError
from fabdiff.commands.bisect.search import PROBE
from fabdiff.commands.triage import variables, vetting
from fabdiff.commands.triage.case import Case, Change
from fabdiff.commands.triage.measuring import MOST_OF_IT, Repeater, Work, repeating
from fabdiff.commands.triage.result import Remedy

# A change gets each of these numbers of pairs only while it still looks like a cure.
_PAIRS_TO_SCREEN = (1, 2)
_PROMISING = 0.35


def _name(change: Change, case: Case) -> str:
    return (
        f"{change.label} on {case.kept.version}"
        if case.kept and change.is_on_kept
        else change.label
    )


def _share_cured(repeater: Repeater, case: Case, change: Change) -> float | None:
    side = repeater.add(case.bad, change)
    for count in _PAIRS_TO_SCREEN:
        if repeater.recovered(repeater.pairs(PROBE, repeater.good, side, count)) < _PROMISING:
            return None
    if repeater.shrinks_a_scenario(change):
        return None
    share = repeater.share_gone(repeater.good, side)
    if not share or share < MOST_OF_IT or repeater.has_failed(side):
        return None
    if not repeater.rate:
        # A change that helps both versions alike leaves the loss as it was.
        gone = repeater.share_gone(repeater.add(case.good, change), side)
        if not gone or gone < MOST_OF_IT:
            return None
    return share if repeater.is_better(side) else None


def _next_cure(
    case: Case, work: Work, tried: list[str], seconds: float, save: Callable[[], None]
) -> tuple[Change, float] | None:
    with repeating(case, work, seconds) as repeater:
        changes = [*variables.variables(case, repeater.trials.testbed), *variables.providers(case)]
        end = time.monotonic() + seconds
        for change in (change for change in changes if _name(change, case) not in tried):
            if time.monotonic() > end:
                raise BudgetSpentError
            work.require_time()
            if share := _share_cured(repeater, case, change):
                return change, share
            tried.append(_name(change, case))
            save()
            for run in work.directory.glob(f"{PROBE}-*"):
                shutil.rmtree(run)
    return None


def search(
    case: Case, work: Work, tried: list[str], seconds: float, save: Callable[[], None]
) -> Remedy | None:
    """Try the changes that are not in `tried`, and add to that each one that fails.

    After so many `seconds` of that, raise BudgetSpentError.
    """
    while found := _next_cure(case, work.within("search"), tried, seconds, save):
        change, share = found
        work.tell(f"checking {_name(change, case)}")
        vetted = vetting.vet(case, change, work)
        if not vetted.objection:
            side, _ = case.side(case.bad)
            on = [case.kept.version] if case.kept and change.is_on_kept else [case.bad.name]
            return Remedy(
                env=dict(change.env),
                provider=change.provider,
                on=list(dict.fromkeys([side.client, side.server])) if change.provider else on,
                recovers=round(share, 3),
                costs=vetted.costs,
                caveats=vetted.caveats,
            )
        work.tell(f"{_name(change, case)} helps, but {vetted.objection}")
        tried.append(_name(change, case))
        save()
    return None
