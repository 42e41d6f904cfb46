"""perftest: ib_send_bw, ib_write_lat and their kin. Its MB is 2**20 bytes; its Gb, 10**9 bits."""

import re

from fabdiff.model.metrics import METRICS, TAIL
from fabdiff.model.outputs.formats.table import Table, columns_in, size_in, words_in
from fabdiff.model.outputs.meaning import metric_name
from fabdiff.model.outputs.reading import (
    BANDWIDTH,
    LATENCY,
    RATE,
    Figure,
    Printed,
    Reading,
    is_number,
)

_TITLE = re.compile(r"((?:Send|RDMA_\w+|Atomic) .*?(?:BW|Latency).*?) Test")
_SETTING = re.compile(
    r"(Device|Number of qps|Connection type|Using SRQ|TX depth|Post List|Mtu|Max inline data)"
    r"\s*: (\w+)"
)
_COLUMN = re.compile(r"#\w+|tps average|[^\s\[][^\[]*\[[^\]]*\]")
_BYTES_PER_S = {"MB/sec": 2**20, "MiB/sec": 2**20, "Gb/sec": 1e9 / 8}


class Perftest(Table):
    name = "perftest"

    def __init__(self) -> None:
        self._title: str | None = None
        self._settings: dict[str, str] = {}
        self._columns: list[str] = []

    def is_heading(self, line: str) -> bool:
        if "#iterations" in line and "#bytes" in line:
            self._columns = _COLUMN.findall(" ".join(words_in(line)))
            return "#bytes" in self._columns
        if found := _TITLE.fullmatch(line):
            self._title, self._settings = found[1], {}
        elif self._title and ":" in line:
            self._settings = self._settings | dict(_SETTING.findall(line))
        return False

    def row(self, line: str) -> Reading | None:
        row = columns_in(line, self._columns)
        size = size_in(row.pop("#bytes", ""))
        # With few iterations, the deviation is NaN.
        numbers = {column: text for column, text in row.items() if is_number(text)}
        if size is None or not numbers.pop("#iterations", None):
            return None
        fields = self._settings | ({"sl": numbers.pop("#sl")} if "#sl" in numbers else {})
        reading = Reading(self._title, size, fields=fields)
        figures = reading.figures
        if millions := numbers.pop("MsgRate[Mpps]", None):
            figures[RATE], reading.echoes = Figure.printed(millions, 1e6), frozenset([RATE])
        for unit, factor in _BYTES_PER_S.items():
            if average := numbers.pop(f"BW average[{unit}]", None):
                finer = figures[RATE].times(size) if millions else None
                bandwidth = Figure.printed(average, factor).refined_by(finer)
                reading.figures = figures = {BANDWIDTH: bandwidth} | figures
        if time := numbers.pop("t_typical[usec]", None) or numbers.pop("t_avg[usec]", None):
            figures[LATENCY] = Figure.printed(time)
        if tail := numbers.pop("99% percentile[usec]", None):
            figures[METRICS[TAIL]] = Figure.printed(tail)
        for column, text in numbers.items():
            # A peak of zero was not measured.
            if float(text) or "peak" not in column:
                name, _, unit = column.replace("99.9% percentile", "p99.9").partition("[")
                reading.unjudged[metric_name(name)] = Printed(text, unit.rstrip("]"))
        return reading
