"""Every metric, declared once: its unit, which way is better, and how it is read."""

from fabdiff.analysis.metrics import device, hard_cases, host, user
from fabdiff.analysis.metrics.metric import Metric

__all__ = ["METRICS", "Metric"]

# A run also has a metric for each of its --event names; see Settings.metrics().
METRICS = {
    metric.name: metric
    for metric in (*host.METRICS, *hard_cases.METRICS, *device.METRICS, *user.METRICS)
}
