"""The summaries of simulated nights, which are all that `fabdiff history` reads."""

from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from fabdiff.model import summary
from fabdiff.model.metrics import METRICS
from fabdiff.store.directory import SUMMARY_FILE
from support import noise

GATES = ("msgs_per_s", "cpu_us_per_msg", "syscalls_per_msg", "wakeups_per_msg")


def write_nights(
    directory,
    count,
    cells,
    *,
    libfabric=lambda n: 1,
    machine=lambda n: 1,
    gates=GATES,
    seed=1,
    raw=None,
):
    """Simulated nights of 20 pairs a gate, on recorded noise. The factors stretch times."""
    rng = np.random.default_rng(seed)
    recording = np.exp(noise.load()["stream, epoll: cpu_us_per_msg"])
    nights = [noise.draw(recording, 20, rng) for _ in range(500)]
    pool = [(float(np.median(base)), float(np.median(new / base))) for base, new in nights]
    labels = {
        f"provider=verbs,size={size}": f"stream, verbs, epoll, {size} B"
        for size in range(1, cells + 1)
    }
    for night in range(count):
        powers = {gate: -1 if gate == "msgs_per_s" else 1 for gate in gates}
        draws = iter(rng.integers(0, len(pool), cells * len(gates)))
        figures = {
            cell: {
                gate: summary.Figure(
                    (base * machine(night)) ** power,
                    (ratio * libfabric(night)) ** power,
                    0.05,
                    raw and (base * raw(night)) ** power,
                )
                for gate, power in powers.items()
                for base, ratio in [pool[next(draws)]]
            }
            for cell in labels
        }
        created = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night)
        (run := directory / f"{created:%Y-%m-%d}").mkdir(parents=True)
        facts = {
            "nodes": "node1, node2",
            "CPU": "simulated",
            "kernel": "6.1" if machine(night) == 1 else "6.12",
        }
        record = summary.Summary(
            trials_bytes=0,
            created=created.isoformat(),
            emulated=False,
            baseline="2.6.0",
            version=f"2.7.0 ({night:012x})",
            machine=facts,
            cells=figures,
            labels=labels,
            metrics=[METRICS[gate] for gate in gates],
        )
        (run / SUMMARY_FILE).write_bytes(msgspec.json.encode(record))
