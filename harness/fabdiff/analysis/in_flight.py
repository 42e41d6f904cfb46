"""Taking the work for messages that were still in flight out of a sender's counts.

In a stalled window a sender may post 56 messages of which 24 arrive. Its doorbells were for the
56, and its completions for as many as completed, so each count is scaled by its own share.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from fabdiff.model.trial import Event, Meter, RankRecord

# These meters count the sender's own process. The others see the whole machine.
_OWN_METERS = ("cpu", "syscalls", "verbs", "process_events")
_COMPLETION_WORK = ("cqes", "empty_polls", "arms", "events")


def _scaled(counts: Mapping[str, int | None], posted: float, completed: float) -> dict[str, object]:
    return {
        name: count and count * (completed if name in _COMPLETION_WORK else posted)
        for name, count in counts.items()
    }


def _scaled_event(event: Event, share: float) -> Event:
    if not event.window:
        return event
    return replace(event, window=(share * event.window[0], *event.window[1:]))


def _scaled_meter(meter: Meter, posted: float, completed: float) -> Meter:
    return replace(
        meter,
        counts=meter.counts and _scaled(meter.counts, posted, completed),
        events={name: _scaled_event(event, posted) for name, event in meter.events.items()},
    )


def share_of_sender(sender: RankRecord, delivered: float) -> RankRecord:
    """Scale a sender's record down to the messages delivered. Counts become fractions."""
    posted = delivered / max(1, sender.sent)
    # A socket completes a send once it is buffered, and verbs once it has arrived.
    completed = min(1, delivered / max(1, sender.queues["completions"]))
    meters = {
        name: _scaled_meter(meter, posted, completed) if name in _OWN_METERS else meter
        for name, meter in sender.meters.items()
    }
    return replace(sender, queues=_scaled(sender.queues, completed, completed), meters=meters)
