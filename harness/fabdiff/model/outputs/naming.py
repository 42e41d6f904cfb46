"""Choosing the fields that tell rows apart, and naming the rows by them."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from fabdiff.model.outputs.meaning import has_word, is_count
from fabdiff.model.outputs.reading import Reading, is_number

_LONGEST_NAME = 64
# These tell one start or repetition from another, even where two runs give them the same values.
_OF_ONE_START = re.compile(
    r"(.*_)?(p?pid|tid|uuid|timestamp|ts|date|datetime|time|seed|seq|port|"
    r"(job|run|iter|iteration|rep|repeat|repetition|trial|sample|round|attempt)(_?(id|no|index))?)",
    re.IGNORECASE,
)
_NUMBERED = re.compile(
    r"(?<![a-z])(run|iter|iteration|rep|repeat|trial|sample|round|attempt)[\W_]{0,3}\d"
    r"|\d\.(txt|log|out|json)$",
    re.IGNORECASE,
)


def is_of_one_start(name: str, value: str = "") -> bool:
    return bool(_OF_ONE_START.fullmatch(name) or _NUMBERED.search(value))


def values_of(readings: Iterable[Reading]) -> dict[str, set[str]]:
    """Collect the values of each field that could name a row."""
    values = defaultdict(set)
    for name, value in {pair for reading in readings for pair in reading.fields.items()}:
        is_tally = is_count(name) and is_number(value) and not has_word(name, "max|per")
        if not is_of_one_start(name, value) and not is_tally:
            values[name].add(value)
    return dict(values)


def _identity(reading: Reading, keys: Sequence[str]) -> tuple[object, ...]:
    return reading.test, reading.size, *map(reading.fields.get, keys)


def count_rows(readings: Iterable[Reading], keys: Sequence[str]) -> int:
    return len({_identity(reading, keys) for reading in readings})


def telling_fields(groups: Sequence[Sequence[Reading]], given: Sequence[str] = ()) -> list[str]:
    """Add to `given` the fewest fields that tell apart all rows of each group.

    The groups are two starts, or two versions' files. A field whose values in one are mostly absent
    from the other is an id or a measurement, and names no row.
    """
    of_groups = [values_of(group) for group in groups]
    steady = {}
    for name in {name for values in of_groups for name in values}:
        sets = [values[name] for values in of_groups if name in values]
        if 2 * len(set.intersection(*sets)) >= min(map(len, sets)):
            steady[name] = set.union(*sets)
    keys = list(given)
    most = sum(count_rows(group, keys) for group in groups)
    for name in sorted(steady, key=lambda n: (-len(steady[n]), all(map(is_number, steady[n])), n)):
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

    def title(reading: Reading) -> str:
        told = ((key, reading.fields[key]) for key in keys if key in reading.fields)
        parts = (
            f"{key} {value}" if re.match(r"-?\d|True|False", value) else value
            for key, value in told
        )
        return " ".join(filter(None, [reading.test, *parts]))

    identities = [repr((one.test, *map(one.fields.get, keys))) for one in readings]
    names = {key: _plain(title(one)) for key, one in zip(identities, readings, strict=True)}
    uses = Counter(names.values())
    return [
        f"{names[key]}-{_checksum(key)}".lstrip("-") if uses[names[key]] > 1 else names[key] or None
        for key in identities
    ]
