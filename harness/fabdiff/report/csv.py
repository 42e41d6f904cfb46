"""Rows as CSV that a spreadsheet cannot take for formulas."""

import csv
import io
from collections.abc import Iterable

from fabdiff.base.text import printable


def _as_text(value: object) -> object:
    """Escape text, since a spreadsheet would run what starts like a formula, and stop at a NUL."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_rows(rows: Iterable[Iterable[object]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return out.getvalue()
