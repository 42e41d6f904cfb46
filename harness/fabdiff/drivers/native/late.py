"""The figures of a long trial's last part, in which a loss that begins late shows in full."""

import numpy as np

from fabdiff.model.trial import LATE_SHARE, Late, RankRecord, Trial


def _slowing(record: RankRecord) -> float:
    """Give the factor by which the last part of a rank's window was slower than the whole."""
    times, payloads = np.array([(0, 0), *record.series], dtype=float).T
    late = payloads[-1] - np.interp((1 - LATE_SHARE) * times[-1], times, payloads)
    return float(LATE_SHARE * payloads[-1] / max(late, LATE_SHARE)) if payloads[-1] else 1


def _progress(record: RankRecord) -> int:
    return record.series[-1][1] if record.series else 0


def keep_late_rate(trial: Trial) -> None:
    """Fill in `late` for a separate start, whose time series tells only the rate."""
    if trial.kind == "long" and trial.status == "ok":
        records = [record for record in trial.records() if record]
        slowing = _slowing(max(records, key=_progress))
        for record in records:
            record.late = Late(window_ns=round(slowing * record.window_ns))
