"""What a comparison will measure, and how long that should take."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fabdiff.analysis.gates import gate_alpha
from fabdiff.base.errors import UsageError
from fabdiff.drivers import DRIVERS
from fabdiff.drivers.driver import Driver, TestbedRequest
from fabdiff.model.cells import Cell, expand
from fabdiff.model.metrics import COLLAPSE_RATE, EVENT_PREFIX, METRICS, Metric, with_users_own
from fabdiff.model.run import Method, Side
from fabdiff.model.settings import MeterSettings, Settings, TrialSettings
from fabdiff.model.version import RAW, Version
from fabdiff.nodes.launchers import find_launcher
from fabdiff.nodes.launchers.launcher import Launcher
from fabdiff.stats.betting import fewest_pairs
from fabdiff.stats.verdicts import INTERVAL_ALPHA
from fabdiff.versions import registry, sources
from fabdiff.versions.lock import resolve_listed

MAX_SIDES = 32
DEFAULT_BUDGET_SECONDS = 60
# In a shorter window, an ordinary pause of the scheduler would look like a tenfold collapse.
LEAST_WINDOW_SECONDS = 0.05
ROUNDS_FOR_AN_INTERVAL = fewest_pairs(INTERVAL_ALPHA / 2)


def rounds_without_a_gate(emulated: bool) -> int:
    """Return the rounds for a kind of trial that no gate needs.

    That is enough for an interval, except under emulation, where trials are slow.
    """
    return 2 if emulated else ROUNDS_FOR_AN_INTERVAL


def default_gates(cell: Cell, settings: TrialSettings, *, has_check: bool) -> list[str]:
    gates = list(cell.workload.gates)
    if not gates and cell.workload.speed:
        # A descriptor that spins can raise throughput, so speed alone is not enough.
        costs = ["cpu_us_per_msg", "syscalls_per_msg", "wakeups_per_msg"] if cell.sleeps else []
        gates = [cell.workload.speed, *costs]
    gates += ["alongside_status"] if has_check else []
    return [gate for gate in gates if settings.counting or not METRICS[gate].counting]


def metrics_of(settings: MeterSettings) -> dict[str, Metric]:
    return with_users_own(METRICS, settings.events, settings.alongside_better)


def check_gates(settings: Settings) -> None:
    """Refuse gates and margins on metrics that the other settings do not measure."""
    for name in (*settings.gates, *settings.margins):
        if name == COLLAPSE_RATE:
            raise UsageError(f"{name} is for bisect. To compare collapses, use `fabdiff hunt`.")
        if name not in metrics_of(settings):
            raise UsageError(
                f"{name} is not counted. Add --event {name.removeprefix(EVENT_PREFIX)}."
            )


@dataclass(frozen=True)
class Plan:
    sides: list[Side]
    versions: list[Version]
    cells: list[Cell]
    settings: Settings
    launcher: Launcher
    mode: str = "compare"
    driver_name: str = "native"

    def with_settings(self, **changes: object) -> "Plan":
        return dataclasses.replace(self, settings=self.settings.replace(**changes))

    @property
    def driver(self) -> Driver:
        return DRIVERS[self.driver_name]

    @functools.cached_property
    def method(self) -> Method:
        settings, least = self.settings, LEAST_WINDOW_SECONDS * self.launcher.slowness
        has_check = bool(settings.alongside)
        return Method(
            driver=self.driver_name,
            windows={
                cell.id: settings.duration or round(max(cell.workload.seconds, least), 9)
                for cell in self.cells
            },
            gates={
                cell.id: settings.gates or default_gates(cell, settings, has_check=has_check)
                for cell in self.cells
            },
        )

    def request(self) -> TestbedRequest:
        ranks = max(cell.ranks for cell in self.cells)
        return TestbedRequest(self.launcher, self.settings, self.versions, ranks, len(self.cells))

    def rounds_for_a_verdict(self) -> int:
        """Return the fewest rounds in which a change in a time can be called, however large."""
        return fewest_pairs(gate_alpha(self.method, self.sides))

    def seconds_for(self, rounds: int) -> float:
        """Estimate the time of this many rounds of every cell."""
        settings, metrics, seconds = self.settings, metrics_of(self.settings), 0.0
        for cell in self.cells:
            gated = any(metrics[gate].counting for gate in self.method.gates[cell.id])
            counting = settings.counting * (
                rounds if gated else min(rounds, rounds_without_a_gate(self.launcher.emulated))
            )
            trial = self.method.windows[cell.id] + settings.warmup
            overhead = self.launcher.trial_overhead * cell.ranks / 2
            seconds += (rounds + counting) * (trial + overhead)
        return seconds * len(self.sides)

    def budget(self) -> float:
        """Return the budget: by default a minute, or enough for a verdict in every cell."""
        if self.settings.budget:
            return self.settings.budget
        if self.settings.trials:
            return float("inf")
        return max(DEFAULT_BUDGET_SECONDS, 1.5 * self.seconds_for(self.rounds_for_a_verdict()))

    def expected_seconds(self) -> float:
        """Return the longest that the run should take; it ends once every cell is decided."""
        trials = self.settings.trials
        return min(self.budget(), self.seconds_for(trials)) if trials else self.budget()


def _parse_sides(names: Sequence[str]) -> list[Side]:
    """Parse the sides. `A:B` has the client on A and the server on B; a repeat becomes `A#2`."""
    if len(names) > MAX_SIDES:
        raise UsageError(f"at most {MAX_SIDES} versions fit in one run. Split it.")
    seen: Counter[str] = Counter()
    sides = []
    for name in names:
        client, colon, server = name.partition(":")
        if colon and client in ("conda", "debian", "git") and client not in registry.names():
            raise UsageError(
                f'"{name}" is a source. Name it first: fabdiff versions add NAME {name}'
            )
        seen[name] += 1
        label = name if seen[name] == 1 else f"{name}#{seen[name]}"
        sides.append(Side(label, client, server if colon else client))
    return sides


def _with_floor(sides: list[Side], settings: Settings) -> list[Side]:
    """Make raw the floor beside two or more libfabrics. Beside one, it is judged as a version."""
    if any(RAW in (side.client, side.server) and side.client != side.server for side in sides):
        raise UsageError("raw can talk only to raw. Name it alone.")
    if settings.floor and sides and not any(side.client == RAW for side in sides):
        sides = [*sides, Side(RAW, RAW, RAW)]
    others = [side for side in sides if side.client != RAW]
    if len(others) < 2 or others[0] is not sides[0] or len(others) == len(sides):
        return sides
    return [*others, Side(RAW, RAW, RAW, is_floor=True)]


def make_plan(names: Sequence[str], settings: Settings, given: Mapping[str, Version] = {}) -> Plan:
    """Make the plan, and check all that can be checked before anything is started."""
    check_gates(settings)
    cells = expand(settings.axes, settings.exclude)
    launcher = find_launcher(settings)
    raw_is_taken = RAW in (*registry.names(), *settings.versions)
    if raw_is_taken and settings.floor:
        raise UsageError('the floor needs the name "raw", which a version has. Rename that one.')
    sides = _parse_sides(names) if raw_is_taken else _with_floor(_parse_sides(names), settings)
    used = dict.fromkeys(name for side in sides for name in (side.client, side.server))
    real = [name for name in used if raw_is_taken or name != RAW]
    listed = given
    if settings.config_file and real and not given:
        listed = resolve_listed(Path(settings.config_file), settings.versions, real)
    versions = [listed.get(name) or sources.load_current(name) for name in real]
    if len(real) < len(used):
        versions.append((versions or sources.known_or_system())[0].as_raw())
    return Plan(sides, versions, cells, settings, launcher)


def only_cell(plan: Plan, command: str) -> Cell:
    if len(plan.cells) > 1:
        raise UsageError(
            f"{command} takes one cell, and these axes give {len(plan.cells)}. Give one value each."
        )
    return plan.cells[0]
