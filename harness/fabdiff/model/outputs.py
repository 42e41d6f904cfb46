"""Reading the figures that a program prints. Times become µs, and bandwidths bytes a second."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from fabdiff.base import units
from fabdiff.base.errors import UsageError
from fabdiff.model.metrics import PARSED_METRICS, Metric, may_be_printed, printed_metric
from fabdiff.model.program import MOST_METRICS, Program

_LATENCY, _PER_TRANSFER, _BANDWIDTH, _RATE = (
    PARSED_METRICS[name] for name in ("latency_us", "us_per_transfer", "bytes_per_s", "msgs_per_s")
)
_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
# Only such a line can be part of a table, which spares the parsers a long log.
_OF_A_TABLE = re.compile(r"^\s*[#\d]|MB/sec|usec|\.\d\ds ")
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_LONGEST_LINE = 1000
_LARGEST_SIZE = 2**50
_MORE_IS_BETTER = re.compile(
    r"per_s|bandwidth|throughput|[kmg]bit|bps|(^|_)(rate|bw|ops)($|_)|(bit|msg|frame)rate"
)
_TROUBLE = re.compile(r"err|fail|loss|lost|drop|miss|retr|stall|fault|timeout")


@dataclass(frozen=True)
class Reading:
    """One row of output."""

    test: str | None
    size: int | None
    figures: dict[Metric, float]
    # A bandwidth beside a time is that time again, and more coarsely rounded, so it is no gate.
    echoes: frozenset[Metric] = frozenset()


def _plain(test: object) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9_.]+", str(test)))[:64]


def _is_row(words: Sequence[str], count: int) -> bool:
    return len(words) >= count and all(re.fullmatch(_NUMBER, word) for word in words[:count])


def _timed(test: str | None, size: int | None, time: Metric, us: str, rate: float) -> Reading:
    return Reading(test, size, {time: float(us), _BANDWIDTH: rate}, frozenset([_BANDWIDTH]))


def _osu(lines: Sequence[str]) -> Iterator[Reading]:
    """The first column after the size is the result. OSU's MB is a million bytes."""
    title, datatype, heading = "", "", ""
    for line in lines:
        if found := re.match(r"# OSU (?:MPI\S* )?(.+?) Test", line):
            title, datatype, heading = found[1], "", ""
        elif found := re.match(r"# Datatype: (\w+)", line):
            datatype = "" if found[1] == "MPI_CHAR" else found[1]
        elif title and line.startswith("#") and re.search(r"\(us\)|MB/s", line):
            heading = line
        elif heading and _is_row(words := line.split(), 1 + (has_size := "Size" in heading)):
            size, first = int(float(words[0])) if has_size else None, float(words[has_size])
            figures = {_BANDWIDTH: 1e6 * first} if "MB/s" in heading else {_LATENCY: first}
            if "Messages/s" in heading and _is_row(words, 3):
                figures = {_RATE: float(words[2])} | figures
            yield Reading(_plain(f"{title} {datatype}"), size, figures, frozenset([*figures][1:]))


def _imb(lines: Sequence[str]) -> Iterator[Reading]:
    """IMB's Mbytes are a million bytes, since its 2017 release."""
    title: list[str] = []
    columns: list[str] = []
    for line in lines:
        words = line.split()
        if found := re.match(r"# Benchmarking (\S+)", line):
            title, columns = [found[1]], []
        elif found := re.match(r"# +(?:#processes = |MODE: )(\S+)", line):
            title.append(found[1])
        elif title and "#repetitions" in words:
            columns = words
        elif columns and _is_row(words, len(columns)):
            row = dict(zip(columns, map(float, words), strict=False))
            time = next(
                (row[c] for c in ("t[usec]", "t_avg[usec]", "t_ovrl[usec]") if c in row), None
            )
            megabytes = row.get("Mbytes/sec")
            known = {_LATENCY: time, _RATE: row.get("Msg/sec")}
            known[_BANDWIDTH] = megabytes and 1e6 * megabytes
            if figures := {metric: value for metric, value in known.items() if value is not None}:
                size = int(row["#bytes"]) if "#bytes" in row else None
                yield Reading(_plain(" ".join(title)), size, figures, frozenset([*figures][1:]))


def _netpipe(lines: Sequence[str]) -> Iterator[Reading]:
    """Read what NetPIPE prints, or the file that it writes. Its Mbps are 2**20 bits a second."""
    printed = rf"(\d{{1,15}}) bytes +\d+ times --> *({_NUMBER}) Mbps in +({_NUMBER}) usec"
    for line in lines:
        if found := re.search(printed, line):
            yield _timed(None, int(found[1]), _LATENCY, found[3], float(found[2]) * 2**17)
        elif found := re.fullmatch(r" *(\d{1,15}) +(\d{1,15}\.\d{6}) +(\d{1,9}\.\d{8}) *", line):
            us = f"{1e6 * float(found[3]):.2f}"
            yield _timed(None, int(found[1]), _LATENCY, us, float(found[2]) * 2**17)


def _of_libfabric(mark: str, time: Metric) -> Callable[[Sequence[str]], Iterator[Reading]]:
    """fabtests and fi_pingpong print alike. Their k is 1,024, and their MB a million bytes."""

    def read(lines: Sequence[str]) -> Iterator[Reading]:
        columns: list[str] = []
        for words in map(str.split, lines):
            if {"bytes", "MB/sec", "usec/xfer"} <= set(words):
                columns = words if mark in words else []
            elif columns and len(words) == len(columns):
                row = dict(zip(columns, words, strict=True))
                size = re.fullmatch(r"(\d{1,6}(?:\.\d)?)([kmg]?)", row["bytes"])
                if size and _is_row([row["usec/xfer"], row["MB/sec"]], 2):
                    length = round(float(size[1]) * units.parse_size(f"1{size[2]}"))
                    test = _plain(row.get("name", "")) or None
                    yield _timed(test, length, time, row["usec/xfer"], 1e6 * float(row["MB/sec"]))

    return read


def _is_figure(value: object) -> bool:
    return type(value) in (int, float) and isinstance(value, int | float) and 0 <= value < 1e300


def _leaves(fields: dict[str, object], prefix: str = "") -> Iterator[tuple[str, dict[str, object]]]:
    for key, given in fields.items():
        if isinstance(given, dict) and "value" not in given:
            yield from _leaves(given, f"{prefix}{key}_")
        else:
            yield prefix + key, given if isinstance(given, dict) else {"value": given}


def _of_object(fields: dict[str, object]) -> Reading:
    size = fields.pop("size", None)
    test = fields.pop("test", None)
    figures: dict[Metric, float] = {}
    for key, described in _leaves(fields):
        name = re.sub(r"\W+", "_", key, flags=re.ASCII).strip("_")[:60]
        is_more = bool(_MORE_IS_BETTER.search(name.lower())) and not _TROUBLE.search(name.lower())
        is_more = {"more": True, "less": False}.get(str(described.get("better")), is_more)
        if name and _is_figure(value := described.get("value")) and len(figures) < MOST_METRICS:
            name = name if may_be_printed(name, more_is_better=is_more) else f"own_{name}"
            unit = re.sub(r"[^\w/%. -]", "", str(described.get("unit", "")))[:32]
            figures[printed_metric(name, unit, more_is_better=is_more)] = float(str(value))
    is_sized = type(size) is int and 0 <= size <= _LARGEST_SIZE
    return Reading(_plain(test or "") or None, int(str(size)) if is_sized else None, figures)


def _json(lines: Sequence[str]) -> Iterator[Reading]:
    """Read objects: one on each line, or one or an array that begins and ends at the margin."""
    starts = (n for n, line in enumerate(lines) if line.rstrip() in ("{", "["))
    ends = (n for n in reversed(range(len(lines))) if lines[n].rstrip() in ("}", "]"))
    block = "\n".join(lines[next(starts, len(lines)) : next(ends, -1) + 1])
    for text in (block, *(line for line in lines if line.startswith(("{", "[{")))):
        with suppress(ValueError, RecursionError):
            found = msgspec.json.decode(text)
            for one in found if isinstance(found, list) else [found]:
                if isinstance(one, dict) and (reading := _of_object(one)).figures:
                    yield reading
            if text is block:
                return


_PARSERS: dict[str, Callable[[Sequence[str]], Iterator[Reading]]] = {
    "osu": _osu,
    "imb": _imb,
    "fi_pingpong": _of_libfabric("#sent", _LATENCY),
    "fabtests": _of_libfabric("iters", _PER_TRANSFER),
    "netpipe": _netpipe,
    "json": _json,
}


def _matched(text: str, program: Program) -> Iterator[Reading]:
    """A program may print a figure as it goes, so the last match counts."""
    figures = {}
    for metric, pattern in program.patterns().items():
        with suppress(ValueError, IndexError):
            number = pattern.findall(text)[-1].strip()
            # Any other comma may be a decimal one, so the figure counts as missing.
            number = number.replace(",", "") if _IN_THOUSANDS.fullmatch(number) else number
            if 0 <= (value := float(number)) < math.inf:
                figures[metric] = value
    if figures:
        yield Reading(None, None, figures)


def read(text: str, program: Program) -> list[Reading]:
    """List the rows of a program's output, in order. A row may come more than once."""
    lines = text.splitlines()
    short = [line for line in lines if len(line) <= _LONGEST_LINE and _OF_A_TABLE.search(line)]
    unasked = () if program.metrics else _PARSERS
    names = [program.parse] if program.parse else unasked
    parsed = (list(_PARSERS[n](lines if n == "json" else short)) for n in names if n in _PARSERS)
    return [*next(filter(None, parsed), ()), *_matched("\n".join(lines), program)]


def require_some(readings: Sequence[Reading]) -> None:
    if not readings:
        raise UsageError(
            f"it has no figures of {', '.join(_PARSERS)}. Check the file, or give --metric."
        )
