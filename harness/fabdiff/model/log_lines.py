"""libfabric's log lines, in a form that can be compared between versions."""

import re
from collections.abc import Iterable

WARNINGS = {"FI_LOG_LEVEL": "warn"}

# The fields before the provider vary by release: a pid, a time, and a prefix of the site's.
LOG_LINE = re.compile(
    r"libfabric:(?:[^\s:]*:){0,3}(?P<origin>[\w;]+:\w+:\w+\(\):\d+<\w+>) (?P<words>.*)"
)
# These are source lines, URLs, paths, pointers, IP addresses, and numbers as large as a pid.
_INCIDENTAL = re.compile(
    r":\d+(?=<)|\w+://\S+|(?<!\w)/\S+|0x[0-9a-f]+|\d+(\.\d+){3}(:\d+)?|(?<![-\d])\d{3,}"
)
_OUR_DOING = "Interrupted system call"  # a signal asks each thread for its stack
_MOST_KEPT, _LONGEST_LINE = 100, 300


def _gist(line: str) -> str:
    return _INCIDENTAL.sub("#", line)


def distinct_in(outputs: Iterable[str]) -> str:
    """Pick the log lines, each once and without its pid and time. The last ones matter most."""
    lines: dict[str, str] = {}
    for output in outputs:
        for found in LOG_LINE.finditer(output):
            line = f"libfabric:{found['origin']} {found['words']}"[:_LONGEST_LINE].rstrip()
            if _OUR_DOING not in line:
                lines.setdefault(_gist(line), line)
    return "\n".join(list(lines.values())[-_MOST_KEPT:])


def only_in(new: str, base: str) -> list[str]:
    known = set(map(_gist, base.splitlines()))
    return [line for line in new.splitlines() if _gist(line) not in known]
