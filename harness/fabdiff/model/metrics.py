"""Every metric: its unit, and which way is better. analysis/metrics/ reads them from trials."""

from collections.abc import Iterable

import msgspec

from fabdiff.model.catalogue import WORKLOADS, Positive, Workload
from fabdiff.model.privacy import Own, Public
from fabdiff.model.trial import Kind

EVENT_PREFIX = "event:"
COLLAPSE_RATE = "collapse_rate"  # a gate for bisect alone
FAILURE_RATE = "failure_rate"  # so is this
PROGRAM_GATES = ("wall_s", "cpu_s")  # for a program that prints no figure
AS_PRINTED = "as printed"  # the unit of a figure that names none
TAIL = "latency_p99_us"
# A cell with this as its only gate has no speed to judge, and passes with one sound pair.
# A workload declares that in its `gates`.
WORKS = "works"
# These workloads time set-up, and no traffic. Each has words for what it counts as a message.
SET_UP_CALLS = {
    "regmr": "a registration",
    "av": "an address",
    "connect": "a connection",
    "churn": "a client",
}
# These are coarser than a typical time, and matter only in larger steps.
FOOTPRINT_MARGINS = {"rss_bytes": 0.25, "rss_growth_bytes": 1.0, "startup_ms": 0.5}
LEAST_MARGINS = FOOTPRINT_MARGINS | {TAIL: 0.25}
# In turns, each key is a typical turn's figure, which is blind to stalls. Its value is not.
OVERALL = {
    "msgs_per_s": "overall_msgs_per_s",
    "gbit_per_s": "overall_msgs_per_s",
    "cpu_us_per_msg": "overall_cpu_us_per_msg",
}


class Formula(msgspec.Struct, frozen=True, omit_defaults=True):
    """A formula says how one workload's counters give a metric."""

    workload: Public
    text: Public
    if_missing: Public | None = None  # the reason to give where a trial lacks a term


class Metric(msgspec.Struct, frozen=True, omit_defaults=True):
    name: Own
    unit: Own
    help: Public = ""
    more_is_better: bool = False
    counting: bool = False  # it comes from counting trials; all others come from timing trials
    is_count: bool = False  # it counts events rather than time, so emulation does not void it
    modelled: bool = False
    resolution: Positive = 1e-6  # smaller values are all alike, which gives zero a logarithm
    formulas: tuple[Formula, ...] = ()  # if there are any, only their workloads have the metric
    exact: bool = False  # it comes from trials in lockstep, where one run tells as much as many
    of_programs: bool = False  # only users' own programs have it
    needs_own_start: bool = False  # a start that has served other cells cannot give it
    twin_of: Public | None = None  # it is that metric, taken from long trials

    @property
    def axis_unit(self) -> str:
        return self.name if self.unit == AS_PRINTED else self.unit

    @property
    def direction(self) -> str:
        return "more" if self.more_is_better else "less"

    @property
    def kind(self) -> Kind:
        if self.twin_of:
            return "long"
        return "exact" if self.exact else "counting" if self.counting else "timing"

    @property
    def is_overall(self) -> bool:
        return self.name in OVERALL.values()

    def applies_to(self, workload: Workload) -> bool:
        if workload.is_program:
            return self.name in workload.printed or _is_measured_of_programs(self)
        if self.name == WORKS or workload.has_seeds:  # Only a cell that gates on it shows that.
            return False
        is_listed = not self.formulas or any(one.workload == workload.name for one in self.formulas)
        return is_listed and not self.of_programs


def _is_measured_of_programs(metric: Metric) -> bool:
    """A program's messages are counted only in counting trials, so no time is per message."""
    if metric.counting:
        return not metric.formulas
    return metric.name.startswith(("neighbour_", "alongside_")) or metric.name in (
        *(*PROGRAM_GATES, "rss_bytes", "cpu_cores", "rnr_naks"),
        *("pcie_bytes_per_s", "pcie_link_share", "pcie_errors"),
    )


def _per_message(name: str, what: str, text: str, *, counting: bool = True) -> Metric:
    return Metric(name, f"{what}/message", text, counting=counting, is_count=True, resolution=0.05)


def _modelled(name: str, what: str, text: str) -> Metric:
    metric = _per_message(f"pcie_model_{name}_per_msg", what, text)
    return msgspec.structs.replace(metric, modelled=True)


def _share(name: str, text: str, *, more_is_better: bool) -> Metric:
    return Metric(
        name, "share", text, more_is_better, counting=True, is_count=True, resolution=0.01
    )


def _events(name: str, unit: str, text: str, resolution: float = 0.5) -> Metric:
    return Metric(name, unit, text, is_count=True, resolution=resolution)


def _rate(name: str, unit: str, text: str, resolution: float) -> Metric:
    return Metric(name, unit, text, more_is_better=True, resolution=resolution)


def _of_a_start(metric: Metric) -> Metric:
    return msgspec.structs.replace(metric, needs_own_start=True)


_HOST = (
    _rate("msgs_per_s", "messages/s", "the payloads delivered each second", 0.1),
    _rate("gbit_per_s", "Gbit/s", "the same, in bits of payload", 1e-9),
    Metric("latency_p50_us", "µs", "the median latency, as the workload times it"),
    Metric("latency_p99_us", "µs", "its 99th percentile"),
    _of_a_start(Metric("connect_us", "µs", "the time from fi_connect to FI_CONNECTED")),
    Metric("cpu_us_per_msg", "µs/message", "the CPU time of all ranks and threads"),
    Metric("user_us_per_msg", "µs/message", "its part in user mode", resolution=0.01),
    Metric("sys_us_per_msg", "µs/message", "its part in the kernel", resolution=0.01),
    Metric("cpu_cores", "cores", "the CPU time of all ranks, each second", resolution=0.02),
    Metric("irq_cores", "cores", "the interrupt time of the whole hosts", resolution=0.2),
    Metric("cycles_per_msg", "cycles/message", "CPU cycles, from the core PMU"),
    Metric("instructions_per_msg", "instructions/message", "instructions, from the core PMU"),
    Metric("cache_misses_per_msg", "misses/message", "last-level cache misses", resolution=0.01),
    _per_message("syscalls_per_msg", "calls", "the syscalls of all ranks and threads"),
    _per_message("wakeups_per_msg", "wake-ups", "sleeps that an event ended", counting=False),
    _events("empty_wakeups_per_s", "wake-ups/s", "wake-ups that found no work", 50),
    _events("lost_wakeups_per_s", "timeouts/s", "sleeps that timed out with work waiting", 1),
    _rate("overall_msgs_per_s", "messages/s", "the rate over all turns, stalls included", 0.1),
    Metric("overall_cpu_us_per_msg", "µs/message", "the CPU time over all turns, stalls included"),
    Metric(
        WORKS,
        "trials",
        "1 for a sound trial, in a cell that only has to work",
        more_is_better=True,
        is_count=True,
    ),
)

STARTUP_PARTS = {
    "getinfo": "fi_getinfo, which also initialises the providers",
    "open": "opening the fabric, domain, queues, memory and endpoint",
    "connect": "connecting or inserting addresses, with any wait for the peer",
    "first_message": "the first message, for which rdm providers connect",
}

# Their resolutions are as coarse as what matters to a process: nobody minds 3 ms in place of 2.
_STARTUP = (
    Metric(
        "startup_ms", "ms", "from fi_getinfo to the slowest rank's first message", resolution=20
    ),
    *(
        Metric(f"startup_{part}_ms", "ms", f"its part in {text}", resolution=1)
        for part, text in STARTUP_PARTS.items()
    ),
)
_FOOTPRINT = (
    _of_a_start(_events("rss_bytes", "bytes", "the resident memory of the largest rank", 2**23)),
    _events("rss_growth_bytes", "bytes", "the most private memory that a rank gained", 2**19),
    *map(_of_a_start, _STARTUP),
)

_DEVICE = (
    _per_message("doorbells_per_msg", "doorbells", "calls of ibv_post_send"),
    _per_message("work_requests_per_msg", "requests", "the work requests in those calls"),
    _per_message("sges_per_msg", "SGEs", "their scatter-gather entries"),
    _per_message("cqes_per_msg", "CQEs", "the completions that ibv_poll_cq returned"),
    _per_message("empty_polls_per_msg", "polls", "calls of ibv_poll_cq that found nothing"),
    _per_message("arms_per_msg", "arms", "calls of ibv_req_notify_cq"),
    _per_message("cq_events_per_msg", "events", "the events that ibv_get_cq_event returned"),
    _per_message("registrations_per_msg", "registrations", "calls of ibv_reg_mr"),
    _share("inline_share", "the clients' bytes that were sent inline", more_is_better=True),
    _share("signalled_share", "the clients' requests that were signalled", more_is_better=False),
    _events("rnr_naks", "NAKs", "receiver-not-ready NAKs, from the NIC's counters"),
    _per_message("pcie_bytes_per_msg", "bytes", "the data on the NICs' buses", counting=False),
    *(
        _per_message(f"pcie_{what}_bytes_per_msg", "bytes", text, counting=False)
        for what, text in (
            ("device_read", "the part that the NICs read from memory"),
            ("mmio_write", "the part that the CPUs wrote to the NICs"),
            ("device_write", "the part that the NICs wrote to memory"),
        )
    ),
    _per_message("pcie_device_reads_per_msg", "transactions", "the NICs' reads of memory"),
    _per_message("pcie_device_writes_per_msg", "transactions", "the NICs' writes to memory"),
    _per_message("pcie_mmio_writes_per_msg", "transactions", "the CPUs' writes to the NICs"),
    Metric("pcie_bytes_per_s", "bytes/s", "the busiest bus and direction", resolution=1e3),
    Metric("pcie_link_share", "share", "the same, over the link's capacity"),
    _events("pcie_errors", "errors", "AER errors between the root port and the NIC"),
    _modelled("bytes", "bytes", "the bytes on the buses, with headers"),
    _modelled("to_device_bytes", "bytes", "the part that goes to the NICs"),
    _modelled("to_host_bytes", "bytes", "the part that goes to the hosts"),
    _modelled("data_bytes", "bytes", "the bytes on the buses, without headers"),
    _modelled("tlps", "TLPs", "the packets on the buses"),
    _modelled("payload_reads", "DMA reads", "the payloads that a NIC fetches"),
    _rate("neighbour_bytes_per_s", "bytes/s", "the traffic of the --neighbour card", 1e3),
    _events("neighbour_errors", "errors", "that card's AER errors"),
    _events("alongside_status", "exit status", "the exit status of the --alongside command"),
    _events("alongside_value", "as printed", "the last number that it printed", 1e-6),
)


def _exact(name: str, unit: str, text: str) -> Metric:
    return Metric(name, unit, text, is_count=True, resolution=0.01, exact=True)


LIB_INSTRUCTIONS = "lib_instructions_per_msg"
_EXACT = (
    _exact(LIB_INSTRUCTIONS, "instructions/message", "instructions in libfabric and what it calls"),
    _exact("syscalls_per_msg", "calls/message", "the syscalls among them"),
    _exact("mallocs_per_msg", "calls/message", "calls of malloc and its kin"),
    _exact("locks_per_msg", "calls/message", "mutexes, spinlocks and rwlocks that were taken"),
    _exact("atomics_per_msg", "instructions/message", "atomic instructions, in locks or not"),
    _exact("empty_poll_instructions", "instructions", "one fi_cq_read that finds nothing"),
    _exact("startup_instructions", "instructions", "one rank, from fi_getinfo to an open endpoint"),
    _exact(
        "connect_instructions",
        "instructions",
        "one rank's start-up from its domain on: to register, insert and connect",
    ),
    _exact("close_instructions", "instructions", "one rank's closing of all that it opened"),
)
EXACT_METRICS = {metric.name: metric for metric in _EXACT}
EXACT_GATES = (LIB_INSTRUCTIONS, "syscalls_per_msg", "mallocs_per_msg", "locks_per_msg")
SET_UP_GATES = ("startup_instructions", "connect_instructions", "close_instructions")


def _of_workloads(workloads: Iterable[Workload]) -> dict[str, Metric]:
    """Workloads may share a metric's name. The first then gives its unit and direction."""
    found: dict[str, Metric] = {}
    for workload in workloads:
        for own in workload.metrics:
            declared = msgspec.structs.asdict(own)
            formula = Formula(workload.name, declared.pop("formula"), declared.pop("if_missing"))
            metric = found.get(own.name) or Metric(**declared)
            found[own.name] = msgspec.structs.replace(metric, formulas=(*metric.formulas, formula))
    return found


def _of_long_trials(name: str, twin_of: str, text: str) -> Metric:
    twin = next(metric for metric in (*_HOST, *_FOOTPRINT) if metric.name == twin_of)
    return msgspec.structs.replace(twin, name=name, help=text, twin_of=twin_of)


_LONG = tuple(
    _of_long_trials(*fields)
    for fields in (
        ("late_msgs_per_s", "msgs_per_s", "the rate in the last fifth of a long trial"),
        ("late_latency_p50_us", "latency_p50_us", "the median latency late in a long trial"),
        ("late_cpu_us_per_msg", "cpu_us_per_msg", "the CPU time late in a long trial"),
        ("long_msgs_per_s", "overall_msgs_per_s", "the rate of a long trial, stalls included"),
        ("long_latency_p99_us", TAIL, "the 99th percentile of a long trial's latency"),
        ("long_cpu_cores", "cpu_cores", "the CPU time of all ranks, each second of a long trial"),
        ("long_rss_bytes", "rss_bytes", "the resident memory in a long trial"),
        ("long_rss_growth_bytes", "rss_growth_bytes", "the memory gained in a long trial"),
    )
)
LONG_TWINS = {metric.twin_of or "": metric.name for metric in _LONG}

COMMON_METRICS = {metric.name: metric for metric in (*_HOST, *_DEVICE, *_FOOTPRINT, *_LONG)}
METRICS = {metric.name: metric for metric in _HOST} | _of_workloads(WORKLOADS.values())
METRICS |= COMMON_METRICS
METRICS |= {
    name: Metric(name, "s", text, of_programs=True)
    for name, text in (
        ("wall_s", "the time from the start of the --run command to its end"),
        ("cpu_s", "the CPU time of all of a program's processes, its server's included"),
    )
}
PARSED_METRICS = {
    "latency_us": Metric("latency_us", "µs", of_programs=True),
    "us_per_transfer": Metric("us_per_transfer", "µs", of_programs=True),
    "bytes_per_s": Metric("bytes_per_s", "bytes/s", more_is_better=True, of_programs=True),
    "msgs_per_s": METRICS["msgs_per_s"],
}


def may_be_printed(name: str, *, more_is_better: bool) -> bool:
    """A program may share a name with one of our rates or times, if that means the same."""
    if not (ours := (EXACT_METRICS | METRICS | PARSED_METRICS).get(name)):
        return name not in (COLLAPSE_RATE, FAILURE_RATE)
    is_taken = ours.is_count or ours.is_overall or ours.twin_of or _is_measured_of_programs(ours)
    return not is_taken and ours.more_is_better == more_is_better


def printed_metric(name: str, unit: str = "", *, more_is_better: bool) -> Metric:
    own = Metric(name, unit or AS_PRINTED, "", more_is_better, resolution=1e-12, of_programs=True)
    return (METRICS | PARSED_METRICS).get(name, own)


def with_users_own(
    metrics: dict[str, Metric], events: Iterable[str], alongside_better: str
) -> dict[str, Metric]:
    """Add a metric for each --event, and give the user's own check its direction."""
    own = [Metric(f"{EVENT_PREFIX}{name}", "events/message") for name in events]
    check = metrics["alongside_value"]
    own.append(msgspec.structs.replace(check, more_is_better=alongside_better == "more"))
    return metrics | {metric.name: metric for metric in own}
