"""The evidence on one cell, for two versions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fabdiff.analysis.samples import Samples
from fabdiff.base.units import format_number
from fabdiff.model.cells import Cell
from fabdiff.model.run import Setup
from fabdiff.model.trial import Fact, Kind

_SMALLEST_SHIFT = 0.1


@dataclass(frozen=True, order=True)
class Reason:
    weight: float  # roughly the share of the change explained; above 1 for a named mechanism
    kind: str
    text: str


@dataclass(frozen=True)
class Shift:
    name: str
    base: float
    new: float

    @property
    def size(self) -> float:
        return abs(self.new - self.base)

    @property
    def weight(self) -> float:
        return self.size / max(self.base, self.new)

    def __str__(self) -> str:
        return f"{format_number(self.new)}, was {format_number(self.base)}"


@dataclass(frozen=True)
class VersionData:
    label: str
    samples: Samples
    setup: Setup


@dataclass(frozen=True)
class CellData:
    cell: Cell
    base: VersionData
    new: VersionData

    @property
    def per(self) -> str:
        return "per message" if self.cell.workload.speed else "per second"

    def facts(self, name: str) -> tuple[Fact, Fact]:
        return self.base.samples.facts.get(name), self.new.samples.facts.get(name)

    def shift(self, name: str, kind: Kind | None = None) -> Shift | None:
        """Return the change in `name` if it is over 10% and the quartile ranges are apart.

        Such a change is unlikely to be noise. Give `kind` for evidence that a trial leaves out when
        its count is zero.
        """
        base, new = (version.samples.values(name, kind) for version in (self.base, self.new))
        if not len(base) or not len(new):
            return None
        (low_b, middle_b, high_b), (low_n, middle_n, high_n) = (
            np.quantile(values, (0.25, 0.5, 0.75)) for values in (base, new)
        )
        found = Shift(name.partition(":")[2] or name, float(middle_b), float(middle_n))
        apart = low_n > high_b or low_b > high_n
        return found if apart and found.weight > _SMALLEST_SHIFT else None

    def shifts(self, source: str, kind: Kind | None = None) -> Iterator[Shift]:
        names = {*self.base.samples.series, *self.new.samples.series}
        for name in sorted(name for name in names if name.startswith(f"{source}:")):
            if found := self.shift(name, kind):
                yield found

    def experiment(self, variable: str, base_value: object, new_value: object) -> str:
        """Suggest how to test an explanation, if one of the builds has this variable."""
        if variable in self.new.setup.parameters:
            return f" Try {variable}={base_value} on {self.new.label}."
        if variable in self.base.setup.parameters:
            return f" To test that, try {variable}={new_value} on {self.base.label}."
        return ""
