"""nccl-tests, and rccl-tests. Each row has a collective out of place, and then in place."""

import re

from fabdiff.model.metrics import printed_metric
from fabdiff.model.outputs.formats.table import Table, columns_in, size_in, words_in
from fabdiff.model.outputs.reading import BANDWIDTH, LATENCY, Figure, Printed, Reading, is_number

_IN_PLACE = "in_place_"
_IN_PLACE_LATENCY = printed_metric(_IN_PLACE + LATENCY.name, "µs", more_is_better=False)
_SETTINGS = ("type", "redop", "root")


class Nccl(Table):
    name = "nccl"

    def __init__(self) -> None:
        self._title: str | None = None
        self._columns: list[str] = []

    def is_heading(self, line: str) -> bool:
        if found := re.match(r"# Collective test starting: (\w+)", line):
            self._title = found[1]
        words = words_in(line.lstrip("#").replace("cputime", "time")) if "busbw" in line else []
        if not {"size", "time", "busbw"} <= set(words):
            return False
        # A row's date has a space in it, and comes last, where it passes for a remark.
        words = [word for word in words if word != "timestamp"]
        self._columns = [_IN_PLACE + w if w in words[:n] else w for n, w in enumerate(words)]
        return True

    def row(self, line: str) -> Reading | None:
        row = columns_in(line, self._columns)
        size = size_in(row.get("size", ""))
        if size is None or not (is_number(row["time"]) and is_number(row["busbw"])):
            return None
        numbers = {column: text for column, text in row.items() if is_number(text)}
        known = (LATENCY, "time", 1), (_IN_PLACE_LATENCY, f"{_IN_PLACE}time", 1)
        figures = {
            metric: Figure.printed(numbers[column], factor)
            for metric, column, factor in (*known, (BANDWIDTH, "busbw", 1e9))
            if column in numbers
        }
        # The `error` of older releases is a rounding error, and their last line judges it.
        is_wrong = any(float(text) for column, text in numbers.items() if "#wrong" in column)
        others = {c: Printed(text) for c, text in numbers.items() if re.search("i_(m|p9)", c)}
        # People put columns of their own before the size, such as the number of nodes.
        settings = (*self._columns[: self._columns.index("size")], *_SETTINGS)
        fields = {column: row[column] for column in settings if column in row}
        return Reading(self._title, size, figures, frozenset([BANDWIDTH]), others, fields, is_wrong)
