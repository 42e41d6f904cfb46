"""Google Benchmark: its table, and its JSON, in which nothing under `context` is a figure."""

import re
from collections.abc import Iterator, Mapping

from fabdiff.model.outputs.formats.json_objects import Number, add_number
from fabdiff.model.outputs.formats.table import Table
from fabdiff.model.outputs.meaning import judged, metric_name
from fabdiff.model.outputs.reading import NUMBER, Printed, Reading

_ROW = re.compile(rf"(\S.*?) +({NUMBER}) ([num]?s) +({NUMBER}) ([num]?s) +\d+( .*)?")
_COUNTER = re.compile(rf"(\S+)=({NUMBER})(\S*)")
_STATISTIC = re.compile(r"(.+)_(mean|median|stddev|cv)")
_TIMES = ("real_time", "cpu_time")
_NO_FIGURES = re.compile(r"iterations|threads|repetitions|\w+_index")


class GoogleBenchmark(Table):
    name = "gbench"

    def __init__(self) -> None:
        self._tests: set[str] = set()

    def _reading(self, test: str, numbers: Mapping[str, Printed]) -> Reading:
        """Of the statistics of repetitions, only a median counts, and only in their absence."""
        if found := _STATISTIC.fullmatch(test):
            if found[2] != "median" or found[1] in self._tests:
                return Reading()
        else:
            self._tests.add(test)
        reading = Reading(found[1] if found else test)
        for name, number in numbers.items():
            if name in _TIMES:
                reading.figures |= judged(name, number, more_is_better=False)
            elif not _NO_FIGURES.fullmatch(name):
                add_number(reading, metric_name(name), number)
        reading.fields = {}
        reading.echoes = frozenset(m for m in reading.figures if m.name.endswith("s_per_second"))
        return reading

    def is_heading(self, line: str) -> bool:
        return line.split()[:4] == ["Benchmark", "Time", "CPU", "Iterations"]

    def row(self, line: str) -> Reading | None:
        if found := re.match(r"(\S+) +ERROR OCCURRED", line):
            return Reading(found[1], is_wrong=True)
        if not (found := _ROW.fullmatch(" ".join(line.split()))):
            return None
        numbers = dict(zip(_TIMES, (Printed(*found.group(n, n + 1)) for n in (2, 4)), strict=True))
        # The table scales its counters by a prefix whose base it does not show.
        counters = {name: Printed(*rest) for name, *rest in _COUNTER.findall(found[6] or "")}
        reading = self._reading(found[1], numbers)
        reading.unjudged |= {metric_name(name): number for name, number in counters.items()}
        return reading

    def rows_of(self, benchmarks: list[object]) -> Iterator[Reading]:
        for one in benchmarks:
            if not isinstance(one, dict) or not isinstance(test := one.get("name"), str):
                continue
            if one.get("error_occurred") is True:
                yield Reading(test, is_wrong=True)
                continue
            unit = str(one.get("time_unit", "ns"))
            numbers = {
                name: Printed(value, unit if name in _TIMES else "")
                for name, value in one.items()
                if isinstance(value, Number)
            }
            yield self._reading(test, numbers)


def benchmarks_in(document: object) -> list[object]:
    is_ours = isinstance(document, dict) and "context" in document
    found = document.get("benchmarks") if is_ours and isinstance(document, dict) else None
    return found if isinstance(found, list) else []
