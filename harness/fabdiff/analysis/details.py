"""The data that only charts need, gathered in a separate pass over the trials."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from fabdiff.model.trial import Trial


class Details:
    """Sums over the timing trials of each cell and side."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        self.latencies: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        self._cpu_ns: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for trial in trials:
            if trial.kind != "timing" or trial.status != "ok":
                continue
            key = trial.cell, trial.side
            if latency := trial.clients_latency():
                self.latencies[key].update(dict(latency.buckets))
            for record in filter(None, trial.records()):
                counts = record.meters["cpu"].counts if "cpu" in record.meters else None
                for mode in ("user_ns", "system_ns"):
                    self._cpu_ns[key][mode] += (counts or {}).get(mode) or 0

    def user_share(self, cell_id: str, side: str) -> float | None:
        """Return the user share of CPU time, pooled because the kernel samples it by ticks."""
        spent = self._cpu_ns[cell_id, side]
        return spent["user_ns"] / spent.total() if spent.total() else None
