"""The Intel MPI Benchmarks. Their Mbytes are a million bytes, since the release of 2017."""

import re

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

_TIMES = ("t[usec]", "t_avg[usec]", "t_ovrl[usec]")


class Imb(Table):
    name = "imb"

    def __init__(self) -> None:
        self._banner: list[str] = []
        self._settings: dict[str, str] = {}
        self._title = ""
        self._columns: list[str] = []

    def is_heading(self, line: str) -> bool:
        if "#" not in line:
            return False
        if found := re.match(r"# Benchmarking (\S+)", line):
            self._banner, self._settings = [found[1]], {}
        elif found := re.match(r"# +(?:#processes = |MODE: )(\S+)", line):
            self._banner.append(found[1])
        elif found := re.match(r"# \( (\d+) groups of|# #threads = (\d+)", line):
            self._settings = {"groups": found[1]} if found[1] else {"threads": found[2]}
        elif "#repetitions" in (words := words_in(line)):
            self._title, self._columns, self._banner = " ".join(self._banner), words, []
            return True
        return False

    def row(self, line: str) -> Reading | None:
        row = columns_in(line, self._columns)
        if not row or not all(map(is_number, row.values())):
            return None
        size, fields = size_in(row.pop("#bytes", "")), dict(self._settings)
        fields |= {"group": row.pop("Group")} if "Group" in row else {}
        is_wrong = float(row.pop("defects", 0)) > 0
        del row["#repetitions"]
        column = next((column for column in _TIMES if column in row), None)
        known = (LATENCY, column, 1), (RATE, "Msg/sec", 1), (BANDWIDTH, "Mbytes/sec", 1e6)
        figures = {
            m: Figure.printed(row.pop(c), factor) for m, c, factor in known if c and c in row
        }
        if column == "t[usec]" and size and BANDWIDTH in figures:
            figures[LATENCY] = figures[LATENCY].refined_by(figures[BANDWIDTH].dividing(1e6 * size))
        others = {metric_name(column): Printed(text) for column, text in row.items()}
        echoes = frozenset([*figures][1:])
        return Reading(self._title or None, size, figures, echoes, others, fields, is_wrong)
