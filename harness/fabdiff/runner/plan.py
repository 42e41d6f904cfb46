"""What a comparison will measure, and how long that should take."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fabdiff.analysis.gates import gate_alpha
from fabdiff.base.errors import UsageError
from fabdiff.drivers.native.trials import window_seconds
from fabdiff.model.cells import Cell, expand
from fabdiff.model.run import Side
from fabdiff.model.settings import Settings
from fabdiff.nodes.launchers import find_site
from fabdiff.nodes.launchers.launcher import Site
from fabdiff.stats.betting import fewest_pairs
from fabdiff.stats.verdicts import INTERVAL_ALPHA
from fabdiff.versions import registry, sources
from fabdiff.versions.lock import resolve_listed
from fabdiff.versions.registry import RAW, Version

MAX_SIDES = 32
DEFAULT_BUDGET_SECONDS = 60
ROUNDS_FOR_AN_INTERVAL = fewest_pairs(INTERVAL_ALPHA / 2)


def rounds_without_a_gate(emulated: bool) -> int:
    """Of a kind of trial that no gate needs: enough for an interval, where trials are cheap."""
    return 2 if emulated else ROUNDS_FOR_AN_INTERVAL


@dataclass(frozen=True)
class Plan:
    sides: list[Side]
    versions: list[Version]
    cells: list[Cell]
    settings: Settings
    site: Site
    mode: str = "compare"

    def with_settings(self, **changes: object) -> "Plan":
        return dataclasses.replace(self, settings=msgspec.structs.replace(self.settings, **changes))

    def rounds_for_a_verdict(self) -> int:
        """No change in a time can be called in fewer, however large it is."""
        return fewest_pairs(gate_alpha(self.settings, self.cells, self.sides))

    def seconds_for(self, rounds: int) -> float:
        """An estimate, for this many rounds of every cell."""
        settings, metrics, seconds = self.settings, self.settings.metrics(), 0.0
        for cell in self.cells:
            gated = any(metrics[gate].counting for gate in settings.gates_of(cell))
            counting = settings.counting * (
                rounds if gated else min(rounds, rounds_without_a_gate(self.site.emulated))
            )
            trial = window_seconds(cell, settings, self.site) + settings.warmup
            seconds += (rounds + counting) * (trial + self.site.trial_overhead)
        return seconds * len(self.sides)

    def budget(self) -> float:
        """With none given: a minute, or what it takes for every cell to have its chance."""
        if self.settings.budget:
            return self.settings.budget
        if self.settings.trials:
            return float("inf")
        return max(DEFAULT_BUDGET_SECONDS, 1.5 * self.seconds_for(self.rounds_for_a_verdict()))

    def expected_seconds(self) -> float:
        """At the most; a run ends sooner once every cell is decided."""
        trials = self.settings.trials
        return min(self.budget(), self.seconds_for(trials)) if trials else self.budget()


def _parse_sides(names: Sequence[str]) -> list[Side]:
    """`A:B` has the client on A and the server on B. A repeated name becomes `A#2`."""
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
    """Beside two libfabrics, raw is the floor. Beside one, it is judged like any version."""
    if any(RAW in (side.client, side.server) and side.client != side.server for side in sides):
        raise UsageError("raw can talk only to raw. Name it alone.")
    if settings.floor and sides and not any(side.client == RAW for side in sides):
        sides = [*sides, Side(RAW, RAW, RAW)]
    others = [side for side in sides if side.client != RAW]
    if len(others) < 2 or others[0] is not sides[0] or len(others) == len(sides):
        return sides
    return [*others, Side(RAW, RAW, RAW, is_floor=True)]


def make_plan(names: Sequence[str], settings: Settings, given: Mapping[str, Version] = {}) -> Plan:
    """Check all that can be checked before anything is started."""
    settings.check()
    cells = expand(settings.axes, settings.exclude)
    site = find_site(settings)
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
    return Plan(sides, versions, cells, settings, site)


def only_cell(plan: Plan, command: str) -> Cell:
    if len(plan.cells) > 1:
        raise UsageError(
            f"{command} takes one cell, and these axes give {len(plan.cells)}. Give one value each."
        )
    return plan.cells[0]
