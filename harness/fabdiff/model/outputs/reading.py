"""What a format makes of one row of output."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from fabdiff.model.metrics import PARSED_METRICS, Metric

LATENCY, PER_TRANSFER, BANDWIDTH, RATE = (
    PARSED_METRICS[name] for name in ("latency_us", "us_per_transfer", "bytes_per_s", "msgs_per_s")
)
NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?"
_NUMBER = re.compile(NUMBER)
# A figure that is rounded more coarsely than this share is taken from another column, if it can be.
_FINE_ENOUGH = 0.003


def is_number(text: str) -> bool:
    """Say whether a text is a number that a figure can be: finite, and not negative."""
    return bool(_NUMBER.fullmatch(text))


class Figure(NamedTuple):
    value: float
    rounding: float = 0  # half of its last printed digit

    @classmethod
    def printed(cls, text: str, factor: float = 1) -> "Figure":
        last_digit = 10.0 ** int(Decimal(text).as_tuple().exponent)
        return cls(float(text) * factor, last_digit / 2 * factor)

    def times(self, factor: float) -> "Figure":
        return Figure(self.value * factor, self.rounding * factor)

    def dividing(self, amount: float) -> "Figure | None":
        """Give `amount` over this figure, as a time is bytes over a bandwidth."""
        if not (self.value and amount):
            return None
        return Figure(amount / self.value, amount * self.rounding / self.value**2)

    def refined_by(self, *others: "Figure | None") -> "Figure":
        """Give the finest of these, which other columns imply, that agrees with this figure."""
        if self.rounding <= _FINE_ENOUGH * self.value:
            return self
        agreeing = (
            other
            for other in others
            if other and abs(other.value - self.value) <= self.rounding + other.rounding
        )
        return min([self, *agreeing], key=lambda figure: figure.rounding)


class Printed(NamedTuple):
    """A number as it was printed. It may be NaN, negative or a list, and so no figure."""

    text: str
    unit: str = ""


@dataclass
class Reading:
    test: str | None = None  # its title
    size: int | None = None
    figures: dict[Metric, Figure] = field(default_factory=dict)
    # A bandwidth beside a time is that time again, so it is no gate.
    echoes: frozenset[Metric] = frozenset()
    unjudged: dict[str, Printed] = field(default_factory=dict)  # by name
    # All else that is known of the row. Some of it may be needed to tell it from another.
    fields: dict[str, str] = field(default_factory=dict)
    is_wrong: bool = False  # the program says that its data was wrong
    format: str = ""  # the name that --parse has for it


def timed(size: int, metric: Metric, time: Figure, bandwidth: Figure) -> Reading:
    """Make the row of a test whose bandwidth is its size over its time, in µs and bytes/s."""
    time = time.refined_by(bandwidth.dividing(1e6 * size))
    return Reading(None, size, {metric: time, BANDWIDTH: bandwidth}, frozenset([BANDWIDTH]))
