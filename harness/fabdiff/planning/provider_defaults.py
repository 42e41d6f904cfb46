"""Choosing the endpoint, workload and wait for a provider that may lack the default ones."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing

from fabdiff.analysis import lost_wakeups
from fabdiff.analysis.counts import TrialCounts
from fabdiff.drivers.driver import DrivenTestbed, Job, Times
from fabdiff.model.catalogue import AXES, Value
from fabdiff.model.cells import FITTED_AXES, Cell, Selection
from fabdiff.model.experiment import Side
from fabdiff.model.providers import provider_of
from fabdiff.model.survey import Offer

_PILOT_SECONDS = 0.05


def unknown_among(axes: Selection) -> list[str]:
    if all(axis in axes for axis in FITTED_AXES):
        return []
    named = map(provider_of, axes.get("provider", ()))
    return [provider.name for provider in named if not provider.has_known_defaults]


def gives_wakeups(testbed: DrivenTestbed, offer: Offer, side: Side, slowness: float) -> bool:
    """Try epoll, since psm2 and psm3 hand out a descriptor that no arriving message signals."""
    if "epoll" not in offer.sleeping_waits:
        return False
    workload = "tagged-pingpong" if offer.sends == "tagged" else "pingpong"
    place = {"provider": offer.provider, "endpoint": offer.endpoint}
    cell = Cell(place | {"workload": workload, "wait": "epoll"})
    job = Job(cell, side, "timing", 0, Times(_PILOT_SECONDS * slowness, 0))
    with closing(testbed.run([job])) as trials:
        trial = next(trials).trial
    records = [record for record in trial.records() if record]
    return trial.status == "ok" and not lost_wakeups.dominate(
        lost_wakeups.share(TrialCounts(cell, records, testbed.hosts()))
    )


def _choices(
    testbed: DrivenTestbed, offer: Offer, side: Side, axes: Selection, slowness: float
) -> Iterator[tuple[str, Value, str]]:
    """Yield each axis whose default the provider lacks, another value for it, and the reason."""
    if "endpoint" not in axes and offer.endpoint != AXES["endpoint"].default:
        yield "endpoint", offer.endpoint, "msg endpoints"
    if "workload" not in axes and offer.sends == "tagged":
        yield "workload", "tagged", "untagged messages"
    if "wait" not in axes and not gives_wakeups(testbed, offer, side, slowness):
        yield "wait", "spin", "descriptor that wakes epoll"


def defaults_for(
    testbed: DrivenTestbed, provider: str, sides: Sequence[Side], axes: Selection, slowness: float
) -> dict[str, Value]:
    """The first version that has the provider decides for all, so that they run one cell."""
    for side in sides:
        offers = [o for o in testbed.offers(side.client, [provider]) if not o.answered_by]
        wanted = axes.get("endpoint", [AXES["endpoint"].default])
        if offer := min(offers, key=lambda one: one.endpoint not in wanted, default=None):
            choices = list(_choices(testbed, offer, side, axes, slowness))
            if choices:
                logging.getLogger("fabdiff").warning(
                    "%s runs with %s: it has no %s.",
                    provider,
                    " ".join(f"--{axis} {value}" for axis, value, _ in choices),
                    ", no ".join(reason for _, _, reason in choices),
                )
            return {axis: value for axis, value, _ in choices}
    return {}
