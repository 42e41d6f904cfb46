"""Reading each metric from a trial's counts. model/metrics.py declares them."""

from fabdiff.analysis.counts import Read, TrialCounts
from fabdiff.analysis.metrics import device, exact, footprint, host
from fabdiff.analysis.metrics.formulas import reader_of_formulas
from fabdiff.base.errors import NeverMeasuredError, NotMeasuredError
from fabdiff.model.catalogue import Workload
from fabdiff.model.metrics import EVENT_PREFIX, WORKS, Metric

READERS: dict[str, Read] = host.READERS | device.READERS | footprint.READERS
READERS[WORKS] = lambda counts: 1  # A trial that failed has no counts.


def _event(name: str) -> Read:
    def read(counts: TrialCounts) -> float:
        counts.require(name)
        return counts.per_message(counts.delivered.event(name))

    return read


def _unknown(counts: TrialCounts) -> float:
    raise NeverMeasuredError("a newer fabdiff made this run; upgrade to read this metric")


def _printed(name: str) -> Read:
    def read(counts: TrialCounts) -> float:
        if name not in counts.printed:
            raise NotMeasuredError("the program did not print it for this cell")
        return counts.printed[name]

    return read


def _on_own_start(read_any: Read) -> Read:
    def read(counts: TrialCounts) -> float:
        if any(record.earlier_trials for record in counts.records):
            raise NotMeasuredError(
                "its start had served other cells; --sweeps off gives it its own"
            )
        return read_any(counts)

    return read


def reader_of(metric: Metric, workload: Workload | None = None) -> Read:
    if workload and metric.name in workload.printed:
        return _printed(metric.name)
    if metric.formulas:
        return reader_of_formulas(metric)
    if metric.name.startswith(EVENT_PREFIX):
        return _event(metric.name.removeprefix(EVENT_PREFIX))
    read = (exact.READERS if metric.exact else READERS).get(metric.twin_of or metric.name, _unknown)
    return _on_own_start(read) if metric.needs_own_start else read
