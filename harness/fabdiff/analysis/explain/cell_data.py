"""The evidence on one cell, for two versions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fabdiff.analysis.gates import paired_values
from fabdiff.analysis.profiles.costs import Comparison, Costs
from fabdiff.analysis.profiles.functions import compare_functions
from fabdiff.analysis.result import FunctionCost
from fabdiff.analysis.samples import Samples
from fabdiff.base.units import format_number
from fabdiff.model.cells import Cell
from fabdiff.model.run import Setup
from fabdiff.model.trial import PROFILED_KINDS, Fact, Kind

# A reason must account for this share of a change to be named as its cause.
LEAST_SHARE_OF_A_CAUSE = 0.25
_SMALLEST_SHIFT = 0.1


@dataclass(frozen=True, order=True)
class Reason:
    weight: float  # roughly the share of the change explained; above 1 for a named mechanism
    kind: str
    text: str
    brief: str = ""  # the cause in a few words; empty for what may be only an effect


@dataclass(frozen=True)
class Change:
    """What the gates of a cell did, which is what a reason has to explain."""

    gates: frozenset[str] = frozenset()  # those that moved
    signs: frozenset[int] = frozenset()  # 1 if a gate got worse, and -1 if one got better
    ns: float | None = None  # the change in time per message, if the cell was timed

    def allows(self, added_cost: float) -> bool:
        """Say whether a cost that moved this way points the way that a gate went."""
        return not self.signs or any(added_cost * sign > 0 for sign in self.signs)

    def share_of(self, ns: float, otherwise: float) -> float:
        return min(1, abs(ns / self.ns)) if self.ns else otherwise


@dataclass(frozen=True)
class Shift:
    name: str
    base: float
    new: float

    @property
    def added(self) -> float:
        return self.new - self.base

    @property
    def size(self) -> float:
        return abs(self.added)

    @property
    def weight(self) -> float:
        return self.size / max(self.base, self.new)

    def __str__(self) -> str:
        return f"{format_number(self.new)}, was {format_number(self.base)}"


@dataclass(frozen=True)
class VersionData:
    label: str
    samples: Samples
    setup: Setup  # the clients'
    server_setup: Setup

    @property
    def is_mixed(self) -> bool:
        return self.setup.version.name != self.server_setup.version.name

    def setup_of(self, role: str) -> Setup:
        return self.server_setup if role == "server" else self.setup

    def name_of(self, role: str) -> str:
        """Name the version on which a user would set a variable for this role."""
        return self.setup_of(role).version.name if self.is_mixed else self.label


@dataclass(frozen=True)
class CellData:
    cell: Cell
    base: VersionData
    new: VersionData

    @property
    def per(self) -> str:
        return "per message" if self.cell.workload.speed else "per second"

    @property
    def is_exact(self) -> bool:
        return "exact" in self.new.samples.kinds

    def setups(self) -> dict[str, tuple[Setup, Setup]]:
        """Pair the two sides' set-ups by role. Unless a side is mixed, the one role is empty."""
        roles = ("client", "server") if self.base.is_mixed or self.new.is_mixed else ("",)
        return {role: (self.base.setup_of(role), self.new.setup_of(role)) for role in roles}

    def facts(self, name: str) -> tuple[Fact, Fact]:
        return self.base.samples.facts.get(name), self.new.samples.facts.get(name)

    @cached_property
    def profiles(self) -> dict[Kind, Comparison]:
        base, new = self.base.samples.profiles, self.new.samples.profiles
        kinds = (kind for kind in reversed(PROFILED_KINDS) if kind in base and kind in new)
        return {kind: Comparison(*self._scaled(base[kind], new[kind])) for kind in kinds}

    def _scaled(self, base: list[Costs], new: list[Costs]) -> tuple[list[Costs], list[Costs]]:
        """Scale sampled costs to the timed pairs, which a machine's drift between starts spares."""
        before, after = paired_values(self.base.samples, self.new.samples, "cpu_us_per_msg")
        if not (base[0].cpu_ns and len(before) and before.all() and after.all()):
            return base, new
        ns, ratio = 1e3 * float(np.median(before)), float(np.median(after / before))
        return [one.scaled_to(ns) for one in base], [one.scaled_to(ns * ratio) for one in new]

    @cached_property
    def functions(self) -> dict[Kind, list[FunctionCost]]:
        return {kind: compare_functions(profiles) for kind, profiles in self.profiles.items()}

    def all_functions(self) -> list[FunctionCost]:
        return [row for rows in self.functions.values() for row in rows]

    def medians(self, name: str) -> tuple[float, float] | None:
        base, new = (version.samples.values(name) for version in (self.base, self.new))
        return (float(np.median(base)), float(np.median(new))) if len(base) and len(new) else None

    def shift(self, name: str) -> Shift | None:
        """Return the change in `name` if it is over 10% and the quartile ranges are apart."""
        base, new = (version.samples.values(name) for version in (self.base, self.new))
        if not len(base) or not len(new):
            return None
        (low_b, middle_b, high_b), (low_n, middle_n, high_n) = (
            np.quantile(values, (0.25, 0.5, 0.75)) for values in (base, new)
        )
        found = Shift(name.partition(":")[2] or name, float(middle_b), float(middle_n))
        apart = low_n > high_b or low_b > high_n
        return found if apart and found.weight > _SMALLEST_SHIFT else None

    def shifts(self, source: str) -> Iterator[Shift]:
        names = {*self.base.samples.series, *self.new.samples.series}
        for name in sorted(name for name in names if name.startswith(f"{source}:")):
            if found := self.shift(name):
                yield found

    def experiment(
        self,
        variable: str,
        base_value: object,
        new_value: object,
        faulty: str | None = None,
        role: str = "client",
    ) -> str:
        """Say how to test an explanation, if one of the builds has this variable.

        `faulty` is the label of the version whose value does harm, where that is known. `role` is
        the rank whose value counts.
        """
        if variable in self.new.setup_of(role).parameters:
            changed, other, value = self.new, self.base, base_value
        elif variable in self.base.setup_of(role).parameters:
            changed, other, value = self.base, self.new, new_value
        else:
            return ""
        setting = f"set {variable}={value} on {changed.name_of(role)}"
        if faulty is None:
            whose = other.name_of(role)
            return f" To test whether that matters, {setting}, which gives it {whose}'s value."
        if faulty == changed.label:
            return f" To confirm the cause, {setting}: that should take the fault away."
        return f" To confirm the cause, {setting}: that is no cure, and should bring on the fault."
