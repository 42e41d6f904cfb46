"""Finding what looks like a figure in lines that no format reads."""

import re
from collections.abc import Iterator, Sequence

from fabdiff.model.outputs.meaning import direction_of, is_count, unit_of
from fabdiff.model.outputs.reading import NUMBER, is_number

A_TABLE = "a table"
_NAMED_NUMBER = re.compile(
    rf"(?:(?<![\w.-])([A-Za-z]\w{{0,39}})[\s\"':=(\[]+)?(?<![\w.:-])({NUMBER})(?![.:]?\d)"
    r" ?([^\W\d][\w/]*)?"
)


def _is_row(line: str) -> bool:
    words = re.split(r"[\s,;|]+", line.strip("| "))
    numbers = [word for word in words if is_number(word)]
    return len(numbers) >= max(2, len(words) / 2) and any("." in number for number in numbers)


def figures_in(lines: Sequence[str], patterns: Sequence[re.Pattern[str]]) -> Iterator[str]:
    """Name each number that has a time's or a rate's name or unit, and that no pattern reads."""
    for line in lines:
        if line.startswith(("libfabric:", "Load Average:")):
            continue
        forms = (line, line.partition(": ")[2])
        read = [found[0] for one in patterns for form in forms for found in one.finditer(form)]
        names = [
            name or unit
            for name, number, unit in _NAMED_NUMBER.findall(line)
            if not any(number in text for text in read)
            and not is_count(name)
            and direction_of(name, unit) is not None
            # Warnings speak of whole seconds, and benchmarks do not.
            and not (number.isdigit() and unit_of(unit).base == "µs" and unit.startswith("s"))
        ]
        yield from names or ([A_TABLE] if _is_row(line) and not read else [])
