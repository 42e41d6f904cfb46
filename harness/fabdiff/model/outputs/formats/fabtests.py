"""fabtests and fi_pingpong, which print alike. Their k is 1,024, and their MB a million bytes."""

import re

from fabdiff.base.units import parse_size
from fabdiff.model.metrics import Metric
from fabdiff.model.outputs.formats.table import Table, columns_in, words_in
from fabdiff.model.outputs.reading import (
    LATENCY,
    NUMBER,
    PER_TRANSFER,
    Figure,
    Reading,
    is_number,
    timed,
)

_FIGURES = ("usec/xfer", "MB/sec", "Mxfers/sec")
# fabtests prints this with -m.
_FOR_MACHINES = re.compile(
    rf"- \{{ xfer_size: ([0-9]{{1,15}}),.*"
    rf" MB/sec: ({NUMBER}), usec/xfer: ({NUMBER}), Mxfers/sec: ({NUMBER}) \}}"
)


def _reading(size: int, metric: Metric, us: str, megabytes: str, millions: str) -> Reading:
    time = Figure.printed(us).refined_by(Figure.printed(millions).dividing(1))
    return timed(size, metric, time, Figure.printed(megabytes, 1e6))


class FiPingpong(Table):
    name = "fi_pingpong"
    _own_column, _time = "#sent", LATENCY

    def __init__(self) -> None:
        self._columns: list[str] = []

    def is_heading(self, line: str) -> bool:
        words = words_in(line) if "usec/xfer" in line else []
        if not {"bytes", self._own_column, *_FIGURES} <= set(words):
            return False
        self._columns = words
        return True

    def row(self, line: str) -> Reading | None:
        row = columns_in(line, self._columns)
        size = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9])?)([kmg]?)", row.get("bytes", ""))
        if not size or not all(is_number(row[column]) for column in _FIGURES):
            return None
        length = round(float(size[1]) * parse_size(f"1{size[2]}"))
        reading = _reading(length, self._time, *(row[column] for column in _FIGURES))
        reading.test = row.get("name")
        return reading


class Fabtests(FiPingpong):
    name = "fabtests"
    _own_column, _time = "iters", PER_TRANSFER

    def lone_row(self, line: str) -> Reading | None:
        found = _FOR_MACHINES.match(" ".join(line.split())) if line.startswith("-") else None
        return found and _reading(int(found[1]), self._time, found[3], found[2], found[4])
