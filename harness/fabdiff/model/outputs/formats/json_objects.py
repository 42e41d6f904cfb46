"""A program's own JSON. Each object is a row, and so is each object in an array inside it."""

import bisect
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from fabdiff.base.errors import UsageError
from fabdiff.base.units import parse_size
from fabdiff.model.outputs.meaning import direction_of, judged, metric_name, unit_in, unit_of
from fabdiff.model.outputs.reading import NUMBER, Printed, Reading, is_number

NAME = "json"
_START = re.compile(r'\s*(?:\{\s*(?:"|$)|\[\s*(?:\{|$))')
# This is how C prints what Python calls NaN and Infinity.
_NOT_FINITE = re.compile(r'(?<=":)\s*-?(?:nan|inf)(?=\s*(?:[,}]|$))')
_NUMBER_AND_UNIT = re.compile(rf"\s*(-?{NUMBER})\s*([^\W\d][\w/ ]{{0,31}})?")
# Each failure costs a pass over the text.
_MOST_BROKEN_BLOCKS = 100
_DEEPEST = 16
_SIZE = re.compile(r"((msg|message|xfer|transfer|payload)_?)?size(_bytes)?", re.IGNORECASE)
_CHECK = re.compile(r"(.*_)?(valid|validation|validated|verified|verification|verify|correct)")
_RESULT = re.compile(r"(.*_)?(status|result|ok|success|passed|check)")
_BAD = re.compile(r"fail.*|false|0|wrong|invalid")
_DAMAGE = re.compile(r"corrupt|mismatch|miscompare|wrong")
_DIRECTIONS = {
    **dict.fromkeys(("more", "higher", "high", "bigger", "larger", "greater", "max", "up"), True),
    **dict.fromkeys(("less", "lower", "low", "smaller", "fewer", "min", "down"), False),
}


class Number(str):
    """A JSON number, with the digits that it was printed with."""

    __slots__ = ()


_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number)


def documents_in(lines: Sequence[str]) -> Iterator[tuple[range, object]]:
    """Yield each object or array that begins a line, and the lines that it takes up."""
    if not any(map(_START.match, lines)):
        return
    lines = [_NOT_FINITE.sub("NaN", line).strip() for line in lines]
    text, offsets = "\n".join(lines), [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    after, broken = 0, 0
    for number, line in enumerate(lines):
        if number < after or not _START.match(line):
            continue
        source, start = (text, offsets[number]) if broken < _MOST_BROKEN_BLOCKS else (line, 0)
        try:
            document, end = _DECODER.raw_decode(source, start)
        except (ValueError, RecursionError):
            broken += 1
        else:
            after = bisect.bisect(offsets, offsets[number] + end - start)
            yield range(number, after), document


def add_number(reading: Reading, name: str, number: Printed, better: str | None = None) -> None:
    """Add a figure if its direction is known, and else a number that is not judged."""
    is_more = _DIRECTIONS.get(better) if better else direction_of(name, number.unit)
    figures = {} if is_more is None else judged(name, number, more_is_better=is_more)
    # Two keys may differ only in characters that a name cannot have.
    if figures and not any(m.name == one.name for m in figures for one in reading.figures):
        reading.figures |= figures
    else:
        reading.unjudged[name] = number
        reading.fields |= {name: number.text} if is_more is None else {}


def _number_in(value: object, unit: object) -> Printed | None:
    found = _NUMBER_AND_UNIT.fullmatch(value) if isinstance(value, str) else None
    if isinstance(value, Number):
        return Printed(str(value), str(unit or ""))
    if found and (not found[2] or unit_of(found[2]).more_is_better is not None):
        return Printed(found[1], found[2] or str(unit or ""))
    is_series = isinstance(value, list) and any(isinstance(one, Number) for one in value)
    return Printed(str(value)) if is_series else None


def _better_in(fields: Mapping[str, object]) -> str | None:
    for key, value in fields.items():
        word, _, rest = key.lower().partition("_")
        if rest == "is_better" and word in _DIRECTIONS and isinstance(value, bool):
            return "more" if _DIRECTIONS[word] == value else "less"
    return str(fields["better"]).lower() if "better" in fields else None


def _unit_for(key: str, fields: Mapping[str, object]) -> object:
    """Find a number's unit among its neighbours. A bare `unit` is of those that it can be of."""
    if own := fields.get(f"{key}_unit") or fields.get(f"{key}_units"):
        return own
    if not (shared := fields.get("unit") or fields.get("units") or fields.get("time_unit")):
        return None
    numbers = [k for k, v in fields.items() if isinstance(v, Number) and not _SIZE.fullmatch(k)]
    is_alike = direction_of(key) == unit_of(str(shared)).more_is_better and not unit_in(key)[1]
    is_statistic = re.fullmatch(r"value|time|min|max|mean|avg|median|p\d+", key)
    return shared if is_statistic or is_alike or numbers == [key] else None


def _says_wrong(name: str, value: object) -> bool:
    name, text = name.lower(), str(value).lower()
    if _DAMAGE.search(name):
        return text == "true" or (is_number(text) and float(text) > 0)
    # A status of 0 is a success.
    is_check = _CHECK.fullmatch(name) or (_RESULT.fullmatch(name) and text != "0")
    is_damage = _DAMAGE.search(text) and not re.search(r"\b(no|0)\b", text)
    return bool(
        (is_check and _BAD.fullmatch(text)) or ((is_check or name == "error") and is_damage)
    )


def _name_of_value(unit: str) -> str:
    """Name a bare `value` by what it measures, since the next row's may be something else."""
    return {"µs": "time_us", "bytes/s": "bytes_per_s", "1/s": "per_s"}.get(
        unit_of(unit).base, metric_name(f"value {unit}")
    )


def _fill(
    reading: Reading, fields: Mapping[str, object], path: tuple[str, ...] = ()
) -> Iterator[tuple[str, list[object]]]:
    """Add an object's members to a row. Yield the arrays of objects in it, by name."""
    better = _better_in(fields)
    for key, value in fields.items():
        name = metric_name("_".join(path if key == "value" and path else (*path, key))) or "figure"
        reading.is_wrong |= not isinstance(value, dict | list) and _says_wrong(name, value)
        if isinstance(value, dict) and len(path) < _DEEPEST:
            yield from _fill(reading, value, (*path, key))
        elif isinstance(value, list) and any(isinstance(one, dict) for one in value):
            yield name, value
        elif number := _number_in(value, _unit_for(key, fields)):
            name = _name_of_value(number.unit) if name == "value" else name
            add_number(
                reading, name, number, better if key == "value" or "value" not in fields else None
            )
        elif re.match(r"None$|\d", str(value)) and direction_of(name) is not None:
            reading.unjudged[name] = Printed(str(value))
        elif not re.fullmatch(r"(.*_)?(units?|better)", key):
            reading.fields[name] = str(value)


def rows_of(document: object, outer: Reading | None = None, depth: int = 0) -> Iterator[Reading]:
    outer = outer or Reading()
    for one in document if isinstance(document, list) else [document]:
        if not isinstance(one, dict) or depth > _DEEPEST:
            continue
        reading, fields = Reading(outer.test, outer.size, fields=dict(outer.fields)), dict(one)
        reading.is_wrong = outer.is_wrong
        if isinstance(fields.get("test"), str):
            reading.test = " ".join(filter(None, [outer.test, fields.pop("test")]))
        if key := next(filter(_SIZE.fullmatch, sorted(fields, key=len)), None):
            with suppress(UsageError):
                reading.size = min(parse_size(str(fields[key])), 2**62)
                del fields[key]
        arrays = list(_fill(reading, fields))
        yield reading
        for name, array in arrays:
            inherited = reading.fields | {f"array {depth}": name}
            parent = Reading(
                reading.test, reading.size, fields=inherited, is_wrong=reading.is_wrong
            )
            yield from rows_of(array, parent, depth + 1)
