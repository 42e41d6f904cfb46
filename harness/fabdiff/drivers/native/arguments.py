"""The benchmark's command line for one rank of a trial."""

from collections.abc import Iterable, Mapping

import msgspec

from fabdiff.base.units import format_exact_time
from fabdiff.drivers.driver import Job
from fabdiff.drivers.native import hints
from fabdiff.model.catalogue import CATALOGUE
from fabdiff.model.cells import Cell
from fabdiff.model.testbed import TestbedSpec
from fabdiff.model.trial import ROLES, SERVER, Kind, rank_number
from fabdiff.nodes.hardware import cpus
from fabdiff.nodes.hardware.perf_events import Event
from fabdiff.nodes.meters import Meters
from fabdiff.nodes.testbed import Testbed

# The watchdog allows these times for a job's parts. Spinning threads queue for whole time slices.
_SLOWEST_BYTES_PER_SECOND = 1e8
_SECONDS_PER_PAYLOAD = 1e-4
_SECONDS_PER_THREAD = 0.5
_SECONDS_PER_CONNECTION = 0.03
_SHARE_FOR_PEERS_ONCE_CONNECTED = 0.15
_SLOWNESS_OF_VALGRIND, _PACKETS_FOR_SLOWNESS, _PACKET_BYTES = 4, 300, 1400
_LARGEST_IN_A_SCENARIO = 2**20
_LONGER_TRAFFIC = {"exact": 3, "memcheck": 3, "mapped": 3, "soak": 12}
# Each window in lockstep has this many messages, unless they would hold more than these bytes.
_USUAL_WINDOW, _FEWEST_MESSAGES = (320, 2**22), 4
# libfabric's pools grow by up to 1,024 entries at a time, and a soak must see that in each window.
_WINDOW_OF_A_SOAK = (2048, 2**29)


def _allowance(cell: Cell, share_for_peers: float = 1) -> float:
    """Give the seconds that a large job may need beyond a small one."""
    size, window, depth, threads, connections = (
        int(cell.values.get(axis, 1))
        for axis in ("size", "window", "depth", "threads", "connections")
    )
    in_flight = max(window, depth)
    if connections > 1:
        in_flight = max(in_flight, (cell.workload.max_in_flight or in_flight) * connections)
    # What is in flight is drained twice, and the buffers are filled and checked several times.
    payloads = (2 * in_flight + 16) * (cell.ranks - 1)
    for_peers = (threads - 1 + cell.ranks - 2) * _SECONDS_PER_THREAD
    for_peers += (connections - 1) * _SECONDS_PER_CONNECTION
    for_payloads = payloads * (size / _SLOWEST_BYTES_PER_SECOND + _SECONDS_PER_PAYLOAD)
    return for_payloads + share_for_peers * for_peers


def timeout_seconds(cell: Cell, spec: TestbedSpec, slowness: float) -> float:
    """A trial may be overdue by the user's timeout, and by more for a large job."""
    return slowness * (spec.timeout + _allowance(cell))


def _traffic_timeout(cell: Cell, slowness: float) -> float:
    """Say how long traffic may be overdue, in a run that tries patterns that hang."""
    # On verbs, a few receiver-not-ready stalls of 655 ms each are slow, but are no hang.
    # Starting a process is slow too, and other workloads with no turns open endpoints.
    is_slow = cell.uses_verbs or cell.workload.starts_processes
    least = 3 if is_slow else 0.4 if cell.workload.takes_turns or cell.workload.has_seeds else 1
    return slowness * (least + _allowance(cell, _SHARE_FOR_PEERS_ONCE_CONNECTED))


def slowness_of(testbed: Testbed, job: Job) -> float:
    if not job.is_under_valgrind:
        return job.timeout_factor * testbed.launcher.slowness
    packets = _packets(job.cell) * int(
        job.cell.values.get("depth", job.cell.values.get("window", 1))
    )
    of_valgrind = _SLOWNESS_OF_VALGRIND + packets / _PACKETS_FOR_SLOWNESS
    return job.timeout_factor * testbed.launcher.slowness * of_valgrind


def _packets(cell: Cell) -> int:
    size = int(cell.values.get("size", _LARGEST_IN_A_SCENARIO))
    return 1 + size // _PACKET_BYTES if cell.provider.cuts_into_packets else 1


def _messages_in_lockstep(job: Job) -> int:
    most, most_bytes = _WINDOW_OF_A_SOAK if job.kind == "soak" else _USUAL_WINDOW
    fitting = most_bytes // max(1, int(job.cell.values["size"]))
    return max(_FEWEST_MESSAGES, min(most // _packets(job.cell), fitting))


def _cpus_of(testbed: Testbed, job: Job, rank: str) -> str:
    """Ranks in lockstep never run at once, so they share a core and leave one to another trial."""
    shares = job.is_in_lockstep and testbed.is_one_machine(ROLES)
    placement = testbed.placements[ROLES[job.place] if shares else rank]
    return cpus.format_list(placement.cpus_for(job.cell))


def times_of(testbed: Testbed, job: Job) -> dict[str, float]:
    return {
        "duration": job.times.window,
        "warmup": job.times.warmup,
        "timeout": timeout_seconds(job.cell, testbed.spec, slowness_of(testbed, job)),
    }


def _event_option(event: Event) -> str:
    fields = [event.label, "" if event.cpu is None else event.cpu, event.papi]
    return "--event=" + ";".join(map(str, [*fields, *map(hex, event.encoding)]))


def event_options(events: Iterable[Event], counters: Mapping[str, str]) -> list[str]:
    files = [f"--counter={label}={path}" for label, path in counters.items()]
    return [*map(_event_option, events), *files[: CATALOGUE.longest_list]]


def meter_options(meters: Meters, kind: Kind, *, uses_nic: bool) -> list[str]:
    return event_options(*meters.wanted(kind, uses_nic=uses_nic))


def options_of(testbed: Testbed, job: Job, rank: str) -> list[str]:
    cell, placement, spec = job.cell, testbed.placements[rank], testbed.spec
    uses_nic = cell.uses_nic or bool(spec.device or spec.port)
    address = placement.address_for(uses_nic=uses_nic)
    as_client = ["--connect=-", f"--rank={rank_number(rank)}"]
    # That timeout has to cover three windows in lockstep, or memcheck's first pass over all code.
    slowness = slowness_of(testbed, job) * _LONGER_TRAFFIC.get(job.kind, 1)
    traffic_timeout = format_exact_time(round(_traffic_timeout(cell, slowness), 3))
    expects_hangs = (spec.has_probes or cell.workload.has_seeds) and not spec.is_timeout_given
    values = cell.values | (msgspec.structs.asdict(job.attempt) if job.attempt else {})
    values |= {"provider": job.side.provider} if job.side.provider else {}
    if job.is_in_lockstep:
        meters = [f"--exact={_messages_in_lockstep(job)}", "--no-meters"]
    elif job.kind in ("reach", "memcheck", "mapped"):
        meters = ["--no-meters"]
    else:
        meters = meter_options(testbed.meters[rank], job.kind, uses_nic=uses_nic)
    return [
        "--wait-for-start",
        *([f"--traffic-timeout={traffic_timeout}"] if expects_hangs else []),
        *hints.options(spec.hint_fields),
        *(f"--{axis.replace('_', '-')}={value}" for axis, value in values.items()),
        *(f"--{name}={format_exact_time(time)}" for name, time in times_of(testbed, job).items()),
        *([f"--listen={testbed.control_address}:0"] if rank == SERVER else as_client),
        f"--cpus={_cpus_of(testbed, job, rank)}",
        *([f"--address={address}"] if address else []),
        *([f"--device={placement.nic.device}"] if placement.nic and uses_nic else []),
        *meters,
        *(["--counting"] if job.kind == "counting" else []),
        *(["--turns"] if job.turns else []),
        *(["--new-endpoint"] if job.needs_new_endpoint else []),
        *(["--mixed"] if job.side.client != job.side.server else []),
    ]
