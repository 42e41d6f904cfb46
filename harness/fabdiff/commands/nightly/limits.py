"""How much worse than the base each gate of a cell may be, given what is known and accepted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import msgspec

from fabdiff.commands.nightly.accepted import Acceptance
from fabdiff.model.catalogue import Positive
from fabdiff.model.metrics import METRICS, OVERALL

SPEEDS = ("msgs_per_s", "gbit_per_s", "latency_p50_us")


class Announced(msgspec.Struct, frozen=True):
    """A gate's loss, as large as it looked on the night of its cell's alarm."""

    since: str  # the night that first announced it
    size: Positive  # the factor by which it was worse
    margin: float


# By the cell's id, and then by gate.
Known = dict[str, dict[str, Announced]]


def default_ceiling(size: float, margin: float) -> float:
    """Give the factor two margins past a loss, which leaves room to show that it has not grown."""
    return size * (1 + margin) ** 2


@dataclass(frozen=True)
class Limit:
    factor: float
    since: str
    accepted: Acceptance | None = None


@dataclass(frozen=True)
class CellLimits:
    """What is known and accepted of one cell."""

    known: Mapping[str, Announced]
    accepted: Sequence[Acceptance]
    today: date
    secondary: Collection[str] = ()  # the gates that move with the cell's speed or CPU

    def acceptance(self, subject: str) -> Acceptance | None:
        """Find the acceptance of a gate or a kind of failure, even if it has expired."""
        return next((found for found in self.accepted if found.subject == subject), None)

    def accepts(self, subject: str) -> bool:
        return bool((found := self.acceptance(subject)) and self.today <= found.until)

    def _own(self, gate: str) -> Limit | None:
        announced, accepted = self.known.get(gate), self.acceptance(gate)
        if accepted and accepted.ceiling:
            since = announced.since if announced else accepted.created[:10]
            factor = max(accepted.ceiling, 1 / accepted.ceiling)
            return Limit(factor, since, accepted) if self.accepts(gate) else None
        if announced:
            return Limit(default_ceiling(announced.size, announced.margin), announced.since)
        return None

    def has_its_own(self, gate: str) -> bool:
        """Say whether a gate has a limit without taking one from another gate."""
        return bool(self._own(gate))

    def _leaders(self, gate: str) -> Sequence[str]:
        """List the gates whose loss this one is bound to repeat."""
        if gate in METRICS and (twin := METRICS[gate].twin_of):
            return [twin]
        if gate == OVERALL["cpu_us_per_msg"]:
            return ["cpu_us_per_msg"]
        return SPEEDS if gate == OVERALL["msgs_per_s"] or gate in self.secondary else ()

    def of(self, gate: str) -> Limit | None:
        """Give a gate's limit, or None if any loss past its margin is new."""
        limits = filter(None, [self._own(gate), *map(self.of, self._leaders(gate))])
        return max(limits, key=lambda limit: limit.factor, default=None)
