"""What a comparison of a version with itself says about the machine."""

import math

import msgspec

from fabdiff.analysis.gates import Judge, pair_seconds, paired_values, signed_logs
from fabdiff.analysis.result import Calibration
from fabdiff.analysis.samples import Samples
from fabdiff.model.experiment import Side
from fabdiff.model.metrics import Metric
from fabdiff.model.run import Header
from fabdiff.stats.betting import noise
from fabdiff.stats.verdicts import smallest_shown

SECONDS = (10, 60, 600)
_FEWEST_PAIRS = 5


def is_same_version(header: Header, first: Side, second: Side) -> bool:
    def pins(side: Side) -> list[object]:
        versions = (setup.version for setup in header.setups_of(side))
        return [
            msgspec.structs.replace(version, name="", source="", plugins=version.plugins or {})
            for version in versions
        ]

    return pins(first) == pins(second)


def calibrate(judge: Judge, metric: Metric, base: Samples, new: Samples) -> Calibration | None:
    gains = signed_logs(metric, *paired_values(base, new, metric.name)).gains
    if len(gains) < _FEWEST_PAIRS:
        return None
    sigma, rule = noise(gains), judge.rule(metric)
    each = pair_seconds(base, new, metric.kind)
    distances = {s: smallest_shown(s / each, sigma, rule.alpha) for s in SECONDS}
    return Calibration(
        noise=sigma / math.sqrt(2),
        detectable={
            s: None if d is None else math.expm1(rule.margin + d) for s, d in distances.items()
        },
    )
