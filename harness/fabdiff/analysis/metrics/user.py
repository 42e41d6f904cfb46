"""What the user asks to have measured: events by name, and their own check."""

from fabdiff.analysis.counts import MeasuringFailedError, NotMeasuredError, Reading
from fabdiff.analysis.metrics.metric import Metric, Read

EVENT_PREFIX = "event:"


def event_metric(name: str) -> Metric:
    def read(r: Reading) -> float:
        r.require(name)
        return r.per_message(r.delivered.event(name))

    return Metric(f"{EVENT_PREFIX}{name}", "events/message", read)


def _alongside(field: str) -> Read:
    def read(r: Reading) -> float:
        if not r.alongside:
            raise NotMeasuredError("no --alongside was given")
        if r.alongside.status is None:
            raise MeasuringFailedError(r.alongside.reason)
        value: float | None = getattr(r.alongside, field)
        if value is None:
            raise NotMeasuredError(r.alongside.reason)
        return value

    return read


METRICS = (
    Metric("alongside_status", "exit status", _alongside("status"), is_count=True, floor=0.5),
    Metric("alongside_value", "as printed", _alongside("value"), is_count=True),
)
