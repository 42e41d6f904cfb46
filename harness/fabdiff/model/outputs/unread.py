"""Finding what looks like a figure in lines that no format reads."""

import re
from collections.abc import Iterator, Sequence

from fabdiff.model.outputs.meaning import direction_of, is_count, unit_of
from fabdiff.model.outputs.reading import NUMBER, is_number

A_TABLE = "a table"
_FILLERS = ("", "a", "about", "and", "for", "in", "is", "of", "than", "the", "to", "was", "with")
_NAMED_NUMBER = re.compile(
    rf"(?:(?<![\w.-])([A-Za-z]\w{{0,39}})[\s\"':=(\[]+)?(?<![\w.:-])({NUMBER})(?![.:]?\d)"
    r" ?([^\W\d][\w/]*)?"
)


def _is_row(line: str) -> bool:
    words = re.split(r"[\s,;|]+", line.strip("| "))
    numbers = [word for word in words if is_number(word)]
    if re.match(r"\d+\s+\d+\.\d", line):
        return True
    return len(numbers) >= max(2, len(words) / 2) and any("." in number for number in numbers)


def _described(name: str, unit: str) -> str:
    word = unit if unit and name.lower() in _FILLERS else name
    return f"{word}:{'more' if direction_of(name, unit) else 'less'}"


def figures_in(lines: Sequence[str], patterns: Sequence[re.Pattern[str]]) -> Iterator[str]:
    """Name each number that has a time's or a rate's name or unit, and that no pattern reads.

    Each is given as NAME:more or NAME:less.
    """
    for line in lines:
        if line.startswith(("libfabric:", "Load Average:", "Number of ")):
            continue
        forms = (line, line.partition(": ")[2])
        read = [found[0] for one in patterns for form in forms for found in one.finditer(form)]
        names = [
            _described(name, unit)
            for name, number, unit in _NAMED_NUMBER.findall(line)
            if not any(number in text for text in read)
            and not is_count(name)
            and direction_of(name, unit) is not None
            # Warnings speak of whole seconds, and benchmarks do not.
            and not (number.isdigit() and unit_of(unit).base == "µs" and unit.startswith("s"))
        ]
        yield from names or ([A_TABLE] if _is_row(line) and not read else [])
