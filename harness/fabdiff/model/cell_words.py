"""Finding cells by a few words of their labels, such as "stream epoll 64k"."""

import re
from collections.abc import Mapping
from contextlib import suppress

from fabdiff.base.errors import UsageError
from fabdiff.base.units import parse_size

_MOST_LISTED = 12


def _plain(word: str) -> str:
    """Spell each size in bytes, and each layered provider as in tcp+rxm."""
    name, equals, value = word.rpartition("=")
    with suppress(UsageError):
        value = str(parse_size(value))
    is_implied = name in ("workload", "provider", "wait", "size")
    return ("" if is_implied else name + equals) + re.sub(r"[;+](ofi_)?", "+", value)


def _words(text: str) -> set[str]:
    joined = re.sub(r"(?<=\d)\s+(?=[kmg]?i?b\b|[kmg]\b)", "", text.lower())
    return set(map(_plain, joined.replace(",", " ").split()))


def _listed(labels: Mapping[str, str]) -> str:
    names = list(labels.values())
    more = [f"and {len(names) - _MOST_LISTED:,} more"] * (len(names) > _MOST_LISTED)
    return "".join(f"\n  {name}" for name in (*names[:_MOST_LISTED], *more))


def matching(words: str, labels: Mapping[str, str], kind: str = "cell") -> dict[str, str]:
    """Pick from labels by id. An id, or a whole label, means that cell alone."""
    wanted = _words(words)
    whole = {key: text for key, text in labels.items() if words == key or wanted == _words(text)}
    found = whole or {key: text for key, text in labels.items() if wanted <= _words(text)}
    if not found:
        raise UsageError(f'no {kind} matches "{words}". Take words from one of:{_listed(labels)}')
    return found


def the_one(words: str, labels: Mapping[str, str]) -> str:
    if len(found := matching(words, labels)) > 1:
        raise UsageError(f'several cells match "{words}". Add words from one of:{_listed(found)}')
    return next(iter(found))
