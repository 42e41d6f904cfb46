"""Which C functions a diff changes, in code that is laid out as libfabric's is."""

import re

from fabdiff.versions.git import Repository

# A definition's name stands in a line that begins at the margin, and its last brace does too.
_SIGNATURE = re.compile(r"(?=[A-Za-z_])[\w\s*]*?\b(\w+)\s*\(")
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\(.*?\)\)+\s*")


def functions_in(diff: str) -> set[str]:
    """Read a diff that has whole files as its context."""
    touched, current, is_in_a_hunk = set(), None, False
    for line in diff.split("\n"):
        mark, text = line[:1], line[1:].rstrip()
        if mark not in (" ", "+", "-", "\\", ""):
            current, is_in_a_hunk = None, mark == "@"
        elif is_in_a_hunk:
            if signature := _SIGNATURE.match(_ATTRIBUTE.sub("", text)):
                current = None if text.endswith(";") else signature[1]
            if current and mark in ("+", "-"):
                touched.add(current)
            current = None if text.startswith("}") else current
    return touched


def functions_between(repository: Repository, before: str, after: str | None) -> set[str]:
    """With no `after`, the diff leads to the tracked files of the working tree."""
    ends = ("diff-tree", before, after) if after else ("diff-index", before)
    return functions_in(repository.git(ends[0], "-p", "-U1000000", *ends[1:], "--", "*.c", "*.h"))
