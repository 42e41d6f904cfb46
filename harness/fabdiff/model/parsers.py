"""Parsers of the settings' values, which flags and configs share."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from fabdiff.base import units
from fabdiff.base.errors import UsageError, choose
from fabdiff.model.metrics import COLLAPSE_RATE, EVENT_PREFIX, EXACT_METRICS, FAILURE_RATE, METRICS
from fabdiff.model.survey import USES

MAX_EVENTS = 16


def known_metric(name: str) -> str:
    known = [*METRICS, *EXACT_METRICS, COLLAPSE_RATE, FAILURE_RATE]
    return name if name.startswith(EVENT_PREFIX) else choose("metric", name, known)


def parse_metric(name: str) -> str:
    """Any other name is kept for now, since a user's program may print it."""
    with suppress(UsageError):
        return known_metric(name)
    return name.strip()


def parse_gates(texts: Iterable[str]) -> list[str]:
    # An event's name may have commas of its own.
    lists = ([text] if text.startswith(EVENT_PREFIX) else text.split(",") for text in texts)
    return list(dict.fromkeys(parse_metric(name) for names in lists for name in names))


def parse_events(texts: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(text.strip() for text in texts))
    if len(names) > MAX_EVENTS:
        raise UsageError(f"at most {MAX_EVENTS} events can be counted. Split the run.")
    for name in names:
        if not re.fullmatch(r"\w[\w:./=,+-]{0,127}", name, re.ASCII) or (
            "," in name and "/" not in name
        ):
            raise UsageError(
                f'"{name}" is not one event. Write it like PAPI_TOT_CYC, page-faults or msr/tsc/.'
            )
    return names


def parse_pci_address(text: str) -> str:
    found = re.fullmatch(r"([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", text.strip().lower())
    if not found:
        raise UsageError(f'"{text}" is not a PCI address. Write it like 0000:3b:00.0.')
    return found[0] if found[1] else f"0000:{found[0]}"


def parse_tlp_size(text: str) -> int:
    if (size := units.parse_size(text)) not in (128, 256, 512, 1024, 2048, 4096):
        raise UsageError(f'"{text}" is not a power of two from 128 to 4096. See `lspci -vv`.')
    return size


def parse_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise UsageError(f"{text!r} is empty, or is not one line of text.")
    return text.strip()


def parse_command(text: str) -> str:
    if not text.strip() or len(text) > 2**16 or re.search("[\0\ud800-\udfff]", text):
        raise UsageError("expected a shell command of up to 64 KiB, in UTF-8.")
    return text


def time_within(least: str, most: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        seconds = units.parse_seconds(text)
        if not units.parse_seconds(least) <= seconds <= units.parse_seconds(most):
            raise UsageError(f'"{text}" is out of range. Use {least} to {most}.')
        return seconds

    return parse


def count_within(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not least <= (count := units.parse_count(text)) <= most:
            raise UsageError(f'"{text}" is out of range. Use {least} to {most:,}.')
        return count

    return parse


def names_like(pattern: str, most: int, example: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        names = [name.strip() for name in text.split(",")]
        if len(names) > most or not all(re.fullmatch(pattern, name, re.ASCII) for name in names):
            raise UsageError(f'"{text}" is not understood. Write it like {example}.')
        return ",".join(names)

    return parse


def parse_use(text: str) -> str:
    return choose("use", text, USES)


def parse_direction(text: str) -> str:
    return choose("direction", text, ("less", "more"))


def parse_factor(text: str) -> float:
    with suppress(ValueError):
        if 1 < (factor := float(text)) <= 1e6:
            return factor
    raise UsageError(f'"{text}" is out of range. Use a number above 1, such as 10.')
