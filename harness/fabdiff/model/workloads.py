"""What the harness knows of the benchmark's workloads and waits."""

from dataclasses import dataclass

_SEND_MODES = ("inject", "completion")
FANIN_WINDOW = 4  # the most in flight on each of its connections: CROWD_MAX_WINDOW in the benchmark


@dataclass(frozen=True)
class Workload:
    speed: str | None  # the metric that says how fast it is; None if it carries no load
    axes: tuple[str, ...] = ()  # those it has beyond the ones that every workload has
    seconds: float = 0.1  # the default timed window
    gates: tuple[str, ...] = ()  # in place of the usual ones
    ends_in_flight: bool = False  # its meters stop before all that was sent has arrived


WORKLOADS = {
    "stream": Workload("msgs_per_s", ("window", *_SEND_MODES)),
    "pingpong": Workload("latency_p50_us", _SEND_MODES),
    "paced": Workload("latency_p50_us", ("window", "rate", *_SEND_MODES)),
    "idle": Workload(None, seconds=0.2, gates=("cpu_cores", "empty_wakeups_per_s")),
    "tagged": Workload("msgs_per_s", ("window", *_SEND_MODES)),
    "read": Workload("msgs_per_s", ("window",)),
    "write": Workload("msgs_per_s", ("window", "cq_data")),
    "regmr": Workload("msgs_per_s"),
    # Long enough for two stalls of the longest RNR timer, 655 ms.
    "overrun": Workload(
        "msgs_per_s",
        ("window", "receives", "pause", "pause_every"),
        seconds=1.4,
        ends_in_flight=True,
    ),
    "contend": Workload(
        "msgs_per_s",
        ("window", "threads", "threading", "policy", "suspend"),
        seconds=0.3,
        gates=("msgs_per_s", "work_per_s"),
    ),
    "overlap": Workload("msgs_per_s", ("compute",)),
    "fanin": Workload("msgs_per_s", ("window", "connections", "active", "idle_fds")),
    "connect": Workload("msgs_per_s", ("traffic",)),
    "failover": Workload(None, ("fault",), seconds=0.6, gates=("noticed_share", "notice_us")),
}

# Whether each sleeps. One that spins, even for a while, mostly counts its own empty polls.
WAIT_SLEEPS = {
    "spin": False,
    "yield": False,
    "hybrid": False,
    "epoll": True,
    "epoll-naive": True,
    "notify": True,
    "poll": True,
    "sread": True,
}
