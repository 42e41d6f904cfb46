"""The part of a process's output that a maintainer needs: its stack, and libfabric's log lines."""

import re
from collections.abc import Callable

from fabdiff.model.log_lines import LOG_LINE

_REST = "(other output is withheld)"
_VARIABLE_IN_LOG = re.compile(r"(\bvar \w+=).*")
_ASSERTION = re.compile(r"[\w.-]+\.[ch]:\d+: \w+: Assertion `[^'\"]*' failed\.")
_ABORT = re.compile(
    r"(?:free|malloc|realloc|munmap_chunk)\(\): [a-z ()]+$|double free or corruption"
    r"|stack smashing detected|Segmentation fault|(?:Address|Leak)Sanitizer: [a-zA-Z-]+"
)
# gdb and the sanitizers number their frames. gdb adds the arguments, which are left out.
_NUMBERED_FRAME = re.compile(
    r"^\s*(?P<number>#\d+)\s+(?:0x[0-9a-f]+ in (?=[\w?])|(?=[\w.:~?]+ (?:\(|at )))"
    r"(?P<function>[\w.:~?]+)(?:.*[ /](?P<place>[\w.-]+\.(?:[ch]|cc|cpp):\d+))?"
)
# backtrace_symbols() writes FILE(FUNCTION+OFFSET), for glibc, MPI and UCX alike.
_SYMBOL_FRAME = re.compile(
    r"(?:(?<![^\s/\]])(?P<library>lib[\w+-]+\.so[\d.]*))?(?P<symbol>\([\w.]*\+0x[0-9a-f]+\))"
)


def _kept(line: str, hide: Callable[[str], str]) -> str | None:
    """Rebuild a line from the parts of it that are understood, so that no others come along."""
    if found := LOG_LINE.search(line):
        words = _VARIABLE_IN_LOG.sub(r"\1(withheld)", found["words"])
        return f"libfabric:{found['origin']} {hide(words)}"
    if found := _NUMBERED_FRAME.match(line):
        return f"{found['number']} {found['function']} at {found['place'] or '?'}"
    if found := _SYMBOL_FRAME.search(line):
        return (found["library"] or "") + found["symbol"]
    found = _ASSERTION.search(line) or _ABORT.search(line)
    return found[0] if found else None


def stacks_and_logs(output: str, hide: Callable[[str], str]) -> str:
    """Keep only those lines. `hide` replaces what is private in the words of a log line."""
    lines = [_kept(line, hide) for line in output.splitlines() if line.strip()]
    return "\n".join([*filter(None, lines), *([] if all(lines) else [_REST])])
