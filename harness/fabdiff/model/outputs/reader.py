"""Reading a program's output: each row of any format, and what is left over."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from fabdiff.base import pasted
from fabdiff.base.errors import UsageError
from fabdiff.model.outputs import patterns
from fabdiff.model.outputs.context import RANK, Context
from fabdiff.model.outputs.formats import TABLES, google_benchmark, json_objects
from fabdiff.model.outputs.formats.table import Table
from fabdiff.model.outputs.meaning import judged
from fabdiff.model.outputs.reading import Reading

_LONGEST_LINE = 1000
_UNKNOWN_HEADING = re.compile(r"#?\s*(size|bytes)\s+[a-z#]", re.IGNORECASE)
# These are the words of OSU, nccl-tests, NetPIPE, IMB and fabtests.
_WRONG_DATA = re.compile(
    r"DATA VALIDATION ERROR|Out of bounds values\s*: \d+ FAILED|Integrity check failed"
    r"|Got invalid buffer|Data check error|Data verification error|Error at iteration="
)


@dataclass
class Output:
    readings: list[Reading] = field(default_factory=list)  # in order; a row may come again
    other_lines: list[str] = field(default_factory=list)  # those that gave no row
    other_formats: set[str] = field(default_factory=set)  # those that were not asked for
    problem: str | None = None  # why a --metric cannot be read

    def require_sound(self) -> None:
        if self.problem:
            raise UsageError(self.problem)


class _Rank:
    """The tables of one rank, whose lines may lie between those of others."""

    def __init__(self) -> None:
        self._tables = [table() for table in TABLES]
        self._open: Table | None = None
        self.fields: dict[str, str] = {}  # what the lines above its table say

    def read(self, line: str, context: Context) -> Reading | None:
        if self._open and (reading := self._open.row(line)):
            reading.format = self._open.name
            context.forget_plain_lines()
            return reading
        for table in self._tables:
            if reading := table.lone_row(line):
                reading.format, self.fields = table.name, context.begin_table()
                return reading
            if table.is_heading(line):
                self._open, self.fields = table, context.begin_table()
                return Reading()
        if _UNKNOWN_HEADING.match(line):
            self._open = None
        return None


def _rows_of_document(document: object) -> Iterator[Reading]:
    if benchmarks := google_benchmark.benchmarks_in(document):
        table = google_benchmark.GoogleBenchmark()
        name, readings = table.name, table.rows_of(benchmarks)
    else:
        name, readings = json_objects.NAME, json_objects.rows_of(document)
    for reading in readings:
        reading.format = name
        yield reading


def _documents(lines: Sequence[pasted.Line]) -> dict[int, list[Reading]]:
    """Give the rows of JSON for each line that is part of some, all at a document's first line."""
    of_rank = defaultdict(list)
    for number, line in enumerate(lines):
        of_rank[line.label].append(number)
    found: dict[int, list[Reading]] = {}
    for numbers in of_rank.values():
        for span, document in json_objects.documents_in([lines[n].text for n in numbers]):
            found |= {number: [] for number in numbers[span.start : span.stop]}
            found[numbers[span.start]] = list(_rows_of_document(document))
    return found


def _blame_last_row(readings: list[Reading]) -> None:
    """Put a program's word on wrong data to its last row, unless a row of that table has it."""
    table: dict[object, Reading] = {}
    for reading in reversed(readings):
        if table.setdefault((reading.test, reading.size), reading) is not reading:
            break
        if reading.is_wrong:
            return
    if not readings:
        readings.append(Reading())
    readings[-1].is_wrong = True


def _shared_by(all_fields: Sequence[Mapping[str, str]]) -> set[tuple[str, str]]:
    return set.intersection(*(set(fields.items()) for fields in all_fields or [{}]))


def _read_text(lines: Sequence[pasted.Line], output: Output, *, is_alone: bool) -> None:
    documents, context = _documents(lines), Context()
    surroundings: list[tuple[Reading, dict[str, str]]] = []
    ranks: dict[str, _Rank] = defaultdict(_Rank)
    for number, (label, indented) in enumerate(lines):
        found, text = documents.get(number, []), indented.strip()
        if found:
            ranks[label].fields = context.begin_table()
        elif number not in documents and 0 < len(text) <= _LONGEST_LINE:
            if reading := ranks[label].read(text, context):
                found = [reading]
            elif _WRONG_DATA.search(text):
                _blame_last_row(output.readings)
            elif not context.is_command(text):
                # What passed for a host's label may be a figure's name, as p99 is.
                output.other_lines.append(f"{label}: {text}" if label[:1].isalpha() else text)
        for reading in found:
            if reading.figures or reading.unjudged or reading.is_wrong:
                rank = {RANK: label} if label and reading.format != "netpipe" else {}
                surroundings.append((reading, ranks[label].fields | rank))
                output.readings.append(reading)
    # A server and its client report on the same traffic, though their command lines differ.
    shared = set() if is_alone else _shared_by([fields for _, fields in surroundings])
    for reading, fields in surroundings:
        reading.fields = dict(fields.items() - shared) | reading.fields


def _keep_format(output: Output, parse: str | None) -> None:
    """Leave only the rows of this format, or none. Wrong data counts in any."""
    # Google Benchmark's JSON is JSON too.
    asked = {parse, *(["gbench"] if parse == json_objects.NAME else [])}
    others = [one for one in output.readings if one.format not in asked]
    output.other_formats = {one.format for one in others if one.figures}
    output.readings = [one for one in output.readings if one.format in asked]
    output.readings += [Reading(is_wrong=True)] if any(one.is_wrong for one in others) else []


def _direct(reading: Reading, directions: Mapping[str, bool]) -> None:
    """Give a row's numbers the directions that the user named, and so make gates of them."""
    for name in directions.keys() & reading.unjudged.keys():
        if figures := judged(name, reading.unjudged[name], more_is_better=directions[name]):
            reading.figures |= figures
            del reading.unjudged[name]
            reading.fields.pop(name, None)
    for metric in [metric for metric in reading.figures if metric.name in directions]:
        directed = msgspec.structs.replace(metric, more_is_better=directions[metric.name])
        reading.figures[directed] = reading.figures.pop(metric)
        reading.echoes -= {metric}


def read(texts: Sequence[str], parse: str | None, metrics: Sequence[patterns.OwnMetric]) -> Output:
    """Read the output of one start, which has a text for each of its commands."""
    output, all_lines = Output(), [pasted.lines_of(text) for text in texts]
    for lines in all_lines:
        _read_text(lines, output, is_alone=len(texts) == 1)
    has_patterns = any(metric.pattern for metric in metrics)
    if parse or has_patterns:
        _keep_format(output, parse)
    directions = {m.name: bool(m.more_is_better) for m in metrics if not m.pattern}
    for reading in output.readings if directions else ():
        _direct(reading, directions)
    if has_patterns:
        bare = (textwrap.dedent("\n".join(line.text for line in lines)) for lines in all_lines)
        whole = "\n".join(texts)
        forms = "\n".join(bare), pasted.without_colours(whole), "\n".join(whole.splitlines())
        try:
            output.readings += patterns.read(metrics, forms)
        except UsageError as error:
            output.problem = str(error)
    return output
