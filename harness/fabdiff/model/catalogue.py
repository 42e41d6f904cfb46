"""The benchmark's axes, workloads and waits, as its C files declare them.

catalogue.json is a copy of what `fabdiff-bench --describe` prints, so that neither help nor a dry
run needs a compiler. `ci/generate` rewrites it. A run stores the part that its cells use.
"""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from fabdiff.model.privacy import Own, Public

Value = str | int

# Labels and the order of cells follow this order. Later axes come after these.
FIRST_AXES = (
    *("workload", "provider", "endpoint", "wait", "eq", "size", "window", "rate", "spin", "inject"),
    *("completion", "batch", "cq", "cq_data", "receives", "pause", "pause_every", "threads"),
    *("threading", "policy", "suspend", "compute", "connections", "active", "idle_fds", "traffic"),
    "fault",
)

Positive = Annotated[float, msgspec.Meta(gt=0)]


class _Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: Annotated[Own, msgspec.Meta(pattern=r"^[A-Za-z][\w-]{0,63}\Z")]


class Axis(_Entry, frozen=True, kw_only=True):
    """An option of the benchmark. Its default never changes, since cell ids leave defaults out."""

    kind: Literal["count", "bytes", "time", "choice", "text"]
    default: Annotated[Value, "public"]
    help: Public = ""
    min: int = 0
    max: int = 0
    choices: tuple[Public, ...] = ()
    has_flag: bool = False
    is_for_all: bool = True  # if not, a workload has it only by naming it in `uses`


class WorkloadMetric(_Entry, frozen=True, kw_only=True):
    unit: Public
    formula: Public
    help: Public = ""
    if_missing: Public | None = None
    more_is_better: bool = False
    counting: bool = False
    is_count: bool = False
    resolution: Positive = 1e-6


_Printed = tuple[Annotated[str, "test"], ...]


class Layout(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the first starts of a user's program showed of its output."""

    tests: _Printed = ()  # the names of its rows, of which a cell's id may leave out the only one
    keys: _Printed = ()  # the fields that are part of those names
    units: tuple[tuple[Own, Own], ...] = ()  # by the name of each figure
    repeats_rows: bool = False
    is_narrowed: bool = False  # the user chose among its rows
    unjudged: _Printed = ()  # numbers that a format read, and that have no direction or no value
    unread: _Printed = ()  # what looks like a figure in its other lines
    other_formats: tuple[Public, ...] = ()  # those that --parse or --metric turned off
    may_hide_its_result: bool = False  # one of the above may be the figure that matters
    differing: _Printed = ()  # in saved output, the settings that differ between the versions


class Workload(_Entry, frozen=True, kw_only=True):
    summary: Public
    speed: Public | None  # the metric that says how fast it is; None if it carries no load
    seconds: Positive  # the default window
    gates: tuple[Public, ...] = ()  # in place of the usual ones
    prefers_rdm: bool = False
    only_endpoint: Public | None = None
    ends_in_flight: bool = False  # its meters stop before all that was sent has arrived
    takes_turns: bool = False
    goes_by_the_clock: bool = False
    leaves_endpoint_clean: bool = False  # so a sweep keeps it for the next cell
    caps: int = 0  # those that its transfers ask for
    has_threads: bool = False
    has_own_cqs: bool = False
    sleeps_briefly: bool = False  # a lost wake-up costs it next to nothing
    starts_processes: bool = False  # in its window
    has_seeds: bool = False  # it measures nothing, and runs a program that it makes from a seed
    max_in_flight: int | None = None  # on each of its connections
    uses: tuple[Public, ...] = ()  # the axes that it shares with only some other workloads
    axes: tuple[Axis, ...] = ()
    metrics: tuple[WorkloadMetric, ...] = ()
    # A user's own program has no axes. Its `seconds` are those that one start took.
    is_program: bool = False
    parameters: tuple[Own, ...] = ()
    printed: tuple[Public, ...] = ()  # the metrics that are read from its output
    layout: Layout = Layout()


class Wait(_Entry, frozen=True, kw_only=True):
    summary: Public
    sleeps: bool  # one that spins, even for a while, mostly counts its own empty polls
    goes_by_the_clock: bool = False
    has_threads: bool = False
    axes: tuple[Axis, ...] = ()


def _without_help(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    return tuple(msgspec.structs.replace(axis, help="", has_flag=False) for axis in axes)


class Catalogue(msgspec.Struct, kw_only=True, dict=True):
    longest_sleep_ms: int  # a wait that nothing wakes returns after this
    longest_list: int  # an option can be repeated this often
    axes: tuple[Axis, ...]  # those that no one workload or wait owns
    workloads: tuple[Workload, ...]
    waits: tuple[Wait, ...]

    @cached_property
    def workload_by_name(self) -> dict[str, Workload]:
        return {workload.name: workload for workload in self.workloads}

    @cached_property
    def wait_by_name(self) -> dict[str, Wait]:
        return {wait.name: wait for wait in self.waits}

    @cached_property
    def axis_by_name(self) -> dict[str, Axis]:
        owners: list[Catalogue | Workload | Wait] = [self, *self.workloads, *self.waits]
        found = {axis.name: axis for owner in owners for axis in owner.axes}
        return {name: found[name] for name in (*FIRST_AXES, *found) if name in found}

    @cached_property
    def _defaults(self) -> dict[tuple[str, str], dict[str, Value]]:
        return {}

    def defaults_for(self, workload: Workload, wait: Wait) -> dict[str, Value]:
        """Give the default of each axis that means something to this workload and wait."""
        if (key := (workload.name, wait.name)) not in self._defaults:
            common = (axis for axis in self.axes if axis.is_for_all or axis.name in workload.uses)
            names = {axis.name for axis in (*common, *workload.axes, *wait.axes)}
            self._defaults[key] = {
                name: axis.default for name, axis in self.axis_by_name.items() if name in names
            }
        return self._defaults[key]

    def part(self, workloads: Collection[str]) -> "Catalogue":
        """Keep what a run of these workloads needs. A run lists its metrics by themselves."""
        replace = msgspec.structs.replace
        kept = (workload for workload in self.workloads if workload.name in workloads)
        return replace(
            self,
            axes=_without_help(self.axes),
            workloads=tuple(replace(one, axes=_without_help(one.axes), metrics=()) for one in kept),
            waits=tuple(replace(wait, axes=_without_help(wait.axes)) for wait in self.waits),
        )


CATALOGUE_FILE = Path(__file__).with_name("catalogue.json")
CATALOGUE = msgspec.json.decode(CATALOGUE_FILE.read_bytes(), type=Catalogue)
AXES = CATALOGUE.axis_by_name
WORKLOADS = CATALOGUE.workload_by_name
WAITS = CATALOGUE.wait_by_name
