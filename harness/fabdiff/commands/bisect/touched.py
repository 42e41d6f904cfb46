"""Which C functions a diff changes, in code that is laid out as libfabric's is."""

import re

from fabdiff.versions.git import Repository

# A definition's name stands in a line that begins at the margin, and its last brace does too.
_SIGNATURE = re.compile(r"(?=[A-Za-z_])[\w\s*]*?\b(\w+)\s*\(")


def functions_in(diff: str) -> set[str]:
    """Read a diff that has whole files as its context."""
    touched, current, is_in_a_hunk = set(), None, False
    for line in diff.split("\n"):
        mark, text = line[:1], line[1:].rstrip()
        if mark not in (" ", "+", "-", "\\", ""):
            current, is_in_a_hunk = None, mark == "@"
        elif is_in_a_hunk:
            if signature := _SIGNATURE.match(text):
                current = None if text.endswith(";") else signature[1]
            if current and mark in ("+", "-"):
                touched.add(current)
            current = None if text.startswith("}") else current
    return touched


def between(repository: Repository, before: str, after: str) -> set[str]:
    diff = repository.git("diff-tree", "-p", "-U1000000", before, after, "--", "*.c", "*.h")
    return functions_in(diff)
