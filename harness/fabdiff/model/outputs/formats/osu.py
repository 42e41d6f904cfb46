"""The OSU Micro-Benchmarks. The first column after the size is the result; MB is a million."""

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

_TITLE = re.compile(r"# ?OSU (?:MPI[ _-])?(.+?) Test")
_SETTING = re.compile(r"# (Window.*?|Synchronization|\[ pairs|Number of .+?|\S+ Buffer on):? (.+)")
_COLUMN = re.compile(
    r"Size|Operation|Iterations|Validation|MB/s|Messages/s|Million ops/s|\w[\w .]*?\([^()]+\)"
)


class Osu(Table):
    name = "osu"

    def __init__(self) -> None:
        self._title = self._datatype = ""
        self._settings: dict[str, str] = {}
        self._columns: list[str] = []

    def is_heading(self, line: str) -> bool:
        if not line.startswith(("#", "| #", "Size")):
            return False
        if found := _TITLE.match(line):
            self._title, self._datatype, self._settings = found[1], "", {}
        elif found := re.match(r"# Datatype: (\w+)", line):
            self._datatype = "" if found[1] == "MPI_CHAR" else found[1]
        elif found := _SETTING.match(line):
            self._settings = self._settings | {metric_name(found[1]): found[2]}
        heading = " ".join(words_in(line))
        if not re.search(r"\(us\)|MB/s|Messages/s", heading) or _COLUMN.sub("", heading).strip(
            "# "
        ):
            return False
        self._columns = _COLUMN.findall(heading)
        return True

    def row(self, line: str) -> Reading | None:
        row = columns_in(line, self._columns)
        has_size, size = "Size" in row, size_in(row.pop("Size", ""))
        title = " ".join(filter(None, [self._title, self._datatype, row.pop("Operation", "")]))
        is_wrong = row.pop("Validation", "").lower().startswith("fail")
        row.pop("Iterations", None)
        if not row or (has_size and size is None) or not all(map(is_number, row.values())):
            return None
        figures = {RATE: Figure.printed(row.pop("Messages/s"))} if "Messages/s" in row else {}
        millions = Figure.printed(row.pop("Million ops/s")) if "Million ops/s" in row else None
        if first := next(iter(row), None):
            if "MB/s" in first:
                figures[BANDWIDTH] = Figure.printed(row.pop(first), 1e6)
            elif "(us)" in first:
                time = Figure.printed(row.pop(first))
                figures[LATENCY] = time.refined_by(millions and millions.dividing(1))
        others = {metric_name(column): Printed(text) for column, text in row.items()}
        echoes = frozenset([*figures][1:])
        return Reading(title or None, size, figures, echoes, others, self._settings, is_wrong)
