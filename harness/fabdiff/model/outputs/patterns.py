"""Reading the figures that the user's --metric patterns name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from fabdiff.base.errors import UsageError
from fabdiff.base.units import parse_size
from fabdiff.model.outputs.meaning import direction_of, judged, unit_of
from fabdiff.model.outputs.reading import Printed, Reading

_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_NUMBER_AND_REST = re.compile(r"\s*([-+\d.,]*(?:[eE][+-]?\d+)?)(.*)", re.DOTALL)
_UNIT = re.compile(r" {0,8}([^\W\d][\w/]*)")
_EXPONENTS = {"k": 3, "K": 3, "M": 6, "G": 9}
_SCALE = re.compile(r" ?([kKMG])(?!\w)")
_GOES_ON = re.compile(r"\d|[.,]\d|[eE][+-]?\d")
_BEGAN_EARLIER = re.compile(r"(?:\d\.?|\d[eE][+-]?)\Z")


class OwnMetric(NamedTuple):
    """What one --metric says."""

    name: str
    more_is_better: bool | None  # None if the user gave no direction
    pattern: re.Pattern[str] | None  # None for a number that a format has read under this name
    group: int = 1  # the pattern's group that has the figure


def _require_whole_number(metric: OwnMetric, found: re.Match[str]) -> None:
    """Refuse a part of a number. The pattern may itself match what follows, as in a CSV."""
    text, (start, end) = found.string, found.span(metric.group)
    before = text[max(0, start - 3) : start]
    is_cut = end == found.end() and text[end - 1] in "0123456789." and _GOES_ON.match(text, end)
    is_headless = text[start].isdigit() and (
        _BEGAN_EARLIER.search(before) or (start == found.start() and re.search(r"\d,\Z", before))
    )
    if is_cut or is_headless:
        whole = re.search(r"[-+\d.,eE]*\Z", text[max(0, start - 30) : start])
        rest = re.match(r"[-+\d.,eE]*", text[end : end + 30])
        number = f"{whole and whole[0]}{found[metric.group]}{rest and rest[0]}"
        raise UsageError(
            f"the pattern of {metric.name} takes {found[metric.group]} out of {number}. Make its "
            r"group match all of the number, as (\S+) does."
        )


def _number(metric: OwnMetric, found: re.Match[str]) -> Printed:
    """Give the number and its unit, which may be in the group or follow it."""
    parts = _NUMBER_AND_REST.fullmatch(found[metric.group])
    number, rest = parts.groups() if parts else ("", "")
    number = number.removeprefix("+").rstrip(".,")
    # Any other comma may be a decimal one, so the figure counts as missing.
    number = number.replace(",", "") if _IN_THOUSANDS.fullmatch(number) else number
    end = found.end(metric.group)
    after = rest + found.string[end : end + 40]
    if scale := _SCALE.match(after):
        number, after, rest = f"{number}e{_EXPONENTS[scale[1]]}", after[scale.end() :], ""
    unit = _UNIT.match(after)
    if unit and (unit_of(unit[1]).more_is_better is not None or unit_of(unit[1]).base == "bytes"):
        return Printed(number, unit[1])
    # This is how `time` prints minutes before the seconds.
    return Printed("" if rest.strip(" ;)") or re.match(r"[hm:]\d", after) else number)


def _last_matches(
    metric: OwnMetric, pattern: re.Pattern[str], texts: Sequence[str]
) -> dict[tuple[str | None, int | None], re.Match[str]]:
    """A program may print a figure as it goes, so the last match of each row counts."""
    last = {}
    for text in texts:
        for found in (found for found in pattern.finditer(text) if found[metric.group]):
            named = found.groupdict()
            with suppress(UsageError):
                size = min(parse_size(named["size"]), 2**62) if named.get("size") else None
                last[named.get("test"), size] = found
        if last:
            break
    return last


def read(metrics: Sequence[OwnMetric], texts: Sequence[str]) -> list[Reading]:
    """Match each pattern in the first of these forms of an output in which it occurs."""
    readings = []
    for metric in metrics:
        matches = _last_matches(metric, metric.pattern, texts) if metric.pattern else {}
        for (test, size), found in matches.items():
            _require_whole_number(metric, found)
            number, is_more = _number(metric, found), metric.more_is_better
            if is_more is None:
                is_more = bool(direction_of(metric.name, number.unit))
            if figures := judged(metric.name, number, more_is_better=is_more):
                readings.append(Reading(test, size, figures))
    return readings
