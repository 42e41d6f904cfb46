"""Choosing the fields that tell rows apart, and naming the rows by them."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from fabdiff.model.outputs.context import ABOVE, is_numbered
from fabdiff.model.outputs.meaning import has_word, is_count
from fabdiff.model.outputs.reading import Reading, is_number

_LONGEST_NAME = 64
# These tell one start or repetition from another, even where two runs give them the same values.
_OF_ONE_START = re.compile(
    r"(.*_)?(p?pid|tid|uuid|timestamp.*|ts|date|datetime|time|seed|seq|port|"
    r"(job|run|iter|iteration|rep|repeat|repetition|trial|sample|round|attempt)(_?(id|no|index))?)",
    re.IGNORECASE,
)


def is_of_one_start(name: str, value: str = "") -> bool:
    return bool(_OF_ONE_START.fullmatch(name) or is_numbered(value))


def values_of(readings: Iterable[Reading]) -> dict[str, set[str]]:
    """Collect, for each field, those of its values that could name a row."""
    values: dict[str, set[str]] = {}
    for name, value in {pair for reading in readings for pair in reading.fields.items()}:
        is_tally = is_count(name) and is_number(value) and not has_word(name, "max|per")
        of_field = values.setdefault(name, set())
        if not is_of_one_start(name, value) and not is_tally:
            of_field.add(value)
    return values


def _value(reading: Reading, key: str) -> str | None:
    figures = (figure for metric, figure in reading.figures.items() if metric.name == key)
    return reading.fields.get(key) or next((f"{figure.value:g}" for figure in figures), None)


def count_rows(readings: Iterable[Reading], keys: Sequence[str]) -> int:
    return len({(one.test, one.size, *(_value(one, key) for key in keys)) for one in readings})


def _tallies(readings: Iterable[Reading], key: str) -> list[Counter[str | None]]:
    """Count a field's values among the rows of each title and size."""
    tallies: dict[object, Counter[str | None]] = defaultdict(Counter)
    for one in readings:
        tallies[one.test, one.size][_value(one, key)] += 1
    return list(tallies.values())


def _is_regular(groups: Sequence[Sequence[Reading]], key: str) -> bool:
    """Say whether a word's values come about equally often, as titles do and warnings do not."""
    tallies = (tally.values() for group in groups for tally in _tallies(group, key))
    return all(max(counts) <= 2 * min(counts) for counts in tallies)


def _swept_figures(groups: Sequence[Sequence[Reading]]) -> dict[str, set[str]]:
    """Find the figures that are settings, such as an offered rate: each group has the same few."""
    swept = {}
    rows = [one for one in groups[0] if one.format == "json" and len(one.figures) > 1]
    for name in {metric.name for one in rows for metric in one.figures} if groups[1:] else ():
        first, *others = tallies = [Counter(_value(one, name) for one in group) for group in groups]
        is_even = all(len(set(tally.values())) == 1 for tally in tallies)
        is_no_chance = len(first) > 2 or min(first.values()) > 2
        if is_even and is_no_chance and all(other.keys() == first.keys() for other in others):
            swept[name] = set(filter(None, first))
    has_others = all(any(m.name not in swept for m in one.figures) for one in rows)
    return swept if has_others else {}


def telling_fields(groups: Sequence[Sequence[Reading]], given: Sequence[str] = ()) -> list[str]:
    """Add to `given` the fewest fields that tell apart all rows of each group.

    The groups are two starts, or two versions' files. A field whose values in one are mostly absent
    from the other is an id or a measurement, and names no row.
    """
    keys = list(given)
    most = sum(count_rows(group, keys) for group in groups)
    if most == sum(map(len, groups)):
        return keys
    of_groups, steady = [values_of(group) for group in groups], _swept_figures(groups)
    for name in {name for values in of_groups for name in values}:
        sets = [values[name] for values in of_groups if name in values]
        is_steady = 2 * len(set.intersection(*sets)) >= min(map(len, sets)) > 0
        if is_steady and (not name.startswith(ABOVE) or _is_regular(groups, name)):
            steady[name] = set.union(*sets)

    def merit(name: str) -> tuple[bool, int, bool, str]:
        return name.startswith(ABOVE), -len(steady[name]), all(map(is_number, steady[name])), name

    for name in sorted(steady, key=merit):
        if (rows := sum(count_rows(group, [*keys, name]) for group in groups)) > most:
            keys, most = [*keys, name], rows
    return sorted(keys)


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def _plain(title: str) -> str:
    name = "-".join(re.findall(r"[A-Za-z0-9_.]+", title))
    if len(name) > _LONGEST_NAME or not title.isascii():
        return f"{name[: _LONGEST_NAME - 9]}-{_checksum(title)}".lstrip("-")
    return name


def names_of(readings: Sequence[Reading], keys: Sequence[str]) -> list[str | None]:
    """Name each row's test by its title and these fields, in characters that are safe anywhere."""

    def part(key: str, value: str) -> str:
        needs_key = re.match(r"-?\d|True|False", value) and not key.startswith(ABOVE)
        return f"{key} {value}" if needs_key else value

    def title(reading: Reading) -> str:
        parts = (part(key, value) for key in keys if (value := _value(reading, key)))
        return " ".join(filter(None, [reading.test, *parts]))

    identities = [repr((one.test, *(_value(one, key) for key in keys))) for one in readings]
    names = {key: _plain(title(one)) for key, one in zip(identities, readings, strict=True)}
    uses = Counter(names.values())
    return [
        f"{names[key]}-{_checksum(key)}".lstrip("-") if uses[names[key]] > 1 else names[key] or None
        for key in identities
    ]
